"""The journal: numbered, append-only files that say what is current."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from gridrank import atomic
from gridrank.errors import InputError, log
from gridrank.store import moves, sealed
from gridrank.store.layout import Layout, names_in
from gridrank.store.schema import BoardEntry, Failure, JournalEntry, Listing, Model, Stop, Study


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
    study: Study = field(default_factory=Study)

    def current(self) -> list[list[Listing]]:
        """The listings of each model that has been neither replaced nor withdrawn."""
        return [listings for listings in self.listings.values() if self.shows(listings[-1].model)]

    def shows(self, model: Model) -> bool:
        return model.key not in self.withdrawn and bool(model.origins_left(self.content_by_origin))

    def is_current(self, listing: Listing) -> bool:
        """True if this is already its model's latest listing, and none of it is out of date."""
        model = listing.model
        latest = self.listings.get(model.key, [None])[-1] == listing
        in_place = model.origins_left(self.content_by_origin) == model.origins
        return latest and in_place and model.key not in self.withdrawn

    def move(self, paths: Mapping[str, str]) -> None:
        """Give paths their new names."""

        def moved(entry: BoardEntry) -> BoardEntry:
            truth = entry.ground_truth
            return replace(entry, ground_truth=truth and paths.get(truth, truth))

        self.latest, self.standard = moved(self.latest), self.standard and moved(self.standard)
        for listings in self.listings.values():
            listings[:] = [moves.moved(listing, paths) for listing in listings]
        self.study = moves.moved_study(self.study, paths)
        contents = self.content_by_origin.items()
        self.content_by_origin = {paths.get(name, name): content for name, content in contents}


class Journal:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._read = 0
        self._histories: dict[tuple[str, int, str], History] = {}
        self.boards: dict[tuple[str, int], History] = {}
        """The current protocol's history, by slug and version."""
        self.failures: dict[str, Failure] = {}
        """The latest failure, by evaluation key."""
        self.stops: dict[str, Stop | None] = {}
        """By evaluation key, why a race has stopped a cell. None if that was taken back."""
        self.fallen: set[str] = set()
        """The evaluation keys that have failed since they last stopped another, or were stopped."""
        self.ground_truths: dict[str, str] = {}
        """Where the ground truth was last seen, by suite key and relative to the store."""
        self.outdated: dict[str, str] = {}
        """Why predictions are outdated, by `Listing.predictions_id`."""
        self.arrivals: dict[str, int] = {}
        """Evaluation keys, numbered in the order in which they were first listed."""
        self.damaged: list[Path] = []
        self._earlier: dict[str, list[Listing]] = {}
        self._location: str | None = None
        self._unwritten_move: dict[str, str] = {}
        self.refresh()
        if self._location not in (None, str(layout.root)):
            before, truths = Layout(Path(str(self._location))), set(self.ground_truths.values())
            self._unwritten_move = moves.seen_from(layout, before, self.listings(), truths)
            self._arrive(str(layout.root), self._unwritten_move)

    def refresh(self) -> bool:
        """Read what has been appended. True if there was anything."""
        numbers = [number for number in _numbers(self._layout) if number > self._read]
        if numbers and len(numbers) < numbers[-1] - self._read:
            # A folder that grows while it is listed may show an entry and not the one before it.
            numbers = [n for n in _numbers(self._layout) if self._read < n <= numbers[-1]]
        for number in numbers:
            self._read, path = number, self._layout.journal_entry(number)
            if entry := sealed.read(path, JournalEntry):
                self._apply(entry)
            else:
                self.damaged.append(path)
                log.warning(f"{path}: damaged, so skipped. Run its grid again, then delete it.")
        return bool(numbers)

    def board(self, reference: str) -> History | None:
        """The current history of `slug@version`."""
        slug, _, version = reference.rpartition("@")
        return self.boards.get((slug, int(version)))

    def histories(self) -> list[History]:
        """Of every protocol that any suite has had, with the current ones last."""
        current = {id(history) for history in self.boards.values()}
        return sorted(self._histories.values(), key=lambda history: id(history) in current)

    def listings(self, reference: str | None = None) -> Iterator[Listing]:
        """Every listing ever made, on any protocol of one suite or of all."""
        for suite, listings in self._earlier.items():
            yield from listings if reference in (None, suite) else ()
        for history in self.histories():
            for listings in history.listings.values():
                yield from listings if reference in (None, history.latest.reference) else ()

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
            overwritten = entry.overwritten.items() - history.content_by_origin.items()
            restated = entry.study not in (None, history.study)
            news = new or marks or self._unwritten_move or overwritten or restated
            if not news and history.latest.without_news() == entry.without_news():
                return False
        self.write(replace(entry, listings=new, outdated=marks))
        return True

    def write(self, entry: BoardEntry) -> None:
        """Append the entry as it is."""
        location = str(self._layout.root).encode(errors="backslashreplace").decode()
        append(self._layout, replace(entry, store=location, moved=self._unwritten_move))
        self._unwritten_move = {}
        self.refresh()

    def why_outdated(self, predictions_id: str) -> str:
        return self.outdated.get(predictions_id, "")

    def _apply(self, entry: JournalEntry) -> None:
        if isinstance(entry, Failure):
            self.failures[key := entry.evaluation_key] = entry
            self.fallen.add(key)
            self.stops |= {key: None} if key in self.stops else {}
            return
        self._arrive(entry.store, entry.moved)
        board = (entry.slug, entry.version)
        history = self._histories.setdefault((*board, entry.protocol_digest), History(entry))
        # A model that was replaced or withdrawn stays so, also if an earlier protocol comes back.
        if previous := self.boards.get(board):
            history.content_by_origin = previous.content_by_origin
            history.withdrawn, history.study = previous.withdrawn, previous.study
        history.study = entry.study or history.study
        self.outdated |= entry.outdated
        self.stops |= entry.stops
        for key, stop in entry.stops.items():
            if stop:
                self.fallen -= {key, *stop.leaders}
        self.boards[board] = history
        history.latest = entry
        if entry.standard:
            history.standard, history.images_key = entry, entry.images_key or history.images_key
        self.ground_truths |= entry.ground_truths
        if entry.ground_truth:
            self.ground_truths[entry.suite_key] = entry.ground_truth
        self._earlier.setdefault(entry.reference, []).extend(entry.earlier)
        history.content_by_origin.update(entry.overwritten)
        for listing in entry.listings:
            model = listing.model
            history.listings.setdefault(model.key, []).append(listing)
            history.content_by_origin.update(dict.fromkeys(model.origins, model.content))
            history.withdrawn.discard(model.key)
        for listing in (*entry.earlier, *entry.listings):
            self.arrivals.setdefault(listing.evaluation_key, len(self.arrivals))
        history.withdrawn.update(entry.withdrawn)

    def _arrive(self, location: str | None, moved: Mapping[str, str]) -> None:
        """Several drivers may each record one move, and it counts once."""
        if moved and location != self._location:
            for history in self._histories.values():
                history.move(moved)
            self.ground_truths = {k: moved.get(p, p) for k, p in self.ground_truths.items()}
        self._location = location or self._location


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
