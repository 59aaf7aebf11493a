"""Choose the reader for a model's predictions, and bring those that are not COCO's to results."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from gridrank.errors import InputError, PredictionSchemaError, some, without_warnings
from gridrank.readers import coco_json, formats, yolo_results
from gridrank.readers.bdd100k import read_frames
from gridrank.readers.coco_json import Id
from gridrank.readers.detection_tables import read_detection_table
from gridrank.readers.label_lists import read_names
from gridrank.readers.text import suffix
from gridrank.readers.yolo_text import NAMES_FILE, box_of, in_pixels, is_polygon
from gridrank.tasks.coco import arrays, score_column, segmentations
from gridrank.tasks.coco.names import ClassNames, join_images
from gridrank.tasks.coco.options import numbered
from gridrank.tasks.coco.results import (
    AS_IDS,
    SCAN_FROM_BYTES,
    Results,
    Wanted,
    first_result,
    join_labels,
    read_results,
)
from gridrank.tasks.family import RowError
from gridrank_kernels import Indices

_PIXEL_BOXES = {"box_format": "xywh", "box_units": "pixels"}
_NAMING_KEY = re.compile('"(?:file_name|category_name)"')
_TEXT_ID = re.compile(r'"image_id"\s*:\s*"([^"]*)"')
_JSON_LINES = re.compile(r'\{[^\n]*"image_id"[^\n]*\n\{')


def read_predictions(path: Path, wanted: Wanted) -> Results:
    seen = formats.identify(path)
    if seen and seen.role == "unread":
        alone = seen is formats.YOLO_FILE
        advice = "Give its folder as one model." if alone else "Give a model's predictions."
        raise PredictionSchemaError(f"{path}: is {seen.description}. {advice}")
    try:
        return _reader(path, seen)(path, wanted)
    except InputError as error:
        if seen and seen.role == "ground truth" and seen is not formats.YOLO_LABELS:
            raise PredictionSchemaError(
                f"{path}: is {seen.description}, in the place of predictions. Give a model's "
                "detections, each with its score."
            ) from error
        raise


def check_first_result(path: Path, wanted: Wanted) -> None:
    """Raise for a large file of the wrong shape, if its start can show that."""
    seen = formats.identify(path)
    if _reader(path, seen) is read_results and (first := first_result(path)):
        read_results(path, wanted, first)


def goes_by_names(path: Path, wanted: Wanted) -> bool:
    """Whether the file's bundle depends on how the ground truth names its images and classes."""
    if _reader(path, formats.identify(path)) is not read_results:
        return True
    try:
        with without_warnings():  # the worker gives them
            return _may_have_names(path, wanted) and read_results(path, wanted).by_name
    except (InputError, OSError, EOFError):
        return True  # a bundle that its ids alone gave must not stand in for a refusal


def _may_have_names(path: Path, wanted: Wanted) -> bool:
    """Of a large file only the ends are read, since one program writes all its records alike."""
    if path.stat().st_size < SCAN_FROM_BYTES:
        text = coco_json.read_utf8(path).decode().lstrip()
    else:
        text = formats.first_text(path).lstrip() + formats.last_text(path)
    if _NAMING_KEY.search(text) or not (text.startswith("[") or _JSON_LINES.match(text)):
        return True
    return bool((arrays.positions(_TEXT_ID.findall(text), wanted.image_index) < 0).any())


def _reader(path: Path, seen: formats.Format | None) -> Callable[[Path, Wanted], Results]:
    if seen and seen.name == "bdd100k":
        return _from_bdd100k
    if path.is_dir():
        return _from_yolo
    is_json = seen and seen.name == "coco"
    return (
        _from_table
        if (suffix(path) in (".csv", ".tsv") and not is_json) or seen is formats.CSV_RESULTS
        else read_results
    )


def _only_boxes(path: Path, wanted: Wanted) -> None:
    if wanted.keypoints or wanted.masks:
        raise PredictionSchemaError(
            f"{path}: only boxes are read from this format. Score it as bbox, or give COCO results."
        )


def _images(path: Path, pairs: Sequence[tuple[Id | None, str | None]], wanted: Wanted) -> Indices:
    """The position of each detection's image, from its id and its file name."""
    truth, distinct = wanted.truth, list(dict.fromkeys(pairs))
    found = dict(zip(distinct, join_images(distinct, truth, path).found, strict=True))
    if unknown := [name or image_id for (image_id, name), place in found.items() if place < 0]:
        raise PredictionSchemaError(
            f"{path}: no single image of {truth.path} is {some(unknown)}. It has images such as "
            f"{some((truth.file_names or truth.ids)[:3])}. Were these made for another split?"
        )
    return np.fromiter(map(found.__getitem__, pairs), np.int64, len(pairs))


def _by_name(path: Path, names: Sequence[str], wanted: Wanted) -> Indices:
    numbers = {name: number for number, name in enumerate(dict.fromkeys(names), 2**53)}
    table = ClassNames(wanted.truth).table({n: name for name, n in numbers.items()}, path)
    return np.array([table[numbers[name]] for name in names], np.int64)


