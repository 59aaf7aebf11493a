"""Choose the key under which a view's predictions are, or will be.

A prediction key holds only what is known before predicting. If the predictions under it have
read a file that has changed since, a further key is made from that key and the change, and so on.
Going back to the earlier file finds the earlier predictions again. A fault that an earlier release
had in a built-in predictor counts as such a change, where it can have struck.
"""

import functools
import os
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress

import numpy as np

from gridrank.config.compose import has_hidden_values
from gridrank.errors import InputError, log
from gridrank.models.declarations import without
from gridrank.models.predictor import PredictorSpec
from gridrank.plan import keys, named
from gridrank.plan.changes import Change, Changes
from gridrank.plan.contents import digest_now
from gridrank.plan.corrections import Corrections, pinned_reference
from gridrank.plan.places import Place
from gridrank.plan.plan import CheckpointCell, Setup, SuitePlan
from gridrank.store.digest_cache import DigestCache
from gridrank.store.folder import Store
from gridrank.store.journal import Journal
from gridrank.store.layout import names_in
from gridrank.store.schema import ABSENT, Basis, DependencyKind, Listing, Model, StoredBundle
from gridrank.tasks.family import TaskFamily

_Lookup = Callable[[str], StoredBundle | None]


class Reuse:
    def __init__(
        self,
        store: Store,
        journal: Journal,
        digests: DigestCache,
        tasks: Mapping[SuitePlan, TaskFamily],
    ) -> None:
        self._store, self._digests, self._tasks = store, digests, tasks
        self.changes = functools.cache(self._changes)
        self.earlier: dict[str, list[Listing]] = {}
        """Each model's listings on any suite, oldest first."""
        self._models: dict[str | None, list[Model]] = defaultdict(list)
        arrivals = journal.arrivals
        for listing in sorted(journal.listings(), key=lambda item: arrivals[item.evaluation_key]):
            self.earlier.setdefault(listing.model.key, []).append(listing)
            self._models[listing.model.checkpoint_key].append(listing.model)
        self._assumed: dict[str, Basis] = {}
        self._any_dropped = store.layout.dropped.exists()
        self._sample_files = functools.cache(self._named_by_columns)
        self._folders_and_digests = functools.cache(_folders_and_digests)
        self._is_a_move = functools.cache(self._check_is_a_move)
        self._modules = functools.cache(named.by_source)
        self._named = functools.cache(named.by_settings)
        self._corrections = Corrections(store, digests)

    def model_key(self, checkpoint_key: str, setup: Setup) -> str:
        """A row keeps its key when one of its settings is declared to have no effect."""
        key, idle = keys.model_key(checkpoint_key, setup.predictor), setup.predictor.no_effect
        # What is hidden in one row's settings cannot be compared with another's.
        if not idle or key in self.earlier or has_hidden_values(setup.settings):
            return key
        for model in reversed(self._models[checkpoint_key]):
            theirs = model.settings
            with suppress(InputError):  # it was listed without that setting
                theirs = without(theirs, idle)
            if theirs == setup.settings:
                return model.key
        return key

    def prediction_keys(
        self, model_key: str, setup: Setup, suite: SuitePlan, place: Place
    ) -> dict[str, str]:
        def choose(bundle_of: _Lookup) -> dict[str, tuple[str, bool]]:
            arguments = model_key, setup, suite
            return {view: self._choose(*arguments, view, place, bundle_of) for view in suite.views}

        if self._any_dropped:  # scores that have outlived their bundles need no predictions
            by_view = {view: key for view, (key, _) in choose(self._held_or_dropped).items()}
            whole = all(map(self._held_or_dropped, by_view.values()))
            if whole and self._store.is_done(keys.evaluation_key(suite.entry.suite_key, by_view)):
                return by_view
        chosen = choose(self._store.bundle)
        # An evaluation repeats its pointers, and so stands in for one that is damaged.
        unknown = [view for view, (_, known) in chosen.items() if not known]
        by_view = {view: key for view, (key, _) in chosen.items()}
        evaluation_key = keys.evaluation_key(suite.entry.suite_key, by_view)
        if unknown and (evaluation := self._store.evaluation(evaluation_key)):
            for view in unknown:
                key, bundle = by_view[view], evaluation.bundles.get(view)
                basis = bundle and bundle.basis
                self._assumed[key] = basis or self._as_now(key, setup, suite, view, place)
            return self.prediction_keys(model_key, setup, suite, place)
        return by_view

    def current(self, key: str, cell: CheckpointCell, view: str) -> tuple[str, Basis | None]:
        """Where the cell's model has, or will have, its predictions for another suite's view."""

        def changes(key: str, basis: Basis) -> list[Change]:
            setup, suite, place = cell.setup, cell.suite, cell.place
            found = self.since(basis, setup, suite, view, place)
            # Its columns are not this suite's, and are compared sample by sample.
            found = [change for change in found if change.dependency.kind != "column"]
            return found or self.faults(key, basis, cell.model.key, setup.predictor, suite, place)

        return _after_changes(key, self._store.basis, changes)

    def since(
        self, basis: Basis, setup: Setup, suite: SuitePlan, view: str, place: Place
    ) -> list[Change]:
        """What has changed since predictions were made on this basis."""
        changes, transform = self.changes(setup), suite.views[view].view.transform
        files = [self._named(setup), named.by_transform(transform), named.by_command(setup, place)]
        new = [change for paths in files for change in changes.new_files(basis, place, paths)]
        found = changes.of(basis, place, suite.axis_columns)
        return [c for c in found if not self._is_a_move(c, suite, place.folder)] + new

    def faults(
        self,
        key: str,
        basis: Basis,
        model_key: str,
        predictor: PredictorSpec,
        suite: SuitePlan,
        place: Place,
    ) -> list[Change]:
        """What an earlier release may have got wrong in the predictions under this key."""
        if suite not in self._tasks:
            return []
        listed = self.earlier.get(model_key)
        checkpoint = place.checkpoint or (pinned_reference(listed[-1].model) if listed else None)
        return self._corrections.of(key, basis, checkpoint, predictor, self._tasks[suite])

    def save(self) -> None:
        """Keep what was assumed of predictions without a basis, so that a later change shows."""
        dependencies, layout = self._store.dependencies, self._store.layout
        for key, basis in self._assumed.items():
            if basis.inline or layout.shards(key).exists():
                dependencies.note(key, dependencies.compact(basis))
        if any(found.kind != "library" for b in self._assumed.values() for found in b.inline):
            log.info(
                "Some predictions were stored without a record of the files that they read, and "
                "are taken to fit those files as they are now. If not, set `predictor.revision`."
            )
        self._assumed = {}

    def _check_is_a_move(self, change: Change, suite: SuitePlan, grid_folder: str) -> bool:
        """Whether a sample's file has changed only in a folder that the suite has left."""
        if change.dependency.kind != "opened":
            return False
        folders, digests = self._folders_and_digests(suite)
        if folders.intersection(map(os.path.dirname, Place(grid_folder).paths(change.dependency))):
            return False
        return change.digest == ABSENT or change.dependency.digest in digests

    def _held_or_dropped(self, key: str) -> StoredBundle | None:
        found = self._store.pointer(key)
        there = found and (self._store.holds(found) or self._store.has_dropped(found))
        return found if there else None

    def _changes(self, setup: Setup) -> Changes:
        return Changes(self._store, self._digests, setup.predictor)

    def _choose(
        self,
        model_key: str,
        setup: Setup,
        suite: SuitePlan,
        view: str,
        place: Place,
        bundle_of: _Lookup,
    ) -> tuple[str, bool]:
        """The key, and whether anything is stored under it."""

        def changes(key: str, basis: Basis) -> list[Change]:
            found = self.since(basis, setup, suite, view, place)
            return found or self.faults(key, basis, model_key, setup.predictor, suite, place)

        key, core_key, *_ = keys.prediction_keys(model_key, setup, suite, view)
        key, basis = _after_changes(
            key, lambda key: self._basis(key, setup, suite, view, place), changes
        )
        earlier = (listing.prediction_keys.get(view) for listing in self.earlier.get(model_key, ()))
        others = [other for other in dict.fromkeys(earlier) if other and other != key]
        for other in reversed(others) if others and not bundle_of(key) else ():
            bundle = bundle_of(other)
            if bundle is None or bundle.basis is None or core_key not in bundle.basis.keys:
                continue
            if not changes(other, bundle.basis):
                return other, True
        return key, basis is not None

    def _basis(
        self, key: str, setup: Setup, suite: SuitePlan, view: str, place: Place
    ) -> Basis | None:
        if basis := self._assumed.get(key) or self._store.basis(key):
            return basis
        layout = self._store.layout
        if self._store.pointer(key) or names_in(layout.shards(key)):
            return self._assumed.setdefault(key, self._as_now(key, setup, suite, view, place))
        return None

    def _as_now(self, key: str, setup: Setup, suite: SuitePlan, view: str, place: Place) -> Basis:
        """A basis for predictions that have none: all that is named, as it is now.

        `depends` is left out, as it is what a user adds on finding predictions stale.
        """
        transform = suite.views[view].view.transform
        files = [*setup.predictor.code.named, *named.by_transform(transform), *self._modules(setup)]
        by_kind: dict[DependencyKind, list[str]] = {
            "file": files,
            "sample": self._sample_files(suite, setup),
            "checkpoint": [*place.hidden_files(), *named.by_command(setup, place)],
        }
        found = [
            place.dependency(kind, path, digest)
            for kind, paths in by_kind.items()
            for path in dict.fromkeys(paths)
            if (digest := digest_now(self._store, self._digests, path)) != ABSENT
        ]
        return Basis([key], sorted(found + named.library_of(transform)))

    def _named_by_columns(self, suite: SuitePlan, setup: Setup) -> list[str]:
        task = self._tasks.get(suite)
        if task is None or task.fields is None:
            return []
        rows = task.fields.take(np.fromiter(suite.files, np.int64)).to_pylist()
        return named.by_samples(setup, suite, zip(suite.files.values(), rows, strict=True))


def _folders_and_digests(suite: SuitePlan) -> tuple[set[str], set[str | None]]:
    files = list(suite.all_files())
    return {os.path.dirname(file.path or "") for file in files}, {file.sha256 for file in files}


def _after_changes(
    key: str,
    basis_of: Callable[[str], Basis | None],
    changes_to: Callable[[str, Basis], list[Change]],
) -> tuple[str, Basis | None]:
    """The first key from this one on whose predictions still hold, or that has none."""
    # A file that only the workers can see is gone for us every time, and counts once.
    gone: set[str] = set()
    while basis := basis_of(key):
        changes = changes_to(key, basis)
        if all(c.digest == ABSENT and c.subject in gone for c in changes):
            break
        gone |= {change.subject for change in changes if change.digest == ABSENT}
        key = keys.key_after(key, [(c.dependency.name, c.digest) for c in changes])
    return key, basis
