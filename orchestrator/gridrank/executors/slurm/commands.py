"""Ask SLURM, in bulk and with a timeout. Nothing here needs accounting."""

import os
import re
import subprocess
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from submitit.helpers import clean_env

from gridrank.errors import GridrankError

JOB_NAME = "gridrank"
_TIMEOUT_SECONDS = 120
_DEFAULT_MAX_ARRAY_SIZE = 1001
_RUNNING = {"RUNNING", "COMPLETING", "SIGNALING", "STAGE_OUT"}


def queue() -> dict[str, tuple[bool, str]]:
    """For each job in the queue: whether it is running, and its comment.

    Asking for ids is an error once SLURM has forgotten one, so this asks by name.
    """
    names = ",".join(f"{JOB_NAME}-{stage}" for stage in ("predict", "score", "fan-in"))
    # --all: some sites hide partitions.
    output = _run(
        "squeue", "--noheader", "--all", "--array", f"--name={names}", "--format=%i %T %k"
    )
    rows = (line.split(maxsplit=2) for line in output.splitlines())
    return {row[0]: (row[1] in _RUNNING, "".join(row[2:])) for row in rows if row}


def cancel(jobs: Collection[str]) -> None:
    """The latest first, so that no job starts because the one that it waited for has gone."""
    if arrays := sorted({job.partition("_")[0] for job in jobs}, key=int, reverse=True):
        _run("scancel", "--quiet", *arrays)


def requeue(job: str) -> None:
    _run("scontrol", "requeue", job)


def max_array_size() -> int:
    """How many tasks an array may have. With 0, arrays are turned off."""
    config = _run("scontrol", "show", "config")
    size = re.search(r"^MaxArraySize\s*=\s*(\d+)", config, re.MULTILINE)
    tasks = re.search(r"max_array_tasks=(\d+)", config)
    sizes = [int(size[1]) if size else _DEFAULT_MAX_ARRAY_SIZE, *([int(tasks[1])] if tasks else [])]
    return max(1, min(sizes))


@contextmanager
def submitting_environment() -> Iterator[None]:
    """Hide the job that we may be in from the jobs that we submit, but keep the user's defaults."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if name.startswith("SBATCH_") or name in ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT")
    }
    # These would override what makes our jobs findable and their logs ours.
    for name in ("SBATCH_JOB_NAME", "SBATCH_ARRAY_INX", "SBATCH_OUTPUT", "SBATCH_ERROR"):
        kept.pop(name, None)
    with clean_env(["CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"]):
        os.environ.update(kept)
        yield


def _run(*command: str) -> str:
    # A user's SQUEUE_* and SCANCEL_* defaults would filter out our jobs.
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("SQUEUE_", "SCANCEL_"))}
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, timeout=_TIMEOUT_SECONDS, env=environment
        )
    except FileNotFoundError as error:
        raise GridrankError(f"{command[0]} is not on PATH. Run this on a SLURM cluster.") from error
    except subprocess.TimeoutExpired as error:
        raise GridrankError(f"{command[0]} gave no answer. Is the SLURM controller up?") from error
    if done.returncode:
        raise GridrankError(f"{command[0]} failed: {done.stderr.strip()}")
    return done.stdout
