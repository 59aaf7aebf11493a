"""All that the user's code has read in one process.

A module is imported once, and a table may be loaded once. So what was read for an earlier
checkpoint or shard counts for the later ones too, unless it is plainly the earlier one's own.
"""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from gridrank.digests import Stamp
from gridrank.store.schema import UNSTEADY
from gridrank.usercode.ownership import is_within


class Readings:
    def __init__(self) -> None:
        self.digests: dict[str, str] = {}
        self.opened: set[str] = set()
        """The files that Python was seen to read."""
        self.references: dict[str, str] = {}
        """By path, the digests of samples that were singled out, as a reference image is."""
        self.updatable: dict[str, Stamp | None] = {}
        self.written: set[str] = set()
        self._by_sample_name: dict[str, set[str]] = defaultdict(set)
        self._shared: dict[str, str | None] = {}
        """With the checkpoint for which each was read, or None if it was read for several."""

    def remember(self, path: str, digest: str) -> None:
        """Once a file has been read with two contents, we cannot tell which of them is in use."""
        if self.digests.setdefault(path, digest) != digest:
            self.digests[path] = UNSTEADY

    def attribute(self, path: str, checkpoint: str | None, sample_names: Collection[str]) -> None:
        """A file that is named for a sample, as `0017_depth.png` is, belongs to that sample."""
        name = name_of(path)
        starts = [name, *(name[: found.start()] for found in re.finditer("[_-]", name))]
        if matches := [start for start in starts if start in sample_names]:
            for match in matches:
                self._by_sample_name[match].add(path)
        elif self._shared.setdefault(path, checkpoint) != checkpoint:
            self._shared[path] = None

    def of_samples(self, sample_names: Iterable[str]) -> Iterator[str]:
        for name in sample_names:
            yield from self._by_sample_name.get(name, ())

    def shared(self, checkpoint: str | None, known: Collection[str]) -> Iterator[str]:
        """What may have served this checkpoint, but for the paths that are `known`."""
        for path, reader in self._shared.items():
            if path not in known and not self._is_anothers(path, reader, checkpoint):
                yield path

    def _is_anothers(self, path: str, reader: str | None, checkpoint: str | None) -> bool:
        """`runs/a/config.yaml` is not for `runs/b/best.pt` if `runs/b/config.yaml` was read."""
        if reader is None or checkpoint is None or reader == checkpoint:
            return False
        if is_within(path, reader):
            return True
        pairs = zip(_parts_from_the_end(reader), _parts_from_the_end(checkpoint), strict=False)
        swaps = {theirs: ours for theirs, ours in pairs if theirs and theirs != ours}
        words = "|".join(map(re.escape, sorted(swaps, key=len, reverse=True)))
        start = len(os.path.commonpath([path, reader, checkpoint]))
        ending = re.sub(
            rf"(?<![^\W_])({words})(?![^\W_])", lambda m: swaps.get(m[0], ""), path[start:]
        )
        return ending != path[start:] and path[:start] + ending in self.digests


def name_of(path: str) -> str:
    return os.path.basename(path).partition(".")[0]


def _parts_from_the_end(checkpoint: str) -> list[str]:
    return os.path.splitext(checkpoint)[0].split("/")[::-1]
