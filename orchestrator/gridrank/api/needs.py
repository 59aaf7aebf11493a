"""What the current rows and the runs in progress need of a store, and so what is left over."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import PurePath
from typing import Literal

from gridrank.api.detached import end_detached_run
from gridrank.errors import GridrankError
from gridrank.executors.registry import executor_named
from gridrank.executors.runs import Run, read_runs
from gridrank.rank.eligibility import Eligibility, is_eligible
from gridrank.store.folder import Store
from gridrank.store.inventory import Item
from gridrank.store.journal import Journal
from gridrank.store.layout import names_in
from gridrank.store.schema import Listing

Kind = Literal["replaced", "withdrawn", "beyond_best", "unused", "shards", "runs", "temporary"]

_SETTLE_SECONDS = 3600
"""How long after a file is written its writer may still be about to record it."""


def attempts_in_use(store: Store, journal: Journal) -> Iterator[list[Listing]]:
    """For each current row, its listings from the one that is shown or rescored to its latest."""
    eligibility, histories = Eligibility(store, journal), journal.histories()
    for board in journal.boards.values():
        protocols = [h for h in histories if h.latest.reference == board.latest.reference]
        for listings in board.current():
            chosen, key, attempts = eligibility.choose(board, listings), listings[0].model.key, []
            # Its latest may be unfinished, and an earlier one be from an earlier protocol.
            for listing in reversed([x for h in protocols for x in h.listings.get(key, [])]):
                attempts.append(listing)
                its_key = listing.evaluation_key
                if listing is chosen.listing if chosen else is_eligible(store, its_key):
                    break
            yield attempts[::-1]


class Needs:
    """Make this after looking at the files, so that it knows of all that was recorded for them."""

    def __init__(self, store: Store, journal: Journal, beyond_best: Collection[str]) -> None:
        """Rows whose latest evaluation has a key in `beyond_best` need only their scores."""
        self._store, self._now = store, time.time()
        runs = read_runs(store.layout)
        self.going = [run for run in runs if _may_be_going(run)]
        self._recorded_runs = {run.record.id for run in runs}
        self._earliest_start = min(_starts(self.going), default=self._now + _SETTLE_SECONDS)
        stored = store.evaluation_keys()
        journal.refresh()
        self.unlisted = [key for key in stored if key not in journal.arrivals]

        rows = list(attempts_in_use(store, journal))
        queued = {key for run in self.going for key in run.record.cells}
        in_work = [listing for listing in journal.listings() if listing.evaluation_key in queued]
        kept = [row for row in rows if row[-1].evaluation_key not in beyond_best]
        self._bundles = self._bundles_of([*in_work, *(listing for row in kept for listing in row)])
        self._bundles.update(sha for key in self.unlisted for sha in self._scored_bundles(key))
        lenders = {key for run in self.going for key in run.record.lenders}
        self._bundles.update(bundle.sha256 for bundle in filter(None, map(store.pointer, lenders)))
        self._kinds = self._kinds_of_the_rest(journal, rows)

        undone = {key for row in rows if not store.is_done(key := row[-1].evaluation_key)}
        stopped = set(filter(journal.stops.get, undone))
        # Until it finishes, a stopped row only borrows what it predicted for an earlier suite.
        lending = (item for row in rows if row[-1].evaluation_key in stopped for item in row[:-1])
        attempts = [*lending, *(row[-1] for row in rows)]
        wanted = {key for listing in attempts for key in listing.prediction_keys.values()}
        self._shards = {key for key in wanted if store.bundle(key) is None} | lenders
        self._shards.update(key for item in in_work for key in item.prediction_keys.values())

        undone -= stopped  # their logs explain nothing
        last_run = {key: run for run in runs for key in undone.intersection(run.record.cells)}
        self._runs = {run.record.id for run in (*self.going, *last_run.values(), *runs[-1:])}
        for failure in filter(None, map(journal.failures.get, undone)):
            self._runs |= {failure.run, *PurePath(failure.log or "").parts[1:2]}

    def why_not(self, item: Item) -> Kind | None:
        """As what the item is left over. None if it is needed."""
        name, settled = item.path.name, self._now - item.modified > _SETTLE_SECONDS
        ours = item.modified >= self._earliest_start
        if item.holding == "shard":
            return None if item.path.parent.name in self._shards else "shards"
        if item.holding == "run":  # its record is not the first thing to be written
            ended = name not in self._runs and (name in self._recorded_runs or settled)
            return "runs" if ended else None
        if item.holding == "temporary":  # one shard can take a day
            return "temporary" if settled and not ours else None
        if item.path.stem in self._bundles:
            return None
        kind = self._kinds.get(item.path.stem, "unused")
        # A worker stores a bundle, which may equal an old one, before it says whose that is.
        return kind if settled or not (ours or kind == "unused") else None

    def _kinds_of_the_rest(self, journal: Journal, rows: list[list[Listing]]) -> dict[str, Kind]:
        listings: dict[Kind, list[Listing]] = defaultdict(list)
        listings["replaced"] += journal.listings()
        for board in journal.boards.values():
            listings["withdrawn"] += [x for k in board.withdrawn for x in board.listings.get(k, [])]
        listings["beyond_best"] += [listing for row in rows for listing in row]
        return {sha: kind for kind, group in listings.items() for sha in self._bundles_of(group)}

    def _bundles_of(self, listings: Iterable[Listing]) -> set[str]:
        distinct = {listing.evaluation_key: listing for listing in listings}
        keys = {key for listing in distinct.values() for key in listing.prediction_keys.values()}
        pointed = {bundle.sha256 for bundle in filter(None, map(self._store.pointer, keys))}
        return pointed.union(*map(self._scored_bundles, distinct))

    def _scored_bundles(self, evaluation_key: str) -> list[str]:
        """They may differ from those of the pointers, if a predictor is not deterministic."""
        return [bundle.sha256 for bundle in self._store.bundles_scored_in(evaluation_key)]


def _may_be_going(run: Run) -> bool:
    """Only its owner's commands end a run, since a scheduler may hide other people's jobs."""
    starting_or_killed = run.layout.heartbeat.exists()  # it is there before the plan is
    if any(name.startswith("plan.") for name in names_in(run.layout.folder)):
        return True
    with suppress(GridrankError, OSError):
        executor = executor_named(run.record.executor, end_detached_run)
        return starting_or_killed and not executor.dead([run])
    return starting_or_killed


def _starts(runs: Iterable[Run]) -> Iterator[float]:
    """By the file system's clock, which is the same for every host."""
    for run in runs:
        with suppress(FileNotFoundError):
            yield run.layout.record.stat().st_mtime
