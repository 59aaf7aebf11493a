"""Read the boxes of a Hugging Face data set, which lie in its column `objects`."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gridrank.errors import InputError, some
from gridrank.readers.coco_json import ImageInfo
from gridrank.readers.detection_sets import DetectionSet, LabelledObject, categories_of, stamps_of
from gridrank.readers.embedded import Embedded
from gridrank.readers.ids import id_text
from gridrank.readers.pixels import inspect_image
from gridrank.readers.shards import Shards, choose_column, class_names, read_shards
from gridrank_kernels import Floats

_OBJECTS = "objects"
_BOX_FIELDS = ("bbox", "bboxes", "boxes", "box")
_CLASS_FIELDS = ("category", "categories", "category_id", "label", "labels")
_TOLERANCE = 0.02
"""The share of an image by which a box may stick out, and the share of boxes that may be faulty."""


def read_detection_shards(
    location: Path,
    files: list[Path],
    classes: Mapping[int, str] | None,
    box_format: str | None,
    image_column: object,
) -> DetectionSet:
    stamps, shards = stamps_of([*files, files[0].parent]), read_shards(location, files)
    if _OBJECTS not in shards.table.column_names or not shards.images:
        raise InputError(
            f"{location}: boxes need a column of images and a column {_OBJECTS}, and there are "
            f"{some(shards.table.column_names, 12)}. Rename them, or check the suite's task."
        )
    column = choose_column(location, "image_column", image_column, list(shards.images))
    embedded, rows = shards.images[column], shards.table.drop_columns([*shards.images]).to_pylist()
    ids = [id_text(row.get("image_id")) or "" for row in rows]
    ids = ids if "" not in ids and len(set(ids)) == len(ids) else shards.row_ids().to_pylist()
    names = shards.file_names(column)
    file_names = [None] * len(rows) if names is None else names.to_pylist()
    images = [
        ImageInfo(image_id, *_size(row, image), name)
        for image_id, row, image, name in zip(ids, rows, embedded, file_names, strict=True)
    ]
    listed = [
        (image, f"{place}, {_OBJECTS}[{number}]", fields)
        for image, place, row in zip(images, embedded, rows, strict=True)
        for number, fields in enumerate(_objects_of(row.pop(_OBJECTS), place))
    ]
    labels = [_field(fields, _CLASS_FIELDS, place) for _, place, fields in listed]
    classes = classes or _classes(shards, labels)
    numbers = {name: number for number, name in classes.items()}
    boxes = np.array([_box(fields, place) for _, place, fields in listed]).reshape(-1, 4)
    sizes = np.array([(image.width, image.height) for image, _, _ in listed]).reshape(-1, 2)
    boxes = _as_xywh(boxes, sizes, box_format or _box_format(boxes, sizes, location))
    objects = []
    for (image, place, fields), label, box in zip(listed, labels, boxes.tolist(), strict=True):
        if (number := numbers.get(label, label)) not in classes:
            raise InputError(
                f"{place}: the class {some([label])} is not among {some(classes.items())}. "
                "Name every class in the option classes."
            )
        is_crowd = bool(fields.get("iscrowd") or fields.get("is_crowd"))
        objects.append(LabelledObject(image.id, number, place, box, iscrowd=is_crowd))
        # An area may be its mask's, as in COCO. One beyond the box is in other units.
        if isinstance(area := fields.get("area"), int | float) and 1 <= area <= box[2] * box[3] + 1:
            objects[-1].area = area
    found = DetectionSet("huggingface", images, categories_of(classes), objects, stamps=stamps)
    found.orientation, found.embedded = "exif", dict(zip(ids, embedded, strict=True))
    found.facts = dict(zip(ids, map(shards.with_names, rows), strict=True))
    return found


def _size(row: Mapping[str, Any], image: Embedded) -> tuple[int, int]:
    height, width = row.get("height"), row.get("width")
    if isinstance(height, int) and isinstance(width, int) and 0 < min(height, width) < 2**31:
        return height, width
    return inspect_image(io.BytesIO(image.read()), image, with_depth=False).turned_size


def _objects_of(objects: Any, place: Embedded) -> list[dict[str, Any]]:
    """`datasets` keeps a list of objects, or more often a list for each of their fields."""
    if isinstance(objects, dict):
        lists = {name: values for name, values in objects.items() if isinstance(values, list)}
        count = len(_field(lists, _BOX_FIELDS, place)) if any(lists.values()) else 0
        whole = {name: values for name, values in lists.items() if len(values) == count}
        objects = [{name: values[n] for name, values in whole.items()} for n in range(count)]
    if not isinstance(objects := objects or [], list) or not all(
        isinstance(o, dict) for o in objects
    ):
        raise InputError(
            f"{place}: {_OBJECTS} is {some([objects])}. Give each a bbox and a category."
        )
    return objects


def _field(fields: Mapping[str, Any], names: tuple[str, ...], place: object) -> Any:
    value = next((fields[name] for name in names if fields.get(name) is not None), None)
    if value is None or (names is _CLASS_FIELDS and not isinstance(value, int | str)):
        raise InputError(f"{place}: has no {names[0]}, only {some(fields)}. Give each object one.")
    return value


def _box(fields: Mapping[str, Any], place: str) -> list[float]:
    box = _field(fields, _BOX_FIELDS, place)
    are_numbers = isinstance(box, list) and all(isinstance(value, int | float) for value in box)
    if not (are_numbers and len(box) == 4 and np.isfinite(box).all()):
        raise InputError(f"{place}: the bbox is {some([box])}. Give four finite numbers.")
    return list(map(float, box))


def _classes(shards: Shards, labels: list[int | str]) -> dict[int, str]:
    noted = shards.features.get(_OBJECTS)
    noted = noted[0] if isinstance(noted, list) and noted else noted
    noted = noted.get("feature", noted) if isinstance(noted, dict) else None
    fields = noted if isinstance(noted, dict) else {}
    if names := next(filter(None, (class_names(fields.get(n)) for n in _CLASS_FIELDS)), None):
        return dict(enumerate(names))
    found = sorted(set(labels))
    return {n if isinstance(label, str) else label: str(label) for n, label in enumerate(found)}


def _as_xywh(boxes: Floats, sizes: Floats, box_format: str) -> Floats:
    if len(boxes) and np.median(boxes.max(axis=1)) <= 1:
        boxes = boxes * np.tile(sizes, 2)
    first, second = boxes[:, :2], boxes[:, 2:]
    corner = first - second / 2 if box_format == "cxcywh" else first
    return np.hstack([corner, second - first if box_format == "xyxy" else second])


def _box_format(boxes: Floats, sizes: Floats, location: Path) -> str:
    """Data sets differ, and none says. Read in a wrong way, boxes leave their images."""
    fitting = []
    for name in ("xywh", "xyxy", "cxcywh"):
        corner, extent = np.hsplit(_as_xywh(boxes, sizes, name), 2)
        is_inside = (corner >= -_TOLERANCE * sizes) & (corner + extent <= (1 + _TOLERANCE) * sizes)
        if (~(is_inside & (extent >= 0)).all(axis=1)).sum() <= _TOLERANCE * len(boxes):
            fitting.append(name)
    if len(fitting) != 1:
        how = f"as {' and as '.join(fitting)}" if fitting else "in none of the usual formats"
        raise InputError(
            f"{location}: its boxes fit their images {how}. Say how they are written with the "
            "option label_box_format: xywh, xyxy or cxcywh."
        )
    return fitting[0]
