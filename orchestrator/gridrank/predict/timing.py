"""Measure what a shard costs, apart from what is paid only once."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Literal, TypeVar, get_args

from gridrank.store.schema import Cost

Part = Literal["load", "first", "steady"]
_Item = TypeVar("_Item")


class Stopwatch:
    def __init__(self) -> None:
        self._seconds: dict[Part, float] = dict.fromkeys(get_args(Part), 0.0)
        self._counts: Counter[Part] = Counter()
        self.shared_samples, self.input_seconds = 0, 0.0

    @contextmanager
    def timing(self, part: Part, count: int) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self._seconds[part] += time.perf_counter() - started
        self._counts[part] += count

    def timed(self, part: Part, count: int, items: Iterable[_Item]) -> Iterator[_Item]:
        with self.timing(part, count):
            yield from items

    def cost(self, device: str, gpus: float, checkpoint_bytes: int) -> Cost:
        seconds, counts = self._seconds, self._counts
        return Cost(
            device,
            gpus,
            checkpoint_bytes,
            samples=counts["first"] + counts["steady"],
            seconds=seconds["first"] + seconds["steady"],
            first_samples=counts["first"],
            first_seconds=seconds["first"],
            loads=counts["load"],
            load_seconds=seconds["load"],
            shared_samples=self.shared_samples,
            input_seconds=self.input_seconds,
        )
