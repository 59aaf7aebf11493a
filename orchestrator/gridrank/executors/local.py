"""Run steps on this machine's cores and GPUs."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from gridrank.config.schema import LocalConfig
from gridrank.devices import cuda_index, machine_gpus, showing_only
from gridrank.errors import InputError
from gridrank.executors.base import Executor
from gridrank.executors.driver import drive
from gridrank.executors.forking import shared
from gridrank.executors.forking.template import Template
from gridrank.executors.progress import Progress
from gridrank.executors.runs import Run
from gridrank.executors.schedule import Lane, Schedule
from gridrank.executors.worker.supervisor import Worker
from gridrank.plan.plan import Plan, ScoredSuite, ScoreStep
from gridrank.plan.preflight import shared_libraries
from gridrank.process import granted_cores
from gridrank.usercode.check import Shortcut


class _Share(NamedTuple):
    environment: dict[str, str]
    gpus: float


class Local(Executor):
    shares_environment = True

    def parallelism(self, config: LocalConfig) -> int:
        return config.workers or granted_cores()

    def predicting_workers(self, plan: Plan, config: LocalConfig) -> int:
        with suppress(InputError):  # the dry run may be on a machine without the GPUs
            return sum("predict" in lanes for _, lanes in _slots(plan, config))
        return 1

    def shortcut(self, plan: Plan, config: LocalConfig) -> Shortcut | None:
        with suppress(InputError):  # `execute` raises it
            if _fork_to_predict(slots := _slots(plan, config)):
                template = _template(plan, slots)
                return template.run if template else None
        return None

    def execute(self, plan: Plan, run: Run, config: LocalConfig, progress: Progress) -> None:
        slots = _slots(plan, config)
        if forkable := [worker for worker, _ in slots if worker.is_forkable]:
            template = _template(plan, slots)
            for worker in forkable:
                worker.template = template
        run_on(slots, Schedule(plan, run, range(len(plan.steps)), progress))


def _fork_to_predict(slots: Sequence[tuple[Worker, list[Lane]]]) -> bool:
    return any(worker.is_forkable for worker, lanes in slots if "predict" in lanes)


def _template(plan: Plan, slots: Sequence[tuple[Worker, list[Lane]]]) -> Template | None:
    suites = dict.fromkeys(step.suite for step in plan.steps)
    tasks = [suite.scoring.task for suite in suites if isinstance(suite, ScoredSuite)]
    return shared.ready(tasks, shared_libraries(plan) if _fork_to_predict(slots) else None)


def _slots(plan: Plan, config: LocalConfig) -> list[tuple[Worker, list[Lane]]]:
    """The workers, which start only when they get a step, each with the lanes that it serves."""
    devices = [step.cell.setup.device for step in plan.steps if not isinstance(step, ScoreStep)]
    shards, scores = len(devices), len(plan.steps) - len(devices)
    shares = _gpu_shares(set(devices), config)
    slots: list[tuple[Worker, list[Lane]]] = []
    if shares := shares[: min(config.workers or len(shares), shards)]:
        threads = config.predict.cpus or max(1, granted_cores() // len(shares))
        slots += [(Worker(threads, *share), ["predict"]) for share in shares]
    both = shards and not shares
    threads = (config.predict.cpus if both else config.score.cpus) or 1
    most = config.workers or max(1, granted_cores() // threads)
    workers = min(most, max(shards * bool(both), scores))
    lanes: list[Lane] = ["score", "predict"] if both else ["score"]
    slots += [(Worker(threads, showing_only([])), lanes) for _ in range(workers)]
    return slots


def run_on(slots: Sequence[tuple[Worker, list[Lane]]], schedule: Schedule) -> None:
    def abandon() -> None:
        for worker, _ in slots:
            worker.close()

    feeders = [partial(schedule.feed, lanes, worker.run) for worker, lanes in slots]
    drive(schedule, feeders, abandon)


def _gpu_shares(devices: set[str], config: LocalConfig) -> list[_Share]:
    """What each prediction worker gets. There are none if predicting is for the CPU."""
    each, named = config.predict.gpus, devices - {"auto", "cpu"}
    all_cuda = all(cuda_index(device) is not None for device in named)
    if devices <= {"cpu"} or (each == 0 and all_cuda):
        return []
    gpus, sharing = machine_gpus(), int(1 / each) if each and each < 1 else 1
    size = math.ceil(each or 1)
    # cuda:0 is each worker's first GPU, and with `gpus: 2`, cuda:1 is its second.
    in_share = {"cuda", *(f"cuda:{index}" for index in range(size))}
    if named - in_share or (named and not gpus):
        # One device, such as mps or the machine's cuda:1, for which nothing must be hidden.
        workers = config.workers or sharing
        return [_Share(showing_only(gpus) if gpus else {}, 1 / workers)] * workers
    if each and size > len(gpus):
        raise InputError(f"executor.predict.gpus is {each:g}, and this machine has {len(gpus)}.")
    sets = [gpus[start : start + size] for start in range(0, len(gpus) - size + 1, size)]
    return [_Share(showing_only(gpu_set), size / sharing) for gpu_set in sets] * sharing
