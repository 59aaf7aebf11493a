"""Choose a worker's next step, so that it keeps its block and its model for as long as it can."""

import time
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from gridrank.executors.worker.messages import Outcome

_PATIENCE_SECONDS = 10.0
_USUAL_SPREAD = 4
"""A step that takes this many times the longest so far may hang."""


class Seat(NamedTuple):
    """Where a step waits. Steps in no tile wait by model, and scoring has no model."""

    tile: int | None
    model: str

    @property
    def group(self) -> int | str:
        return self.model if self.tile is None else self.tile


class Choice(NamedTuple):
    seat: Seat
    joins_another: bool = False
    """Whether another worker has that model, which may be one that hangs."""


@dataclass
class _TileTimes:
    first_model: str
    first_seconds: float = 0.0
    """What its first model took, which had to prepare the block."""
    later_models: set[str] = field(default_factory=set)
    later_seconds: float = 0.0


class Queues:
    """One lane's ready steps. The caller holds a lock."""

    def __init__(self, stall_seconds: float | None) -> None:
        self._groups: dict[int | str, dict[Seat, deque[int]]] = {}
        self._running: dict[int, tuple[Seat, float]] = {}
        self._proven: set[str] = set()  # the models whose last step worked
        self._stalled: set[str] = set()  # the other models need not wait for these again
        self._times: dict[int, _TileTimes] = {}
        self._patience = min(_PATIENCE_SECONDS, (stall_seconds or float("inf")) / 2)
        self._longest = 0.0

    def __bool__(self) -> bool:
        return bool(self._groups)

    def has_tile_of(self, seat: Seat | None) -> bool:
        return seat is not None and seat.tile is not None and seat.tile in self._groups

    def offer(self, seat: Seat, number: int, first: bool = False) -> None:
        queue = self._groups.setdefault(seat.group, {}).setdefault(seat, deque())
        (queue.appendleft if first else queue.append)(number)

    def take(self, seat: Seat) -> int:
        group = self._groups[seat.group]
        number = group[seat].popleft()
        if not group[seat]:
            del group[seat]
        if not group:
            del self._groups[seat.group]
        return number

    def begin(self, seat: Seat, number: int) -> None:
        self._running[number] = seat, time.monotonic()

    def end(self, number: int, outcome: Outcome) -> None:
        seat, began = self._running.pop(number)
        if outcome.kind == "stalled":
            self._stalled.add(seat.model)
        if outcome.kind != "done":
            self._proven.discard(seat.model)
            return
        self._stalled.discard(seat.model)
        self._proven.add(seat.model)
        seconds = time.monotonic() - began
        self._longest = max(self._longest, seconds)
        if seat.tile is not None:
            times = self._times.setdefault(seat.tile, _TileTimes(seat.model))
            if seat.model == times.first_model:
                times.first_seconds += seconds
            else:
                times.later_models.add(seat.model)
                times.later_seconds += seconds

    def choose(self, last: Seat | None, busy_tiles: set[int | None]) -> Choice | None:
        """For a worker whose last step was at `last`. None means that it is better off waiting.

        `busy_tiles` are those whose block another worker has in memory.
        """
        held, overdue = {seat.model for seat, _ in self._running.values()}, self._overdue()
        if last and (group := self._groups.get(last.group)):
            if last in group:
                return Choice(last)
            if seat := self._safe_in(group, held, overdue):
                return Choice(seat)
            if not all(seat.model in overdue for seat in group):
                return None  # the other worker's first step will soon show whether it hangs
        for name, group in self._groups.items():
            if name not in busy_tiles and (seat := self._safe_in(group, held, overdue)):
                return Choice(seat)
        stuck = {seat.tile for seat, _ in self._running.values() if seat.model in overdue}
        for name, group in self._groups.items():
            helps = isinstance(name, int) and (name in stuck or self._is_worth_joining(name))
            if helps and (seat := self._safe_in(group, held, overdue)):
                return Choice(seat)
        # All that is left is with another worker, or has stalled.
        seats = [seat for group in self._groups.values() for seat in group]
        open_to_all = [seat for seat in seats if seat.tile is None or seat.model in overdue]
        seat = min(open_to_all, key=lambda seat: seat.model in overdue, default=None)
        return seat and Choice(seat, joins_another=seat.model in held)

    def _overdue(self) -> set[str]:
        """The models that may hang."""
        limit = time.monotonic() - max(self._patience, _USUAL_SPREAD * self._longest)
        return self._stalled | {s.model for s, began in self._running.values() if began < limit}

    def _safe_in(self, group: Iterable[Seat], held: set[str], overdue: set[str]) -> Seat | None:
        """A model that hangs must not take every worker with it."""
        free = (s for s in group if s.model not in held and s.model not in overdue)
        proven = (s for s in group if s.tile is not None and s.model in self._proven)
        return next(free, None) or next((s for s in proven if s.model not in overdue), None)

    def _is_worth_joining(self, tile: int) -> bool:
        """A second worker has to prepare the block again before it is of any help."""
        if (times := self._times.get(tile)) is None or not times.later_models:
            return False
        each = times.later_seconds / len(times.later_models)
        return each * len(self._groups[tile]) > 2 * times.first_seconds
