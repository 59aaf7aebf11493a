"""Compare what stored predictions were made from with what there is now."""

import functools
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gridrank.errors import InputError
from gridrank.models.predictor import PredictorSpec
from gridrank.plan.contents import digest_now, on_disk
from gridrank.plan.places import Place
from gridrank.samples.corruptions import library_version
from gridrank.store.digest_cache import DigestCache
from gridrank.store.folder import Store
from gridrank.store.schema import ABSENT, WRITTEN, Basis, Dependency
from gridrank.usercode.modules import is_bytecode

_LOST = Dependency("file", "the record of its files", "lost")


class Change(NamedTuple):
    dependency: Dependency
    digest: str
    """What it is now."""
    subject: str
    """What a message calls it."""

    def __str__(self) -> str:
        if self.digest == ABSENT or self.dependency.digest == ABSENT:
            return f"{self.subject} {'is gone' if self.digest == ABSENT else 'is new'}"
        return f"{self.subject} has changed"


class Changes:
    """Finds changes for one predictor. Each file is looked at once, so it serves one moment."""

    def __init__(self, store: Store, digests: DigestCache, predictor: PredictorSpec) -> None:
        self._dependencies, self._written = store.dependencies, store.written
        self._digests, self._predictor = digests, predictor
        self._depends = set(predictor.depends)
        self._digest = functools.cache(functools.partial(digest_now, store, digests))
        self._listed = functools.cache(self._list)
        self._in_list = functools.cache(self._changes_in_list)
        self._library = functools.cache(library_version)
        self._unrecorded = functools.cache(self._not_in_lists)

    def of(self, basis: Basis, place: Place, columns: Mapping[str, str]) -> list[Change]:
        """`columns` has the digests of the suite's axis columns. The others are in keys."""
        found = self._among(basis.inline, place)
        for name in basis.lists:
            found += self._in_list(name, self._place_of(name, place))
        for read in basis.inline:
            if read.kind == "column" and columns.get(read.name, read.digest) != read.digest:
                found.append(Change(read, columns[read.name], f"the column {read.name!r}"))
        return found

    def new_files(self, basis: Basis, place: Place, named: tuple[str, ...]) -> list[Change]:
        """Those of the files that are named now of which the basis says nothing."""
        lists = tuple((name, self._place_of(name, place)) for name in basis.lists)
        paths = self._unrecorded(named, lists) if named else []
        known = {path for found in basis.inline for path in place.paths(found)} if paths else ()
        return [
            Change(place.dependency("file", path, ABSENT), self._digest(path), place.short(path))
            for path in paths
            if path not in known and self._digest(path) != ABSENT and self._counts(path)
        ]

    def changed_code(self, basis: Basis, folder: str) -> list[str]:
        """The names of the predictor's source files that differ from those that predicted."""
        recorded = [*basis.inline, *(d for name in basis.lists for d in self._listed(name))]
        sources = (found for found in recorded if found.kind == "code")
        changes = (change for found in sources for change in self._of_file(found, Place(folder)))
        return [change.subject for change in changes if change.digest != ABSENT]

    def _list(self, name: str) -> list[Dependency]:
        return self._dependencies.listed(name) or [_LOST]

    def _place_of(self, name: str, place: Place) -> Place:
        """A list is of one kind. Most kinds need no checkpoint, and are checked once for all."""
        return place if self._listed(name)[0].kind == "checkpoint" else Place(place.folder)

    def _changes_in_list(self, name: str, place: Place) -> list[Change]:
        listed = self._listed(name)
        if listed == [_LOST]:
            return [Change(_LOST, name, _LOST.name)]
        paths = [Path(path) for found in listed for path in place.paths(found)]
        with suppress(InputError):  # only so that several are read at once
            self._digests.files([path for path in paths if path.is_file()])
        return self._among(listed, place)

    def _not_in_lists(
        self, named: tuple[str, ...], lists: tuple[tuple[str, Place], ...]
    ) -> list[str]:
        known = {p for name, place in lists for d in self._listed(name) for p in place.paths(d)}
        return [path for path in named if path not in known]

    def _among(self, dependencies: Iterable[Dependency], place: Place) -> list[Change]:
        changes = []
        for found in dependencies:
            if found.kind == "library" and self._library() not in (None, found.digest):
                changes.append(Change(found, str(self._library()), f"the library {found.name}"))
            elif found.kind in ("file", "sample", "opened", "checkpoint"):
                changes += self._of_file(found, place)
        return changes

    def _of_file(self, found: Dependency, place: Place) -> list[Change]:
        paths = place.paths(found)
        present = [path for path in paths if self._digest(path) != ABSENT]
        # With its folder absent too, it was most likely on a node's own disk.
        if not present and found.absolute:
            paths = [path for path in paths if os.path.isdir(os.path.dirname(on_disk(path)))]
        return [
            Change(found, self._digest(path), place.short(path))
            for path in present or paths[:1]
            if self._digest(path) != found.digest and self._counts(path, found.digest)
        ]

    def _counts(self, path: str, recorded: str = ABSENT) -> bool:
        if self._predictor.ignores(on_disk(path)) or is_bytecode(path):
            return False
        is_output = recorded == WRITTEN or self._written.has(on_disk(path))
        return path in self._depends or not is_output
