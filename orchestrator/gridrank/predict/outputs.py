"""Tell which files are the predictor's own output, such as its logs and caches.

Python shows most writes. For the rest, as by a C library or a command, a file's behaviour tells.
"""

import os
from collections.abc import Collection

from gridrank.digests import stamp_if_file, stamp_of
from gridrank.errors import log
from gridrank.predict.readings import Readings
from gridrank.store.written import Written
from gridrank.usercode.audit import Seen

_MOST_EDITS = 2
"""A file that changes more often than this in a row is not being edited by hand."""
_MOST_MARKS = 100
"""Of the files that nothing reads. A predictor may save a picture of every sample."""
_TICK = 20_000_000
"""In ns. A file system's clock lags by up to this."""


class OutputFiles:
    """Keeps the store's list of such files up to date, for one worker."""

    def __init__(self, written: Written) -> None:
        self._written = written
        self._marked: set[str] = set()

    def among(self, seen: Seen, readings: Readings, inputs: Collection[str]) -> set[str]:
        """The files that the user's code has written. `inputs` are declared to be no output."""
        for path in seen.updatable:
            readings.updatable.setdefault(path, next(iter(seen.reads[path])))
        found = seen.writes | {
            p for p, was in readings.updatable.items() if was != stamp_if_file(p)
        }
        guessed = {path for path, stamps in seen.reads.items() if len(stamps) > _MOST_EDITS + 1}
        for path, before in seen.named.items():
            if path not in found and not path.endswith((".py", ".sh")) and before.was_written(path):
                if before.stamp is None:
                    found.add(path)
                elif path not in readings.opened:
                    guessed.add(path)
        for path in guessed.difference(found, inputs):
            self._warn(path)
        return (found | guessed).difference(inputs)

    def mark(self, path: str, sources: Collection[str], was_read: bool) -> None:
        """`sources` are the files that were read meanwhile, from which a cache may be made."""
        if not os.path.exists(path) or "/__pycache__" in path:
            return
        if not was_read and len(self._marked) >= _MOST_MARKS:
            path = os.path.dirname(path)  # its listing is then no longer followed
        if path not in self._marked:
            self._marked.add(path)
            self._written.mark(path, sources)

    def watch(self, digests: dict[str, str], since: int, new_model: bool) -> None:
        """Mark each of these inputs that keeps changing as the predictor runs. `since` is in ns.

        A file may be written only when a model is built, so only a `new_model` can clear it.
        """
        changes = {path: stamp_of(path).changed for path in digests if os.path.exists(path)}
        fresh = [path for path in changes if changes[path] >= since - _TICK]
        for path in fresh[:_MOST_MARKS]:
            if self._written.suspect(path, digests[path], changes[path], since) > _MOST_EDITS:
                self._warn(path)
                self.mark(path, (), was_read=True)
        suspects = self._written.suspects() if new_model else ()
        for path in changes.keys() - fresh if suspects else ():
            if self._written.name(path) in suspects:
                self._written.acquit(path)

    def _warn(self, path: str) -> None:
        if not self._written.has(path):
            log.warning(
                f"{path} changes as the predictor runs, so it is taken for its output and is not "
                "followed. If results depend on it, list it in `predictor.depends`."
            )
