"""Tell which known format of detection data a file or folder is, from a glance at it."""

import gzip
import itertools
import json
import os
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from gridrank.readers.folders import is_content
from gridrank.readers.text import suffix
from gridrank.readers.yolo_text import is_label_file

_GLANCE_BYTES = 1 << 16
_GLANCE_FILES = 20
_GLANCE_NAMES = 2000

SCORE_COLUMN = re.compile(r"(?<![\w-])(score|confidence|conf|probability|prob)(?![\w-])", re.I)
_BOX_COLUMN = re.compile(
    r"\b((b?box[_ ])?(x[_ -]?(min|1|0|tl|c|center|centre)?|left|cx|cent(er|re)[_ ]x)|bbox)\b", re.I
)


class Format(NamedTuple):
    name: str
    """For ground truth, this is the value of a suite's `format`."""
    role: Literal["ground truth", "predictions", "unread"]
    """`unread` is a format that we know, and that has to be exported as another."""
    description: str


COCO = Format("coco", "ground truth", "COCO ground truth")
YOLO_YAML = Format("yolo", "ground truth", "a YOLO data set's YAML file")
YOLO_LABELS = Format("yolo", "ground truth", "a folder of YOLO labels")
VOC = Format("voc", "ground truth", "Pascal VOC ground truth")
BDD100K = Format("bdd100k", "ground truth", "BDD100K (Scalabel) ground truth")
COCO_RESULTS = Format("coco", "predictions", "a file of COCO results")
YOLO_RESULTS = Format("yolo", "predictions", "a folder of YOLO predictions")
BDD100K_RESULTS = Format("bdd100k", "predictions", "a file of BDD100K (Scalabel) predictions")
CSV_RESULTS = Format("csv", "predictions", "a table of detections")
VOC_FILE = Format("voc", "unread", "one image's Pascal VOC labels")
YOLO_FILE = Format("yolo", "unread", "one image's YOLO text file")
_CVAT = Format("cvat", "unread", "CVAT's own XML")
_LABEL_STUDIO = Format("label-studio", "unread", "Label Studio's own JSON")
_LABELME = Format("labelme", "unread", "LabelMe's JSON")
_VIA = Format("via", "unread", "the VGG Image Annotator's JSON")
_CREATE_ML = Format("createml", "unread", "Create ML's JSON")


def identify(path: Path) -> Format | None:
    """The format, or None if it is not a known one. Only the ends of a few files are read.

    A folder counts for the files that it holds itself, or in `labels` or `Annotations`. A COCO
    file is told by its keys, so it may hold boxes, masks or keypoints.
    """
    try:
        if path.is_dir():
            return _of_folder(path)
        return _of_file(path) if path.is_file() else None
    except (OSError, ValueError, EOFError, zlib.error):
        return None


def is_panoptic(path: Path) -> bool:
    """Ground truth or predictions in COCO's panoptic format."""
    try:
        return suffix(path) == ".json" and '"segments_info"' in first_text(path) + last_text(path)
    except (OSError, ValueError, EOFError, zlib.error):
        return False


def first_text(path: Path) -> str:
    """The start of a file's text, even if it is compressed or cut in the middle of a letter."""
    with path.open("rb") as file:
        packed = file.peek(2)[:2] == b"\x1f\x8b"
        data = (gzip.GzipFile(fileobj=file) if packed else file).read(_GLANCE_BYTES)
    return data.decode(json.detect_encoding(data), errors="replace")


def last_text(path: Path) -> str:
    """The end of a file in UTF-8. Any other file gives nonsense."""
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _GLANCE_BYTES))
        return file.read().decode(errors="replace")


def _of_file(path: Path) -> Format | None:
    text = first_text(path).lstrip()
    if suffix(path) in (".yaml", ".yml"):
        keys = set(re.findall(r"(?m)(?:^|[{,])\s*[\"']?(\w+)[\"']?\s*:", text))
        if keys & {"names", "nc"} and keys & {"train", "val", "validation", "valid", "test"}:
            return YOLO_YAML
    if text.startswith(("[", "{")):
        return _of_json(text + last_text(path), is_list=text[0] == "[")
    if text.startswith("<"):
        tags = set(re.findall(r"<(\w+)[\s>]", text))
        if "annotations" in tags and tags & {"meta", "image", "track"}:
            return _CVAT
        return VOC_FILE if "annotation" in tags else None
    if suffix(path) in (".csv", ".tsv", ".txt"):
        lines = text.splitlines()[:50]
        if any(SCORE_COLUMN.search(line) and _BOX_COLUMN.search(line) for line in lines):
            return CSV_RESULTS
    return YOLO_FILE if suffix(path) == ".txt" and _yolo_widths(text) else None


def _of_json(text: str, is_list: bool) -> Format | None:
    keys = set(re.findall(r'"(\w{1,40})"\s*:', text))
    scored = bool(re.search(r'"score"\s*:\s*"?[-\d]', text))
    lists_images = not is_list and "images" in keys and keys & {"categories", "file_name"}
    if lists_images or keys & {"image_id", "category_id"}:
        if scored:
            return COCO_RESULTS
        return COCO if not is_list and keys & {"images", "annotations", "categories"} else None
    if "name" in keys and ("box2d" in keys or keys >= {"attributes", "timeofday"}):
        return BDD100K_RESULTS if scored else BDD100K
    signs = {
        _LABEL_STUDIO: {"from_name", "to_name"},
        _LABELME: {"shapes", "shape_type"},
        _VIA: {"regions", "shape_attributes"},
        _CREATE_ML: {"image", "annotations", "coordinates"},
    }
    return next((found for found, needed in signs.items() if keys >= needed), None)


def _of_folder(folder: Path) -> Format | None:
    for place in (folder, folder / "Annotations", folder / "annotations", folder / "labels"):
        if not place.is_dir():
            continue
        if place is folder and (folder / "data.yaml").is_file():
            return _of_file(folder / "data.yaml")
        names = sorted(itertools.islice(_names(place), _GLANCE_NAMES))
        texts = [first_text(place / n) for n in [*filter(is_label_file, names)][:_GLANCE_FILES]]
        if widths := set().union(*map(_yolo_widths, texts)):
            # A class with a box or a polygon makes an odd count, and so a score an even one.
            # Poses can make either, but their visibilities end a line with a whole number.
            scores = (re.search(r"(?m)\.\d*[1-9]\d*\s*$", text) for text in texts)
            scored = all(width % 2 == 0 for width in widths) and any(scores)
            return YOLO_RESULTS if scored else YOLO_LABELS
        xml = [place / name for name in names if name.lower().endswith(".xml")][:_GLANCE_FILES]
        if found := next(filter(None, map(_of_file, xml)), None):
            return VOC if found is VOC_FILE else found
        documents = [name for name in names if name.lower().endswith(".json")][:_GLANCE_FILES]
        kinds = {_of_file(place / name) for name in documents} - {None}
        if kinds in ({BDD100K}, {_LABELME}):
            return kinds.pop()
    return None


def _names(folder: Path) -> Iterator[str]:
    with os.scandir(folder) as entries:
        yield from (entry.name for entry in entries if is_content(entry.name) and entry.is_file())


def _yolo_widths(text: str) -> set[int]:
    """How many numbers each of the first lines has, if they are all YOLO's."""
    rows = [line.split() for line in text.splitlines()[:5] if line.strip()]
    numeric = all(re.fullmatch(r"[-+\d.eE]+", word) for row in rows for word in row)
    return set(map(len, rows)) if numeric and all(len(row) >= 5 for row in rows) else set()
