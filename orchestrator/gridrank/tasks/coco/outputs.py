"""Turn what a predictor returns, in torchvision's style, into rows."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from gridrank.errors import some
from gridrank.readers import coco_json
from gridrank.tasks.coco import segmentations
from gridrank.tasks.coco.ground_truth import GroundTruth
from gridrank.tasks.coco.rows import NO_BOXES, Rows
from gridrank.tasks.family import RowError
from gridrank_kernels import Floats, Indices
from gridrank_kernels.coco.columns import starts_of

_Output = Mapping[str, Any]


def read_outputs(
    outputs: Sequence[_Output], samples: Indices, truth: GroundTruth, keypoints: int, masks: bool
) -> Rows:
    """The outputs as rows. Boxes beside masks or keypoints, which have an area, are dropped."""
    shape_key = "masks" if masks else "keypoints" if keypoints else "boxes"
    labels, scores = [np.empty(0, np.int64)], [np.empty(0)]
    shapes, counts = [np.empty((0, 3 * keypoints or 4))], []
    for row, (sample, output) in enumerate(zip(samples, outputs, strict=True)):
        try:
            scored = _numbers(output, "scores", ())
            scores.append(scored)
            labels.append(_labels(output, len(scored), truth.category_ids))
            if masks:
                found: Any = _masks(_get(output, "masks"), truth.sizes[sample])
                counts += found
            else:
                found = _points(output, keypoints) if keypoints else _numbers(output, "boxes", (4,))
                shapes.append(found)
            if not len(found) == len(labels[-1]) == len(scored):
                raise RowError(
                    f"the predictor returned {len(found)} {shape_key}, {len(scored)} scores and "
                    f"{len(labels[-1])} labels. Return one of each per detection."
                )
        except RowError as error:
            raise RowError(str(error), [row]) from error
    return Rows(
        starts=starts_of(np.fromiter(map(len, scores[1:]), np.int64)),
        labels=np.concatenate(labels),
        scores=np.concatenate(scores),
        boxed=np.full(len(outputs), shape_key == "boxes"),
        boxes=np.concatenate(shapes) if shape_key == "boxes" else NO_BOXES,
        points=np.concatenate(shapes) if keypoints else None,
        masks=segmentations.join(counts) if masks else None,
    )


def _get(output: _Output, key: str) -> Any:
    if output.get(key) is None:
        raise RowError(
            f"the predictor returned no {key!r}, only {some(list(output), 8) or '{}'}. "
            f"Return {key!r} for every sample, as an empty list where nothing was found."
        )
    return output[key]


def _as_array(value: Any, key: str) -> np.ndarray[Any, Any]:
    try:
        array = np.asarray(value)
    except (TypeError, ValueError):
        array = np.asarray(None)
    if array.dtype.kind not in "biuf":
        raise RowError(f"{key} is {some([value])}. Return numbers, in rows of equal length.")
    return array


def _numbers(output: _Output, key: str, *shapes: tuple[int, ...]) -> Floats:
    """One entry per detection, each with one of `shapes`."""
    array = _as_array(_get(output, key), key).astype(np.float64)
    if array.size == 0:
        return np.empty((0, *shapes[0]))
    if array.ndim == 0 or array.shape[1:] not in shapes:
        expected = ", ".join(["detections", *map(str, shapes[0])])
        raise RowError(f"{key} has the shape {array.shape}. Return the shape ({expected}).")
    return array


def _labels(output: _Output, detections: int, category_ids: Indices) -> Indices:
    if "labels" not in output and len(category_ids) == 1:
        return np.repeat(category_ids, detections)
    labels = _numbers(output, "labels", ())
    if len(bad := labels[~((labels == np.rint(labels)) & (np.abs(labels) <= 2**53))]):
        raise RowError(f"labels holds {bad[0]}. Return category ids, which are whole numbers.")
    return labels.astype(np.int64)


def _points(output: _Output, keypoints: int) -> Floats:
    points = _numbers(output, "keypoints", (keypoints, 3), (keypoints, 2), (3 * keypoints,))
    if points.shape[1:] == (keypoints, 2):
        points = np.dstack([points, np.ones(points.shape[:2])])
    return points.reshape(-1, 3 * keypoints)


def _masks(masks: Any, size: Indices) -> list[str]:
    if not isinstance(masks, list | tuple) and np.ndim(masks) == 0:
        raise RowError(f"masks is {some([masks])}. Return one array or one RLE per detection.")
    return [(_rle if isinstance(mask, Mapping) else _pixels)(mask, size) for mask in masks]


def _rle(mask: Mapping[str, Any], size: Indices) -> str:
    counts = mask.get("counts")
    plain = {
        "size": _as_array(mask.get("size"), "a mask's size").tolist(),
        "counts": counts.decode("latin-1") if isinstance(counts, bytes) else counts,
    }
    if not isinstance(plain["counts"], str):
        plain["counts"] = _as_array(counts, "a mask's counts").tolist()
    try:
        rle = msgspec.convert(plain, coco_json.Rle, strict=False)
    except msgspec.ValidationError as error:
        raise RowError(f"a mask is not RLE ({error}). Use pycocotools.mask.encode.") from error
    return segmentations.to_counts([rle], size[np.newaxis])[0][0]


def _pixels(mask: Any, size: Indices) -> str:
    pixels = _as_array(mask, "a mask")
    if pixels.ndim == 3 and len(pixels) == 1:
        pixels = pixels[0]
    if list(pixels.shape) != size.tolist():
        raise RowError(segmentations.size_problem(pixels.shape, size.tolist()))
    if pixels.dtype.kind == "f" and not pixels.min() >= 0:
        raise RowError(
            f"a mask holds {pixels.min()}. Return probabilities or booleans, not logits."
        )
    return segmentations.encode_pixels(pixels > 0.5)
