"""Read ground truth in Pascal VOC's format: a folder with an XML file for each image."""

import math
import os
import re
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree

from gridrank.errors import InputError, check_utf8, count, log, some, suggest
from gridrank.readers import limits
from gridrank.readers.coco_json import ImageInfo
from gridrank.readers.detection_sets import DetectionSet, LabelledObject, categories_of, stamps_of
from gridrank.readers.folders import list_files
from gridrank.readers.image_sizes import is_photo, upright_size
from gridrank.readers.lookalikes import warn_of_lookalikes
from gridrank.readers.text import read_text

_CLASSES = (
    "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow",
    "diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train",
    "tvmonitor",
)  # fmt: skip
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_FLAGS = {"": False, "0": False, "false": False, "unspecified": False, "1": True, "true": True}


def read_voc(
    path: Path, split: str | None, classes: Mapping[int, str] | None, first_pixel: int | None
) -> DetectionSet:
    """`path` is the folder of XML files, or the one above that holds `Annotations`."""
    if not path.is_dir():
        raise InputError(f"{path}: Pascal VOC has an XML file for each image. Give their folder.")
    folder = annotations_folder(Path(os.path.abspath(path)))
    stamps = stamps_of([folder])
    files = {n[:-4]: folder / n for n in list_files(folder) if n.lower().endswith(".xml")}
    if not files:
        raise InputError(f"{folder}: holds no XML file. Give the folder `Annotations`.")
    lists = folder.parent / "ImageSets" / "Main"
    if split:
        stamps |= stamps_of([lists / f"{split}.txt"])
        files = _in_split(files, lists, split)
    elif (lists / "train.txt").is_file():
        log.warning(
            f"{folder}: all {count(len(files), 'image')} are scored, with those for training. "
            f"To score one of the lists in {lists}, name it in the option split (--split)."
        )
    check_utf8(files.values())
    stamps |= stamps_of(files.values())
    photo_folder, photos = _photos(folder)
    images, named, official = [], [], False
    for image_id, file in files.items():
        root = _parse(file)
        images.append(_image(root, image_id, file, photo_folder, photos.get(image_id)))
        official |= "VOC" in _text(root, "source/database")
        # Only direct children: a person's `part`, such as the head, has a name and a box too.
        for number, element in enumerate(root.findall("object"), 1):
            place = f"{file}, object {number}"
            named.append((_text(element, "name"), _object(element, image_id, place, first_pixel)))
    objects, names = _classified(named, classes, official, folder)
    if first_pixel is None and (low := [o for o in objects if o.bbox and min(o.bbox[:2]) < 0]):
        log.warning(
            f"{low[0].id}: starts before pixel 1, from which Pascal VOC counts. If the boxes are "
            "plain corners that count from 0, set the option first_pixel to 0 (--first-pixel)."
        )
    return DetectionSet("voc", images, categories_of(names), objects, photo_folder, stamps=stamps)


def annotations_folder(path: Path) -> Path:
    return next(filter(os.path.isdir, (path / "Annotations", path / "annotations")), path)


def _in_split(files: dict[str, Path], lists: Path, split: str) -> dict[str, Path]:
    if not os.path.isfile(listing := lists / f"{split}.txt"):
        splits = sorted(file.stem for file in lists.glob("*.txt") if "_" not in file.stem)
        raise InputError(f"{listing}: there is no such split. {suggest(split, splits)}")
    lines = filter(None, map(str.strip, read_text(listing).splitlines()))
    # A list for one class has -1, 0 or 1 after each id.
    ids = [line if line in files else re.sub(r"\s+-?[01]$", "", line) for line in lines]
    if absent := [image_id for image_id in ids if image_id not in files]:
        raise InputError(f"{listing}: there is no XML file for {some(absent)}. Add them.")
    return {image_id: files[image_id] for image_id in ids}


