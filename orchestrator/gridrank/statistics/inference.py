"""Intervals, paired differences and ranks, from stored draws. This runs at fan-in."""

import math
from collections.abc import Sequence

import msgspec
import numpy as np

from gridrank.metric import Metric
from gridrank.statistics.noise import joint_freedom, rounded
from gridrank.statistics.pairs import ROWS_PER_BLOCK, Pairs
from gridrank.statistics.spread import Noise, Spread
from gridrank_kernels import Floats

ALPHA = 0.05
"""The chance that an interval or a rank range misses, and the p that counts as real."""


class RankRange(msgspec.Struct, frozen=True):
    best: int
    worst: int
    tied_with_best: bool


def interval(
    spread: Spread, condition: str | None, value: float, metric: Metric
) -> tuple[float, float] | None:
    """The 95% interval of a condition's score, or with None of the overall score."""
    noise = spread.of(condition)
    if noise is None or not math.isfinite(value):
        return None
    t = _critical(noise.freedom, noise.resamples, 1)
    return interval_around(value, cautious_error(noise), t, noise.units, metric)


def cautious_error(noise: Noise) -> float:
    """A small condition that happens to hold no mistake must not pass for one that is certain."""
    return math.hypot(noise.error, noise.grain / 2)


def interval_around(
    value: float, error: float, t: float, units: float, metric: Metric
) -> tuple[float, float] | None:
    """`t` standard errors either way, in Wilson's form if the metric is bounded."""
    low, high = metric.range or (-math.inf, math.inf)
    if math.isfinite(width := high - low) and low <= value <= high:
        start, end = _wilson((value - low) / width, error / width, units, t)
        start, end = low + width * start, low + width * end
    elif error:
        start, end = value - t * error, value + t * error
    else:
        return None
    return min(value, max(low, rounded(start))), max(value, min(high, rounded(end)))


def difference(
    reference: Spread | None,
    candidate: Spread | None,
    condition: str | None,
    delta: float,
    metric: Metric,
    comparisons: int = 1,
) -> tuple[float, float] | None:
    """The interval of `delta`, the candidate's score minus the reference's.

    With `comparisons`, it is widened so that all of that many hold together 95% of the time.
    """
    pair = [noise for s in (reference, candidate) if s and (noise := s.of(condition))]
    if len(pair) < 2 or not math.isfinite(delta):
        return None
    reach = float(_Differences(pair, comparisons).reach(slice(0, 1))[0, 1])
    low, high = metric.range or (-math.inf, math.inf)
    return max(low - high, rounded(delta - reach)), min(high - low, rounded(delta + reach))


def rank_ranges(
    values: Sequence[float],
    spreads: Sequence[Spread | None],
    metric: Metric,
    conditions: Sequence[str | None] | None = None,
) -> list[RankRange | None]:
    """The ranks that each model could hold, allowing for its comparisons with all the others.

    `conditions` names the condition that each value comes from; None is the overall score.
    A model is tied with the best if no model at all is shown to beat it. Testing against the
    leader alone would forget that the leader was picked for its luck.
    """
    noises = {
        index: noise
        for index, spread in enumerate(spreads)
        if spread and (noise := spread.of(conditions[index] if conditions else None))
    }
    ranges: list[RankRange | None] = [None] * len(values)
    if not noises:
        return ranges
    scores = metric.sign * np.array(values, float)
    drawn = list(noises)
    paired, unpaired = scores[drawn], np.delete(scores, drawn)
    pairs = _Differences(list(noises.values()), max(1, len(values) - 1))
    for start in range(0, len(drawn), ROWS_PER_BLOCK):
        rows = slice(start, start + ROWS_PER_BLOCK)
        ahead = behind = np.zeros(len(paired[rows]), int)
        for others, reach in (paired, pairs.reach(rows)), (unpaired, pairs.unpaired_reach(rows)):
            lead = others - paired[rows, None]
            ahead = ahead + (lead > reach).sum(axis=1)
            behind = behind + (lead < -reach).sum(axis=1)
        for index, above, below in zip(drawn[rows], ahead.tolist(), behind.tolist(), strict=True):
            ranges[index] = RankRange(1 + above, len(values) - below, above == 0)
    return ranges


def behind_peers(scores: Floats, metric: Metric) -> list[tuple[int, float] | None]:
    """Where each model is furthest behind the median of the others, and by how much.

    `scores` is models x conditions. The amount is the model's score minus that median, so it is
    negative where higher is better. Of two middle peers the worse counts: a model is behind only
    where most of the others beat it, and a diverged one sets no bar.
    None if it is behind nowhere, or by the same amount everywhere.
    """
    known = np.isfinite(scores)
    known &= known.sum(axis=0) > 1
    if not known.any():
        return [None] * len(scores)
    losses = np.where(known, -metric.sign * scores, np.nan)
    # For a model in the worse half, the better middle one of all is that median of the others.
    middle = (known.sum(axis=0, keepdims=True) - 1).clip(min=0) // 2
    lags = losses - np.take_along_axis(np.sort(losses, axis=0), middle, axis=0)
    tolerances = 1e-9 * np.where(known, np.abs(losses), 0).max(axis=1)
    most, least = np.where(known, lags, -np.inf).max(1), np.where(known, lags, np.inf).min(1)
    stands_out = most > np.maximum(least, 0) + tolerances
    picks = (lags >= (most - tolerances)[:, None]).argmax(axis=1).tolist()
    return [
        (pick, rounded(-metric.sign * lags[row, pick])) if stands_out[row] else None
        for row, pick in enumerate(picks)
    ]


class _Differences:
    """How far apart two models must be for the difference to count."""

    def __init__(self, noises: Sequence[Noise], comparisons: int) -> None:
        self._pairs = pairs = Pairs(noises)
        self._t = np.array([_critical(n.freedom, pairs.resamples, comparisons) for n in noises])

    def reach(self, rows: slice) -> Floats:
        """Half the width of each difference's interval, with shape (rows, models)."""
        t = np.maximum(self._t[rows, None], self._t)
        reach: Floats = np.sqrt(self._pairs.variances(rows)) * t
        return reach

    def unpaired_reach(self, rows: slice) -> Floats:
        """The same against a model without draws."""
        reach: Floats = np.sqrt(self._pairs.unpaired_variances(rows)) * self._t[rows, None]
        return reach


def _critical(freedom: float, resamples: int, comparisons: int) -> float:
    from scipy.special import stdtrit  # slow to import, and only error bars need it

    return -float(stdtrit(joint_freedom(freedom, resamples), ALPHA / 2 / comparisons))


def _wilson(share: float, error: float, units: float, t: float) -> tuple[float, float]:
    """Wilson's interval, for as many trials as would give this standard error.

    It leans away from the nearer bound, and keeps a width when every sample scored the same.
    """
    variance = share * (1 - share)
    slack = t * t * (error**2 / variance if error and variance else 1 / units)
    centre = (share + slack / 2) / (1 + slack)
    reach = math.sqrt(slack * variance + slack**2 / 4) / (1 + slack)
    return centre - reach, centre + reach
