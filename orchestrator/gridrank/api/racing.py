"""Say which cells run next. Without a race, that is all of them, once."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from gridrank.errors import count, log
from gridrank.plan.plan import Cell, CheckpointCell, Plan, Race, Round, ScoredCell
from gridrank.plan.races import Replay, replay
from gridrank.rank.eligibility import is_eligible
from gridrank.statistics.rounds import Standing
from gridrank.store.folder import Store
from gridrank.store.journal import Journal
from gridrank.store.schema import Stop


class Wave(NamedTuple):
    """The work that can be done before the races have to be looked at again."""

    cells: list[Cell]
    rounds: dict[Cell, Round]
    """The cells that have none are to finish."""
    stops: dict[Cell, Stop]
    """All that the races have stopped so far."""


class Racing:
    def __init__(self, plan: Plan, store: Store, journal: Journal) -> None:
        self._plan, self._store, self._journal = plan, store, journal
        self._standings: dict[tuple[str, int], Standing] = {}

    def next_wave(self, cells: Sequence[Cell], *, listed: bool) -> Wave:
        """What is next for these cells, and for their rivals. No work is ever given out twice.

        If the plan has been `listed`, a cell that has left its board since is out of its race.
        """
        plan, wave = self._plan, Wave([], {}, {})
        self._journal.refresh()
        wanted = set(cells)
        races = [race for race in plan.races if not wanted.isdisjoint(race.cells)]
        wanted.difference_update(*(race.cells for race in races))
        for race in races:
            found = self._replay(race, listed)
            wave.stops.update(found.stops.items())
            wave.rounds.update((cell, due) for cell, due in found.to_run.items() if due)
            wanted.update(found.to_run)
        for cell in dict.fromkeys([*cells, *plan.cells]):
            due = wave.rounds.get(cell)
            given = cell.key in plan.failed or (cell.key, due and due.number) in plan.tried
            if cell in wanted and not given and (due or not self._store.is_done(cell.key)):
                wave.cells.append(cell)
        return wave._replace(rounds={c: wave.rounds[c] for c in wave.cells if c in wave.rounds})

    def record(self, wave: Wave) -> None:
        """Put the stops in the journal, and take back those of the cells that now go on."""
        news: dict[str, dict[str, Stop | None]] = defaultdict(dict)
        going_on: Mapping[Cell, Stop | None] = dict.fromkeys(wave.cells)
        for cell, stop in {**going_on, **wave.stops}.items():
            if stop != self._journal.stops.get(cell.key):
                news[cell.suite.entry.reference][cell.key] = stop
        for reference, stops in news.items():
            self._journal.refresh()
            if history := self._journal.board(reference):
                self._journal.write(replace(history.latest.without_news(), stops=stops))

    def announce(self, wave: Wave) -> None:
        by_board: dict[str, list[Race]] = defaultdict(list)
        for race in self._plan.races:
            by_board[race.cells[0].suite.entry.reference].append(race)
        for reference, races in by_board.items():
            cells = {cell for race in races for cell in race.cells}
            if parts := list(_doings(races[0], [c for c in wave.cells if c in cells], wave.rounds)):
                stopped = len(cells.intersection(wave.stops))
                so_far = f", {stopped:,} stopped" if stopped else ""
                log.info(f"Race on {reference}: {', '.join(parts)}{so_far}.")

    def _replay(self, race: Race, listed: bool) -> Replay:
        out, finishing, dropped = set[ScoredCell](), set(race.exempt), set[ScoredCell]()
        for cell in race.cells:
            done = self._store.is_done(cell.key)
            gone = listed and not is_on_its_board(cell, self._journal)
            fell = not is_eligible(self._store, cell.key) if done else cell.key in self._plan.failed
            if gone or fell:
                out.add(cell)
            elif done or not isinstance(cell, CheckpointCell) or self._is_predicted(cell):
                finishing.add(cell)  # stopping it would save nothing
            if done and (cell.key in self._plan.failed or not self._is_predicted(cell)):
                dropped.add(cell)
        # A finished row that cannot be scored on a round is a rival only with the standings it has.
        while True:
            found = replay(race, self._standing, out, finishing)
            if not (lacking := {cell for cell in dropped if found.to_run.get(cell)}):
                return found
            out |= lacking

    def _is_predicted(self, cell: ScoredCell) -> bool:
        return all(map(self._store.bundle, cell.listing.prediction_keys.values()))

    def _standing(self, key: str, number: int) -> Standing | None:
        if (key, number) not in self._standings and (found := self._store.standing(key, number)):
            self._standings[key, number] = found
        return self._standings.get((key, number))


def is_on_its_board(cell: Cell, journal: Journal) -> bool:
    """False once it is withdrawn, or a later plan has put something else in its place."""
    history = journal.board(cell.suite.entry.reference)
    listings = history.listings.get(cell.model.key) if history else None
    if not (history and listings):
        return False
    return listings[-1].evaluation_key == cell.key and history.shows(listings[-1].model)


def _doings(race: Race, cells: Collection[Cell], rounds: Mapping[Cell, Round]) -> Iterator[str]:
    for due in race.rounds:
        if models := sum(rounds.get(cell) is due for cell in cells):
            samples = f"{len(due.samples):,} of {count(race.sample_count, 'sample')}"
            yield f"{count(models, 'model')} on {samples}"
    if finishing := sum(cell not in rounds for cell in cells):
        yield f"{count(finishing, 'model')} to finish"
