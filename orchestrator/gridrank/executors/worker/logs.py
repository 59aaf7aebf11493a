"""A step's log, which keeps its start and its end however much is printed."""

import os
from contextlib import suppress
from pathlib import Path

from gridrank import atomic

_KEPT_BYTES = 1 << 20
_CUT = b"\n[The middle of this log was cut. At least its first and last MB are kept.]\n"


def append(log: Path, output: bytes) -> None:
    with suppress(OSError):  # a full disk must not hide what the step itself reports
        if not log.exists():
            atomic.touch(log)
        with log.open("r+b") as file:
            file.seek(0, os.SEEK_END)
            file.write(output)
            # The end may grow to twice its size, so that cutting is rare.
            if file.tell() > 3 * _KEPT_BYTES:
                file.seek(-_KEPT_BYTES, os.SEEK_END)
                tail = file.read()
                file.seek(_KEPT_BYTES)
                file.write(_CUT + tail)
                file.truncate()
