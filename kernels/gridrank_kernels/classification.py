"""Classification metrics from class probabilities, defined as scikit-learn defines them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gridrank_kernels import Floats, Indices, Subsets
from gridrank_kernels.subsets import Tally, blocks, each, mean_of_defined, means, ratio

CALIBRATION_BINS = 15
_EPSILON = float(np.finfo(np.float64).eps)


def tally(labels: Indices, probabilities: NDArray[np.float32]) -> Tally:
    """`labels` is (samples,), and holds columns of `probabilities`, which is (samples, classes)."""
    rows, columns = np.arange(len(labels)), np.arange(probabilities.shape[1])
    predicted = probabilities.argmax(axis=1)
    of_label = probabilities[rows, labels][:, None]
    # Among equal probabilities, scikit-learn's top-k puts the later class first.
    ahead = (probabilities > of_label) | ((probabilities == of_label) & (columns > labels[:, None]))
    errors = probabilities.astype(np.float64, order="C")
    errors[rows, labels] -= 1
    return {
        "label": labels,
        "predicted": predicted,
        "probabilities": probabilities,
        "confidence": probabilities[rows, predicted],
        "accuracy": predicted == labels,
        "top5_accuracy": ahead.sum(axis=1) < 5,
        "log_loss": -np.log(of_label[:, 0].astype(np.float64).clip(_EPSILON, 1 - _EPSILON)),
        "brier": errors[:, 1] ** 2 if len(columns) == 2 else (errors**2).sum(axis=1),
    }


def most_probable(probabilities: NDArray[np.float32], k: int) -> Indices:
    """Each row's `k` largest columns, in the order of scikit-learn's top-k. None is negative."""
    # Such floats sort as their bits do, and the column below them settles ties. abs is for -0.
    keys = np.abs(probabilities, order="C").view(np.int32).astype(np.int64) << 32
    keys |= np.arange(probabilities.shape[1])
    largest: Indices = np.sort(np.partition(keys, -k, axis=1)[:, -k:], axis=1)
    return largest[:, ::-1] & 0xFFFFFFFF


def tally_of_answers(labels: Indices, predicted: Indices, classes: int) -> Tally:
    """As `tally`, without what needs a probability."""
    return {
        "label": labels,
        "predicted": predicted,
        "classes": np.full(len(labels), classes, np.int32),
        "accuracy": predicted == labels,
    }


def tally_of_top(
    labels: Indices, predicted: Indices, confidence: NDArray[np.float32], top: Indices, classes: int
) -> Tally:
    """As `tally`, without what needs every probability. `top` is what `most_probable` gives."""
    found = {**tally_of_answers(labels, predicted, classes), "confidence": confidence}
    if top.shape[1] >= 5:
        found["top5_accuracy"] = (top[:, :5] == labels[:, None]).any(axis=1)
    return found


def metrics(tally: Tally, subsets: Subsets, keys: Sequence[str]) -> dict[str, Floats]:
    return {
        key: _POOLED[key](tally, subsets) if key in _POOLED else means(tally[key], subsets)
        for key in keys
    }


def class_recall(tally: Tally, subsets: Subsets) -> Floats:
    """Shape (subsets, classes). NaN for a class without samples."""
    classes = _class_count(tally)
    return each(subsets, lambda s: ratio(*_class_counts(tally, s, classes)[:2]), classes)


def _class_count(tally: Tally) -> int:
    return int(tally["classes"].max() if "classes" in tally else tally["probabilities"].shape[1])


def _class_counts(tally: Tally, samples: Indices, classes: int) -> list[Indices]:
    """For each class, how many samples are correct, labelled and predicted."""
    labels, predicted = tally["label"][samples], tally["predicted"][samples]
    groups = (labels[labels == predicted], labels, predicted)
    return [np.bincount(group, minlength=classes) for group in groups]


def _balanced_accuracy(tally: Tally, subsets: Subsets) -> Floats:
    return mean_of_defined(class_recall(tally, subsets))


def _macro_f1(tally: Tally, subsets: Subsets) -> Floats:
    classes = _class_count(tally)

    def of(samples: Indices) -> Floats:
        correct, labelled, predicted = _class_counts(tally, samples, classes)
        return mean_of_defined(ratio(2 * correct, labelled + predicted))

    return each(subsets, of)


def _calibration_error(tally: Tally, subsets: Subsets) -> Floats:
    confidence = tally["confidence"].astype(np.float64)
    bins = np.ceil(confidence * CALIBRATION_BINS).astype(np.int64).clip(1, CALIBRATION_BINS)
    excess = confidence - tally["accuracy"]
    return each(subsets, lambda s: np.abs(np.bincount(bins[s], excess[s])).sum() / len(s))


def _auroc(tally: Tally, subsets: Subsets) -> Floats:
    """One against the rest, averaged over the classes that have samples on both sides."""
    probabilities = tally["probabilities"]
    columns = [1] if probabilities.shape[1] == 2 else range(probabilities.shape[1])
    sizes = np.count_nonzero(subsets, axis=1)
    areas = [_area(probabilities[:, c], tally["label"] == c, subsets, sizes) for c in columns]
    return mean_of_defined(np.stack(areas, axis=1))


def _area(
    scores: NDArray[np.float32], positive: NDArray[np.bool_], subsets: Subsets, sizes: Indices
) -> Floats:
    """The share of (positive, negative) pairs in the right order; a tie counts half."""
    areas = np.full(len(subsets), np.nan)
    if not len(positives := np.flatnonzero(positive)):
        return areas
    scores = np.ascontiguousarray(scores)
    # Negatives below every positive are in no wrong pair, and with many classes most are.
    rivals = np.flatnonzero(~positive & (scores >= scores[positives].min()))
    rivals = rivals[np.argsort(-scores[rivals])]
    above = np.searchsorted(-scores[rivals], -scores[positives], side="left")
    not_below = np.searchsorted(-scores[rivals], -scores[positives], side="right")
    for block in blocks(len(subsets), len(rivals) + len(positives)):
        members = subsets[block].take(positives, axis=1)
        passed = np.zeros((len(members), len(rivals) + 1), dtype=np.int64)
        np.cumsum(subsets[block].take(rivals, axis=1), axis=1, out=passed[:, 1:])
        twice_wrong = ((passed[:, above] + passed[:, not_below]) * members).sum(axis=1)
        found = members.sum(axis=1)
        twice_pairs = 2 * found * (sizes[block] - found)
        areas[block] = ratio(twice_pairs - twice_wrong, twice_pairs)
    return areas


_POOLED = {
    "balanced_accuracy": _balanced_accuracy,
    "macro_f1": _macro_f1,
    "auroc": _auroc,
    "ece": _calibration_error,
}
