"""Ask SLURM, in bulk and with a timeout. Nothing here needs accounting."""

import os
import re
import subprocess
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from submitit.helpers import clean_env

from gridrank.errors import GridrankError

JOB_NAME = "gridrank"
TIMEOUT_SECONDS = 120
_DEFAULT_MAX_ARRAY_SIZE = 1001
_RUNNING = {"RUNNING", "COMPLETING", "SIGNALING", "STAGE_OUT"}
_NEVER_STARTS = re.compile(
    r"(?i)held|^Partition(Time|Node)Limit|PartitionConfig|PerJob|Invalid|^Bad"
)
_VARIABLE_NAMES = {"time": "TIMELIMIT", "mem": "MEM_PER_NODE", "array": "ARRAY_INX"}


class Queued(NamedTuple):
    running: bool
    reason: str
    comment: str

    @property
    def stuck(self) -> bool:
        """True if the job will not start until somebody changes something."""
        return not self.running and bool(_NEVER_STARTS.search(self.reason))


def queue() -> dict[str, Queued]:
    """Our jobs in the queue, by id. They are asked for by name: a forgotten id is an error."""
    names = ",".join(f"{JOB_NAME}-{stage}" for stage in ("predict", "score", "fan-in"))
    # --all: some sites hide partitions.
    output = _run("squeue", "-h", "--all", "--array", f"--name={names}", "--format=%i|%T|%r|%k")
    rows = (line.split("|", 3) for line in output.splitlines())
    return {row[0]: Queued(row[1] in _RUNNING, *row[2:]) for row in rows if len(row) == 4}


def cancel(jobs: Collection[str]) -> None:
    """Cancel jobs, the latest first, so that none starts because its dependency has gone."""
    if arrays := sorted({job.partition("_")[0] for job in jobs}, key=int, reverse=True):
        _run("scancel", "--quiet", *arrays)


def requeue(job: str) -> None:
    _run("scontrol", "requeue", job)


def cluster_name() -> str:
    found = re.search(r"^ClusterName\s*=\s*(\S+)", _run("scontrol", "show", "config"), re.MULTILINE)
    return found[1] if found else "?"


def max_array_size() -> int:
    """How many tasks an array may have. With 0, arrays are turned off."""
    config = _run("scontrol", "show", "config")
    size = re.search(r"^MaxArraySize\s*=\s*(\d+)", config, re.MULTILINE)
    tasks = re.search(r"max_array_tasks=(\d+)", config)
    sizes = [int(size[1]) if size else _DEFAULT_MAX_ARRAY_SIZE, *([int(tasks[1])] if tasks else [])]
    return max(1, min(sizes))


@contextmanager
def submitting_environment(options: Iterable[str]) -> Iterator[None]:
    """Hide the job that we may be in from those that we submit, but keep the user's defaults.

    An SBATCH_ variable beats the script, so those of `options` are hidden too.
    """
    hidden = {f"SBATCH_{_VARIABLE_NAMES.get(o, o.upper().replace('-', '_'))}" for o in options}
    site = ("SBATCH_", "SLURM_CONF", "SLURM_JWT", "SLURM_CLUSTERS")
    kept = {name: os.environ[name] for name in os.environ.keys() - hidden if name.startswith(site)}
    with clean_env(["CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"]):
        os.environ.update(kept)
        yield


def _run(*command: str) -> str:
    # A user's SQUEUE_* and SCANCEL_* defaults would filter out our jobs.
    env = {k: v for k, v in os.environ.items() if not k.startswith(("SQUEUE_", "SCANCEL_"))}
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS, env=env
        )
    except FileNotFoundError as error:
        raise GridrankError(f"{command[0]} is not on PATH. Run this on a SLURM cluster.") from error
    except subprocess.TimeoutExpired as error:
        raise GridrankError(f"{command[0]} gave no answer. Is the SLURM controller up?") from error
    if done.returncode:
        raise GridrankError(f"{command[0]} failed: {done.stderr.strip()}")
    return done.stdout
