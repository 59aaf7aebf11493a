"""Find a model's other bundles that hold some of a cell's rows, so that none is predicted twice."""

import functools
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gridrank.digests import digest_value
from gridrank.models.predictor import PredictorSpec
from gridrank.plan import keys
from gridrank.plan.plan import CheckpointCell, Lender, Overlap, ScoredSuite, SuitePlan
from gridrank.plan.reuse import Reuse
from gridrank.plan.rows import ViewRows, view_rows
from gridrank.samples.loader import fields_of
from gridrank.store.folder import Store
from gridrank.store.inputs import Inputs, SampleInputs, ViewInputs, path_digest, record_name
from gridrank.tasks.family import TaskFamily


class _Shared(NamedTuple):
    """The rows with the same inputs, those also at one path, and those also in one condition."""

    anywhere: Overlap
    in_place: Overlap
    in_conditions: Overlap

    def given_to(self, predictor: PredictorSpec) -> Overlap:
        """A file that is found by a sample's path may differ where only the path does."""
        if predictor.is_command:
            return self.in_conditions
        return self.in_place if predictor.sees_paths else self.anywhere


class Lenders:
    def __init__(
        self,
        cells: Sequence[CheckpointCell],
        tasks: Mapping[SuitePlan, TaskFamily],
        store: Store,
        reuse: Reuse,
    ) -> None:
        self._cells, self._tasks, self._store, self._reuse = cells, tasks, store, reuse
        self._inputs = Inputs(store.layout)
        self._suites = list(dict.fromkeys(cell.suite for cell in cells))
        self._planned = {key for cell in cells for key in cell.listing.prediction_keys.values()}
        self._samples: dict[str, SampleInputs] = {}
        self._views = functools.cache(self._views_of)
        self._overlapping = functools.cache(self._views_overlapping)
        self._shared = functools.cache(self._shared_between)
        self._unfinished: set[ScoredSuite] = set()

    def attach(self) -> None:
        """Give each cell the lenders for the bundles that it lacks."""
        for cell in self._cells:
            for view, key in cell.listing.prediction_keys.items():
                if self._store.bundle(key):
                    continue
                self._unfinished.add(cell.suite)
                if not cell.setup.needs_whole_views and (found := list(self._lenders(cell, view))):
                    cell.lenders[view] = found

    def save(self) -> None:
        """A suite that is about to be predicted may be at other paths than when it last was."""
        recorded = self._inputs.record_names()
        for suite in self._suites:
            name = record_name(view.key for view in suite.views.values())
            if suite in self._unfinished or name not in recorded:
                views = list(self._views(suite).values())
                self._inputs.put(views, {v.samples: self._samples[v.samples] for v in views})

    def _lenders(self, cell: CheckpointCell, view: str) -> Iterator[Lender]:
        was_listed = cell.model.key in self._reuse.earlier
        for view_key, shared in self._overlapping(cell.suite, view):
            key, basis = keys.prediction_key(cell.model.key, cell.setup, cell.suite, view_key), None
            if was_listed:
                key, basis = self._reuse.current(key, cell, view)
            is_whole = was_listed and self._store.pointer(key) is not None
            # Without a basis, nothing says that stored rows fit the predictor's files.
            if basis is None and (is_whole or key not in self._planned):
                continue
            overlap = shared.given_to(cell.setup.predictor)
            if len(overlap.ours) and key != cell.listing.prediction_keys[view]:
                yield Lender(key, overlap)

    @cached_property
    def _by_kind(self) -> dict[str, dict[str, set[str]]]:
        """For each view's key, the names of its `SampleInputs`: one for each place it has been."""
        planned = (view for suite in self._suites for view in self._views(suite).values())
        found: dict[str, dict[str, set[str]]] = defaultdict(dict)
        for view in (*planned, *self._inputs.views()):
            found[view.kind].setdefault(view.key, set()).add(view.samples)
        return found

    def _views_overlapping(self, suite: ScoredSuite, view: str) -> list[tuple[str, _Shared]]:
        """The keys of the other views that share samples with this one, the largest share first."""
        ours = self._views(suite)[view]
        pairs = [
            (key, self._shared(ours.samples, frozenset(names)))
            for key, names in self._by_kind[ours.kind].items()
            if key != ours.key
        ]
        pairs = [pair for pair in pairs if len(pair[1].anywhere.ours)]
        return sorted(pairs, key=lambda pair: -len(pair[1].anywhere.ours))

    def _shared_between(self, our_name: str, their_names: frozenset[str]) -> _Shared:
        """A bundle may have been made at any of its view's places, so all have to be ours."""
        ours = self._samples[our_name]
        read = [self._samples.get(name) or self._inputs.samples(name) for name in their_names]
        places = [listed for listed in read if listed]
        if len(places) < len(read):
            return _Shared(*[_overlap([])] * 3)
        theirs = zip(places[0].ids, places[0].digests, strict=True)
        their_rows = {pair: row for row, pair in enumerate(theirs)}
        found = map(their_rows.get, zip(ours.ids, ours.digests, strict=True))
        rows = [(our, their) for our, their in enumerate(found) if their is not None]
        in_place = _alike(rows, ours.paths, [place.paths for place in places])
        in_conditions = _alike(in_place, ours.conditions, [place.conditions for place in places])
        return _Shared(*map(_overlap, (rows, in_place, in_conditions)))

    def _views_of(self, suite: ScoredSuite) -> dict[str, ViewInputs]:
        task, names = self._tasks[suite], dict[tuple[ViewRows, str | None], str]()
        layout, sample_layouts = task.layout_by_sample()
        columns, found = digest_value(layout, task.rows_per_group), {}
        for name, planned in suite.views.items():
            # A view with files of its own shares only its rows' ids with the others.
            inputs = view_rows(suite, name), name if name in suite.copies else None
            if inputs not in names:
                listed = self._listed(suite, name, sample_layouts)
                names[inputs] = digest_value(listed)
                self._samples[names[inputs]] = listed
            kind = keys.view_kind_key(planned.view, columns)
            if name in suite.copies:  # or else each of ImageNet-C's folders is compared with all
                kind = digest_value(kind, name)
            found[name] = ViewInputs(planned.key, kind, names[inputs])
        return found

    def _listed(
        self, suite: ScoredSuite, view: str, layouts: Sequence[object] | None
    ) -> SampleInputs:
        rows = view_rows(suite, view)
        samples, fields = rows.samples.tolist(), fields_of(self._tasks[suite], rows.samples)
        planned = suite.files_of(view)
        files = [planned[sample] for sample in samples]
        digests = [
            keys.sample_input_key(file, columns, layouts[sample] if layouts else None)
            for sample, file, columns in zip(samples, files, fields, strict=True)
        ]
        relative = functools.cache(lambda folder: self._store.layout.relative(Path(folder)))
        places = (os.path.split(file.path or ".") for file in files)
        paths = [path_digest(relative(folder), name) for folder, name in places]
        conditions = np.zeros(len(self._tasks[suite].ids), dtype=np.uint64)
        for condition in suite.scoring.conditions:
            conditions[condition.samples] ^= np.uint64(int(digest_value(condition.name)[:12], 16))
        return SampleInputs(rows.ids, digests, paths, conditions[rows.samples].tolist())


def _alike(
    rows: list[tuple[int, int]], ours: Sequence[object], others: Sequence[Sequence[object]]
) -> list[tuple[int, int]]:
    for theirs in others:
        rows = [(our, their) for our, their in rows if ours[our] == theirs[their]]
    return rows


def _overlap(rows: list[tuple[int, int]]) -> Overlap:
    ours, theirs = np.array(rows, dtype=np.int64).reshape(-1, 2).T
    return Overlap(ours.copy(), theirs.copy())