def _from_bdd100k(path: Path, wanted: Wanted) -> Results:
    _only_boxes(path, wanted)
    files, names, scores, boxes = [], [], [], []
    for place, frame in read_frames(path):
        for number, label, box in frame.boxes():
            if label.score is None or not np.isfinite(label.score + sum(box)):
                raise PredictionSchemaError(
                    f"{place}, labels[{number}]: the score is {label.score} and the box {box}. "
                    "Give each detection a score, and only finite numbers."
                )
            files.append((None, f"{frame.video}/{frame.name}" if frame.video else frame.name))
            names.append(label.category)
            scores.append(label.score)
            boxes.append(box)
    images, labels = _images(path, files, wanted), _by_name(path, names, wanted)
    corners = arrays.flatten(boxes).reshape(-1, 4)
    return Results(images, labels, np.array(scores), corners, settled=_PIXEL_BOXES | AS_IDS)


def _from_table(path: Path, wanted: Wanted) -> Results:
    _only_boxes(path, wanted)
    found = read_detection_table(path)
    absent = [None] * len(found.scores)
    pairs = list(zip(found.image_ids or absent, found.file_names or absent, strict=True))
    settled: dict[str, Any] = {"box_format": found.box_format} if found.box_format else {}
    labels, by_name = np.array(found.class_ids or (), np.int64), found.class_ids is None
    if by_name:
        labels = _by_name(path, found.class_names or (), wanted)
    elif found.class_names:
        named = arrays.distinct(list(zip(labels.tolist(), found.class_names, strict=True)))
        labels, by_name = join_labels(labels, named, wanted, path)
    settled |= AS_IDS if by_name else {}
    return Results(_images(path, pairs, wanted), labels, found.scores, found.boxes, settled=settled)


def _from_yolo(folder: Path, wanted: Wanted) -> Results:
    truth, options = wanted.truth, wanted.options
    keypoints = wanted.keypoints or (truth.about.keypoint_shape or (0,))[0]
    found = yolo_results.read_detections(
        folder, options.score_column or None, keypoints, wanted.masks
    )
    images = _images(folder, [(None, detection.file) for detection in found], wanted)
    otherwise = yolo_results.read_otherwise(found, options.score_column == "second", keypoints)
    box_format = options.box_format if options.box_units == "normalized" else None
    if problem := score_column.misfit([found, otherwise], images, truth, box_format):
        yolo_results.doubt_score_column(folder, options.score_column or None, problem)
    labels = np.array([detection.line.label for detection in found], np.int64)
    scores = np.array([detection.score for detection in found], np.float64)
    labels, settled = _yolo_labels(folder, labels, wanted)
    fractions = yolo_results.are_fractions(found)
    plain_boxes = not (wanted.masks or wanted.keypoints) and all(len(d.outline) == 4 for d in found)
    if plain_boxes and options.box_format and fractions == (options.box_units == "normalized"):
        boxes = arrays.flatten([detection.outline for detection in found]).reshape(-1, 4)
        return Results(images, labels, scores, boxes, settled=settled)
    if not fractions:
        raise next(d for d in found if not yolo_results.are_fractions([d])).line.error(
            "YOLO's coordinates are fractions of the image, and these are not. If they are boxes "
            "in pixels, declare their box_format."
        )
    truth.need_sizes(np.unique(images), "YOLO predictions")
    sizes, settled = truth.sizes[images], settled | _PIXEL_BOXES
    outlines = [in_pixels(d.outline, *size) for d, size in zip(found, sizes.tolist(), strict=True)]
    if wanted.masks:
        for detection in (d for d in found if not is_polygon(d.outline)):
            raise detection.line.error("is a box, and masks need polygons. Score it as bbox.")
        try:
            counts, _ = segmentations.to_counts([[outline] for outline in outlines], sizes)
        except RowError as error:
            raise found[error.rows[0]].line.error(str(error)) from error
        return Results(images, labels, scores, masks=segmentations.join(counts), settled=settled)
    if wanted.keypoints:
        for detection in (d for d in found if not d.points):
            raise detection.line.error(
                f"is no pose. Give a class, a box, {keypoints} keypoints and a score on each line."
            )
        points = arrays.flatten([d.points for d in found]).reshape(-1, keypoints, 3)
        points[..., :2] *= sizes[:, np.newaxis, ::-1]
        return Results(
            images, labels, scores, points=points.reshape(-1, 3 * keypoints), settled=settled
        )
    boxes = arrays.flatten(list(map(box_of, outlines))).reshape(-1, 4)
    return Results(images, labels, scores, boxes, settled=settled)


def _yolo_labels(folder: Path, labels: Indices, wanted: Wanted) -> tuple[Indices, dict[str, Any]]:
    """A class number is a position among the ground truth's classes, unless more is known."""
    options = wanted.options
    if options.predicted_classes is not msgspec.UNSET or options.category_map:
        return labels, {}
    if not (file := folder / NAMES_FILE).is_file():
        return labels, {"category_map": "zero-based"}
    names = numbered(read_names(file)) or {}
    if unnamed := sorted(set(labels.tolist()) - names.keys()):
        raise PredictionSchemaError(f"{file}: has no name for the class {some(unnamed)}. Add it.")
    return _by_name(file, [names[label] for label in labels.tolist()], wanted), dict(AS_IDS)
