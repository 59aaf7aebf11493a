"""Decide what another store's board adds to ours.

Two journals have no common order. One result is the later only if its journal has the other too.
"""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence

from msgspec.structs import replace

from gridrank.rank.eligibility import Eligibility
from gridrank.store import patterns
from gridrank.store.journal import History
from gridrank.store.schema import BoardEntry, Listing, Study

_BOTH_KEPT = (
    "the stores have different models under one path or name, and both are on the board. "
    "Withdraw the one that you do not want"
)
_OURS_SHOWN = "the stores have different results, and this store's is shown"
_NOT_RANKABLE = "the other store's latest attempt cannot be ranked here, so this store's stays"
_STAYS_OFF = "replaced or withdrawn in this store, and so left off the board"
_STAYS_ON = "withdrawn only in the other store, and so left on the board"


class MergedRows:
    """The listings that join our board, in one journal entry, so that all do or none."""

    def __init__(
        self,
        ours: History,
        theirs: History,
        eligibility: Eligibility,
        once_listed: set[str],
        imported: Callable[[Listing], Listing],
    ) -> None:
        """`once_listed` has the evaluation keys that have ever been on one of our boards."""
        self._ours, self._eligibility = ours, eligibility
        self.listings: list[Listing] = []
        self.withdrawn: list[str] = []
        self.conflicts: dict[str, str] = {}
        """By model key."""
        rows = {key: list(map(imported, listings)) for key, listings in theirs.listings.items()}
        self._here = {listings[-1].model.key: listings for listings in ours.current()}
        models = [listing.model for listings in rows.values() for listing in listings]
        self._seen_there = {(origin, model.content) for model in models for origin in model.origins}
        self._held_here = {
            origin: last.model.content
            for *_, last in self._here.values()
            for origin in last.model.origins_left(ours.content_by_origin)
        }
        there = {last.model.key: last for *_, last in theirs.current()}
        for key, listings in rows.items():
            if key not in there:
                self._keep_as_past(key, listings, withdrawn=key in theirs.withdrawn)
            elif key in self._here:
                self._update(key, listings)
            elif listings[-1].evaluation_key in once_listed:
                self.conflicts[key] = _STAYS_OFF
            else:
                left = there[key].model.origins_left(theirs.content_by_origin)
                self._add(listings, imported(_at(there[key], left)).model.origins)

    def overwritten(self, theirs: History, paths: Mapping[str, str]) -> dict[str, str]:
        """The paths where the other store has seen our model give way to one that it never ran."""
        listed = {content for _, content in self._seen_there}
        found = ((paths.get(name, name), new) for name, new in theirs.content_by_origin.items())
        return {
            origin: content
            for origin, content in found
            if content not in listed and (origin, self._held_here.get(origin)) in self._seen_there
        }

    def _add(self, listings: Sequence[Listing], origins: Iterable[str]) -> None:
        model = listings[-1].model
        if not (free := [origin for origin in origins if self._may_take(origin, model.content)]):
            self.conflicts[model.key] = _BOTH_KEPT
        self.listings += [_at(listing, free or [f"merged:{model.content}"]) for listing in listings]

    def _may_take(self, origin: str, content: str) -> bool:
        """Our model gives way only if the other store has seen it replaced."""
        held = self._held_here.get(origin, content)
        return held == content or (origin, held) in self._seen_there

    def _update(self, key: str, listings: Sequence[Listing]) -> None:
        mine = self._here[key]
        origins = mine[-1].model.origins_left(self._ours.content_by_origin)
        here, there = _attempts(mine), _attempts(listings)
        # A change may have been undone, so a result that we know can still be the later one.
        if there[-1] == here[-1] or (there[-1] in here and there[: len(here)] != here):
            return
        places = {listing.evaluation_key: place for place, listing in enumerate(listings)}
        since = places.get(here[-1])
        news = listings if since is None else listings[since + 1 :]
        if (best := self._eligibility.choose(self._ours, news)) is None:
            self.conflicts[key] = _NOT_RANKABLE
        elif since is not None:
            self.listings += [_at(listing, origins) for listing in news]
        elif self._eligibility.choose(self._ours, mine) is None:
            # Ours stays the latest attempt, since its job may be at work.
            self.listings += [_at(best.listing, origins), replace(mine[-1], supersedes=False)]
        else:
            self.conflicts[key] = _OURS_SHOWN

    def _keep_as_past(self, key: str, listings: Sequence[Listing], withdrawn: bool) -> None:
        """Without an origin, a model replaces no other, and only `leaderboard --all` shows it."""
        if key not in self._ours.listings and key not in self._ours.withdrawn:
            self.listings += [_at(listing, []) for listing in listings]
            self.withdrawn += [key] * withdrawn
        elif withdrawn and key in self._here:
            self.conflicts[key] = _STAYS_ON


def merged_header(ours: History | None, theirs: History, paths: Mapping[str, str]) -> BoardEntry:
    """Our protocol and way of scoring stand. Theirs fill in only what ours leave open."""
    header = replace(theirs.standard or theirs.latest, images_key=theirs.images_key)
    header = replace(header, ground_truth=paths.get(header.ground_truth or ""))
    if ours is not None:
        if ours.latest.protocol_digest != theirs.latest.protocol_digest:
            return ours.latest.without_news()
        if ours.standard and theirs.images_key and not ours.images_key:
            header = replace(ours.standard, images_key=theirs.images_key)
        elif ours.standard or not theirs.standard:
            header = ours.latest
    pinned = theirs.latest.pinned or (ours is not None and ours.latest.pinned)
    return replace(header, pinned=pinned).without_news()


def merged_study(ours: Study, theirs: Study) -> Study | None:
    """Our rules stand, if we have any. None if the other store adds nothing."""
    rules = ours if ours.has_rules else theirs
    study = replace(rules, patterns=patterns.joined(ours.patterns, theirs.patterns))
    return None if study == ours else study


def _attempts(listings: Iterable[Listing]) -> list[str]:
    return [key for key, _ in itertools.groupby(listing.evaluation_key for listing in listings)]


def _at(listing: Listing, origins: list[str]) -> Listing:
    return replace(listing, model=replace(listing.model, origins=origins))
