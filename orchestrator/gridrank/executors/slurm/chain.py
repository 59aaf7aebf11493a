"""Submit a plan as a chain: prediction arrays, scoring arrays, and a fan-in."""

import os
import re
from collections import defaultdict
from typing import Any, get_args

from gridrank import atomic
from gridrank.config.schema import Resources, SlurmConfig, Stage
from gridrank.errors import InputError
from gridrank.executors.base import FanIn
from gridrank.executors.runs import Run
from gridrank.executors.slurm import commands
from gridrank.executors.slurm.jobs import FanInJob, Pack
from gridrank.executors.slurm.options import OURS, sbatch_options, srun_options
from gridrank.executors.slurm.packing import packed
from gridrank.executors.slurm.submission import submit_array
from gridrank.plan.plan import Cell, Plan
from gridrank.store import sealed
from gridrank.store.schema import JobRecord


class Chain:
    def __init__(self, plan: Plan, run: Run, config: SlurmConfig) -> None:
        self._plan, self._run, self._config = plan, run, config
        self._job = plan.store, run.record.id
        self._stage, self._cluster = "predict", ""
        self.jobs: list[str] = []

    def submit(self, fan_in: FanIn) -> None:
        plan, size = self._plan, commands.max_array_size()
        self._cluster = commands.cluster_name()
        atomic.make_folder(self._run.layout.slurm)
        predicting: dict[Cell, set[str]] = defaultdict(set)  # the arrays that predict each cell
        for stage in get_args(Stage):
            self._stage = stage
            for resources, packs in packed(plan, stage):
                previous: list[str] = []
                for start in range(0, len(packs), size):
                    array = packs[start : start + size]
                    cells = [{c for n in pack for c in plan.steps[n].cells} for pack in array]
                    after = {job for cell in set().union(*cells) for job in predicting[cell]}
                    after = after if stage == "score" else set()
                    # A cap on tasks at once is for the whole stage, so its arrays take turns.
                    after.update(previous if resources.array_parallelism else ())
                    tasks = [Pack(*self._job, pack) for pack in array]
                    keys = [sorted(cell.key for cell in task_cells) for task_cells in cells]
                    previous = [self._submit(tasks, keys, resources, after)]
                    for cell in set().union(*cells) if stage == "predict" else ():
                        predicting[cell].update(previous)
        self._stage = "fan-in"
        resources = self._config.score.overridden_by(self._config.fan_in)
        arrays = {job.partition("_")[0] for job in self.jobs}
        self._submit([FanInJob(*self._job, fan_in)], [[]], resources, arrays)

    def _refusal(self, printed: str) -> str:
        # Without SLURM's own words, it is the site's wrapper that has refused.
        errors = re.findall(r"^sbatch: error:(.*)", printed, re.MULTILINE)
        lines = map(str.strip, errors or printed.splitlines())
        said = "; ".join(dict.fromkeys(filter(None, lines))).rstrip(".")
        stage = self._stage.replace("-", "_")
        advice = f"Check executor.{stage} and the suites' `resources`."
        if re.search(r"limit|QOSMax|queue full|temporarily", said, re.IGNORECASE):
            advice = f"If it is a limit on jobs, raise executor.{stage}.samples_per_task. {advice}"
        return f"SLURM refused the {self._stage} jobs: {said}. No job is left queued. {advice}"

    def _submit(
        self, tasks: list[Any], cells: list[list[str]], resources: Resources, after: set[str]
    ) -> str:
        """Submit one array, and return its id."""
        options = sbatch_options(resources, sorted(after))
        parameters = {
            "job_name": f"{commands.JOB_NAME}-{self._stage}",
            "comment": self._run.record.id,
            "time": None,  # or submitit asks for 5 minutes
            "wckey": None,
            "stderr_to_stdout": True,
            "signal_delay_s": self._config.warning_seconds,
            "array_parallelism": resources.array_parallelism or len(tasks),
            "setup": resources.setup,
            "srun_args": srun_options(options),
            "additional_parameters": options,
        }
        with commands.submitting_environment([*options, *OURS, "clusters"]):
            try:
                jobs = submit_array(self._run, tasks, parameters)
            except commands.RefusedError as error:
                raise InputError(self._refusal(error.said)) from error
        self.jobs += jobs
        array = jobs[0].partition("_")[0]
        record = JobRecord(dict(zip(jobs, cells, strict=True)), self._cluster, os.getuid())
        sealed.publish(self._run.layout.jobs / f"{array}.json", record)
        return array
