"""Take another store's results into a store."""

import os
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from gridrank.api.fan_in import fan_in
from gridrank.api.merged_files import MergedFiles
from gridrank.api.merged_rows import MergedRows, merged_header, merged_study
from gridrank.api.stores import store_folder
from gridrank.causes import names_text
from gridrank.errors import InputError, count, hint
from gridrank.rank.eligibility import Eligibility
from gridrank.rank.labels import labels_by_key
from gridrank.store import moves
from gridrank.store.folder import Store
from gridrank.store.journal import History, Journal, append
from gridrank.store.schema import Listing, Stop

_OTHER_SCORES = "both stores ran it and got different scores, and this store's are shown"


@dataclass
class MergeResult:
    """`added`, `updated` and `replaced` have the labels of rows, by `slug@version`."""

    added: dict[str, list[str]] = field(default_factory=dict)
    updated: dict[str, list[str]] = field(default_factory=dict)
    replaced: dict[str, list[str]] = field(default_factory=dict)
    evaluations: int = 0
    bundles: int = 0
    conflicts: list[str] = field(default_factory=list)
    """A sentence for each, which says how it was settled."""


def merge(store: str | os.PathLike[str], other: str | os.PathLike[str]) -> MergeResult:
    """Add the results of `other`, which is only read, to `store`, which is made if need be.

    Merging again changes nothing, and finishes a merge that was killed.
    """
    other = Path(other)
    ours, theirs = Store(store_folder(store)), Store(other)
    if not theirs.layout.format_marker.exists():
        raise InputError(f"{other}: no gridrank store here. Name the `store` folder of a grid.")
    if ours.layout.root == theirs.layout.root:
        raise InputError(f"{other} is the store that would take it in. Give --store another one.")
    return _Merger(ours.create(), theirs).run()


class _Row(NamedTuple):
    latest: Listing
    shown: Listing | None
    """The attempt that is ranked."""


_Rows = dict[str, _Row]
"""A board's current rows, by model key."""


def _rows(board: History, eligibility: Eligibility) -> _Rows:
    rows = {}
    for listings in board.current():
        chosen = eligibility.choose(board, listings)
        rows[listings[-1].model.key] = _Row(listings[-1], chosen.listing if chosen else None)
    return rows


