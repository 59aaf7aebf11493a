"""Read boxes in Scalabel's JSON, in which BDD100K has its labels and its predictions."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from gridrank.errors import InputError, count, log, some
from gridrank.readers import coco_json
from gridrank.readers.detection_sets import DetectionSet, LabelledObject, categories_of, stamps_of
from gridrank.readers.documents import parse_json, too_deep
from gridrank.readers.folders import list_files
from gridrank.readers.image_sizes import is_photo
from gridrank.readers.lookalikes import warn_of_lookalikes
from gridrank.readers.validation import failure

_CLASSES = (
    "pedestrian", "rider", "car", "truck", "bus", "train", "motorcycle", "bicycle",
    "traffic light", "traffic sign",
)  # fmt: skip
_OTHER_NAMES = {
    "person": "pedestrian",
    "bike": "bicycle",
    "motor": "motorcycle",
    "van": "car",
    "caravan": "car",
}
_IGNORED = {"other person": "pedestrian", "other vehicle": "car", "trailer": "truck"}
"""The toolkit scores these as crowds of the nearest class."""
_FRAME_NAME = re.compile(r"[0-9a-f]{8}-[0-9a-f]{8}")
_FRAME_SIZE = (720, 1280)


class _Corners(msgspec.Struct, gc=False):
    x1: float
    y1: float
    x2: float
    y2: float

    def xywh(self) -> list[float]:
        """Both corners are pixels of the box."""
        return [self.x1, self.y1, self.x2 - self.x1 + 1, self.y2 - self.y1 + 1]


class _Marks(msgspec.Struct, gc=False):
    crowd: bool | None = None
    ignored: bool | None = None


class _Label(msgspec.Struct, gc=False):
    category: str
    box2d: _Corners | None = None
    score: float | None = None
    attributes: _Marks | None = None


class _Size(msgspec.Struct, gc=False):
    height: coco_json.Side
    width: coco_json.Side


class _Moment(msgspec.Struct):
    objects: list[_Label]


class Frame(msgspec.Struct, rename={"video": "videoName"}):
    name: str
    video: str | None = None
    size: _Size | None = None
    attributes: dict[str, Any] | None = None
    labels: list[_Label] | None = None
    frames: list[_Moment] | None = None
    """In BDD100K's first release, each image has its own file, with the labels in here."""

    def boxes(self) -> Iterator[tuple[int, _Label, list[float]]]:
        """Each label that has a box, with its number. Others are lanes and areas."""
        labels = self.frames[0].objects if self.frames else self.labels or []
        return ((n, label, label.box2d.xywh()) for n, label in enumerate(labels) if label.box2d)


class _Category(msgspec.Struct):
    name: str
    subcategories: "list[_Category] | None" = None


class _Config(msgspec.Struct, rename="camel"):
    image_size: _Size | None = None
    categories: list[_Category] = []


class _Document(msgspec.Struct):
    frames: list[Frame]
    config: _Config | None = None


def read_frames(path: Path) -> list[tuple[str, Frame]]:
    """The frames of a file or a folder of files, each with its place for a message."""
    return [pair for file in _files(path) for pair in _placed(file, _parse(file))]


