"""The one task function of every executor: run a step, and say how it went."""

import logging
import sys
import traceback
from collections.abc import Callable
from functools import cached_property, lru_cache

import msgspec

from gridrank.errors import InputError, log, without_warnings
from gridrank.executors.worker.supervisor import Outcome
from gridrank.plan.context import Context
from gridrank.plan.plan import Cell
from gridrank.score.bundling import NotPredictedError, bundle_of
from gridrank.score.scorer import Scorer
from gridrank.store.layout import RunLayout


class _Warnings(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.messages: dict[str, None] = {}

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)
        if record.levelno >= logging.WARNING:
            self.messages[record.getMessage()] = None


class Steps:
    def __init__(self, run: RunLayout) -> None:
        self._context = Context(run)
        self._warnings = _Warnings()
        log.addHandler(self._warnings)
        context = self._context
        self._scorer = lru_cache(8)(
            lambda at: Scorer(context.task(at), context.plan.suites[at].record)
        )

    def run(self, number: int) -> Outcome:
        step = self._context.plan.steps[number]
        cell = self._context.plan.cells[step.cells[0]]
        try:
            if self._context.plan.suites[cell.suite].record.scoring:
                with without_warnings():  # the planner has given those about the ground truth
                    self._context.task(cell.suite)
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
        from gridrank.predict.step import Predicting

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
            self._scorer(cell.suite).score(files, cell.missing),
            bundles=bundles,
            warnings=list(self._warnings.messages),
            provenance=context.provenance(cell, predicting=False),
        )
        store.put_evaluation(cell.key, evaluation)
