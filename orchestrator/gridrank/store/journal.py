"""The journal: numbered, append-only files that say what is current."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from gridrank import atomic
from gridrank.errors import InputError, log
from gridrank.store import sealed
from gridrank.store.layout import Layout, names_in
from gridrank.store.schema import BoardEntry, Declaration, Failure, JournalEntry


@dataclass
class History:
    """Every attempt at one protocol, oldest first, by model key."""

    latest: BoardEntry
    standard: BoardEntry | None = None
    images: str | None = None
    attempts: dict[str, list[Declaration]] = field(default_factory=dict)
    claims: dict[str, str] = field(default_factory=dict)
    """What each place last held."""
    withdrawn: set[str] = field(default_factory=set)

    def current(self) -> list[list[Declaration]]:
        """The attempts of each model that has been neither replaced nor withdrawn."""
        return [
            attempts
            for key, attempts in self.attempts.items()
            if key not in self.withdrawn and attempts[-1].model.holding(self.claims).claims
        ]

    def says(self, declaration: Declaration) -> bool:
        """Whether declaring this again would change nothing."""
        model = declaration.model
        same = self.attempts.get(model.key, [None])[-1] == declaration
        return same and model.key not in self.withdrawn and model.holding(self.claims) == model


class Journal:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._read = 0
        self._histories: dict[tuple[str, int, str], History] = {}
        self.boards: dict[tuple[str, int], History] = {}
        """The current protocol's history, by slug and version."""
        self.failures: dict[str, Failure] = {}
        """The latest failure, by evaluation key."""
        self.ground_truths: dict[str, Path] = {}
        """Where the ground truth was last seen, by suite key."""
        self.refresh()

    def refresh(self) -> None:
        for number in _numbers(self._layout):
            if number > self._read:
                self._read, path = number, self._layout.journal_entry(number)
                if entry := sealed.read(path, JournalEntry):
                    self._apply(entry)
                else:
                    log.warning(f"{path}: damaged, so skipped. Run its grid again, then delete it.")

    def declarations(self) -> Iterator[Declaration]:
        """Every attempt ever declared, on any protocol."""
        for history in self._histories.values():
            for attempts in history.attempts.values():
                yield from attempts

    def check(self, entry: BoardEntry) -> None:
        """A pinned version never changes."""
        board = self.boards.get((entry.slug, entry.version))
        if board and board.latest.pinned and board.latest.digest != entry.digest:
            raise InputError(
                f"The store has {entry.slug}@{entry.version} pinned to another protocol "
                f"({board.latest.digest[:12]}, not {entry.digest[:12]}). Use the pinned suite "
                "file, or give the changed suite a new version."
            )

    def declare(self, entry: BoardEntry) -> None:
        """Append what is new in the entry. Declaring the same again leaves no trace."""
        self.refresh()
        self.check(entry)
        history = self._histories.get((entry.slug, entry.version, entry.digest))
        news = [d for d in entry.declarations if not (history and history.says(d))]
        settled = history is not None and history is self.boards[entry.slug, entry.version]
        if history and settled:
            entry = msgspec.structs.replace(entry, pinned=entry.pinned or history.latest.pinned)
        if news or not (history and settled and _heading(history.latest) == _heading(entry)):
            append(self._layout, _heading(entry, news))
            self.refresh()

    def _apply(self, entry: JournalEntry) -> None:
        if isinstance(entry, Failure):
            self.failures[entry.evaluation] = entry
            return
        board = (entry.slug, entry.version)
        history = self._histories.setdefault((*board, entry.digest), History(entry))
        self.boards[board] = history
        history.latest = entry
        if entry.standard:
            history.standard, history.images = entry, entry.images or history.images
        if entry.ground_truth:
            self.ground_truths[entry.suite_key] = self._layout.absolute(entry.ground_truth)
        for declaration in entry.declarations:
            model = declaration.model
            history.attempts.setdefault(model.key, []).append(declaration)
            history.claims.update(dict.fromkeys(model.claims, model.content))
            history.withdrawn.discard(model.key)
        history.withdrawn.update(entry.withdrawn)


def append(layout: Layout, entry: JournalEntry) -> None:
    """Take the next number. If another writer takes it first, take the one after."""
    with atomic.temporary_beside(atomic.make_folder(layout.journal) / "new") as temporary:
        temporary.write_bytes(sealed.seal(entry))
        number = max(_numbers(layout), default=0) + 1
        while not atomic.publish(temporary, layout.journal_entry(number)):
            number += 1


def _numbers(layout: Layout) -> list[int]:
    stems = (name.removesuffix(".json") for name in names_in(layout.journal))
    return [int(stem) for stem in stems if stem.isdecimal()]


def _heading(entry: BoardEntry, declarations: Sequence[Declaration] = ()) -> BoardEntry:
    return msgspec.structs.replace(entry, declarations=list(declarations), withdrawn=[])
