"""Run steps on a Ray cluster: actors that keep a checkpoint loaded, and tasks that score."""

import functools
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from gridrank.config.schema import RayConfig, Stage
from gridrank.config.sizes import memory_bytes
from gridrank.devices import cuda_index, showing_only
from gridrank.errors import GridrankError, InputError, import_extra, log
from gridrank.executors.base import Executor
from gridrank.executors.driver import drive
from gridrank.executors.progress import Progress
from gridrank.executors.runs import Run
from gridrank.executors.schedule import Role, Schedule
from gridrank.executors.worker.messages import Outcome, Request
from gridrank.executors.worker.supervisor import Worker
from gridrank.plan.plan import Plan, ScoreStep, Step
from gridrank.process import granted_cores

_MOST_WORKERS = 256


class _Needs(NamedTuple):
    """What one worker holds. Steps that ask for the same share a lane."""

    stage: Stage
    cpus: int
    gpus: float
    memory: int
    one_per_node: bool
    """For a device that Ray does not know of, such as mps."""

    def fits(self, node: dict[str, float]) -> int:
        """How many such workers a node can hold."""
        asked = {"CPU": self.cpus, "GPU": self.gpus, "memory": self.memory}
        room = min(int(node.get(kind, 0) / asked[kind] + 1e-6) for kind in asked if asked[kind])
        return min(room, 1) if self.one_per_node else room

    def options(self) -> dict[str, Any]:
        return {"num_cpus": self.cpus, "num_gpus": self.gpus, "memory": self.memory or None}


class Ray(Executor):
    def parallelism(self, config: RayConfig) -> int:
        return config.workers or (64 if config.address else granted_cores())

    def predicting_workers(self, plan: Plan, config: RayConfig) -> int:
        return config.workers or (1 if config.address else granted_cores())

    def execute(self, plan: Plan, run: Run, config: RayConfig, progress: Progress) -> None:
        with _connected(config.address) as (ray, embedded):
            grace = 0.0 if embedded else config.grace_seconds
            _await_nodes(ray, config.nodes, grace)
            _Session(ray, plan, run, config.workers, grace).execute(progress)


@contextmanager
def _connected(address: str | None) -> Iterator[tuple[Any, bool]]:
    # Under `uv run`, Ray would copy the project and run there, so that paths move.
    os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    ray = import_extra("ray", "ray")
    if ray.is_initialized():
        yield ray, False
        return
    address = address or os.environ.get("RAY_ADDRESS") or "local"
    # Ray ignores what SLURM granted, so an embedded one is told.
    embedded = address == "local"
    options = {"num_cpus": granted_cores(), "include_dashboard": False} if embedded else {}
    try:
        ray.init(address, log_to_driver=False, logging_level="error", **options)
    except (ConnectionError, ValueError, OSError, RuntimeError) as error:
        raise InputError(f"Cannot reach Ray at {address!r}: {error}") from error
    try:
        yield ray, embedded
    finally:
        ray.shutdown()


def _await_nodes(ray: Any, wanted: int, grace: float) -> None:
    """Wait for a starting cluster's nodes, since they decide the number of workers."""
    deadline = time.monotonic() + grace
    while (alive := sum(node["Alive"] for node in ray.nodes())) < wanted:
        if time.monotonic() > deadline:
            raise GridrankError(f"Only {alive} of {wanted} Ray nodes joined in {grace:g} s.")
        time.sleep(0.5)


