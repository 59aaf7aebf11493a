"""Supervise a worker process, so that a crash or a hang costs one step and nothing else."""

from collections.abc import Mapping

from gridrank import atomic
from gridrank.devices import visible_gpus
from gridrank.executors.forking.template import Template
from gridrank.executors.usage import UsageFile
from gridrank.executors.worker import logs
from gridrank.executors.worker.environment import one_core_environment, worker_environment
from gridrank.executors.worker.messages import Outcome, Request
from gridrank.executors.worker.process import Process
from gridrank.process import job_id

_STOPPED = Outcome("died", "The run was stopped.")


class Worker:
    """Runs steps in a child process, which it replaces after a crash, a hang or an exception."""

    def __init__(
        self, threads: int, environment: Mapping[str, str] = {}, gpus: float | None = None
    ) -> None:
        """`gpus` is how many it holds, if that is not as many as it sees."""
        self._environment = worker_environment(threads, environment)
        self._gpus = len(visible_gpus(self._environment) or ()) if gpus is None else gpus
        self._usage = UsageFile(self._gpus, job_id(self._environment))
        self._process: Process | None = None
        self._closed = False
        self.template: Template | None = None
        """What to fork its processes from, if it `is_forkable`."""

    @property
    def is_forkable(self) -> bool:
        return self._environment == one_core_environment()

    def run(self, request: Request) -> Outcome:
        if self._closed:
            return _STOPPED
        run, step = request.run, (request.evaluation_key, request.step)
        running = run.running / run.step_name(*step)
        self._usage.begin(request)
        try:
            atomic.touch(running)
            process = self._process or Process(self._environment, self._gpus, self.template)
            self._process = process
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
