"""Remember what was found out about a file's bytes, so that a rerun need not open it."""

import functools
from collections import defaultdict
from collections.abc import Callable

from gridrank.store import sealed
from gridrank.store.layout import Layout


class Facts:
    def __init__(self, layout: Layout, suffix: str = "") -> None:
        self._layout, self._suffix = layout, suffix
        self._known = functools.cache(self._load)
        self._learnt: dict[str, dict[str, str]] = defaultdict(dict)

    def about(self, digest: str, kind: str, find_out: Callable[[], str]) -> str:
        """`kind` names the cache's file. Give it a new name when `find_out` answers otherwise."""
        known = self._known(kind)
        if digest not in known:
            known[digest] = self._learnt[kind][digest] = find_out()
        return known[digest]

    def save(self) -> None:
        while self._learnt:
            kind, learnt = self._learnt.popitem()
            sealed.write(self._layout.cache(kind + self._suffix), self._load(kind) | learnt)

    def _load(self, kind: str) -> dict[str, str]:
        return sealed.read(self._layout.cache(kind + self._suffix), dict[str, str]) or {}
