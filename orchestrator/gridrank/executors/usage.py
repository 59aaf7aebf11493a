"""What each try at a step took. A worker keeps one file of these, as lines of JSON."""

import os
import platform
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from gridrank import atomic
from gridrank.executors.worker.messages import Request
from gridrank.pulse import Pulse
from gridrank.store.layout import RunLayout, names_in

_WRITE_SECONDS = 5.0


class Attempt(msgspec.Struct):
    evaluation: str
    step: int
    stage: str
    host: str
    job: str | None
    gpus: float
    """How many its worker held."""
    started: float
    seconds: float = 0.0
    samples: int = 0
    """How many of the step's it has predicted, or found to be predicted already."""
    device: str | None = None
    outcome: str | None = None
    """None while it runs, and if its whole job was killed."""


class UsageFile:
    """The line of the step in progress is rewritten now and then, so that `status` can follow."""

    def __init__(self, gpus: float, job: str | None) -> None:
        self._gpus, self._job, self._name = gpus, job, f"{uuid.uuid4().hex}.jsonl"
        self._line_start = self._line_length = 0

    def begin(self, request: Request) -> None:
        self._path, self._sample_count = request.run.usage / self._name, request.sample_count
        step = request.evaluation_key, request.step, request.stage
        self._attempt = Attempt(*step, platform.node(), self._job, self._gpus, time.time())
        self._began = self._written = time.monotonic()
        self._line_start, self._line_length = self._line_start + self._line_length, 0

    def note(self, pulse: Pulse) -> None:
        self._attempt.samples += pulse.samples
        self._attempt.device = pulse.device or self._attempt.device
        if time.monotonic() - self._written >= _WRITE_SECONDS:
            self._write()

    def end(self, outcome: str) -> None:
        self._attempt.outcome = outcome
        if outcome == "done" and self._attempt.stage == "predict":
            self._attempt.samples = self._sample_count
        self._write()

    def _write(self) -> None:
        self._written = time.monotonic()
        self._attempt.seconds = round(self._written - self._began, 3)
        line = msgspec.json.encode(self._attempt).ljust(self._line_length - 1) + b"\n"
        with suppress(OSError):  # no result depends on it
            if not self._line_start + self._line_length:
                atomic.make_folder(self._path.parent)
                atomic.touch(self._path)
            # It is closed each time, as only that shows the bytes to other hosts on NFS.
            with self._path.open("r+b") as file:
                os.pwrite(file.fileno(), line, self._line_start)
            self._line_length = len(line)


def read_attempts(run: RunLayout) -> Iterator[Attempt]:
    decoder = msgspec.json.Decoder(Attempt)
    for name in names_in(run.usage):
        with suppress(FileNotFoundError):
            for line in (run.usage / name).read_bytes().splitlines():
                with suppress(msgspec.DecodeError, UnicodeDecodeError):  # it is being written
                    yield decoder.decode(line)
