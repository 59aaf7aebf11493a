"""Keep, beside predictions, what they were made from that their key does not hold."""

import itertools
import shutil
from collections.abc import Iterable
from contextlib import suppress
from typing import cast

from gridrank import atomic
from gridrank.digests import digest_value
from gridrank.store import sealed
from gridrank.store.layout import Layout, names_in
from gridrank.store.schema import Basis, Dependency

_MOST_INLINE = 8


class Dependencies:
    """A worker notes a basis with each shard, and the notes are joined with the shards."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def note(self, prediction_key: str, basis: Basis) -> None:
        with suppress(FileNotFoundError):  # another worker has just joined the notes
            sealed.publish(
                self._layout.notes(prediction_key) / f"{digest_value(basis)}.json", basis
            )

    def noted(self, prediction_key: str) -> list[Basis]:
        folder = self._layout.notes(prediction_key)
        names = (name for name in names_in(folder) if atomic.TEMPORARY_MARK not in name)
        # A damaged note stands for a list that is lost.
        return [sealed.read(folder / name, Basis) or Basis([], lists=[name]) for name in names]

    def forget_notes(self, prediction_key: str) -> None:
        shutil.rmtree(self._layout.notes(prediction_key), ignore_errors=True)

    def compact(self, basis: Basis) -> Basis:
        """The same with its long runs of one kind in lists, which many predictions then share."""
        inline, lists = [], list(basis.lists)
        for _, group in itertools.groupby(sorted(basis.inline), key=lambda found: found.kind):
            if len(entries := list(group)) <= _MOST_INLINE:
                inline += entries
                continue
            lists.append(name := digest_value(entries))
            if self.listed(name) is None:
                sealed.write(self._layout.dependency_list(name), entries)
        return Basis(basis.keys, inline, lists)

    def listed(self, name: str) -> list[Dependency] | None:
        found = sealed.read(self._layout.dependency_list(name), list[Dependency])
        return cast(list[Dependency] | None, found)


def joined(parts: Iterable[Basis]) -> Basis | None:
    """All that any part read. Two digests of one file are both kept, and so never match."""
    if not (bases := list(parts)):
        return None
    keys = [key for key in bases[0].keys if all(key in basis.keys for basis in bases)]
    inline = sorted({found for basis in bases for found in basis.inline})
    return Basis(keys, inline, sorted({name for basis in bases for name in basis.lists}))
