"""The files of a store that can take up much space. Only names that we give are looked at."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from gridrank import atomic
from gridrank.store.layout import Layout, files_in, names_in
from gridrank.store.removal import is_aside

_DIGEST = re.compile(r"[0-9a-f]{64}")
_RUN_ID = re.compile(r"\d{8}-\d{6}-[0-9a-f]{6}")
_TEMPORARY = re.compile(rf".*{re.escape(atomic.TEMPORARY_MARK)}([0-9a-f]{{32}}|claim)")

Holding = Literal["bundle", "shard", "run", "temporary"]


class Item(NamedTuple):
    """A file, or a run's whole folder."""

    holding: Holding
    path: Path
    size: int
    modified: float

    def is_still(self, path: Path) -> bool:
        """Whether the file at this path is the one that was found, and no newer one."""
        found = path.lstat()
        return (found.st_size, found.st_mtime) == (self.size, self.modified)


def inventory(layout: Layout) -> list[Item]:
    items = []
    for holding, path in _paths(layout):
        with suppress(FileNotFoundError):  # a job has just finished with it
            found = path.lstat()
            size = _size_under(path) if stat.S_ISDIR(found.st_mode) else found.st_size
            items.append(Item(holding, path, size, found.st_mtime))
    return items


def _paths(layout: Layout) -> Iterator[tuple[Holding, Path]]:
    for path in files_in(layout.bundles):
        if is_aside(path):
            yield "temporary", path
        elif _DIGEST.fullmatch(path.stem) and path == layout.bundle(path.stem):
            yield "bundle", path
    for path in files_in(layout.all_shards):
        if _DIGEST.fullmatch(path.parent.name):
            yield "shard", path
    yield from (("run", layout.runs / n) for n in names_in(layout.runs) if _RUN_ID.fullmatch(n))

    flat = [layout.bundles, layout.all_shards, layout.journal, layout.suites, layout.dropped]
    flat += [layout.leaderboards, layout.dependency_lists, layout.digest_cache.parent]
    flat += [layout.sample_inputs, layout.suite_inputs]
    paths = [folder / name for folder in flat for name in names_in(folder)]
    paths += files_in(layout.evaluations) + files_in(layout.pointers)
    yield from (("temporary", path) for path in paths if _TEMPORARY.fullmatch(path.name))


def _size_under(folder: Path) -> int:
    size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                size += os.lstat(os.path.join(parent, name)).st_size
    return size
