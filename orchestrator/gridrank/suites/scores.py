"""One model's scores on a suite, as they pass from the kernels to the leaderboard."""

import math
from collections.abc import Iterable

import msgspec

MetricValues = dict[str, float | None]
"""Each metric's value, by its key. None means undefined."""


class Evaluator(msgspec.Struct, frozen=True):
    package: str
    version: str = ""


class ScoredClasses(msgspec.Struct, frozen=True):
    scored: list[str]
    ignored: list[str] = []


class Evidence(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    """The data, protocol and classes that an evaluator says it scored."""

    data: dict[str, str] | None = None
    protocol_digest: str | None = None
    evaluator: Evaluator | None = None
    classes: ScoredClasses | None = None


class Scores(msgspec.Struct, frozen=True):
    conditions: dict[str, MetricValues] = {}
    sample_counts: dict[str, float] = {}
    overall: MetricValues = {}
    """Given only if the conditions were pooled, or an outside evaluator states it."""
    evidence: Evidence = Evidence()


def finite(value: object) -> float | None:
    """The value if it is a finite number."""
    if isinstance(value, bool) or not isinstance(value, int | float) or abs(value) > 1e308:
        return None
    return float(value) if math.isfinite(value) else None


def weighted_mean(pairs: Iterable[tuple[float | None, float]]) -> float | None:
    """The mean of the defined values. Added left to right, as `sum` differs between Pythons."""
    total = weights = 0.0
    for value, weight in pairs:
        if value is not None:
            total += value * weight
            weights += weight
    return total / weights if weights else None
