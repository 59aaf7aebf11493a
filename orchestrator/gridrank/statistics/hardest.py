"""Which condition is hardest once sizes are matched, and whether that could be chance."""

import math
from collections.abc import Mapping

import numpy as np

from gridrank.statistics.noise import ROUNDING, Estimate, joint_freedom, rounded
from gridrank.statistics.spread import Hardest
from gridrank_kernels import Floats


def by_shuffles(scores: Mapping[str, Floats], sign: int) -> Hardest | None:
    """Each condition has its observed score, and then its score after each shuffle."""
    losses = {name: -sign * row for name, row in scores.items() if _varies(row)}
    if not losses or sum(math.isfinite(row[0]) for row in scores.values()) < 2:
        return None
    table = np.array(list(losses.values()))
    # The observed scores are standardised as one more shuffle, which makes the test exact.
    z = (table - np.nanmean(table, axis=1, keepdims=True)) / np.nanstd(table, axis=1, keepdims=True)
    z = np.nan_to_num(z, nan=-np.inf).round(9)
    pick, largest = int(z[:, 0].argmax()), z.max(axis=0)
    deficit = float(table[pick, 0] - np.nanmean(table[pick, 1:]))
    p = float((largest >= largest[0]).mean())
    return Hardest(list(losses)[pick], rounded(deficit), rounded(p))


def by_halves(estimates: Mapping[str, Estimate], sign: int) -> Hardest | None:
    """The hardest of conditions that cannot swap samples, from scores at one common size."""
    from scipy.special import stdtr  # slow to import, and most suites never need it

    terms = [e for e in estimates.values() if e.deviations is not None]
    names = [name for name, e in estimates.items() if e.deviations is not None]
    if len(terms) < 2:
        return None
    losses = -sign * np.array([e.value for e in terms])
    deficits = losses - losses.mean()
    if deficits.max() <= ROUNDING * np.abs(losses).max():
        return None
    draws = np.array([e.deviations for e in terms])
    grains = np.array([e.grain / 2 for e in terms])
    errors = np.sqrt((draws - draws.mean(axis=0)).var(axis=1, ddof=1) + grains**2)
    if not errors.all():
        return None
    z = deficits / errors
    # At equal sizes the plain minimum is already fair.
    pick = int((deficits if len({e.size.count for e in terms}) == 1 else z).argmax())
    freedom = joint_freedom(terms[pick].size.freedom, draws.shape[1])
    p = min(1.0, len(terms) * float(stdtr(freedom, -z[pick])))
    return Hardest(names[pick], rounded(deficits[pick]), rounded(p))


def _varies(scores: Floats) -> bool:
    defined = scores[np.isfinite(scores)]
    if not math.isfinite(scores[0]) or 2 * len(defined) <= len(scores):
        return False
    return bool(np.ptp(defined) > ROUNDING * np.abs(defined).max())
