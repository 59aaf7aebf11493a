"""Intervals, differences and ranks for the means of groups, over seeds and samples together."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gridrank.metric import Metric
from gridrank.statistics.inference import (
    RankRange,
    cautious_error,
    difference,
    interval,
    interval_around,
)
from gridrank.statistics.noise import ROUNDING, joint_freedom, packed, rounded, unpacked
from gridrank.statistics.pairs import ROWS_PER_BLOCK, Pairs
from gridrank.statistics.spread import MIN_RESAMPLES, Noise, Spread
from gridrank.statistics.welch import Term, critical, reach
from gridrank_kernels import Floats

_NO_VARIANCE = Term(0.0, math.inf)


class Seeds(NamedTuple):
    """One score of each of a group's members, which are at least one."""

    values: Sequence[float]
    noises: Sequence[Noise | None]
    """How each varies with the samples. Unless all are known, only the seeds' noise counts."""
    fixed: bool = False
    """Whether it is one model that has no seeds, and so varies only with the samples."""

    @property
    def mean(self) -> float:
        return math.fsum(self.values) / len(self.values)


def mean_interval(seeds: Seeds, metric: Metric) -> tuple[float, float] | None:
    """The 95% interval of the mean. One seed alone has none."""
    mean = GroupMean.of(seeds)
    if not mean.measured:
        return None
    if not mean.seeds.variance:
        return interval(mean.spread, None, mean.value, metric)
    if (noise := mean.noise) is None:
        found = critical(mean.seeds.freedom, 1) * math.sqrt(mean.seeds.variance)
        return _within(mean.value, float(found), *metric.range or (-math.inf, math.inf))
    samples = Term(cautious_error(noise) ** 2, joint_freedom(noise.freedom, noise.resamples))
    t = float(critical(samples.freedom, 1))
    error = float(reach(samples, mean.twice, mean.seeds, _NO_VARIANCE, 1)) / t
    # Seeds are skewed near a bound, as samples are, so Wilson's form is given all of the noise.
    return interval_around(mean.value, error, t, noise.units, metric)


def mean_difference(
    reference: Seeds, candidate: Seeds, metric: Metric, comparisons: int = 1
) -> tuple[float, float] | None:
    """The interval of the candidate's mean minus the reference's, among so many comparisons."""
    a, b = GroupMean.of(reference), GroupMean.of(candidate)
    delta = b.value - a.value
    if a.fixed and b.fixed:
        return difference(a.spread, b.spread, None, delta, metric, comparisons)
    found = float(_Differences([a, b], comparisons).reach(slice(0, 1))[0, 1])
    if not math.isfinite(found):
        return None
    low, high = metric.range or (-math.inf, math.inf)
    return _within(delta, found, low - high, high - low)


def mean_rank_ranges(groups: Sequence[Seeds], metric: Metric) -> list[RankRange | None]:
    """The ranks that each group could hold, allowing for its comparisons with all the others.

    None for a group whose noise is unknown.
    """
    if not groups:
        return []
    means = [GroupMean.of(group) for group in groups]
    scores = metric.sign * np.array([mean.value for mean in means])
    differences = _Differences(means, max(1, len(means) - 1))
    ranges: list[RankRange | None] = []
    for start in range(0, len(means), ROWS_PER_BLOCK):
        rows = slice(start, start + ROWS_PER_BLOCK)
        lead, needed = scores - scores[rows, None], differences.reach(rows)
        ahead, behind = (lead > needed).sum(axis=1).tolist(), (lead < -needed).sum(axis=1).tolist()
        for mean, above, below in zip(means[rows], ahead, behind, strict=True):
            known = mean.measured and (mean.noise or mean.seeds.variance)
            ranges.append(RankRange(1 + above, len(means) - below, above == 0) if known else None)
    return ranges


class GroupMean(NamedTuple):
    """A group's mean, and how it varies."""

    value: float
    noise: Noise | None
    """With other samples and these seeds."""
    seeds: Term = _NO_VARIANCE
    """With other seeds and these samples."""
    twice: float = 0.0
    """The variance that is in both, because seeds disagree on single samples."""
    fixed: bool = False
    measured: bool = True
    """False if it could be anywhere, as with one seed of a recipe."""

    @classmethod
    def of(cls, group: Seeds) -> "GroupMean":
        count = len(group.values)
        if not all(map(math.isfinite, group.values)):
            return cls(math.nan, None, measured=False)
        value = group.mean
        noises = [noise for noise in group.noises if noise]
        if group.fixed:
            return cls(value, noises[0] if noises else None, fixed=True)
        if count < 2:
            return cls(value, None, measured=False)
        gaps = [member - value for member in group.values]
        same = max(map(abs, gaps)) <= ROUNDING * abs(value)
        squares = 0.0 if same else math.fsum(gap * gap for gap in gaps)
        seeds = Term(squares / (count - 1) / count, count - 1)
        if len(noises) < count:
            return cls(value, None, seeds)
        draws = unpacked(noises, min(noise.resamples for noise in noises))
        common = draws.mean(axis=0)
        twice = rounded((draws - common).var(axis=1, ddof=1).sum() / (count - 1) / count)
        freedom, units = min(n.freedom for n in noises), min(n.units for n in noises)
        grain = math.fsum(noise.grain for noise in noises) / count
        return cls(value, packed(common, freedom, units, grain), seeds, twice)

    @property
    def spread(self) -> Spread:
        return Spread(self.noise, {}, None)


class _Differences:
    """How far apart two means must be for the difference to count."""

    def __init__(self, means: Sequence[GroupMean], comparisons: int) -> None:
        resamples = min((m.noise.resamples for m in means if m.noise), default=MIN_RESAMPLES)
        steady = packed(np.zeros(resamples), math.inf, math.inf, 0.0)
        self._comparisons = comparisons
        self._pairs = Pairs([m.noise or steady for m in means])
        self._freedom = np.array(
            [joint_freedom(m.noise.freedom, resamples) if m.noise else math.inf for m in means]
        )
        self._seeds = np.array([m.seeds for m in means]).T
        self._twice = np.array([m.twice for m in means])
        self._fixed = np.array([m.fixed for m in means])
        self._drawn = np.array([m.noise is not None for m in means])
        self._measured = np.array([m.measured for m in means])

    def reach(self, rows: slice) -> Floats:
        """Half the width of each interval, or infinity if there is none. Shape: (rows, means)."""
        models = self._fixed[rows, None] & self._fixed
        variances = np.where(
            models & ~self._drawn,
            self._pairs.unpaired_variances(rows),
            self._pairs.variances(rows),
        )
        samples = Term(variances, np.minimum(self._freedom[rows, None], self._freedom))
        seeds = Term(*self._seeds[:, rows, None]), Term(*self._seeds)
        found = reach(samples, self._twice[rows, None] + self._twice, *seeds, self._comparisons)
        if (one_drawn := self._drawn[rows, None] != self._drawn).any():
            # One side's draws add degrees of freedom, which must not narrow what the seeds give.
            of_seeds = reach(_NO_VARIANCE, 0.0, *seeds, self._comparisons)
            found = np.where(one_drawn, np.maximum(found, of_seeds), found)
        known = self._measured[rows, None] & self._measured & (models | (found > 0))
        return np.where(known, found, np.inf)


def _within(value: float, margin: float, low: float, high: float) -> tuple[float, float]:
    start, end = max(low, rounded(value - margin)), min(high, rounded(value + margin))
    return float(min(value, start)), float(max(value, end))
