"""Intervals, differences and ranks for the means of groups, over seeds and samples together."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gridrank.metric import Metric
from gridrank.statistics.inference import ALPHA, RankRange
from gridrank.statistics.noise import rounded
from gridrank.statistics.spread import Noise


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
    reach = _reach([seeds], 1)
    return None if reach is None else (rounded(seeds.mean - reach), rounded(seeds.mean + reach))


def mean_difference(
    reference: Seeds, candidate: Seeds, metric: Metric, comparisons: int = 1
) -> tuple[float, float] | None:
    """The interval of the candidate's mean minus the reference's, among so many comparisons."""
    reach, delta = _reach([reference, candidate], comparisons), candidate.mean - reference.mean
    return None if reach is None else (rounded(delta - reach), rounded(delta + reach))


def mean_rank_ranges(groups: Sequence[Seeds], metric: Metric) -> list[RankRange | None]:
    """The ranks that each group could hold. None for a group whose noise is unknown."""
    ranges: list[RankRange | None] = []
    for group in groups:
        others = (other for other in groups if other is not group)
        leads = [mean_difference(group, other, metric, len(groups) - 1) for other in others]
        ends = [sorted(metric.sign * end for end in lead) for lead in leads if lead]
        ahead, behind = sum(low > 0 for low, _ in ends), sum(high < 0 for _, high in ends)
        known = mean_interval(group, metric) is not None
        ranges.append(RankRange(1 + ahead, len(groups) - behind, not ahead) if known else None)
    return ranges


def _reach(groups: Sequence[Seeds], comparisons: int) -> float | None:
    from scipy.special import stdtrit

    if any(len(group.values) < 2 for group in groups):
        return None
    terms = (
        stdtrit(len(g.values) - 1, ALPHA / 2 / comparisons) ** 2
        * np.var(g.values, ddof=1)
        / len(g.values)
        for g in groups
    )
    return math.sqrt(sum(terms))
