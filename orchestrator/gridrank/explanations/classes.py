"""The classes that account for a gap, and the confusions that grew."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from gridrank.explanations.contrast import Contrast, fields
from gridrank.explanations.explanation import ClassChange, Confusion
from gridrank.statistics.rates import Rate
from gridrank.suites.scores import finite
from gridrank.tasks.diagnosis import Confusions
from gridrank_kernels import Floats, Indices

_CLASSES_TESTED = 200
_PAIRS_TESTED = 60
_PAIRS_KEPT = 20

ClassTest = Callable[[int, int], bool | None]
"""Given a class and the number of classes, whether it has lost beyond noise."""


def class_changes(
    values: Sequence[Floats], names: Sequence[str], weights: Floats, test: ClassTest
) -> list[ClassChange]:
    """The classes that lose most first, or with one side the weakest.

    `weights` are what a point of each class is worth, and negative where lower is better.
    """
    value, against = values[0], values[-1] if len(values) > 1 else np.full(len(names), np.nan)
    losses = weights * np.round(against - value, 12)  # equal scores may differ in their last bit
    total, among = np.nansum(losses.clip(min=0)), int(np.isfinite(losses).sum())
    order = np.argsort(-losses if len(values) > 1 else np.sign(weights) * value, kind="stable")
    return [
        ClassChange(
            finite(float(value[label])),
            finite(float(against[label])),
            test(label, among) if place < _CLASSES_TESTED and losses[label] > 0 else None,
            names[label],
            finite(float(np.maximum(losses[label], 0) / (total or 1))),
        )
        for place, label in enumerate(order.tolist())
        if np.isfinite(value[label]) or np.isfinite(against[label])
    ]


def joined(parts: Sequence[Confusions]) -> Confusions:
    samples, truth, predicted, counts = (np.concatenate([p[i] for p in parts]) for i in range(4))
    return Confusions(samples, truth, predicted, counts, parts[0].unit)


def class_rate(
    contrast: Contrast[Confusions], label: int, with_false: bool, found: Confusions
) -> Rate:
    """A class's recall, or `with_false` its IoU."""
    is_true, is_said = found.truth == label, found.predicted == label
    counted = (is_true & is_said), (is_true | is_said if with_false else is_true)
    return Rate(*(contrast.by_sample(found.samples[c], found.counts[c]) for c in counted))


def grown_confusions(contrast: Contrast[Confusions], names: Sequence[str]) -> list[Confusion]:
    """Those beyond noise first, and then by how much they grew. With one side, the largest."""
    width, sides = len(names) + 1, contrast.sides
    codes = [found.truth * width + found.predicted + 1 for found in sides]
    wrong = (c[found.truth != found.predicted] for c, found in zip(codes, sides, strict=True))
    among = len(np.unique(np.concatenate(every := list(wrong))))
    pairs = np.unique(every[0])

    def counts_and_totals(found: Confusions, found_codes: Indices) -> tuple[Floats, Floats]:
        is_listed = np.isin(found_codes, pairs)
        places = np.searchsorted(pairs, found_codes[is_listed])
        totals = np.bincount(found.truth, found.counts, len(names))[pairs // width]
        counts = np.bincount(places, found.counts[is_listed], len(pairs)).astype(np.float64)
        return counts, np.where(totals > 0, totals, np.nan)

    (counts, totals), *other = map(counts_and_totals, sides, codes)
    growth = counts / totals - (np.divide(*other[0]) if other else 0)
    # The largest shares are often of rare classes, so the largest counts are looked at too.
    orders = [
        np.argsort(-key, kind="stable")[: _PAIRS_TESTED // 2] for key in (growth, growth * totals)
    ]
    places = [place for place in np.union1d(*orders).tolist() if growth[place] > 0]

    def rate(truth: int, predicted: int, found: Confusions) -> Rate:
        is_true = found.truth == truth
        counted = is_true & (found.predicted == predicted), is_true
        return Rate(*(contrast.by_sample(found.samples[c], found.counts[c]) for c in counted))

    confusions = []
    for place in sorted(places, key=lambda place: -(growth if other else counts)[place]):
        truth, said = divmod(int(pairs[place]), width)
        change = contrast.change(functools.partial(rate, truth, said - 1), among)
        predicted = names[said - 1] if said else None
        confusions.append(Confusion(*fields(change), names[truth], predicted, sides[0].unit))
    return sorted(confusions, key=lambda confusion: not confusion.beyond_noise)[:_PAIRS_KEPT]
