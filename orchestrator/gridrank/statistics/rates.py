"""Whether a rate, such as missed objects per object, differs between two sets of samples."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridrank.statistics.inference import ALPHA
from gridrank.statistics.spread import MIN_UNITS
from gridrank_kernels import Floats


class Rate(NamedTuple):
    """Each sample's share of a numerator and of a denominator. Those outside the set have none."""

    numerators: NDArray[Any]
    denominators: NDArray[Any]

    @property
    def value(self) -> float | None:
        total = float(self.denominators.sum())
        return float(self.numerators.sum()) / total if total else None


class RateTest:
    """Objects and pixels fail together, so the evidence is samples, or the suite's groups.

    The two sets may have the same samples, different ones, or some of each.
    """

    def __init__(self, groups: Sequence[str] | None, choices: int) -> None:
        """`choices` is how many pairs of sets might have been picked for their gap."""
        self._units = None if groups is None else np.unique(groups, return_inverse=True)[1]
        self._choices = choices

    def differs(self, one: Rate, other: Rate, among: int = 1) -> bool:
        """Whether the difference is beyond noise, if `among` such rates were looked at."""
        from scipy.special import ndtri, stdtrit  # slow to import

        if one.value is None or other.value is None or one.value == other.value:
            return False
        counts, sizes = (np.stack([self._by_unit(r[i]) for r in (one, other)]) for i in (0, 1))
        units = int(np.count_nonzero(sizes, axis=1).min())
        if units < MIN_UNITS:
            return False
        takes_part = np.flatnonzero(counts.any(axis=0) | sizes.any(axis=0))
        counts, sizes = counts[:, takes_part], sizes[:, takes_part]
        tail = ALPHA / 2 / among / self._choices
        # The second variance grows with the difference itself, so it needs no Student's t.
        margin = max(
            -stdtrit(units - 1, tail) * np.sqrt(_variance_apart(counts, sizes)),
            -ndtri(tail) * np.sqrt(_variance_if_equal(counts, sizes)),
        )
        return bool(abs(one.value - other.value) > margin)

    def _by_unit(self, values: NDArray[Any]) -> Floats:
        by_unit = values if self._units is None else np.bincount(self._units, values)
        return by_unit.astype(np.float64)


def _variance_apart(counts: Floats, sizes: Floats) -> float:
    """With each set at its own rate. One outlier in a small set then proves nothing."""
    totals = sizes.sum(axis=1, keepdims=True)
    pulls = (counts - counts.sum(axis=1, keepdims=True) / totals * sizes) / totals
    return float(np.square(pulls[0] - pulls[1]).sum())


def _variance_if_equal(counts: Floats, sizes: Floats) -> float:
    """With both at one rate. A small set that happens to have no error then proves nothing."""
    totals = sizes.sum(axis=1, keepdims=True)
    residuals = counts - counts.sum() / sizes.sum() * sizes
    is_shared = (sizes > 0).all(axis=0)
    pulls = residuals[:, is_shared] / totals
    variance = np.square(pulls[0] - pulls[1]).sum()
    # A unit of one set alone might as well have fallen into the other.
    if (alone := sizes[:, ~is_shared].sum(axis=1, keepdims=True)).any():
        spread = np.square(residuals[:, ~is_shared]).sum() / alone.sum()
        variance += spread * (alone / totals**2).sum()
    return float(variance)
