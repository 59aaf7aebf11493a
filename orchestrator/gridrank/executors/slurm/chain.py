"""Submit a plan as a chain: prediction arrays, scoring arrays, and a fan-in."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import submitit

from gridrank.config.schema import Resources, SlurmConfig
from gridrank.digests import digest_value
from gridrank.errors import InputError
from gridrank.executors.runs import Run
from gridrank.executors.slurm import commands
from gridrank.executors.slurm.jobs import FanIn, Pack
from gridrank.files import atomic
from gridrank.plan.records import Plan
from gridrank.store import sealed
from gridrank.store.records import JobRecord

_SAMPLES_PER_TASK = {"predict": 5_000, "score": 250_000}
_MOST_STEPS_PER_TASK = 100
_OURS = {"array", "dependency", "job-name", "comment", "output", "error", "signal", "no-requeue"}


class Chain:
    def __init__(self, plan: Plan, run: Run, config: SlurmConfig) -> None:
        self._plan, self._run, self._config = plan, run, config
        self._job = plan.store, run.record.id, config.max_requeues
        self._stage = "predict"
        self.jobs: list[str] = []

    def submit(self) -> None:
        plan, size = self._plan, commands.max_array_size()
        atomic.make_folder(self._run.layout.slurm)
        predicting: dict[int, set[str]] = {}
        for stage in ("predict", "score"):
            self._stage = stage
            for resources, packs in self._packs(stage):
                previous: list[str] = []
                for start in range(0, len(packs), size):
                    own = packs[start : start + size]
                    cells = [{at for n in pack for at in plan.steps[n].cells} for pack in own]
                    after = {job for at in set().union(*cells) for job in predicting.get(at, ())}
                    after = after if stage == "score" else set()
                    # A cap on tasks at once is for the whole stage, so its arrays take turns.
                    after.update(previous if resources.array_parallelism else ())
                    tasks = [Pack(*self._job, pack) for pack in own]
                    keys = [[plan.cells[at].key for at in sorted(some)] for some in cells]
                    previous = [self._submit(tasks, keys, resources, after)]
                    for at in set().union(*cells) if stage == "predict" else ():
                        predicting.setdefault(at, set()).update(previous)
        self._stage = "fan-in"
        resources = self._config.score.overridden_by(self._config.fan_in)
        arrays = {job.partition("_")[0] for job in self.jobs}
        self._submit([FanIn(*self._job)], [[]], resources, arrays)

    def refusal(self, error: Exception) -> str:
        lines = [line.removeprefix("sbatch: error:").strip() for line in str(error).splitlines()]
        said = "; ".join(filter(None, lines)).rstrip(".")
        stage = self._stage.replace("-", "_")
        advice = f"Check executor.{stage} and the suites' `resources`."
        if "limit" in said.lower() or "QOSMax" in said:
            advice = f"If it is a limit on jobs, raise executor.{stage}.samples_per_task. {advice}"
        return f"SLURM refused the {self._stage} jobs: {said}. No job is left queued. {advice}"

    def _packs(self, stage: str) -> list[tuple[Resources, list[list[int]]]]:
        """The stage's steps, by the resources that they ask for, packed into tasks."""
        plan = self._plan
        shapes = [digest_value(suite.resources.get(stage)) for suite in plan.suites]  # type: ignore[call-overload]

        def shape(number: int) -> str:
            return shapes[plan.cells[plan.steps[number].cells[0]].suite]

        found = []
        numbers = sorted((n for n, step in enumerate(plan.steps) if step.stage == stage), key=shape)
        for _, group in itertools.groupby(numbers, shape):
            own = list(group)
            resources = plan.resources(plan.steps[own[0]])
            most = resources.samples_per_task or _SAMPLES_PER_TASK[stage]
            packs: list[list[int]] = []
            load = float(most)
            for number in own:
                weight = max(plan.steps[number].samples, most / _MOST_STEPS_PER_TASK)
                if load + weight > most:
                    packs.append([])
                    load = 0
                packs[-1].append(number)
                load += weight
            found.append((resources, packs))
        return found

    def _submit(
        self,
        tasks: Sequence[Any],
        cells: list[list[str]],
        resources: Resources,
        after: Iterable[str],
    ) -> str:
        """Submit one array, and return its id."""
        executor = submitit.SlurmExecutor(self._run.layout.slurm)
        executor.update_parameters(**self._parameters(resources, sorted(after)))
        jobs = [job.job_id for job in executor.submit_array(tasks)]
        self.jobs += jobs
        array = str(jobs[0].partition("_")[0])
        sealed.publish(
            self._run.layout.jobs / f"{array}.json", JobRecord(dict(zip(jobs, cells, strict=True)))
        )
        return array

    def _parameters(self, asked: Resources, after: Sequence[str]) -> dict[str, Any]:
        extra = {
            str(key).lstrip("-").replace("_", "-"): value for key, value in asked.sbatch.items()
        }
        if ours := sorted(_OURS & extra.keys()):
            raise InputError(f"gridrank sets the sbatch option {ours[0]!r} itself. Remove it.")
        if asked.gpus and asked.gpus != int(asked.gpus):
            raise InputError(
                f"gpus is {asked.gpus}, but SLURM grants whole GPUs. Use `gres` for MPS."
            )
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
        options = {
            key: value for key, value in options.items() if value is not None and value is not False
        }
        if broken := [key for key, value in options.items() if not f"{key}{value}".isprintable()]:
            raise InputError(f"The sbatch option {broken[0]!r} holds a line break. Remove it.")
        return {
            "job_name": f"{commands.JOB_NAME}-{self._stage}",
            "comment": self._run.record.id,
            "time": None,  # or submitit asks for 5 minutes
            "wckey": None,
            "stderr_to_stdout": True,
            "signal_delay_s": self._config.warning_seconds,
            "array_parallelism": asked.array_parallelism or 1_000_000,
            "setup": asked.setup,
            # Since SLURM 22.05, srun no longer inherits the job's CPUs per task.
            "srun_args": [f"--cpus-per-task={asked.cpus}"] if asked.cpus else None,
            "additional_parameters": options,
        }
