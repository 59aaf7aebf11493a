"""Run steps on this machine's cores and GPUs."""

import math
import os
import subprocess
from collections.abc import Sequence
from functools import partial

from gridrank.config.schema import LocalConfig
from gridrank.errors import InputError
from gridrank.executors.base import Executor
from gridrank.executors.driver import drive
from gridrank.executors.progress import Progress
from gridrank.executors.runs import Run
from gridrank.executors.schedule import Lane, Schedule
from gridrank.executors.worker.supervisor import Worker
from gridrank.plan.plan import Plan
from gridrank.process import granted_cores, visible_gpus

_VISIBLE = "CUDA_VISIBLE_DEVICES"


class Local(Executor):
    shares_environment = True

    def parallelism(self, config: LocalConfig) -> int:
        return config.workers or granted_cores()

    def execute(self, plan: Plan, run: Run, config: LocalConfig, progress: Progress) -> None:
        schedule = Schedule(plan, run, range(len(plan.steps)), progress)
        shards, scores = schedule.open["predict"], schedule.open["score"]
        on_gpu = shards and any(setup.device != "cpu" for setup in plan.setups)
        shares = _gpu_shares(config.predict.gpus) if on_gpu else []
        slots: list[tuple[Worker, list[Lane]]] = []
        if shares := shares[: min(config.workers or len(shares), shards)]:
            threads = config.predict.cpus or max(1, granted_cores() // len(shares))
            slots += [(Worker(threads, {_VISIBLE: share}), ["predict"]) for share in shares]
        both = shards and not shares
        threads = (config.predict.cpus if both else config.score.cpus) or 1
        most = config.workers or max(1, granted_cores() // threads)
        workers = min(most, max(shards * bool(both), scores))
        lanes: list[Lane] = ["score", "predict"] if both else ["score"]
        slots += [(Worker(threads, {_VISIBLE: ""}), lanes) for _ in range(workers)]
        run_on(slots, schedule)


def run_on(slots: Sequence[tuple[Worker, list[Lane]]], schedule: Schedule) -> None:
    def abandon() -> None:
        for worker, _ in slots:
            worker.close()

    layout = schedule.run.layout
    feeders = [partial(schedule.feed, lanes, partial(w.run, layout)) for w, lanes in slots]
    drive(schedule, feeders, abandon)


def _gpu_shares(each: float | None) -> list[str]:
    """Each prediction worker's visible devices."""
    if each == 0:
        return []
    gpus = _gpus()
    if each and math.ceil(each) > len(gpus):
        raise InputError(f"executor.predict.gpus is {each:g}, and this machine has {len(gpus)}.")
    if each and each < 1:
        return gpus * int(1 / each)
    size = math.ceil(each or 1)
    return [",".join(gpus[start : start + size]) for start in range(0, len(gpus) - size + 1, size)]


def _gpus() -> list[str]:
    # Inside a job, a GPU that SLURM did not name is somebody else's.
    if _VISIBLE in os.environ or "SLURM_JOB_ID" in os.environ:
        return visible_gpus()
    try:
        query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
        done = subprocess.run(query, capture_output=True, text=True, timeout=30, check=True)
        return done.stdout.split()
    except (OSError, subprocess.SubprocessError):
        return []