class _Merger:
    def __init__(self, ours: Store, theirs: Store) -> None:
        self._ours, self._theirs, self._result = ours, theirs, MergeResult()
        self._files = MergedFiles(ours, theirs)
        self._journal, self._their_journal = Journal(ours.layout), self._files.journal
        self._eligibility = Eligibility(ours, self._journal)
        self._their_eligibility = Eligibility(theirs, self._their_journal)
        self._paths = self._paths_from_here()
        # An `Eligibility` remembers which suites are missing, and this one is asked too early.
        as_yet = Eligibility(ours, self._journal)
        self._rows_before = {name: _rows(b, as_yet) for name, b in self._journal.boards.items()}

    def run(self) -> MergeResult:
        files, result = self._files, self._result
        files.copy()
        if all(path == new for path, new in self._paths.items()):
            files.copy_written()
        for name, board in sorted(self._their_journal.boards.items()):
            self._merge_board(name, board)
        files.copy_bundles()  # until they were listed, a `clean` may have taken some for unused
        if self._journal.boards:
            fan_in(self._ours.layout.root)

        result.evaluations, result.bundles = files.new_evaluations, files.new_bundles
        audit = hint("verify", self._theirs.layout.root)
        for path in sorted(files.damaged):
            result.conflicts.append(f"{path}: damaged, so not taken. See {audit}.")
        if lost := [key for key in files.unlisted if key not in self._journal.arrivals]:
            result.conflicts.append(
                f"The other store's journal has lost {count(len(lost), 'evaluation')}, which "
                f"no board can show. See {audit}."
            )
        return result

    def _paths_from_here(self) -> dict[str, str]:
        """A store that was fetched without its project is taken to be of our project."""
        ours, theirs = self._ours.layout, self._theirs.layout
        files, folders = moves.paths_in(self._their_journal.listings())
        files.update(self._their_journal.ground_truths.values())
        start = ours if moves.leads_further(ours, theirs, files) else theirs
        return {path: ours.relative(start.absolute(path)) for path in files | folders}

    def _imported(self, listing: Listing) -> Listing:
        return moves.moved(self._files.rekeyed(listing), self._paths)

    def _merge_board(self, name: tuple[str, int], theirs: History) -> None:
        self._journal.refresh()
        before = self._rows_before.get(name, {})
        conflicts = self._list(name, theirs)
        ours = self._journal.boards[name]
        after, there = _rows(ours, self._eligibility), _rows(theirs, self._their_eligibility)
        for key, row in there.items():
            self._copy_failure(row.latest)
            if key in after and after[key].shown and row.shown and self._differs(row.shown):
                conflicts.setdefault(key, _OTHER_SCORES)
        for key, row in after.items():
            if not row.shown and any(rows[key].shown for rows in (before, there) if key in rows):
                reasons = self._eligibility.why_not(ours, row.latest, "").reasons
                conflicts[key] = (
                    f"not ranked on the joined board ({', '.join(r.code for r in reasons)}). Run "
                    "a grid of this suite, which scores stored predictions again where it can"
                )
        self._report(theirs.latest.reference, before, after, there, conflicts)

    def _list(self, name: tuple[str, int], theirs: History) -> dict[str, str]:
        """Write the board's journal entry, if it has news. Returns conflicts by model key."""
        journal, their_journal = self._journal, self._their_journal
        ours = journal.boards.get(name)
        header = merged_header(ours, theirs, self._paths)
        on_boards = (x for h in journal.histories() for row in h.listings.values() for x in row)
        once_listed = {listing.evaluation_key for listing in on_boards if listing.model.origins}
        board = ours or History(header)
        rows = MergedRows(board, theirs, self._eligibility, once_listed, self._imported)

        all_theirs = {x.evaluation_key: x for x in their_journal.listings(header.reference)}
        imported = {key: self._imported(listing) for key, listing in all_theirs.items()}
        listed = {listing.evaluation_key for listing in rows.listings}.union(journal.arrivals)
        earlier = [listing for listing in imported.values() if listing.evaluation_key not in listed]
        marks = {
            listing.predictions_id: why
            for key, listing in imported.items()
            if (why := their_journal.why_outdated(all_theirs[key].predictions_id))
            and listing.predictions_id not in journal.outdated
        }
        suite_keys = {listing.suite_key for listing in imported.values()}
        truths = {
            key: self._paths[path]
            for key, path in their_journal.ground_truths.items()
            if key in suite_keys and key not in journal.ground_truths
        }
        entry = replace(header, listings=rows.listings, withdrawn=rows.withdrawn, earlier=earlier)
        study = merged_study(board.study, moves.moved_study(theirs.study, self._paths))
        entry = replace(entry, outdated=marks, ground_truths=truths, study=study)
        entry = replace(entry, overwritten=rows.overwritten(theirs, self._paths))
        entry = replace(entry, stops=self._stops(imported))
        if ours is None or entry != ours.latest.without_news():
            journal.write(entry)
        return rows.conflicts

    def _stops(self, imported: Mapping[str, Listing]) -> dict[str, Stop | None]:
        """Their stops of the cells on which we have no word. `imported` is by their keys."""
        same = {key for key, listing in imported.items() if listing.evaluation_key == key}
        return {
            key: stop
            for key, stop in self._their_journal.stops.items()
            if stop and same.issuperset([key, *stop.leaders]) and key not in self._journal.stops
            if key not in self._journal.failures and not self._ours.is_done(key)
        }

    def _copy_failure(self, listing: Listing) -> None:
        failure = self._their_journal.failures.get(listing.evaluation_key)
        key = self._files.rekeyed(listing).evaluation_key
        known = key in self._journal.failures or self._journal.stops.get(key)
        if failure and not known and not self._ours.is_done(key):
            log = self._files.copy_log(failure.log)
            append(self._ours.layout, replace(failure, evaluation_key=key, log=log))
            self._journal.refresh()

    def _differs(self, listing: Listing) -> bool:
        mine = self._ours.evaluation(self._files.rekeyed(listing).evaluation_key)
        other = self._theirs.evaluation(listing.evaluation_key)
        return bool(mine and other and mine.scores.conditions != other.scores.conditions)

    def _report(
        self, suite: str, before: _Rows, after: _Rows, there: _Rows, conflicts: dict[str, str]
    ) -> None:
        labels: dict[str, str] = {}
        for rows in (there, before, after):
            labels |= labels_by_key(row.latest.model for row in rows.values())
        result, kept = self._result, [key for key in after if key in before]
        changes = (
            (result.added, [key for key in after if key not in before]),
            (result.updated, [key for key in kept if after[key].shown != before[key].shown]),
            (result.replaced, [key for key in before if key not in after]),
        )
        for by_suite, keys in changes:
            if keys:
                by_suite[suite] = [labels[key] for key in keys]
        by_cause = defaultdict(list)
        for key, cause in conflicts.items():
            by_cause[cause].append(labels[key])
        result.conflicts += [f"{names_text(x)} on {suite}: {why}." for why, x in by_cause.items()]
