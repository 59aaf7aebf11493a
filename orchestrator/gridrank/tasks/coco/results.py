"""Read a COCO results file into rows."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gridrank.errors import PredictionSchemaError, count, log, some
from gridrank.readers import coco_json, limits
from gridrank.readers.coco_json import BoxResult, MaskResult, PoseResult
from gridrank.readers.ids import IdIndex
from gridrank.tasks.coco import arrays, segmentations
from gridrank.tasks.coco.ground_truth import GroundTruth
from gridrank.tasks.coco.rows import NO_BOXES, Rows, take_masks
from gridrank.tasks.family import RowError
from gridrank_kernels import Floats, Indices
from gridrank_kernels.coco.columns import Encoded, spans, starts_of

SCAN_FROM_BYTES = 2 * limits.MIB
"""Smaller files do not repay compiling the scanner. On large ones it halves a grid's time."""

_WRAPPERS = ("annotations", "results", "predictions", "detections")


@dataclass(frozen=True)
class Results:
    """One entry per result, in the file's order and in its own box format."""

    images: Indices
    labels: Indices
    scores: Floats
    boxes: Floats | None
    points: Floats | None
    masks: Encoded | None

    def rows(self, samples: Indices, at_once: int) -> Iterator[tuple[Indices, Rows]]:
        counts = np.bincount(self.images, minlength=samples.max(initial=0) + 1)
        first, by_image = starts_of(counts), np.argsort(self.images, kind="stable")
        for start in range(0, len(samples), at_once):
            batch = samples[start : start + at_once]
            chosen = by_image[spans(first[batch], counts[batch])]
            rows = Rows(
                starts=starts_of(counts[batch]),
                labels=self.labels[chosen],
                scores=self.scores[chosen],
                boxed=np.full(len(batch), self.boxes is not None),
                boxes=NO_BOXES if self.boxes is None else self.boxes.take(chosen, axis=0),
                points=None if self.points is None else self.points.take(chosen, axis=0),
                masks=None if self.masks is None else take_masks(self.masks, chosen),
            )
            yield batch, rows


def read_results(
    path: Path, truth: GroundTruth, index: IdIndex, keypoints: int, masks: bool, data: bytes = b""
) -> Results:
    """Results with so many `keypoints`, or with `masks`, or else with boxes.

    `data` is read in place of the file, if it is given.
    """
    try:
        results = _read(data or coco_json.read_utf8(path), path, truth, index, keypoints, masks)
        fields = {"score": results.scores, "bbox": results.boxes, "keypoints": results.points}
        for name, values in fields.items():
            if values is not None and not np.isfinite(values).all():
                bad = np.unique(np.nonzero(~np.isfinite(values))[0])
                found = some([values[bad[0]].tolist()])
                raise RowError(
                    f"{name} is {found}, which is not finite. Has the model diverged?", bad
                )
    except RowError as error:
        raise PredictionSchemaError(f"{path}, {_name(error.rows)}: {error}") from error
    return results


def first_result(path: Path) -> bytes | None:
    """A list of only the first result, if the file is a plain list. The rest is not read."""
    with suppress(OSError, ValueError, RecursionError), path.open("rb") as file:
        opening, rest = file.read(limits.MIB).decode(errors="replace").split("[", 1)
        if not opening.strip():
            return json.dumps([json.JSONDecoder().raw_decode(rest.lstrip())[0]]).encode()
    return None


def _scanned(
    data: bytes, truth: GroundTruth, index: IdIndex, keypoints: int, masks: bool
) -> Results | None:
    """Read the results with the compiled scanner. None if the file is unusual or wrong."""
    from gridrank_kernels.coco.scanning import scan

    found = scan(data, keypoints, masks)
    if found is None or (found.boxes is None and not keypoints and not masks):
        return None
    heads = np.flatnonzero(np.diff(found.image_ids, prepend=-1))
    images = arrays.positions(found.image_ids[heads].tolist(), index)
    images = np.repeat(images, np.diff(heads, append=len(found.image_ids)))
    if (images < 0).any() or (masks and (found.mask_sizes != truth.sizes[images]).any()):
        return None
    return Results(
        images,
        found.category_ids,
        np.ascontiguousarray(found.scores),
        None if found.boxes is None else np.ascontiguousarray(found.boxes),
        np.ascontiguousarray(found.points) if keypoints else None,
        found.masks if masks else None,
    )


