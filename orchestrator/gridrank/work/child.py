"""A worker process. It reads step numbers on one pipe, and answers each on another."""

import faulthandler
import logging
import os
import queue
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import msgspec

from gridrank.errors import InputError, log, without_warnings
from gridrank.plan.records import Cell
from gridrank.store.layout import RunLayout
from gridrank.work.bundling import NotPredictedError, bundle_of
from gridrank.work.context import Context
from gridrank.work.worker import Outcome, Request


class _Warnings(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.messages: dict[str, None] = {}

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)
        if record.levelno >= logging.WARNING:
            self.messages[record.getMessage()] = None


class _Steps:
    def __init__(self, run: RunLayout) -> None:
        self._context = Context(run)
        self._warnings = _Warnings()
        log.addHandler(self._warnings)

    def run(self, number: int) -> Outcome:
        """The one task function of every executor."""
        step = self._context.plan.steps[number]
        cell = self._context.plan.cells[step.cells[0]]
        try:
            if self._context.plan.suites[cell.suite].record.scoring:
                with without_warnings():  # the planner has given those about the ground truth
                    self._context.scorer(cell.suite)
            self._warnings.messages.clear()
            if step.stage == "predict":
                self._predict(step, number)
            else:
                self._score(cell)
        except NotPredictedError as error:
            return Outcome("lost", str(error))
        except InputError as error:
            return Outcome("refused", str(error))
        except BaseException as error:  # a predictor may even call sys.exit
            traceback.print_exc()
            return Outcome("raised", f"{type(error).__name__}: {error}".removesuffix(": "))
        return Outcome("done", warnings=list(self._warnings.messages))

    @cached_property
    def _predict(self) -> Callable[..., None]:
        from gridrank.work.predicting import Predicting

        return Predicting(self._context).predict

    def _score(self, cell: Cell) -> None:
        context, store = self._context, self._context.store
        if store.is_done(cell.key):
            return
        bundles = {view: bundle_of(context, cell, view) for view in cell.declaration.predictions}
        files = {}
        for view, bundle in bundles.items():
            path = store.layout.bundle(bundle.sha256)
            files[view] = path, cell.files[view][0].path if view in cell.files else str(path)
        evaluation = msgspec.structs.replace(
            context.scorer(cell.suite).score(files, cell.missing),
            bundles=bundles,
            warnings=list(self._warnings.messages),
            provenance=context.provenance(cell, predicting=False),
        )
        store.put_evaluation(cell.key, evaluation)


def _listen(descriptor: int, requests: "queue.SimpleQueue[bytes]") -> None:
    with os.fdopen(descriptor, "rb") as pipe:
        for line in pipe:
            requests.put(line)
    # The supervisor is gone, perhaps killed. Leave no orphan, nor any process of ours.
    os.killpg(0, signal.SIGKILL)


def _main(request_pipe: int, answer_pipe: int) -> None:
    # SLURM warns every process of a job with this signal. It is for the supervisor to act on.
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)
    faulthandler.enable()
    log.setLevel(logging.INFO)
    log.propagate = False
    for descriptor in (request_pipe, answer_pipe):
        os.set_inheritable(descriptor, False)
    os.register_at_fork(after_in_child=lambda: os.dup2(2, answer_pipe))
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(request_pipe, requests), daemon=True).start()
    steps = None
    while True:
        request = msgspec.json.decode(requests.get(), type=Request)
        with open(request.log, "ab") as file:
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)
        steps = steps or _Steps(RunLayout(Path(request.run)))
        os.write(answer_pipe, msgspec.json.encode(steps.run(request.step)) + b"\n")


if __name__ == "__main__":
    _main(*map(int, sys.argv[1:]))
