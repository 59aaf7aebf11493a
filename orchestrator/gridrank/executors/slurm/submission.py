"""Submit one array of submitit jobs.

submitit writes the script and runs the tasks, but we call sbatch: its own call has no timeout, and
takes the first number after "job" in a site's banner for the id. Every use of submitit's private
parts is here, hence its upper bound.
"""

import os
import uuid
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import submitit
from submitit.core.utils import DelayedSubmission, JobPaths

from gridrank.errors import GridrankError
from gridrank.executors.runs import Run
from gridrank.executors.slurm import commands

_LAST_WORDS = b"Exiting after successful completion"
_TAIL_BYTES = 1 << 16  # a site's epilog may print after them


def submit_array(
    run: Run, tasks: Sequence[Callable[[], None]], parameters: Mapping[str, Any]
) -> list[str]:
    """Each task's job id. `parameters` are submitit's. A single task is a plain job."""
    folder, name, is_array = run.layout.slurm, uuid.uuid4().hex, len(tasks) > 1
    executor = submitit.SlurmExecutor(folder)
    executor.update_parameters(**parameters)
    executor.parameters["map_count"] = len(tasks) if is_array else None
    script = folder / f"{name}.sh"
    script.write_text(executor._make_submission_file_text(executor._submitit_command_str, name))
    # Written first, since a task that has started waits only a minute for its pickle.
    pickles = [folder / f"{name}-{index}.pkl" for index in range(len(tasks))]
    for task, pickle in zip(tasks, pickles, strict=True):
        DelayedSubmission(task).dump(pickle)
    array = commands.submit(script) or _unrecorded_array(run)
    jobs = [f"{array}_{index}" for index in range(len(tasks))] if is_array else [array]
    for job, pickle in zip(jobs, pickles, strict=True):
        pickle.rename(JobPaths(folder, job).submitted_pickle)
    script.rename(JobPaths(folder, array).submission_file)
    return jobs


def _unrecorded_array(run: Run) -> str:
    """Find what has just been submitted in the queue."""
    queue, recorded = commands.queue([os.getuid()]), run.jobs()
    new = (job for job in queue if queue[job].belongs_to(run.record.id) and job not in recorded)
    if job := next(new, None):
        return job.partition("_")[0]
    raise GridrankError(
        "sbatch named no job, and none has appeared in the queue. "
        f"To see what it says, give it the newest script in {run.layout.slurm}."
    )


def has_succeeded(job_log: Path) -> bool:
    """Whether a job ran to its end. Unlike its result, the log outlasts the run."""
    try:
        with job_log.open("rb") as file:
            file.seek(max(0, job_log.stat().st_size - _TAIL_BYTES))
            return _LAST_WORDS in file.read()
    except OSError:
        return False
