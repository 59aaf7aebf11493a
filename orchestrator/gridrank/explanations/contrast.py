"""Set a rate of one side against the same rate of the other."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from gridrank.explanations.explanation import Change
from gridrank.statistics.rates import Rate, RateTest
from gridrank_kernels import Indices

_Facts = TypeVar("_Facts")


class Contrast(Generic[_Facts]):
    """What is known of each side. The second is absent if there is nothing to compare with."""

    def __init__(self, sides: Sequence[_Facts], test: RateTest, sample_count: int) -> None:
        self.sides, self.test, self._sample_count = sides, test, sample_count

    def by_sample(self, samples: Indices, weights: NDArray[Any] | None = None) -> NDArray[Any]:
        return np.bincount(samples, weights, self._sample_count)

    def change(self, rate_of: Callable[[_Facts], Rate], among: int = 1) -> Change:
        """`among` is how many such rates are looked through for a claim."""
        one, *other = map(rate_of, self.sides)
        if not other or one.value is None or other[0].value is None:
            return Change(one.value, other[0].value if other else None, None)
        return Change(one.value, other[0].value, self.test.differs(one, other[0], among))


def fields(change: Change) -> tuple[float | None, float | None, bool | None]:
    return change.value, change.against, change.beyond_noise
