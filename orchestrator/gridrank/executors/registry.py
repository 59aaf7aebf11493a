"""Find an executor by its name in the config. A new one adds its keys to `config/schema.py`."""

import pkgutil

from gridrank.errors import InputError
from gridrank.executors.base import Executor, FanIn

_EXECUTORS = {"local": "local:Local", "ray": "ray:Ray", "slurm": "slurm.executor:Slurm"}


def executor_named(name: str, fan_in: FanIn) -> Executor:
    if name not in _EXECUTORS:
        raise InputError(f"There is no executor {name!r}. Choose one with executor=local.")
    executor: Executor = pkgutil.resolve_name(f"{__package__}.{_EXECUTORS[name]}")(fan_in)
    return executor