def read_bdd100k(path: Path, classes: Mapping[int, str] | None) -> DetectionSet:
    files = _files(path)
    stamps, documents = stamps_of([path, *files]), {file: _parse(file) for file in files}
    frames = [pair for file, document in documents.items() for pair in _placed(file, document)]
    config = next((d.config for d in documents.values() if d.config), _Config())
    found = sorted({label.category for _, frame in frames for _, label, _ in frame.boxes()})
    if not found:
        raise InputError(f"{path}: no label has a `box2d`. Give the labels for detection.")
    official = all(_FRAME_NAME.match(os.path.basename(frame.name)) for _, frame in frames)
    classes = classes or dict(
        enumerate(_leaves(config.categories) or _names(found, official, path), 1)
    )
    ids = {name: number for number, name in classes.items()}
    merges = _OTHER_NAMES | _IGNORED if official or ids.keys() == set(_CLASSES) else {}
    renamed = {a: b for a, b in merges.items() if a not in ids and b in ids}
    if others := [name for name in found if name not in ids and name not in renamed]:
        log.warning(f"{path}: left out the boxes of {some(others)}, not among its classes.")
    usual = config.image_size or _Size(*_FRAME_SIZE if official else (0, 0))
    labels = DetectionSet("bdd100k", [], categories_of(classes), [], stamps=stamps)
    labels.other_names = {name: new for name, new in renamed.items() if name not in _IGNORED}
    for (place, frame), file_name in zip(frames, _file_names(frames), strict=True):
        image_id = os.path.splitext(file_name)[0] if is_photo(file_name) else file_name
        size = frame.size or usual
        labels.images.append(coco_json.ImageInfo(image_id, size.height, size.width, file_name))
        labels.facts[image_id] = {"videoName": frame.video} | (frame.attributes or {})
        for number, label, box in frame.boxes():
            if (category := ids.get(renamed.get(label.category, label.category))) is None:
                continue
            marks, where = label.attributes or _Marks(), f"{place}, labels[{number}]"
            ignored = label.category in _IGNORED and label.category in renamed
            crowd = bool(marks.crowd or marks.ignored or ignored)
            labels.annotations.append(LabelledObject(image_id, category, where, box, iscrowd=crowd))
    return labels


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return [path / name for name in list_files(path) if name.lower().endswith(".json")]


def _parse(file: Path) -> _Document:
    data = coco_json.read_utf8(file)
    try:  # the usual file may have a gigabyte, and this way builds only what is used
        return _Document(msgspec.json.decode(data, type=list[Frame], strict=False))
    except (msgspec.DecodeError, RecursionError):
        document = parse_json(data.decode(), file)
    if not isinstance(document, dict) or "name" in document:
        document = {"frames": document if isinstance(document, list) else [document]}
    try:
        return msgspec.convert(document, _Document, strict=False)
    except RecursionError:
        raise too_deep(file) from None
    except msgspec.ValidationError as error:
        problem, place, found = failure(error, document)
        raise InputError(
            f"{file}{place and ', '}{place}: {problem.replace('`', '')}. Found {some([found])}. "
            "Write it as Scalabel's format asks."
        ) from error


def _placed(file: Path, document: _Document) -> Iterator[tuple[str, Frame]]:
    for number, frame in enumerate(document.frames):
        place = f"{file}, frames[{number}]"
        if len(moments := frame.frames or ()) > 1:
            raise InputError(f"{place}: holds {count(len(moments), 'moment')}. Give each a frame.")
        yield place, frame


def _leaves(categories: list[_Category]) -> list[str]:
    return [leaf for c in categories for leaf in _leaves(c.subcategories or []) or [c.name]]


def _names(found: list[str], official: bool, path: Path) -> list[str]:
    """BDD100K's ten classes in its order, with any others after them. Other sets have their own."""
    others = [name for name in found if name not in {*_CLASSES, *_OTHER_NAMES, *_IGNORED}]
    if not official:
        warn_of_lookalikes(f"{path}: category", found)
        if not others and not set(found) <= set(_CLASSES):
            log.warning(
                f"{path}: its frames are not named as BDD100K's, so each of {some(found)} is a "
                "class of its own. For BDD100K's rules, give the option classes its ten: "
                f"{', '.join(_CLASSES)}."
            )
        return found
    if others:
        log.warning(
            f"{path}: {some(others)} is not among BDD100K's classes, and is scored as a further "
            "one. Mend its spelling, or list the classes to score in the option classes."
        )
    return [*_CLASSES, *others]


def _file_names(frames: list[tuple[str, Frame]]) -> list[str]:
    """A name that several videos have is told apart by its video."""
    times = Counter(frame.name for _, frame in frames)
    names: dict[str, None] = {}
    for place, frame in frames:
        name = (
            f"{frame.video}/{frame.name}" if times[frame.name] > 1 and frame.video else frame.name
        )
        if name in names:
            raise InputError(f"{place}: a second frame is named {some([name])}. Keep one.")
        names[name] = None
    return list(names)
