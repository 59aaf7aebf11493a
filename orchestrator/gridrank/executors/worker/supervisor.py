"""Supervise a worker process, so that a crash or a hang costs one step and nothing else."""

import os
from collections.abc import Mapping

from gridrank import atomic
from gridrank.devices import visible_gpus
from gridrank.executors.usage import UsageFile
from gridrank.executors.worker import logs
from gridrank.executors.worker.messages import Outcome, Request
from gridrank.executors.worker.process import Process
from gridrank.process import job_id

_THREAD_VARIABLES = (
    *("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"),
    *("NUMBA_NUM_THREADS", "NUMEXPR_NUM_THREADS", "OPENCV_FOR_THREADS_NUM", "RAYON_NUM_THREADS"),
)
# By default the allocators give each batch's buffers back, and the next batch faults them in again.
_ALLOCATORS = {
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
    "ARROW_DEFAULT_MEMORY_POOL": "system",
}
_STOPPED = Outcome("died", "The run was stopped.")


class Worker:
    """Runs steps in a child process, which it replaces after a crash, a hang or an exception."""

    def __init__(
        self, threads: int, environment: Mapping[str, str] = {}, gpus: float | None = None
    ) -> None:
        """`gpus` is how many it holds, if that is not as many as it sees."""
        pinned = dict.fromkeys(_THREAD_VARIABLES, str(threads))
        self._environment = {**_ALLOCATORS, **os.environ, **pinned, **environment}
        self._gpus = len(visible_gpus(self._environment) or ()) if gpus is None else gpus
        self._usage = UsageFile(self._gpus, job_id(self._environment))
        self._process: Process | None = None
        self._closed = False

    def run(self, request: Request) -> Outcome:
        if self._closed:
            return _STOPPED
        run, step = request.run, (request.evaluation_key, request.step)
        running = run.running / run.step_name(*step)
        self._usage.begin(request)
        try:
            atomic.touch(running)
            process = self._process = self._process or Process(self._environment, self._gpus)
            outcome = process.ask(request, self._usage.note)
            running.unlink(missing_ok=True)
        except OSError as error:
            outcome = Outcome.of(error)
        if self._closed and outcome.kind == "died":
            outcome = _STOPPED
        if outcome.kind in ("raised", "died", "stalled"):
            self._discard()  # after a CUDA error, for one, a process stays broken
        if outcome.kind in ("refused", "died", "stalled"):
            logs.append(run.log(*step), f"{outcome.error}\n".encode())
        self._usage.end(outcome.kind)
        return outcome

    def close(self) -> None:
        """May be called from another thread, to abandon the step in progress."""
        self._closed = True
        self._discard()

    def _discard(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            process.kill()
