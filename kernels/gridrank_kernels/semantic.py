"""Semantic segmentation metrics from pixel counts, pooled over a subset's frames."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridrank_kernels import Floats, Indices, Subsets
from gridrank_kernels.subsets import Tally, mean_of_defined, ratio, totals

NO_CLASS = -1
"""In the truth, an ignored pixel. In a prediction, a miss that is no class's false positive."""
LEVELS = 256

LabelMap = NDArray[np.unsignedinteger[Any]]

_CHUNK = 1 << 16


def label_pairs(truth: LabelMap, predicted: LabelMap) -> tuple[Indices, Indices, Indices]:
    """Each (true, predicted) pair of values in two maps of up to 16 bits, and its pixels.

    Counting before the values are mapped to classes spares a pass over every pixel.
    """
    (true_runs, predicted_runs), lengths = _runs(truth.ravel(), predicted.ravel())
    width = int(predicted_runs.max()) + 1
    size = (int(true_runs.max()) + 1) * width
    codes = true_runs.astype(np.min_scalar_type(size))
    codes *= width
    codes += predicted_runs
    if size > _CHUNK:
        present, codes = np.unique(codes, return_inverse=True)
        pixels = _histogram(codes, lengths, len(present))
    else:
        counts = _histogram(codes, lengths, size)
        present = np.flatnonzero(counts)
        pixels = counts[present]
    true_values, predicted_values = np.divmod(present.astype(np.int64), width)
    return true_values, predicted_values, pixels


def tally_labels(truth: Indices, predicted: Indices, pixels: Indices, classes: int) -> Indices:
    """One frame's correct, labelled and predicted pixels, with shape (3, classes).

    The arguments are those of `label_pairs`, with the values mapped to classes or `NO_CLASS`.
    """
    counted = truth != NO_CLASS
    rows = [
        (truth, counted & (truth == predicted)),
        (truth, counted),
        (predicted, counted & (predicted != NO_CLASS)),
    ]
    return np.array([np.bincount(of[kept], pixels[kept], classes) for of, kept in rows], np.int64)


def matching_pairs(truth: Indices, predicted: Indices, pixels: Indices) -> NDArray[np.bool_]:
    """Which distinct (true, predicted) pairs have an IoU over one half. No two share a side."""
    union = np.bincount(truth, pixels)[truth] + np.bincount(predicted, pixels)[predicted] - pixels
    return np.asarray(2 * pixels > union)


def tally_probabilities(truth: NDArray[Any], planes: Iterable[NDArray[np.uint8]]) -> Indices:
    """One frame's negative and positive pixels by level, with shape (classes, 2, LEVELS).

    `truth` holds each pixel's class or `NO_CLASS`. `planes` are the classes' 8-bit probabilities.
    """
    counts = []
    for number, plane in enumerate(planes):
        (labels, levels), lengths = _runs(truth.ravel(), plane.ravel())
        # Ignored pixels fall into the first LEVELS bins, negatives the second, positives the third.
        codes = (labels != NO_CLASS).astype(np.uint16)
        codes += labels == number
        codes *= LEVELS
        codes += levels
        counts.append(_histogram(codes, lengths, 3 * LEVELS).reshape(3, LEVELS)[1:])
    return np.array(counts, dtype=np.int64)


def metrics(
    tally: Tally, subsets: Subsets, keys: Sequence[str], foreground: NDArray[np.bool_]
) -> dict[str, Floats]:
    """`tally` stacks the frames' "labels" and, for `mean_ap`, their "probabilities"."""

    def pixel_accuracy() -> Floats:
        correct, labelled, _ = totals(tally["labels"].sum(axis=2), subsets).T
        return ratio(correct, labelled)

    def mean_ap() -> Floats:
        values = np.full((len(subsets), len(foreground)), np.nan)
        for number in np.flatnonzero(foreground):
            counts = totals(tally["probabilities"][:, number], subsets)
            values[:, number] = _average_precision(counts)
        return mean_of_defined(values)

    formulas = {
        "mIoU": lambda: mean_of_defined(class_iou(tally, subsets)),
        "mIoU_foreground": lambda: mean_of_defined(class_iou(tally, subsets)[:, foreground]),
        "pixel_accuracy": pixel_accuracy,
        "mean_ap": mean_ap,
    }
    return {key: formulas[key]() for key in keys if key != "mean_ap" or "probabilities" in tally}


def class_iou(tally: Tally, subsets: Subsets) -> Floats:
    """Shape (subsets, classes). NaN for a class that is neither labelled nor predicted."""
    correct, labelled, predicted = totals(tally["labels"], subsets).swapaxes(0, 1)
    return ratio(correct, labelled + predicted - correct)


def _average_precision(counts: Floats) -> Floats:
    """The precision at each level, weighted by the recall gained there. No interpolation."""
    negative, positive = counts[:, 0, ::-1], counts[:, 1, ::-1]
    found = positive.cumsum(axis=1)
    precision = found / np.maximum(found + negative.cumsum(axis=1), 1)
    return ratio(np.ascontiguousarray(precision * positive).sum(axis=1), found[:, -1])


def _runs(*maps: NDArray[Any]) -> tuple[list[NDArray[Any]], Indices | None]:
    """Flat maps cut into runs in which none changes: each run's values, and its length.

    Label maps are mostly long runs. Speckled ones come back as they are, with no lengths.
    """
    changes = np.zeros(len(maps[0]), dtype=np.bool_)
    changes[-1] = True
    for values in maps:
        changes[:-1] |= values[1:] != values[:-1]
    if 8 * np.count_nonzero(changes) > len(changes):
        return list(maps), None
    ends = np.flatnonzero(changes)
    return [values[ends] for values in maps], np.diff(ends, prepend=-1)


def _histogram(codes: NDArray[Any], lengths: Indices | None, size: int) -> Indices:
    if lengths is not None:
        return np.bincount(codes, lengths, size).astype(np.int64)
    counts = np.zeros(size, dtype=np.int64)
    # `np.bincount` first widens its input to 64 bits; a chunk of that stays in the cache.
    for start in range(0, len(codes), _CHUNK):
        counts += np.bincount(codes[start : start + _CHUNK], minlength=size)
    return counts
