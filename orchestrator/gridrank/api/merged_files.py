"""Copy another store's files into ours. Nothing sound of ours is ever written over."""

import shutil
from collections import defaultdict
from contextlib import AbstractContextManager, suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from gridrank import atomic
from gridrank.digests import digest_file, digest_value
from gridrank.plan import keys
from gridrank.store import sealed
from gridrank.store.folder import Store
from gridrank.store.inventory import inventory
from gridrank.store.journal import Journal
from gridrank.store.layout import files_in, names_in
from gridrank.store.schema import Listing

_Read = set[tuple[str, str, str]]
"""The kind, name and digest of all that some predictions were made from."""


class MergedFiles:
    def __init__(self, ours: Store, theirs: Store) -> None:
        self._ours, self._theirs = ours, theirs
        # Their jobs may be running. What a record names is older, so it is looked at later.
        self._evaluations = theirs.evaluation_keys()
        self._pointers = [path.stem for path in files_in(theirs.layout.pointers, ".json")]
        self._items = inventory(theirs.layout)
        self.journal = Journal(theirs.layout)
        self.damaged: set[Path] = set(self.journal.damaged)
        self.new_bundles = self.new_evaluations = 0

        listings = list(self.journal.listings())
        predicted = {key for listing in listings for key in listing.predicted_under.values()}
        self._predicted = sorted(predicted.union(self._pointers))
        self._renamed = {key: new for key in self._predicted if (new := self._key_apart(key))}
        self._evaluation_keys = {x.evaluation_key: self.rekeyed(x).evaluation_key for x in listings}
        self.unlisted = [key for key in self._evaluations if key not in self._evaluation_keys]

    def rekeyed(self, listing: Listing) -> Listing:
        """Their listing, with the keys that its predictions and evaluation have here."""
        under = {view: self._renamed.get(key, key) for view, key in listing.predicted_under.items()}
        if under == listing.predicted_under:
            return listing
        listing = replace(listing, evaluation_key=keys.evaluation_key(listing.suite_key, under))
        if listing.predictor and listing.predictor.evaluator_key:
            (key,) = under.values()
            return replace(listing, predictor=replace(listing.predictor, evaluator_key=key))
        return replace(listing, prediction_keys=under)

    def copy(self) -> None:
        """Each file comes before those that name it, so this may be killed at any point."""
        ours, theirs = self._ours.layout, self._theirs.layout
        self.copy_bundles()
        for source, target in (
            (theirs.suites, ours.suites),
            (theirs.dependency_lists, ours.dependency_lists),
            (theirs.sample_inputs, ours.sample_inputs),
            (theirs.suite_inputs, ours.suite_inputs),
        ):
            self._copy_records(source, target)
        for key in self._predicted:
            if self._ours.pointer(new := self._renamed.get(key, key)) is None:
                self._copy_records(theirs.notes(key), ours.notes(new))
        for key in self._pointers:
            self._copy_record(theirs.pointer(key), ours.pointer(self._renamed.get(key, key)))
        self._copy_shards()
        apart = {bundle.sha256 for bundle in map(self._theirs.pointer, self._renamed) if bundle}
        for key in self._evaluations:
            # Without its listing, an evaluation cannot be given the key that it needs here.
            if key in self._evaluation_keys or apart.isdisjoint(
                bundle.sha256 for bundle in self._theirs.bundles_scored_in(key)
            ):
                target = ours.evaluation(self._evaluation_keys.get(key, key))
                self.new_evaluations += self._copy_record(theirs.evaluation(key), target)

    def copy_bundles(self) -> None:
        ours = self._ours.layout
        unwanted = self._cleaned_away()
        for item in (
            i for i in self._items if i.holding == "bundle" and i.path.stem not in unwanted
        ):
            target = ours.bundle(sha256 := item.path.stem)
            if item.path in self.damaged or (
                target.exists() and target.stat().st_size == item.size
            ):
                continue
            # A `clean` there may have removed it since.
            with suppress(FileNotFoundError), self._beside(ours.bundles) as temporary:
                shutil.copyfile(item.path, temporary)
                if digest_file(temporary) != sha256:
                    self.damaged.add(item.path)
                    continue
                atomic.replace(temporary, atomic.make_folder(target.parent) / target.name)
                (ours.dropped / sha256).unlink(missing_ok=True)
                self.new_bundles += 1
        for sha256 in names_in(self._theirs.layout.dropped):
            if atomic.TEMPORARY_MARK not in sha256 and not ours.bundle(sha256).exists():
                atomic.write_once(atomic.make_folder(ours.dropped) / sha256, b"")

    def copy_written(self) -> None:
        """Which files predictors write. These are known by their path from the store."""
        ours, theirs = self._ours.layout.written, self._theirs.layout.written
        for name in set(names_in(theirs)).difference(names_in(ours)):
            if atomic.TEMPORARY_MARK not in name:
                self._copy_file(theirs / name, ours / name)

    def copy_log(self, relative: str | None) -> str | None:
        """The path of a failure's log, if it could be brought here."""
        source = self._theirs.layout.absolute(relative or "").resolve()
        if not relative or not source.is_relative_to(self._theirs.layout.runs.resolve()):
            return None
        target = self._ours.layout.absolute(relative)
        if not target.is_relative_to(self._ours.layout.runs) or not source.is_file():
            return None
        self._copy_file(source, target)
        return relative

    def _cleaned_away(self) -> set[str]:
        """The bundles that we have dropped, but for those that their current rows have."""
        rows = (
            listings[-1] for board in self.journal.boards.values() for listings in board.current()
        )
        dropped = set(names_in(self._ours.layout.dropped))
        for row in rows if dropped else ():
            dropped -= {
                bundle.sha256 for bundle in self._theirs.bundles_scored_in(row.evaluation_key)
            }
        return dropped

    def _copy_shards(self) -> None:
        for item in (item for item in self._items if item.holding == "shard"):
            key, name = item.path.parent.name, item.path.name
            wanted = key not in self._renamed and self._ours.pointer(key) is None
            if (
                wanted
                and atomic.TEMPORARY_MARK not in name
                and name.endswith((".parquet", ".json"))
            ):
                self._copy_file(item.path, self._ours.layout.shards(key) / name)

    def _copy_file(self, source: Path, target: Path) -> None:
        if not target.exists():
            with suppress(FileNotFoundError), self._beside(target.parent) as temporary:
                shutil.copyfile(source, temporary)
                atomic.publish(temporary, target)

    def _copy_records(self, source: Path, target: Path) -> None:
        for name in names_in(source):
            if atomic.TEMPORARY_MARK not in name and name.endswith(".json"):
                self._copy_record(source / name, target / name)

    def _copy_record(self, source: Path, target: Path) -> bool:
        if sealed.read(target, msgspec.Raw) is not None:
            return False
        if (record := sealed.read(source, msgspec.Raw)) is not None:
            sealed.publish(target, record)
        elif source.exists():
            self.damaged.add(source)
        return record is not None

    @staticmethod
    def _beside(folder: Path) -> AbstractContextManager[Path]:
        return atomic.temporary_beside(atomic.make_folder(folder) / "new")

    def _key_apart(self, key: str) -> str | None:
        """A key of its own, if ours has other predictions under it that read other files.

        Were they joined, their scores would pass for those of our files.
        """
        mine, other = self._ours.pointer(key), self._theirs.pointer(key)
        if mine and other and mine.sha256 == other.sha256:
            return None
        here, there = _read_for(self._ours, key), _read_for(self._theirs, key)
        differ = here != there if mine and other else _disagree(here, there)
        return keys.key_after(key, [("merged", digest_value(sorted(there)))]) if differ else None


def _read_for(store: Store, key: str) -> _Read:
    if (basis := store.basis(key)) is None:
        return set()
    listed = (found for name in basis.lists for found in store.dependencies.listed(name) or ())
    return {(found.kind, found.name, found.digest) for found in (*basis.inline, *listed)}


def _disagree(here: _Read, there: _Read) -> bool:
    """For predictions that are not whole, and so may yet read more."""
    digests = defaultdict(set)
    for kind, name, digest in here:
        digests[kind, name].add(digest)
    return any(digest not in digests.get((kind, name), {digest}) for kind, name, digest in there)
