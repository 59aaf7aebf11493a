"""Which files predictors write. A change to one of them voids no prediction."""

import os
from collections.abc import Iterable
from pathlib import Path

from gridrank import atomic
from gridrank.digests import digest_bytes
from gridrank.store import sealed
from gridrank.store.layout import Layout, names_in
from gridrank.store.schema import UNSTEADY

_Suspicion = tuple[int, int, str]
"""How many steps in a row a file has changed in, the time of its last change, and its digest."""


class Written:
    """One small file for each, so that workers can add to the list at the same time."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def name(self, path: str) -> str:
        return digest_bytes(os.fsencode(self._layout.relative(Path(path))))

    def has(self, path: str) -> bool:
        return (self._layout.written / self.name(path)).exists()

    def names(self) -> set[str]:
        return set(names_in(self._layout.written))

    def mark(self, path: str, sources: Iterable[str]) -> None:
        relative = [os.fsencode(self._layout.relative(Path(source))) for source in sources]
        marker = atomic.make_folder(self._layout.written) / self.name(path)
        if relative or not marker.exists():
            atomic.write(marker, b"\0".join(sorted(relative)))

    def sources(self, path: str) -> list[str]:
        """What was read when the file was last written."""
        names = (self._layout.written / self.name(path)).read_bytes().split(b"\0")
        return [str(self._layout.absolute(os.fsdecode(name))) for name in names if name]

    def suspects(self) -> set[str]:
        return set(names_in(self._layout.suspects))

    def suspect(self, path: str, digest: str, changed: int, step_began: int) -> int:
        """Count a change that happened during a step, unless another worker has counted it."""
        record = self._layout.suspects / self.name(path)
        times, last_changed, last_digest = sealed.read(record, _Suspicion) or (0, 0, UNSTEADY)
        is_new = last_changed < min(step_began, changed)
        if is_new and (digest != last_digest or digest == UNSTEADY):
            times += 1
            sealed.write(record, (times, changed, digest))
        return int(times)

    def acquit(self, path: str) -> None:
        (self._layout.suspects / self.name(path)).unlink(missing_ok=True)
