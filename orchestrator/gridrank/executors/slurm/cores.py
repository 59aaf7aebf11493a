"""Choose the cores of a job with GPUs, where the grid does not. One core would starve them."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from gridrank.config.schema import Resources
from gridrank.devices import GPU_WORKER_CORES
from gridrank.errors import GridrankError, log
from gridrank.executors.slurm import commands
from gridrank.executors.slurm.options import sbatch_options

# With any of these the user has sized the job, or more cores would multiply what it asks for.
_SIZING = re.compile(r"c|cpus-per-.*|mincpus|ntasks.*|mem-per-cpu|exclusive")
_GPU_OPTIONS = ("gpus", "gpus-per-node", "gpus-per-task")
_MEGABYTES = {"K": 2**-10, "": 1, "M": 1, "G": 2**10, "T": 2**20, "P": 2**30}


def with_cores_for_gpus(asked: Resources) -> Resources:
    """As many cores as the nodes have for these GPUs. In any doubt, SLURM's default stands."""
    options = sbatch_options(asked, ())
    settings = _from_environment() | options
    gpus = _gpus_in(str(settings.get("gres", ""))) or sum(
        _gpus_in(f"gpu:{settings[name]}") for name in _GPU_OPTIONS if name in settings
    )
    if not gpus or any(map(_SIZING.fullmatch, settings)):
        return asked
    try:
        with commands.submitting_environment(options):
            usual, partition = commands.trial_grant(options)
            cores = min(GPU_WORKER_CORES, *_ceilings(settings, partition, gpus))
            while cores > usual and not _is_accepted(options | {"cpus-per-task": cores}):
                cores //= 2
    except (GridrankError, KeyError, ValueError) as error:
        log.debug(f"The cores of a GPU job are left to SLURM: {error}")
        return asked
    if cores <= usual:
        return asked
    log.info(f"Each GPU task asks for {cores} cores. executor.predict.cpus changes that.")
    return replace(asked, cpus=cores)


def _is_accepted(options: Mapping[str, Any]) -> bool:
    try:
        commands.trial_grant(options)
    except commands.RefusedError:
        return False
    return True


def _ceilings(settings: Mapping[str, Any], partition: str, gpus: int) -> Iterator[int]:
    """SLURM accepts a job that is over a limit, even in a trial, and then never starts it."""
    nodes = commands.node_kinds(settings.get("partition", partition))
    shares = [cores * gpus // held for cores, gres in nodes if (held := _gpus_in(gres)) >= gpus]
    yield min(shares, default=0)
    site = commands.site_settings(partition)
    limits = [{"mem": site["MaxMemPerNode"]}] if site.get("MaxMemPerNode", "").isdecimal() else []
    if re.search("limits|safe", site.get("AccountingStorageEnforce", "")):
        limits += commands.accounting_limits(settings.get("qos"), site.get("QoS"))
    is_per_core = not settings.keys() & {"mem", "mem-per-gpu"}
    default_memory = site.get("DefMemPerCPU", "")
    core_megabytes = int(default_memory) if is_per_core and default_memory.isdecimal() else 0
    for limit in limits:
        # A limit on several jobs together should still leave cores for each of its GPUs.
        jobs = max(1, int(limit.get("gres/gpu", gpus)) // gpus)
        if "cpu" in limit:
            yield int(limit["cpu"]) // jobs
        if "mem" in limit and core_megabytes:
            yield int(_megabytes(limit["mem"]) / core_megabytes / jobs)
        if limit.keys() & {"billing", "minutes/cpu", "minutes/mem", "minutes/billing"}:
            yield 0  # what a core counts towards these cannot be told from here


def _from_environment() -> dict[str, Any]:
    """The user's SBATCH_ variables, by the names of their options."""
    names = [name for name in os.environ if name.startswith("SBATCH_")]
    return {n.removeprefix("SBATCH_").lower().replace("_", "-"): os.environ[n] for n in names}


def _gpus_in(gres: str) -> int:
    """SLURM writes `gpu`, `gpu:2`, `gpu:a100` or `gpu:a100:2(S:0-1)`, among other resources."""
    kinds = (item.split(":") for item in re.sub(r"\(.*?\)", "", gres).split(","))
    return sum(int(k[-1]) if k[-1].isdecimal() else 1 for k in kinds if k[0] in ("gpu", "gres/gpu"))


def _megabytes(amount: str) -> float:
    number = amount.rstrip("KMGTP")
    return float(number) * _MEGABYTES[amount.removeprefix(number)[:1]]
