"""Executors only start work. Each is a module here, named as in the config."""

import pkgutil

from gridrank.errors import InputError
from gridrank.executors.base import Executor

_EXECUTORS = {"local": "local:Local", "ray": "ray:Ray", "slurm": "slurm.executor:Slurm"}


def executor_named(name: str) -> Executor:
    if name not in _EXECUTORS:
        raise InputError(f"There is no executor {name!r}. Choose one with executor=local.")
    executor: Executor = pkgutil.resolve_name(f"{__name__}.{_EXECUTORS[name]}")()
    return executor
