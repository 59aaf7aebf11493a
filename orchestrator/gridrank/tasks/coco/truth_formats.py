"""Choose the reader for a ground truth, and name a file that is something else."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa

from gridrank.errors import InputError, some
from gridrank.readers import coco_json, formats
from gridrank.readers.bdd100k import read_bdd100k
from gridrank.readers.coco_json import Annotation
from gridrank.readers.detection_sets import DetectionSet
from gridrank.readers.detection_shards import read_detection_shards
from gridrank.readers.ids import id_text
from gridrank.readers.shards import find_shards
from gridrank.readers.text import suffix
from gridrank.readers.voc import read_voc
from gridrank.readers.yolo import read_yolo
from gridrank.tasks.coco.options import CocoOptions, numbered

_SHARDS = "huggingface"
_FORMATS_OF_OPTION = {
    "split": ("yolo", "voc"),
    "classes": ("yolo", "voc", "bdd100k", _SHARDS),
    "label_box_format": (_SHARDS,),
    "image_column": (_SHARDS,),
    "first_pixel": ("voc",),
}
_KNOWN = "a COCO file, a YOLO data.yaml, a folder of YOLO or Pascal VOC labels, or a BDD100K file"
_NOT_AXES = ("id", "file_name", "height", "width")


class _Images(msgspec.Struct):
    images: list[dict[str, Any]]


def read_labels(path: Path, options: CocoOptions, kind: type[Annotation]) -> DetectionSet:
    """`kind` has the fields of a COCO annotation that the task needs."""
    seen = formats.identify(path)
    name = options.format or (_SHARDS if not seen and find_shards(path) else _format_of(path, seen))
    # COCO results that list their images and categories can serve as labels.
    fits = seen is None or (seen.name == name and (seen.role == "ground truth" or name == "coco"))
    if seen and not fits and not options.format:
        raise _misplaced(path, seen)
    try:
        labels = _read(path, name, options, kind)
    except InputError as error:
        if seen and not fits:
            raise _misplaced(path, seen) from error
        raise
    for option, names in _FORMATS_OF_OPTION.items():
        if getattr(options, option) is not msgspec.UNSET and name not in names:
            raise InputError(
                f"{path}: the option {option} is for the formats {some(names)}, and this is "
                f"{name!r}. Remove it. A model's class names go in predicted_classes."
            )
    return labels


def image_facts(path: Path) -> dict[str, dict[str, Any]]:
    """By id, the further fields of a COCO file's images. Few suites need them."""
    data = coco_json.read_utf8(path)
    facts = {}
    for image in coco_json.parse(data, path, _Images, _unwrap, InputError).images:
        nested = image.get("attributes")
        fields = (nested if isinstance(nested, dict) else {}) | image
        facts[id_text(image.get("id")) or ""] = {
            name: value for name, value in fields.items() if name not in _NOT_AXES
        }
    return facts


def axis_table(facts: Mapping[str, Mapping[str, Any]], ids: Sequence[str]) -> pa.Table | None:
    """The images' fields that hold a text or a number, with a row for each of `ids`."""
    columns: dict[str, list[str | None]] = {}
    for sample, image_id in enumerate(ids):
        for name, value in facts.get(image_id, {}).items():
            if isinstance(value, str | int | float) and value == value:
                column = columns.get(name) or columns.setdefault(name, [None] * len(ids))
                column[sample] = (id_text(value) or str(value)).strip() or None
    return pa.table(columns) if columns else None


def _format_of(path: Path, seen: formats.Format | None) -> str:
    if seen:
        return seen.name
    if path.is_dir():
        raise InputError(
            f"{path}: is a folder, and its files do not show a format. Give {_KNOWN}, "
            "or say which it is with `format` (--format)."
        )
    return "yolo" if suffix(path) in (".yaml", ".yml") else "coco"


def _misplaced(path: Path, seen: formats.Format) -> InputError:
    if seen in (formats.VOC_FILE, formats.YOLO_FILE):
        advice = "Give the folder that holds all such files."
    elif seen.role == "unread":
        advice = "Export the labels from that tool as COCO, YOLO or Pascal VOC."
    elif seen.role == "predictions":
        advice = "Give the labels as the ground truth."
        if seen.name != "csv":
            advice += f" If these are the labels, declare format: {seen.name} (--format)."
    else:
        advice = f"Remove `format`, or set it to {seen.name}."
    return InputError(f"{path}: is {seen.description}. {advice}")


def _read(path: Path, name: str, options: CocoOptions, kind: type[Annotation]) -> DetectionSet:
    split = options.split or None
    if name == "coco":
        return _read_coco(path, kind)
    if name == _SHARDS:
        settings = numbered(options.classes), options.label_box_format or None, options.image_column
        return read_detection_shards(path, find_shards(path), *settings)
    if name == "yolo":
        described = path / "data.yaml"
        return read_yolo(
            described if described.is_file() else path, split, numbered(options.classes)
        )
    # These formats have only names. They are numbered from 1, with 0 left for the background.
    classes = numbered(options.classes, first=1)
    first = classes[1] if classes and isinstance(options.classes, list) else ""
    if isinstance(options.classes, list) and first.strip("_").casefold() == "background":
        classes = numbered(options.classes[1:], first=1)
    if name == "bdd100k":
        return read_bdd100k(path, classes)
    first_pixel = None if options.first_pixel is msgspec.UNSET else options.first_pixel
    return read_voc(path, split, classes, first_pixel)


def _read_coco(path: Path, kind: type[Annotation]) -> DetectionSet:
    data = coco_json.read_utf8(path)
    found = _decode(data, path, kind)
    labels = DetectionSet("coco", found.images, found.categories, found.annotations)
    labels.with_masks = lambda: _decode(data, path, coco_json.MaskAnnotation).annotations
    blank_info = re.search(rb'"contributor":\s*""', data[:1000])
    labels.from_cvat = bool(blank_info) and b'"occluded"' in data[-10_000:]
    return labels


def _decode(data: bytes, path: Path, kind: type[Annotation]) -> coco_json.Dataset[Any]:
    dataset: Any = coco_json.Dataset[kind]  # type: ignore[valid-type]
    return coco_json.parse(data, path, dataset, _unwrap, InputError)  # type: ignore[no-any-return]


def _unwrap(document: Any, path: Path) -> Any:
    parts = coco_json.Dataset.__struct_fields__
    if not isinstance(document, dict):
        raise InputError(
            f"{path}: ground truth is an object with {some(parts)}, and this is not an object. "
            "Is it a file of results?"
        )
    if missing := [part for part in parts if part not in document]:
        raise InputError(
            f"{path}: there is no {some(missing)}, only {some(document, 8) or 'an empty object'}. "
            f"Give {_KNOWN}."
        )
    return document
