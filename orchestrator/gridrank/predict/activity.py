"""Notice that a command is at work, since it cannot say so itself."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from gridrank.digests import stamp_if_file
from gridrank.pulse import beat

_MOST_SECONDS = 30.0
_BUSY_SHARE = 0.02
"""Of one core. A process that only polls for something uses less."""


@contextmanager
def watching_command(folder: Path, log: Path, stall_seconds: float | None) -> Iterator[None]:
    """Count it as progress when it prints, writes in its folder or computes."""
    ended = threading.Event()
    seconds = min(stall_seconds / 4, _MOST_SECONDS) if stall_seconds else _MOST_SECONDS

    def watch() -> None:
        written, cpu_seconds = _written(folder, log), _cpu_seconds()
        while not ended.wait(seconds):
            written_before, cpu_before = written, cpu_seconds
            written, cpu_seconds = _written(folder, log), _cpu_seconds()
            if written != written_before or cpu_seconds - cpu_before > _BUSY_SHARE * seconds:
                beat()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        ended.set()
        watcher.join()


def _written(folder: Path, log: Path) -> list[object]:
    paths = [os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names]
    return [stamp_if_file(path) for path in [*paths, str(log)]]


def _cpu_seconds() -> float:
    total = 0.0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])  # its own, and that of children that have ended
    return total
