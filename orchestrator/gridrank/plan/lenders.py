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
from gridrank.plan import keys
from gridrank.plan.plan import CheckpointCell, Lender, Overlap, ScoredSuite, SuitePlan
from gridrank.plan.reuse import Reuse
from gridrank.plan.rows import ViewRows, view_rows
from gridrank.samples.loader import fields_of
from gridrank.store.folder import Store
from gridrank.store.inputs import Inputs, SampleInputs, ViewInputs
from gridrank.store.schema import Basis
from gridrank.tasks.family import TaskFamily


class _Shared(NamedTuple):
    """The rows with the same inputs, and those of them that are also at the same path."""

    anywhere: Overlap
    in_place: Overlap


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
        self._kind_of_list = functools.cache(self._read_kind_of_list)

    def attach(self) -> None:
        """Give each cell the lenders for the bundles that it lacks."""
        for cell in self._cells:
            if cell.setup.needs_whole_views:
                continue
            for view, key in cell.listing.prediction_keys.items():
                if not self._store.bundle(key) and (found := list(self._lenders(cell, view))):
                    cell.lenders[view] = found

    def save(self) -> None:
        for suite in self._suites:
            if not self._inputs.has([view.key for view in suite.views.values()]):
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
            # A file that is found by a sample's path may differ where only the path does.
            by_content = is_whole and basis is not None and not self._has_sample_files(basis)
            overlap = shared.anywhere if by_content else shared.in_place
            if len(overlap.ours) and key != cell.listing.prediction_keys[view]:
                yield Lender(key, overlap)

    def _has_sample_files(self, basis: Basis) -> bool:
        kinds = [found.kind for found in basis.inline] + list(map(self._kind_of_list, basis.lists))
        return "sample" in kinds

    def _read_kind_of_list(self, name: str) -> str:
        listed = self._store.dependencies.listed(name)
        return listed[0].kind if listed else "sample"

    @cached_property
    def _by_kind(self) -> dict[str, dict[str, ViewInputs]]:
        planned = (view for suite in self._suites for view in self._views(suite).values())
        found: dict[str, dict[str, ViewInputs]] = defaultdict(dict)
        for view in (*planned, *self._inputs.views()):
            found[view.kind][view.key] = view  # the stored one says where the files were
        return found

    def _views_overlapping(self, suite: ScoredSuite, view: str) -> list[tuple[str, _Shared]]:
        """The keys of the other views that share samples with this one, the largest share first."""
        ours = self._views(suite)[view]
        others = (other for other in self._by_kind[ours.kind].values() if other.key != ours.key)
        pairs = [(other.key, self._shared(ours.samples, other.samples)) for other in others]
        pairs = [pair for pair in pairs if len(pair[1].anywhere.ours)]
        return sorted(pairs, key=lambda pair: -len(pair[1].anywhere.ours))

    def _shared_between(self, our_name: str, their_name: str) -> _Shared:
        ours = self._samples[our_name]
        theirs = self._samples.get(their_name) or self._inputs.samples(their_name)
        theirs = theirs or SampleInputs([], [], [])
        their_rows = {
            pair: n for n, pair in enumerate(zip(theirs.ids, theirs.digests, strict=True))
        }
        found = map(their_rows.get, zip(ours.ids, ours.digests, strict=True))
        rows = [(our, their) for our, their in enumerate(found) if their is not None]
        in_place = [(our, their) for our, their in rows if ours.paths[our] == theirs.paths[their]]
        return _Shared(_overlap(rows), _overlap(in_place))

    def _views_of(self, suite: ScoredSuite) -> dict[str, ViewInputs]:
        task, names = self._tasks[suite], dict[ViewRows, str]()
        layout, sample_layouts = task.layout_by_sample()
        columns, found = digest_value(layout, task.rows_per_group), {}
        for name, planned in suite.views.items():
            if (rows := view_rows(suite, name)) not in names:
                listed = self._listed(suite, rows, sample_layouts)
                names[rows] = digest_value(listed)
                self._samples[names[rows]] = listed
            kind = keys.view_kind_key(planned.view, columns)
            found[name] = ViewInputs(planned.key, kind, names[rows])
        return found

    def _listed(
        self, suite: ScoredSuite, rows: ViewRows, layouts: Sequence[object] | None
    ) -> SampleInputs:
        samples, fields = rows.samples.tolist(), fields_of(self._tasks[suite], rows.samples)
        files = [suite.files[sample] for sample in samples]
        digests = [
            keys.sample_input_key(file, columns, layouts[sample] if layouts else None)
            for sample, file, columns in zip(samples, files, fields, strict=True)
        ]
        relative = functools.cache(lambda folder: self._store.layout.relative(Path(folder)))
        places = (os.path.split(file.path or ".") for file in files)
        paths = [digest_value(ascii((relative(folder), name)))[:16] for folder, name in places]
        return SampleInputs(rows.ids, digests, paths)


def _overlap(rows: list[tuple[int, int]]) -> Overlap:
    ours, theirs = np.array(rows, dtype=np.int64).reshape(-1, 2).T
    return Overlap(ours.copy(), theirs.copy())
