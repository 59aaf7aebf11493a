"""Turn what a predictor returns for a frame into a bundle's row."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridrank.errors import some
from gridrank.readers import id_maps
from gridrank.readers.ids import id_text, is_whole_number
from gridrank.readers.label_maps import LabelMapError
from gridrank.tasks.panoptic.categories import Numbering
from gridrank.tasks.panoptic.rows import Row, row_of
from gridrank.tasks.panoptic.segments import check_ids, fits, mismatch
from gridrank_kernels.panoptic.segments import VOID, Runs


def row_of_output(output: Mapping[str, Any], numbering: Numbering) -> Row:
    if output.get("segmentation") is None or output.get("segments_info") is None:
        raise LabelMapError(
            f"has the keys {some(output)}. Return segmentation, an HxW array of ids, and "
            "segments_info, a list with each segment's id and category_id."
        )
    ids, labels = _listed(output["segments_info"], numbering)
    check_ids(ids)
    pixels, listed = _id_map(output["segmentation"]), np.array(ids, np.int64)
    if not fits(runs := Runs.of(pixels), listed):
        raise mismatch(runs, listed)
    return row_of(id_maps.encode(pixels), ids, numbering.categories(labels))


def _id_map(segmentation: Any) -> NDArray[np.int32]:
    try:
        array = np.asarray(segmentation)
    except ValueError as error:
        raise LabelMapError("has a ragged segmentation. Return an HxW array.") from error
    while array.ndim > 2 and len(array) == 1:
        array = array[0]
    if array.ndim != 2 or array.dtype.kind not in "biuf" or not array.size:
        raise LabelMapError(
            f"has a segmentation of shape {array.shape} and type {array.dtype}. Return HxW ids."
        )
    low, high = float(array.min()), float(array.max())
    is_whole = array.dtype.kind != "f" or (array == np.floor(array)).all()
    if not (is_whole and low >= -1 and high < id_maps.IDS):
        raise LabelMapError(
            f"has a segmentation from {low:.12g} to {high:.12g}. Return whole numbers below "
            f"{id_maps.IDS:,}, with 0 for void, and resize them only by nearest neighbour."
        )
    # Where transformers finds no segment, it fills the map with -1.
    return np.maximum(array.astype(np.int32), VOID)


def _listed(segments: Any, numbering: Numbering) -> tuple[list[int], list[int]]:
    """The ids and the labels."""
    if not isinstance(segments, Sequence) or not all(isinstance(s, Mapping) for s in segments):
        raise LabelMapError(
            f"has the segments_info {some([segments])}. Return a list with a mapping for each "
            "segment, which has its id and category_id."
        )
    pairs: list[tuple[int, int]] = []
    for segment in segments:
        is_position = "category_id" not in segment and "label_id" in segment
        if is_position and not numbering.is_declared:
            raise LabelMapError(
                "has a label_id, which is a place among the model's own classes. Name those in "
                "the option predicted_classes, or set `category_map: zero-based` if they are the "
                "ground truth's in its order."
            )
        pair = (
            _number(segment, "id"),
            _number(segment, "label_id" if is_position else "category_id"),
        )
        # transformers lists a segment again for each mask that it has fused into it.
        if not (segment.get("was_fused") and pair in pairs):
            pairs.append(pair)
    return [key for key, _ in pairs], [label for _, label in pairs]


def _number(segment: Mapping[str, Any], key: str) -> int:
    value = segment.get(key)
    # A tensor or an array of one number.
    is_scalar = hasattr(value, "item") and all(side == 1 for side in getattr(value, "shape", ()))
    text = id_text(value.item() if is_scalar and value is not None else value)
    if text is None or not is_whole_number(text):
        found = f"the {key} {some([value])}" if key in segment else f"only {some(segment)}"
        raise LabelMapError(f"has a segment with {found}. Give its {key} as a whole number.")
    return int(text.replace(",", ".").partition(".")[0])
