"""Supervise a worker process, so that a crash costs one step and nothing else."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from gridrank import atomic
from gridrank.errors import InputError, file_problem
from gridrank.store.layout import RunLayout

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


class Request(msgspec.Struct):
    run: str
    step: int
    log: str


class Outcome(msgspec.Struct):
    """`refused` is bad input, which a retry cannot mend. `lost` lacks an earlier step's work.

    `unstarted` found its worker gone, which says nothing about the step.
    """

    kind: Literal["done", "refused", "raised", "died", "lost", "unstarted"]
    error: str = ""
    warnings: list[str] = []

    @classmethod
    def of(cls, error: BaseException) -> "Outcome":
        if isinstance(error, InputError):
            kind: Literal["refused", "raised"] = "refused"
            text = str(error)
        else:
            kind, text = "raised", file_problem(error) if isinstance(error, OSError) else ""
            text = text or f"{type(error).__name__}: {error}".removesuffix(": ")
        return cls(kind, text.encode(errors="backslashreplace").decode())


class Worker:
    """Runs steps in a child process, which it replaces after a crash or an exception."""

    def __init__(self, threads: int, environment: Mapping[str, str] = {}) -> None:
        pinned = dict.fromkeys(_THREAD_VARIABLES, str(threads))
        self._environment = {**_ALLOCATORS, **os.environ, **pinned, **environment}
        self._process: _Process | None = None
        self._closed = False

    def run(self, run: RunLayout, step: int, evaluation: str) -> Outcome:
        if self._closed:
            return Outcome("died", "The run was stopped.")
        log, running = run.log(evaluation, step), run.running / run.step_name(evaluation, step)
        try:
            for path in (log, running):
                atomic.touch(path)
            process = self._process = self._process or _Process(self._environment)
            outcome = process.ask(Request(str(run.folder), step, str(log)))
            running.unlink(missing_ok=True)
            if outcome.kind == "done" and not log.stat().st_size:
                log.unlink()
            elif outcome.kind in ("refused", "died"):
                _append(log, outcome.error)
        except OSError as error:
            outcome = Outcome.of(error)
        if outcome.kind in ("raised", "died"):
            self._discard()  # after a CUDA error, for one, a process stays broken
        return outcome

    def close(self) -> None:
        """May be called from another thread, to abandon the step in progress."""
        self._closed = True
        self._discard()

    def _discard(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            process.kill()


class _Process:
    def __init__(self, environment: Mapping[str, str]) -> None:
        (their_in, our_out), (our_in, their_out) = os.pipe(), os.pipe()
        # -P keeps the working folder, which may hold any module, off the import path.
        child = [sys.executable, "-P", "-u", "-m", f"{__package__}.child"]
        self._popen = subprocess.Popen(
            [*child, str(their_in), str(their_out)],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            pass_fds=(their_in, their_out),
            process_group=0,
        )
        os.close(their_in)
        os.close(their_out)
        self._requests, self._answers = os.fdopen(our_out, "wb", 0), os.fdopen(our_in, "rb")

    def ask(self, request: Request) -> Outcome:
        with suppress(BrokenPipeError, ValueError):  # it has died, or has just been killed
            self._requests.write(msgspec.json.encode(request) + b"\n")
            if (line := self._answers.readline()).endswith(b"\n"):
                return msgspec.json.decode(line, type=Outcome)
        code = self._popen.wait()
        how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with {code}"
        hint = " It may have run out of memory." if code == -signal.SIGKILL else ""
        return Outcome("died", f"The worker process {how}.{hint}")

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._popen.pid, signal.SIGKILL)
        self._popen.wait()
        self._requests.close()
        self._answers.close()


def _append(log: Path, line: str) -> None:
    with log.open("a", errors="backslashreplace") as file:
        print(line, file=file)
