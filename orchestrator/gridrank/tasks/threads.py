"""Overlap reading with matching, where a process has more than one core to itself."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from gridrank.process import usable_cores

_Result = TypeVar("_Result")
_MOST_THREADS = 4  # one reader cannot feed more


def run_ahead(jobs: Iterable[Callable[[], _Result]]) -> Iterator[_Result]:
    """The jobs' results in order. They run on other threads while this one makes the next few."""
    threads = _threads()
    if threads < 2:
        yield from (job() for job in jobs)
        return
    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future[_Result]] = deque()
        for job in jobs:
            running.append(pool.submit(job))
            if len(running) > threads:
                yield running.popleft().result()
        yield from (future.result() for future in running)


def _threads() -> int:
    granted = os.environ.get("OMP_NUM_THREADS", "")
    wanted = int(granted) if granted.isdecimal() else _MOST_THREADS
    return min(wanted, usable_cores(), _MOST_THREADS)
