"""Half the width of an interval whose variance comes from the samples and from a few seeds."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gridrank.statistics.inference import ALPHA
from gridrank_kernels import Floats

# Student's t is too slow to work out for a million pairs. It is exact at all degrees of freedom
# that have two digits, as those of `joint_freedom` do, and interpolated between them.
_TWO_DIGITS = np.arange(10, 100)
FREEDOMS = np.r_[_TWO_DIGITS[-10:] / 100, _TWO_DIGITS / 10, *np.outer([1, 10, 100], _TWO_DIGITS)]


class Term(NamedTuple):
    """An estimate of a variance, and its degrees of freedom. Arrays broadcast."""

    variance: Floats | float
    freedom: Floats | float


def reach(samples: Term, twice: Floats | float, a: Term, b: Term, comparisons: int) -> Floats:
    """`a` and `b` are the seeds of two groups. `twice` is what `samples` holds of their variance.

    Welch's rule trusts a few seeds that agree by luck, and so covers as little as 88% with two.
    The reach is therefore never less than either group's own by Student's t, net of the other's.
    Nor is it less than that of the samples alone.
    """
    shared = Term(np.maximum(samples.variance - twice, 0), samples.freedom)
    variance = shared.variance + (a.variance + b.variance)
    doubt = _doubt(shared) + (_doubt(a) + _doubt(b))
    welch = Term(variance, np.square(variance) / np.where(doubt, doubt, 1))
    own = np.abs(_squared_reach(a, comparisons) - _squared_reach(b, comparisons))
    least = np.maximum(own, _squared_reach(samples, comparisons))
    found: Floats = np.sqrt(np.maximum(_squared_reach(welch, comparisons), least))
    return found


def critical(freedom: Floats | float, comparisons: int) -> Floats:
    """Student's t for an interval that is one of so many."""
    return np.asarray(np.interp(freedom, FREEDOMS, _critical_values(comparisons)))


def _squared_reach(term: Term, comparisons: int) -> Floats:
    squared: Floats = np.square(critical(term.freedom, comparisons)) * term.variance
    return squared


def _doubt(term: Term) -> Floats:
    doubt: Floats = np.square(term.variance) / term.freedom
    return doubt


@lru_cache(maxsize=32)
def _critical_values(comparisons: int) -> Floats:
    from scipy.special import stdtrit  # slow to import, and only error bars need it

    values: Floats = -stdtrit(FREEDOMS, ALPHA / 2 / comparisons)
    return values
