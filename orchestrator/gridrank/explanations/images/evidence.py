"""What a store knows of the pixels that a row's model was given."""

import functools
import os
from collections import defaultdict
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from gridrank.digests import digest_value
from gridrank.errors import InputError
from gridrank.explanations.images.sources import Source, grid_folder
from gridrank.explanations.images.transforms import Transforms
from gridrank.explanations.row import StoredRow
from gridrank.plan import keys
from gridrank.plan.contents import digest_now
from gridrank.plan.decodings import Files
from gridrank.plan.places import Place
from gridrank.samples.corruptions import CORRUPT, LIBRARY
from gridrank.samples.files import SampleFile
from gridrank.samples.loader import fields_of
from gridrank.samples.views import CLEAN, View
from gridrank.store.digest_cache import DigestCache
from gridrank.store.inputs import Inputs, path_digest
from gridrank.store.schema import WRITTEN, Dependency, samples_of

_FIX = "Restore it, or run the grid again."


class Doubt(NamedTuple):
    """Why some pixels may not be those that the model saw."""

    mark: Literal["changed since", "may have changed", "without the transform", "may differ"]
    reason: str


class Evidence:
    """The store lists each sample's digest, but not which of its lists is a row's.

    The row's `images_key` settles that. It takes every file's digest, so it is the last resort.
    """

    def __init__(self, row: StoredRow, transforms: Transforms, digests: DigestCache) -> None:
        self._row, self._transforms, self._digests = row, transforms, digests
        self._task, self._store = row.suite.task, row.suite.store
        self._layout, self._sample_layouts = self._task.layout_by_sample()
        self._listed = functools.cache(self._digests_listed)
        self._is_unchanged = functools.cache(self._has_same_key)

    def changed(self, source: Source, view: str, files: Files) -> dict[int, Doubt]:
        """The samples whose files may not be those that were predicted on."""
        if self._row.entry.listing.images_key is None:  # its predictions came as files
            return {}
        listed, layouts = self._listed(source.copy_of(view)), self._sample_layouts
        fields = fields_of(self._task, np.fromiter(files, np.int64))
        doubted = {}
        for (sample, file), columns in zip(files.items(), fields, strict=True):
            now = keys.sample_input_key(file, columns, layouts[sample] if layouts else None)
            by_path = listed.get(file.id, {})
            # Other suites may have the same ids, and other files.
            in_place = by_path.get(self._path_digest(file)) if source.is_the_rows else None
            if (then := in_place or set[str]().union(*by_path.values())) != {now}:
                doubted[sample] = _about_file(file, is_certain=bool(then) and now not in then)
        if not doubted or (is_unchanged := self._is_unchanged(source)):
            return {}
        return doubted if listed or is_unchanged is False else {}

    def about_transform(self, source: Source, view: View) -> Doubt | None:
        """Why the view's transform may not give the pixels that it gave then."""
        if self._row.entry.listing.images_key is None:
            return Doubt(
                "may differ",
                f"The predictions for {view.condition} came as files, so the model may have seen "
                "another random draw of it.",
            )
        change = self._change_to(source, view)
        return Doubt("may have changed", f"{change}. {_FIX}") if change else None

    def _change_to(self, source: Source, view: View) -> str | None:
        assert view.transform is not None
        read = sorted(self._read_for(view.name) - self._read_for(CLEAN))
        if view.transform.target == CORRUPT:
            now = view.transform.library
            for then in (d.digest for d in read if d.kind == "library" and d.digest != now):
                return f"The model was run with {LIBRARY} {then}, and this is {now}"
            return None
        place = Place(str(grid_folder(self._row.suite, self._row.entry)))
        for found in (d for d in read if d.kind in ("file", "sample") and d.digest != WRITTEN):
            paths = place.paths(found)
            if all(digest_now(self._store, self._digests, path) != found.digest for path in paths):
                return f"{found.name}, which {view.condition} reads, has changed since the run"
        if not self._is_unchanged(source):
            return (
                f"The code of {view.transform.target} has changed since the run, or another of "
                "the suite's transforms or images has"
            )
        return None

    def _read_for(self, view: str) -> set[Dependency]:
        bundle = self._row.entry.evaluation.bundles.get(view)
        if bundle is None or bundle.basis is None:
            return set()
        lists = map(self._store.dependencies.listed, bundle.basis.lists)
        return {*bundle.basis.inline, *(found for listed in lists for found in listed or ())}

    def _has_same_key(self, source: Source) -> bool | None:
        """None if that takes the user's code, and there is no grid to name it."""
        try:
            views = list(map(self._transforms.view, self._row.suite.scoring.views()))
        except InputError:
            return None
        try:
            key = keys.images_key(source.all_files(), filter(None, views))
        except InputError:
            return False
        return key == self._row.entry.listing.images_key

    def _digests_listed(self, copy: str | None) -> dict[str, dict[str, set[str]]]:
        """By id and path, every digest that a sample has had in a view like this one."""
        kind = keys.view_kind_key(View(), digest_value(self._layout, self._task.rows_per_group))
        kind = digest_value(kind, copy) if copy else kind
        scoring, inputs = self._row.suite.scoring, Inputs(self._store.layout)
        served = scoring.views().get(copy or CLEAN, scoring.conditions)
        ids = sorted(self._task.ids[sample] for sample in samples_of(served).tolist())
        found: dict[str, dict[str, set[str]]] = defaultdict(dict)
        for name in {view.samples for view in inputs.views() if view.kind == kind}:
            if (listed := inputs.samples(name)) and listed.ids == ids:
                for sample_id, path, digest in zip(ids, listed.paths, listed.digests, strict=True):
                    found[sample_id].setdefault(path, set()).add(digest)
        return found

    def _path_digest(self, file: SampleFile) -> str:
        folder, name = os.path.split(file.path or ".")
        return path_digest(self._store.layout.relative(Path(folder)), name)


def _about_file(file: SampleFile, is_certain: bool) -> Doubt:
    if is_certain:
        return Doubt("changed since", f"{file} has changed since the model was run on it. {_FIX}")
    return Doubt("may have changed", f"One of the suite's images may have changed since. {_FIX}")