def _read(
    data: bytes, path: Path, truth: GroundTruth, index: IdIndex, keypoints: int, masks: bool
) -> Results:
    if len(data) >= SCAN_FROM_BYTES and (found := _scanned(data, truth, index, keypoints, masks)):
        return found
    kind: Any = MaskResult if masks else PoseResult if keypoints else BoxResult
    results = coco_json.parse(data, path, list[kind], _unwrap, PredictionSchemaError)
    images = _images(results, truth, index)
    boxes = _boxes(results, needed=not (keypoints or masks))
    return Results(
        images,
        np.array(arrays.column(results, "category_id"), np.int64),
        np.array(arrays.column(results, "score"), np.float64),
        boxes,
        _points(results, keypoints) if keypoints else None,
        _masks(results, truth.sizes[images], boxes is not None, path) if masks else None,
    )


def _name(results: list[int]) -> str:
    return f"results[{results[0]}]" + f" and {len(results) - 1:,} more" * (len(results) > 1)


def _unwrap(document: Any, path: Path) -> Any:
    if isinstance(document, list):
        return document
    if isinstance(document, dict):
        if "image_id" in document:  # JSON Lines of one line
            return [document]
        lists = [name for name, value in document.items() if isinstance(value, list)]
        names = [name for name in lists if name.lower() in _WRAPPERS] or lists
        if len(names) == 1:
            return document[names[0]]
    is_object = isinstance(document, dict)
    found = f"an object with {some(document, 8)}" if is_object else some([document])
    raise PredictionSchemaError(
        f"{path}: found {found}. Give one list of results with image_id, category_id and score."
    )


def _images(results: list[Any], truth: GroundTruth, index: IdIndex) -> Indices:
    ids = arrays.column(results, "image_id")
    images = arrays.positions(ids, index)
    if len(bad := np.flatnonzero(images < 0)):
        unknown = dict.fromkeys(ids[i] for i in bad)
        raise RowError(
            f"unknown image_id {some(unknown)}. {truth.path} has {count(len(truth.ids), 'image')}, "
            f"with ids such as {some(truth.ids[:3])}. Were these results made for another split?",
            bad,
        )
    return images


def _boxes(results: list[Any], needed: bool) -> Floats | None:
    """The results' boxes. Beside masks or keypoints, they count only if every result has one."""
    boxes = arrays.column(results, "bbox")
    if not needed and not all(boxes):
        return None
    if len(bad := np.flatnonzero(arrays.lengths(boxes) != 4)):
        found = "there is no bbox" if boxes[bad[0]] is None else f"bbox is {some([boxes[bad[0]]])}"
        raise RowError(f"{found}. Give each result four numbers, or choose another IoU type.", bad)
    return arrays.flatten(boxes).reshape(-1, 4)


def _points(results: list[Any], keypoints: int) -> Floats:
    points = arrays.column(results, "keypoints")
    lengths = arrays.lengths(points)
    if len(bad := np.flatnonzero(lengths != 3 * keypoints)):
        raise RowError(
            f"keypoints has {count(lengths[bad[0]], 'number')}. Give {3 * keypoints}: x, y and a "
            f"confidence for each of the ground truth's {keypoints} keypoints.",
            bad,
        )
    return arrays.flatten(points).reshape(-1, 3 * keypoints)


def _masks(results: list[Any], sizes: Indices, boxed: bool, path: Path) -> Encoded:
    masks = arrays.column(results, "segmentation")
    if not boxed and (bad := [i for i, mask in enumerate(masks) if mask is None]):
        raise RowError("there is no segmentation. Give each result one.", bad)
    counts, short = segmentations.to_counts(masks, sizes)
    if short:
        log.warning(f"{path}, {_name(short)}: left out a polygon of under 3 points.")
    return segmentations.join(counts)
