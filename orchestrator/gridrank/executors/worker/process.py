"""A worker's child process, and the pipes to it."""

import os
import re
import selectors
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
import psutil

from gridrank.executors.forking.template import Forked, Template
from gridrank.executors.worker import logs
from gridrank.executors.worker.messages import Outcome, Request
from gridrank.executors.worker.stalls import stall_message
from gridrank.pulse import STACK_SIGNAL, Pulse

_CHILD = f"{__package__}.child"
_TICK_SECONDS = 0.25
_DYING_SECONDS = 10
_PATIENCE = 120
"""The least seconds that gridrank's own work gets, however short the limit on the user's."""
_CHILD_STACK_SECONDS = 1.0
_READ_BYTES = 1 << 20
_STACK_START = b"(most recent call first)"
_ANSWER_LINE = re.compile(rb'{"type":.*\n')
_ANSWER = msgspec.json.Decoder(Pulse | Outcome)


def _start(
    environment: Mapping[str, str],
    gpus: float,
    template: Template | None,
    output: int,
    pipes: tuple[int, int],
) -> "subprocess.Popen[bytes] | Forked":
    with open(os.devnull, "r+b") as nothing:
        descriptors = nothing.fileno(), output, output, *pipes
        if template and (forked := template.fork(_CHILD, descriptors, [str(gpus)])):
            return forked
        # -P keeps the working folder, which may hold any module, off the import path.
        return subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", _CHILD, *map(str, pipes), str(gpus)],
            env=environment,
            stdin=nothing,
            stdout=output,
            stderr=output,
            pass_fds=pipes,
            process_group=0,
        )


class Process:
    def __init__(
        self, environment: Mapping[str, str], gpus: float, template: Template | None = None
    ) -> None:
        (their_in, our_out), (our_in, their_out), (printed, prints) = (os.pipe() for _ in range(3))
        self._output = os.fdopen(printed, "rb", 0)
        self._requests, self._answers = os.fdopen(our_out, "wb", 0), os.fdopen(our_in, "rb", 0)
        try:
            self._popen = _start(environment, gpus, template, prints, (their_in, their_out))
        finally:
            for descriptor in (their_in, their_out, prints):
                os.close(descriptor)
        os.set_blocking(self._output.fileno(), False)
        self._asking, self._killed = threading.Lock(), False

    def ask(self, request: Request, note: Callable[[Pulse], None]) -> Outcome:
        """Have it run a step. What it prints goes to the step's log, and its pulses to `note`."""
        log = request.run.log(request.evaluation_key, request.step)
        with self._asking, suppress(BrokenPipeError):
            if not self._killed:
                self._requests.write(msgspec.json.encode(request) + b"\n")
                outcome = self._await_outcome(request.stall_seconds, log, note)
                self._copy_output(log)
                if outcome:
                    return outcome
        self.kill()
        code = self._popen.poll()
        code = -signal.SIGKILL if code is None else code
        how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with {code}"
        hint = " It may have run out of memory." if code == -signal.SIGKILL else ""
        return Outcome("died", f"The worker process {how}.{hint}")

    def kill(self) -> None:
        """May be called from another thread, while `ask` waits."""
        if self._killed:
            return
        self._killed = True
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._popen.pid, signal.SIGKILL)
        with suppress(subprocess.TimeoutExpired):  # one that waits for a dead mount cannot die
            self._popen.wait(_DYING_SECONDS)
        with self._asking:
            for pipe in (self._requests, self._answers, self._output):
                pipe.close()

    def _await_outcome(
        self, stall_seconds: float | None, log: Path, note: Callable[[Pulse], None]
    ) -> Outcome | None:
        doing, unfinished_line = Pulse("to start", patient=True), b""
        idle_seconds, last_tick = 0.0, time.monotonic()
        for answered, _ in self._ticks(log):
            *lines, unfinished_line = (unfinished_line + answered).split(b"\n")
            # A long tick means that we were suspended, as SLURM may do to a whole job.
            idle_seconds += min(time.monotonic() - last_tick, 2 * _TICK_SECONDS)
            last_tick = time.monotonic()
            for answer in map(_ANSWER.decode, lines):
                if isinstance(answer, Outcome):
                    return answer
                doing, idle_seconds = answer if answer.began else doing, 0.0
                note(answer)
            if not lines:
                note(Pulse())
            if stall_seconds and idle_seconds >= max(stall_seconds, _PATIENCE * doing.patient):
                return Outcome("stalled", stall_message(idle_seconds, doing.began, *self._end(log)))
        return None

    def _end(self, log: Path) -> tuple[str, str]:
        """Log and return the stacks of a hung worker, and those of its children, which it ends."""
        self._popen.send_signal(STACK_SIGNAL)
        stacks, deadline = b"", time.monotonic() + _DYING_SECONDS
        for answered, _ in self._ticks(log):
            stacks += answered
            if _STACK_START in answered:
                deadline = time.monotonic() + _TICK_SECONDS
            elif time.monotonic() >= deadline:
                break
        stacks = _ANSWER_LINE.sub(b"", stacks)  # it may have woken up just now
        logs.append(log, b"\n" + stacks)
        child_stacks, children = b"", []
        with suppress(psutil.Error):
            children = psutil.Process(self._popen.pid).children(recursive=True)
            self._popen.send_signal(signal.SIGSTOP)  # or it would report their deaths
        _signal(children, STACK_SIGNAL)
        deadline = time.monotonic() + _CHILD_STACK_SECONDS
        for _, printed in self._ticks(log) if children else ():
            child_stacks = (child_stacks + printed)[-_READ_BYTES:]
            if time.monotonic() >= deadline:
                break
        _signal(children, signal.SIGKILL)  # some, such as torchrun's, have left our process group
        return stacks.decode(errors="replace"), child_stacks.decode(errors="replace")

    def _ticks(self, log: Path) -> Iterator[tuple[bytes, bytes]]:
        """What it has answered and printed, or nothing after a short wait, while it lives."""
        with selectors.DefaultSelector() as selector:
            for pipe in (self._answers, self._output):
                selector.register(pipe, selectors.EVENT_READ)
            while not self._killed:
                ready = [key.fileobj for key, _ in selector.select(_TICK_SECONDS)]
                printed = self._copy_output(log) if self._output in ready else None
                if printed == b"":
                    selector.unregister(self._output)
                answered = self._answers.read(_READ_BYTES) if self._answers in ready else None
                if answered == b"":
                    with suppress(subprocess.TimeoutExpired):  # for its exit code
                        self._popen.wait(_DYING_SECONDS)
                    return
                yield answered or b"", printed or b""

    def _copy_output(self, log: Path) -> bytes | None:
        """What it has printed: None if nothing for now, and empty if there will be no more."""
        if output := self._output.read(_READ_BYTES):
            logs.append(log, output)
        return output


def _signal(processes: Iterable[psutil.Process], number: int) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)
