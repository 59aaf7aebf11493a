"""Hand the ground truth that the driver has read to its workers, for the length of one run."""

import os
import pickle
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from gridrank import atomic

if TYPE_CHECKING:
    from gridrank.tasks.family import TaskFamily


def save(path: Path, task: "TaskFamily") -> None:
    with suppress(Exception):  # another package's family may not pickle, and is then read again
        atomic.write_private(path, pickle.dumps(task, pickle.HIGHEST_PROTOCOL))


def load(path: Path) -> "TaskFamily | None":
    with suppress(Exception), path.open("rb") as file:
        if os.fstat(file.fileno()).st_uid == os.getuid():  # a pickle is code, and stores are shared
            task: TaskFamily = pickle.load(file)
            return task
    return None
