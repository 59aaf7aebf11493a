"""The journal: numbered, append-only files that say what is current."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from gridrank import atomic
from gridrank.errors import InputError, log
from gridrank.store import sealed
from gridrank.store.layout import Layout, names_in
from gridrank.store.schema import BoardEntry, Failure, JournalEntry, Listing


@dataclass
class History:
    """All that the journal says about one protocol of a suite."""

    latest: BoardEntry
    standard: BoardEntry | None = None
    images_key: str | None = None
    listings: dict[str, list[Listing]] = field(default_factory=dict)
    """By model key, oldest first."""
    content_by_origin: dict[str, str] = field(default_factory=dict)
    """For each path where a model was found, the key of the last checkpoint or file seen there."""
    withdrawn: set[str] = field(default_factory=set)

    def current(self) -> list[list[Listing]]:
        """The listings of each model that has been neither replaced nor withdrawn."""
        return [
            listings
            for key, listings in self.listings.items()
            if key not in self.withdrawn and listings[-1].model.origins_left(self.content_by_origin)
        ]

    def is_current(self, listing: Listing) -> bool:
        """True if this is already its model's latest listing, and none of it is out of date."""
        model = listing.model
        latest = self.listings.get(model.key, [None])[-1] == listing
        in_place = model.origins_left(self.content_by_origin) == model.origins
        return latest and in_place and model.key not in self.withdrawn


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
        self.outdated: dict[str, str] = {}
        """Why predictions are outdated, by `Listing.predictions_id`."""
        self.arrivals: dict[str, int] = {}
        """Evaluation keys, numbered in the order in which they were first listed."""
        self.refresh()

    def refresh(self) -> None:
        for number in _numbers(self._layout):
            if number > self._read:
                self._read, path = number, self._layout.journal_entry(number)
                if entry := sealed.read(path, JournalEntry):
                    self._apply(entry)
                else:
                    log.warning(f"{path}: damaged, so skipped. Run its grid again, then delete it.")

    def histories(self) -> list[History]:
        """Of every protocol that any suite has had, with the current ones last."""
        current = {id(history) for history in self.boards.values()}
        return sorted(self._histories.values(), key=lambda history: id(history) in current)

    def listings(self) -> Iterator[Listing]:
        """Every listing ever made, on any protocol."""
        for history in self.histories():
            for listings in history.listings.values():
                yield from listings

    def failed_in(self, run_ids: set[str]) -> set[str]:
        """The evaluation keys whose latest failure was in one of these runs."""
        return {key for key, failure in self.failures.items() if failure.run in run_ids}

    def check(self, entry: BoardEntry) -> None:
        """Refuse another protocol under a version that is pinned."""
        board = self.boards.get((entry.slug, entry.version))
        if board and board.latest.pinned and board.latest.protocol_digest != entry.protocol_digest:
            raise InputError(
                f"The store has {entry.reference} pinned to another protocol "
                f"({board.latest.protocol_digest[:12]}, not {entry.protocol_digest[:12]}). "
                "Use the pinned suite file, or give the changed suite a new version."
            )

    def add(self, entry: BoardEntry) -> bool:
        """Append what is new in the entry. False if the journal already says all of it."""
        self.refresh()
        self.check(entry)
        history = self._histories.get((entry.slug, entry.version, entry.protocol_digest))
        new = [item for item in entry.listings if not (history and history.is_current(item))]
        marks = {key: why for key, why in entry.outdated.items() if why != self.why_outdated(key)}
        if history and history is self.boards[entry.slug, entry.version]:
            entry = replace(entry, pinned=entry.pinned or history.latest.pinned)
            if not new and not marks and history.latest.without_news() == entry.without_news():
                return False
        append(self._layout, replace(entry, listings=new, outdated=marks))
        self.refresh()
        return True

    def why_outdated(self, predictions_id: str) -> str:
        return self.outdated.get(predictions_id, "")

    def _apply(self, entry: JournalEntry) -> None:
        if isinstance(entry, Failure):
            self.failures[entry.evaluation_key] = entry
            return
        board = (entry.slug, entry.version)
        history = self._histories.setdefault((*board, entry.protocol_digest), History(entry))
        # A model that was replaced or withdrawn stays so, also if an earlier protocol comes back.
        if previous := self.boards.get(board):
            history.content_by_origin = previous.content_by_origin
            history.withdrawn = previous.withdrawn
        self.outdated |= entry.outdated
        self.boards[board] = history
        history.latest = entry
        if entry.standard:
            history.standard, history.images_key = entry, entry.images_key or history.images_key
        if entry.ground_truth:
            self.ground_truths[entry.suite_key] = self._layout.absolute(entry.ground_truth)
        for listing in entry.listings:
            model = listing.model
            history.listings.setdefault(model.key, []).append(listing)
            history.content_by_origin.update(dict.fromkeys(model.origins, model.content))
            history.withdrawn.discard(model.key)
            self.arrivals.setdefault(listing.evaluation_key, len(self.arrivals))
        history.withdrawn.update(entry.withdrawn)


def append(layout: Layout, entry: JournalEntry) -> None:
    """Write an entry under the next free number, even while others are writing."""
    with atomic.temporary_beside(atomic.make_folder(layout.journal) / "new") as temporary:
        temporary.write_bytes(sealed.seal(entry))
        number = max(_numbers(layout), default=0) + 1
        while not atomic.publish(temporary, layout.journal_entry(number)):
            number += 1


def _numbers(layout: Layout) -> list[int]:
    stems = (name.removesuffix(".json") for name in names_in(layout.journal))
    return [int(stem) for stem in stems if stem.isdecimal()]