class _Session:
    def __init__(self, ray: Any, plan: Plan, run: Run, workers: int | None, grace: float) -> None:
        self._ray, self._plan, self._run = ray, plan, run
        self._workers, self._grace = workers, grace
        with_gpus = [node for node in self._nodes().values() if node.get("GPU")]
        self._has_gpus, self._has_cuda = bool(with_gpus), not all(map(_is_apple, with_gpus))
        self._unmet_since: float | None = None
        self._checked = 0.0
        self._score = ray.remote(_score_step)
        self._actor = ray.remote(_PredictActor)

    def execute(self, progress: Progress) -> None:
        steps = range(len(self._plan.steps))
        self._schedule = schedule = Schedule(self._plan, self._run, steps, progress, self._needs)
        self._lanes = sorted({self._needs(step) for step in self._plan.steps})
        self._check_capacity()
        self._check_nodes()
        feeders: list[Callable[[], None]] = []
        for needs in self._lanes:
            feed = self._feed_actor if needs.stage == "predict" else self._feed_tasks
            workers = min(self._width(needs), schedule.open[needs], _MOST_WORKERS)
            feeders += [functools.partial(feed, needs)] * workers
        drive(schedule, feeders, lambda: None, self._check_capacity)

    def _nodes(self) -> dict[str, dict[str, float]]:
        return {node["NodeID"]: node["Resources"] for node in self._ray.nodes() if node["Alive"]}

    def _needs(self, step: Step) -> _Needs:
        asked = step.resources
        device = "cpu" if isinstance(step, ScoreStep) else step.cell.setup.device
        if (index := cuda_index(device)) is not None:
            usual = index + 1  # a worker counts only the GPUs that it is granted
        else:
            usual = self._has_cuda if device == "auto" else self._has_gpus and device != "cpu"
        gpus = float(usual if asked.gpus is None else asked.gpus)
        unseen = not gpus and device not in ("auto", "cpu")
        return _Needs(step.stage, asked.cpus or 1, gpus, memory_bytes(asked.memory), unseen)

    def _width(self, needs: _Needs) -> int:
        """How many workers to start. One that does not fit waits, where an autoscaler sees it."""
        nodes = self._nodes().values()
        width = sum(map(needs.fits, nodes))
        if needs.gpus and needs.stage == "predict":  # leave a core, so that scoring overlaps
            width = min(width, int(sum(node.get("CPU", 0) for node in nodes) - 1) // needs.cpus)
        return self._workers or max(1, width)

    def _check_capacity(self) -> None:
        """Stop if no node can meet a request, since Ray would let it wait for ever."""
        if time.monotonic() - self._checked < 2:
            return
        self._checked, nodes = time.monotonic(), self._nodes().values()
        needed = [needs for needs in self._lanes if self._schedule.open[needs]]
        unmet = next((needs for needs in needed if not any(map(needs.fits, nodes))), None)
        if unmet is None:
            self._unmet_since = None
            return
        asked = f"{unmet.cpus} CPUs, {unmet.gpus:g} GPUs and {unmet.memory >> 20} MB"
        if self._unmet_since is None and self._grace:
            log.info(f"No Ray node has {asked}. Waiting {self._grace:g} s for one to join.")
        self._unmet_since = self._unmet_since or self._checked
        if self._checked - self._unmet_since >= self._grace:
            most = {k: max((node.get(k, 0) for node in nodes), default=0) for k in ("CPU", "GPU")}
            raise InputError(
                f"No Ray node has the {asked} that a {unmet.stage} worker asks for; the largest "
                f"have {most['CPU']:g} CPUs and {most['GPU']:g} GPUs. Lower "
                f"executor.{unmet.stage}, or add a node."
            )

    def _check_nodes(self) -> None:
        """Check that every node that may get work can see the store."""
        ray = self._ray
        pin = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy
        probes = {
            node["NodeManagerAddress"] + " " + node["NodeID"][:8]: ray.remote(_sees)
            .options(num_cpus=0, scheduling_strategy=pin(node["NodeID"], soft=False))
            .remote(str(self._run.layout.plan))
            for node in ray.nodes()
            if node["Alive"] and any(needs.fits(node["Resources"]) for needs in self._lanes)
        }
        for node, probe in probes.items():
            try:
                seen = ray.get(probe, timeout=120)
            except (ray.exceptions.TaskUnschedulableError, ray.exceptions.NodeDiedError):
                continue  # it has just been pre-empted, and will get no work
            except ray.exceptions.RayError as error:
                raise GridrankError(
                    f"The Ray node {node} cannot run gridrank: {_last_line(error)} "
                    "Install the same gridrank on every node."
                ) from error
            if not seen:
                raise InputError(
                    f"The Ray node {node} cannot see the store {self._plan.store}. Put the store, "
                    "data and code on a file system that every node mounts at the same path."
                )

    def _result(self, reference: Any, wanted: Callable[[], object] = lambda: True) -> Outcome:
        while not self._schedule.stopped and wanted():
            try:
                if self._ray.wait([reference], timeout=0.5)[0]:
                    outcome: Outcome = self._ray.get(reference)
                    return outcome
            except self._ray.exceptions.RayError as error:
                return Outcome("died", f"Ray lost the worker: {_last_line(error)}")
        with suppress(Exception):
            self._ray.cancel(reference, force=True)
        return Outcome("died", "The run was stopped.")

    def _feed_tasks(self, needs: _Needs) -> None:
        task = self._score.options(**needs.options(), max_retries=0)
        self._schedule.feed([needs], lambda request: self._result(task.remote(needs, request)))

    def _feed_actor(self, needs: _Needs) -> None:
        """An actor takes a step only once it has been placed, and is replaced when it is lost.

        With no step to take it ends, so that scoring gets its cores. A step that has to be tried
        again stays with the feeder that had it.
        """
        has_work, failed_starts = functools.partial(self._schedule.has_ready, needs), 0
        role: Role = "passing" if needs.gpus else "on-scorers-cores"  # see `_width`
        while self._schedule.await_work(needs):
            actor = self._actor.options(**needs.options()).remote(needs)
            try:
                started = self._result(actor.ready.remote(), has_work)
                if started.kind == "done":
                    run_step = functools.partial(self._run_on, actor)
                    self._schedule.feed([needs], run_step, role)
                elif (
                    has_work()
                    and (failed_starts := failed_starts + 1) > self._plan.executor.retries + 2
                ):
                    raise GridrankError(started.error)
            finally:
                self._ray.kill(actor)
            if role == "on-scorers-cores":
                self._schedule.await_scoring()

    def _run_on(self, actor: Any, request: Request) -> Outcome:
        # An idle actor may have gone with its node, which must not cost the step a retry.
        if self._result(actor.ready.remote()).kind != "done":
            return Outcome("unstarted")
        return self._result(actor.run.remote(request))


def _is_apple(node: dict[str, float]) -> bool:
    """Ray counts Apple silicon as a GPU, and names its chip."""
    return any(re.fullmatch(r"accelerator_type:M\d(?!\d)\D*", resource) for resource in node)


def _granted_worker(needs: _Needs) -> Worker:
    """A worker that sees only its granted GPUs. Ray shows all to one that asked for none."""
    gpus = list(map(str, sys.modules["ray"].get_gpu_ids()))
    job = sys.modules["ray"].get_runtime_context().get_job_id()
    return Worker(needs.cpus, showing_only(gpus) | {"RAY_JOB_ID": job}, needs.gpus)


class _PredictActor:
    def __init__(self, needs: _Needs) -> None:
        self._worker = _granted_worker(needs)

    def ready(self) -> Outcome:
        return Outcome("done")

    def run(self, request: Request) -> Outcome:
        return self._worker.run(request)


_scorers: dict[tuple[_Needs, str], Worker] = {}


def _score_step(needs: _Needs, request: Request) -> Outcome:
    """Score in a worker that outlives the task, so that the next task finds its ground truth."""
    if (needs, request.run_folder) not in _scorers:
        while _scorers:
            _scorers.popitem()[1].close()
        _scorers[needs, request.run_folder] = _granted_worker(needs)
    return _scorers[needs, request.run_folder].run(request)


def _sees(path: str) -> bool:
    return os.access(path, os.R_OK) and os.access(Path(path).parent, os.W_OK)


def _last_line(error: Exception) -> str:
    lines = re.sub(r"\x1b\[\d+m", "", str(error)).strip().splitlines()
    return (lines[-1] if "Traceback" in str(error) or hasattr(error, "cause") else lines[0])[:300]
