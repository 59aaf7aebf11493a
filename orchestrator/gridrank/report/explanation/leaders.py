"""The explanations that go into the report: those of each board's leading models."""

import math
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from gridrank._version import __version__
from gridrank.digests import digest_value
from gridrank.errors import InputError, log, some
from gridrank.rank.board import Board, Entry
from gridrank.report.writeup import Writeup, Writeups
from gridrank.store import sealed
from gridrank.store.folder import Store

_LEADERS = 3
_SAMPLES_LISTED, _SAMPLES_PICTURED = 10, 4
# Explaining a model costs a few times what scoring it did. So that a quick run stays quick,
# only this many bytes of predictions are read unasked.
_BYTES_PER_BOARD = 4_000_000
_BYTES_PER_SECOND_RUN = 250_000

_ByCondition = dict[str, Writeup]


def explained(
    boards: Sequence[Board], count: int | None, pictures: bool, grid: Path | None
) -> Writeups:
    """For a page that a user asks for. `grid` may bring the code of the user's transforms."""
    if count is not None and count < 0:
        raise InputError(f"`explain` is {count}. Give how many models to explain, as 0 or more.")
    if pictures and count == 0:
        raise InputError("The pictures are part of the explanations. Explain at least one model.")
    if (count or pictures) and not all(board.has_spreads for board in boards):
        raise InputError("Only a suite's headline can be explained. Leave out `metric`.")
    leaders = Leaders(boards, _LEADERS if count is None else count)
    if count or pictures:
        leaders.explain_all(pictures, grid)
    else:
        leaders.explain_cheaply([board.suite.reference for board in boards])
    return leaders.writeups()


class Leaders:
    """Explains the best models of some boards, and knows what earlier runs have explained."""

    def __init__(self, boards: Sequence[Board], count: int = _LEADERS) -> None:
        # Error bars, on which an explanation leans, are only of the headline.
        self._boards = [_Leading(b, b.store, count) for b in boards if b.store and b.has_spreads]

    def writeups(self) -> Writeups:
        return {
            entry.listing.evaluation_key: by_condition
            for leading in self._boards
            for entry, by_condition in leading.explained()
        }

    def explain_cheaply(self, suites: Collection[str], run_seconds: float = 0) -> None:
        """As many as cost little beside the run. One that fails is only missing from the page."""
        chosen = [b for b in self._boards if b.board.suite.reference in suites]
        earned = _BYTES_PER_SECOND_RUN * max(0, run_seconds) / max(1, len(chosen))
        for leading in chosen:
            try:
                leading.explain(_BYTES_PER_BOARD + earned)
            except InputError as error:
                log.debug(f"The report has no explanations: {error}")
            except Exception as error:  # another package's family may raise anything
                reference = leading.board.suite.reference
                log.warning(f"The report has no explanations for {reference}: {error!r}")

    def explain_all(self, pictures: bool, grid: Path | None) -> None:
        for leading in self._boards:
            leading.explain(math.inf, pictures, grid)
            if missing := leading.unexplained():
                log.warning(
                    f"The report cannot explain {some(missing)} on "
                    f"{leading.board.suite.reference}: the store lacks the predictions."
                )

    def save(self) -> None:
        for leading in self._boards:
            leading.save()


class _Leading:
    """The best models of one board."""

    def __init__(self, board: Board, folder: Path, count: int) -> None:
        self.board, self._store = board, Store(folder)
        self._path = self._store.layout.cache(f"explanations-{board.suite.reference}")
        self._entries = {self._key(entry): entry for entry in board.entries[:count]}
        self._saved: dict[str, _ByCondition] = {}
        with suppress(InputError):  # another version wrote it
            self._saved = sealed.read(self._path, dict[str, _ByCondition]) or {}
        self._new: dict[str, _ByCondition] = {}

    def explained(self) -> list[tuple[Entry, _ByCondition]]:
        known = self._saved | self._new
        return [(entry, known[key]) for key, entry in self._entries.items() if key in known]

    def unexplained(self) -> list[str]:
        known = self._saved | self._new
        return [entry.label for key, entry in self._entries.items() if key not in known]

    def explain(self, most_bytes: float, pictures: bool = False, grid: Path | None = None) -> None:
        if not (wanted := self._wanted(most_bytes, again=pictures)):
            return
        from gridrank.explanations.inquiry import explain_conditions
        from gridrank.explanations.row import StoredRow, StoredSuite
        from gridrank.report.explanation import write_up

        suite = StoredSuite(self._store, self.board, next(iter(wanted.values())))
        for key, entry in wanted.items():
            row = StoredRow(suite, entry)
            explanations = explain_conditions(row, _SAMPLES_LISTED)
            writeups = {name: write_up(e, _SAMPLES_LISTED) for name, e in explanations.items()}
            if pictures:
                from gridrank.explanations.images import SuiteImages
                from gridrank.report.explanation.galleries import galleries

                images = SuiteImages(row, grid)
                for name, explanation in explanations.items():
                    drawn = galleries(explanation, [row], images, _SAMPLES_PICTURED)
                    writeups[name] = replace(writeups[name], galleries=drawn)
            self._new[key] = writeups

    def save(self) -> None:
        if self._new:
            kept = {self._key(entry): by_condition for entry, by_condition in self.explained()}
            sealed.write(self._path, kept)

    def _wanted(self, most_bytes: float, again: bool) -> dict[str, Entry]:
        wanted = {}
        for key, entry in self._entries.items():
            bundles = entry.evaluation.bundles.values()
            if (again or key not in self._saved) and all(map(self._store.holds, bundles)):
                most_bytes -= sum(bundle.size for bundle in bundles)
                if bundles and most_bytes >= 0:
                    wanted[key] = entry
        return wanted

    def _key(self, entry: Entry) -> str:
        return digest_value(__version__, entry.listing.evaluation_key, entry.label)
