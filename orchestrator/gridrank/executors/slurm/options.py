"""Turn a stage's resources into options of sbatch and srun."""

from collections.abc import Mapping, Sequence
from typing import Any

from gridrank.config.schema import Resources
from gridrank.errors import InputError

OURS = (
    *("array", "dependency", "job-name", "comment", "output", "error"),
    *("signal", "no-requeue", "wait"),
)
"""The options that gridrank sets to find and requeue its jobs. A user may not set them."""


def sbatch_options(asked: Resources, after: Sequence[str]) -> dict[str, Any]:
    extra = {str(key).lstrip("-").replace("_", "-"): value for key, value in asked.sbatch.items()}
    if ours := [name for name in OURS if name in extra]:
        raise InputError(f"gridrank sets the sbatch option {ours[0]!r} itself. Remove it.")
    if "clusters" in extra:
        raise InputError("Choose a cluster with SLURM_CLUSTERS, which squeue and scancel read too.")
    if asked.gpus and asked.gpus != int(asked.gpus):
        raise InputError(f"gpus is {asked.gpus}, but SLURM grants whole GPUs. Use `gres` for MPS.")
    options = {
        "partition": asked.partition,
        "account": asked.account,
        "qos": asked.qos,
        "constraint": asked.constraint,
        "gres": asked.gres or (f"gpu:{int(asked.gpus)}" if asked.gpus else None),
        "mem": asked.memory,
        "cpus-per-task": asked.cpus,
        "time": asked.time,
        # Not afterok, which waits for ever on a failure until SLURM has forgotten it.
        "dependency": "afterany:" + ":".join(after) if after else None,
        "requeue": True,
    } | extra
    chosen = {key: v for key, v in options.items() if v is not None and v is not False}
    if broken := [key for key, value in chosen.items() if not f"{key}{value}".isprintable()]:
        raise InputError(f"The sbatch option {broken[0]!r} holds a line break. Remove it.")
    return chosen


def srun_options(sbatch: Mapping[str, Any]) -> list[str]:
    """How the job's script starts our process, given the options of its sbatch."""
    cpus = sbatch.get("cpus-per-task")
    return [
        # srun fills the grant with copies, and a whole node or core is more than we asked for.
        "--nodes=1",
        "--ntasks=1",
        # srun inherits sbatch's --export=NONE, and would drop what the script has set up.
        "--export=ALL",
        # Since SLURM 22.05, srun no longer inherits the job's CPUs per task.
        *([f"--cpus-per-task={cpus}"] if cpus else []),
    ]
