"""What this process may use, and settings for the processes that are ours alone."""

import gc
import os
from collections.abc import Mapping


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return cores or 1


def granted_cores() -> int:
    """SLURM does not always enforce its grant, so this also goes by what SLURM says."""
    granted = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE") or ""
    return min(usable_cores(), int(granted)) if granted.isdecimal() else usable_cores()


def job_id(environment: Mapping[str, str] = os.environ) -> str | None:
    return environment.get("SLURM_JOB_ID") or environment.get("RAY_JOB_ID")


def collect_rarely() -> None:
    """Imports and parsing make many objects and no garbage, and each collection walks them all."""
    gc.set_threshold(200_000, 20, 20)
