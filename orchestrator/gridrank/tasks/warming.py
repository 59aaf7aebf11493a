"""Do ahead the slow imports that a built-in task brings. Other packages' code is never run."""

import pyarrow as pa

from gridrank.tasks.registry import family_class, is_built_in
from gridrank.tasks.table import TableFamily


def warm_up_reading(task: str) -> None:
    """What both planning and workers need."""
    if is_built_in(task) and issubclass(family_class(task), TableFamily):
        pa.array([0])  # imports pandas, if that is installed


def warm_up(task: str) -> None:
    """All that a worker needs."""
    warm_up_reading(task)
    if is_built_in(task):
        family_class(task).warm_up()
