"""The one task function of every executor: run a step, and say how it went."""

import logging
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

from gridrank.errors import InputError, log, without_warnings
from gridrank.executors.worker.messages import Outcome
from gridrank.plan.context import Context
from gridrank.plan.plan import EvaluatorStep, PredictStep, ScoredSuite, ScoreStep
from gridrank.pulse import beat
from gridrank.score.rows import NotPredictedError
from gridrank.score.step import ScoreStage
from gridrank.store.layout import RunLayout


class _Warnings(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.messages: dict[str, None] = {}

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)
        if record.levelno >= logging.WARNING:
            self.messages[record.getMessage()] = None


class StepRunner:
    def __init__(self, run: RunLayout, gpus: float) -> None:
        self._context, self._gpus = Context(run), gpus
        self._score_stage = ScoreStage(self._context)
        self._warnings = _Warnings()
        log.addHandler(self._warnings)

    def run(self, number: int) -> Outcome:
        step = self._context.plan.step(number)
        try:
            if isinstance(step.suite, ScoredSuite):
                beat("to read the ground truth", patient=True)
                with without_warnings():  # the planner has given those about the ground truth
                    self._context.task(step.suite)
            self._warnings.messages.clear()
            if isinstance(step, ScoreStep):
                self._score_stage.run(step.cell, self._warnings.messages)
            else:
                self._predict(step, number)
        except NotPredictedError as error:
            return Outcome("lost", str(error))
        except InputError as error:
            return Outcome.of(error)
        except BaseException as error:  # a predictor may even call sys.exit
            with suppress(OSError):  # the log's disk may be the one that is full
                traceback.print_exc()
            return Outcome.of(error)
        return Outcome("done", warnings=list(self._warnings.messages))

    @cached_property
    def _predict(self) -> Callable[[PredictStep | EvaluatorStep, int], None]:
        from gridrank.predict.step import PredictStage  # a worker that only scores is spared this

        return PredictStage(self._context, self._gpus).run
