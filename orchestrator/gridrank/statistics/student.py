"""Student's t. Importing scipy.special for it would take longer than ranking a board."""

import itertools
import math
from functools import lru_cache
from statistics import NormalDist


def tail(t: float, freedom: float) -> float:
    """The chance of a value above `t`."""
    if t <= 0:
        return 0.5 if t == 0 else 1 - tail(-t, freedom)
    a, x, rest = freedom / 2, freedom / (freedom + t * t), t * t / (freedom + t * t)
    front = t * _density(t, freedom)
    # The fraction converges quickly on only one side of the beta distribution's mean.
    if x < (a + 1) / (a + 2.5):
        return front * _beta_fraction(a, 0.5, x) / freedom
    return 0.5 - front * _beta_fraction(0.5, a, rest)


@lru_cache(maxsize=4096)
def critical(chance: float, freedom: float) -> float:
    """The value that is exceeded with this chance, which is below a half."""
    # Newton's steps rise steadily from the normal's value, because the tail is convex.
    t = -NormalDist().inv_cdf(chance)
    while (step := (tail(t, freedom) - chance) / _density(t, freedom)) > 1e-11 * t:
        t += step
    return t


def _density(t: float, freedom: float) -> float:
    half = (freedom + 1) / 2
    log = math.lgamma(half) - math.lgamma(freedom / 2) - half * math.log1p(t * t / freedom)
    return math.exp(log) / math.sqrt(math.pi * freedom)


def _beta_fraction(a: float, b: float, x: float) -> float:
    """The continued fraction of the incomplete beta function, by Lentz's recurrence."""
    value, upper, lower = 1.0, 1.0, 0.0
    for index in itertools.count(1):
        m = index // 2
        top = -(a + m) * (a + b + m) if index % 2 else m * (b - m)
        term = top * x / ((a + index - 1) * (a + index))
        lower = 1 / (1 + term * lower)
        upper = 1 + term / upper
        value *= upper * lower
        if not abs(upper * lower - 1) > 1e-14:
            break
    return 1 / value
