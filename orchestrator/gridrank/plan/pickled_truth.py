"""Hand the ground truth that the driver has read to its workers, for the length of one run."""

import os
import pickle
from contextlib import suppress
from pathlib import Path
from typing import Any

from gridrank import atomic


def save(path: Path, task: object) -> None:
    with suppress(Exception):  # another package's family may not pickle, and is then read again
        atomic.write_private(path, pickle.dumps(task, pickle.HIGHEST_PROTOCOL))


def load(path: Path) -> Any:
    """The task, or None if it has to be read again."""
    with suppress(Exception), path.open("rb") as file:
        # A pickle is code, and stores are shared.
        return pickle.load(file) if os.fstat(file.fileno()).st_uid == os.getuid() else None