def _photos(folder: Path) -> tuple[Path | None, dict[str, str]]:
    """The folder of the images, if there is one, and their names by id."""
    for place in (folder, folder.parent / "JPEGImages", folder.parent / "images"):
        if names := [name for name in list_files(place) if is_photo(name)]:
            return place, {os.path.splitext(name)[0]: name for name in names}
    return None, {}


def _parse(file: Path) -> ElementTree.Element:
    text = read_text(file, limits.CONFIG_BYTES)
    if "<!ENTITY" in text:  # entities can expand without bound, or name other files
        raise InputError(f"{file}: declares XML entities, which labels do not need. Remove them.")
    try:
        root = ElementTree.fromstring(text.lstrip())
    except (ElementTree.ParseError, ValueError) as error:
        raise InputError(f"{file}: not valid XML ({error}). Is the file complete?") from error
    if root.tag != "annotation":
        raise InputError(
            f"{file}: starts with <{root.tag[:80]}>, and Pascal VOC's files with <annotation>. "
            "Move it out of the folder."
        )
    for element in root:
        if element.tag != "object" and element.find(".//bndbox") is not None:
            raise InputError(f"{file}: <{element.tag[:80]}> holds a box. Put each in an <object>.")
    return root


def _text(element: ElementTree.Element, name: str) -> str:
    return (element.findtext(name) or "").strip()


def _number(element: ElementTree.Element, name: str, place: object, absent: str = "") -> float:
    text = _text(element, name) or absent
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not abs(value) < 2**31:
        found = some([text]) if text else "absent"
        raise InputError(f"{place}: {name} is {found}. Give a number of pixels, as 12 or 12.5.")
    return value


def _image(
    root: ElementTree.Element, image_id: str, file: Path, folder: Path | None, photo: str | None
) -> ImageInfo:
    height, width = (int(_number(root, f"size/{s}", file, "0")) for s in ("height", "width"))
    # `filename` is often from before a renaming, so an image named as the XML file comes first.
    stated = PureWindowsPath(_text(root, "filename")).name
    if photo is None and folder and stated and os.path.isfile(folder / stated):
        photo = stated
    if min(height, width) <= 0:  # some labelling tools write 0
        height, width = upright_size(folder / photo) if folder and photo else (0, 0)
    return ImageInfo(image_id, height, width, photo or image_id + PureWindowsPath(stated).suffix)


def _object(
    element: ElementTree.Element, image_id: str, place: str, first_pixel: int | None
) -> LabelledObject:
    if not _text(element, "name") or len(element.findall("bndbox")) != 1:
        raise InputError(f"{place}: an object needs a <name> and one <bndbox>. Mend it.")
    left, top, right, bottom = (_number(element, f"bndbox/{name}", place) for name in _CORNERS)
    if first_pixel != 0:  # the corners are pixels of the box, counted from 1
        left, top = left - 1, top - 1
    if (flag := _text(element, "difficult")).lower() not in _FLAGS:
        raise InputError(f"{place}: difficult is {some([flag])}. Give 0 or 1.")
    box = [left, top, right - left, bottom - top]
    return LabelledObject(image_id, 0, place, box, iscrowd=False, difficult=_FLAGS[flag.lower()])


def _classified(
    named: list[tuple[str, LabelledObject]],
    classes: Mapping[int, str] | None,
    official: bool,
    folder: Path,
) -> tuple[list[LabelledObject], Mapping[int, str]]:
    """The objects with their category ids, and the names of those."""
    found = sorted({name for name, _ in named})
    if classes is None:
        classes = dict(enumerate(_CLASSES if official and {*found} <= {*_CLASSES} else found, 1))
        warn_of_lookalikes(f"{folder}: <name>", found)
    if not classes:
        raise InputError(f"{folder}: no file has an <object>. Give a split that has labels.")
    ids = {name: number for number, name in classes.items()}
    if others := [name for name in found if name not in ids]:
        log.warning(f"{folder}: left out the objects named {some(others)}, which `classes` lacks.")
    for name, item in named:
        item.category_id = ids.get(name, 0)
    return [item for name, item in named if name in ids], classes
