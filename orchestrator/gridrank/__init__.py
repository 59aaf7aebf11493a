"""Run a checkpoint x suite grid, and rank the models with their weakest conditions."""

import importlib
from typing import TYPE_CHECKING

from gridrank._version import __version__
from gridrank.errors import CellsFailedError, GridrankError, InputError, PredictionSchemaError

if TYPE_CHECKING:
    from gridrank.api.clean import CleanResult, clean
    from gridrank.api.compare import compare
    from gridrank.api.explain import explain
    from gridrank.api.leaderboard import leaderboard
    from gridrank.api.merge import MergeResult, merge
    from gridrank.api.predictions import predictions
    from gridrank.api.run import run
    from gridrank.api.submit import LeaderboardRow, RunManifest, Submission
    from gridrank.bundles.bundle import PredictionBundle
    from gridrank.bundles.validator import SubmissionValidator
    from gridrank.bundles.writer import PredictionWriter
    from gridrank.coco import evaluate
    from gridrank.metric import Metric
    from gridrank.report.comparison import CompareResult
    from gridrank.report.explanation.result import ExplainResult
    from gridrank.report.exports.predictions import Predictions
    from gridrank.report.leaderboard import Leaderboard
    from gridrank.samples.sample import Sample
    from gridrank.tasks.diagnosis import Confusions, Diagnosis
    from gridrank.tasks.family import RowError, TaskFamily, TaskOptions
    from gridrank.tasks.table import TableFamily

__all__ = [
    "CellsFailedError",
    "CleanResult",
    "CompareResult",
    "Confusions",
    "Diagnosis",
    "ExplainResult",
    "GridrankError",
    "InputError",
    "Leaderboard",
    "LeaderboardRow",
    "MergeResult",
    "Metric",
    "PredictionBundle",
    "PredictionSchemaError",
    "PredictionWriter",
    "Predictions",
    "RowError",
    "RunManifest",
    "Sample",
    "Submission",
    "SubmissionValidator",
    "TableFamily",
    "TaskFamily",
    "TaskOptions",
    "__version__",
    "clean",
    "compare",
    "evaluate",
    "explain",
    "leaderboard",
    "merge",
    "predictions",
    "run",
]

# Imported on first use, so that `gridrank --help` loads nothing heavy.
_MODULES = {
    "api.leaderboard": ("leaderboard",),
    "api.clean": ("CleanResult", "clean"),
    "api.compare": ("compare",),
    "api.explain": ("explain",),
    "api.merge": ("MergeResult", "merge"),
    "api.predictions": ("predictions",),
    "api.run": ("run",),
    "bundles.bundle": ("PredictionBundle",),
    "bundles.validator": ("SubmissionValidator",),
    "bundles.writer": ("PredictionWriter",),
    "coco": ("evaluate",),
    "api.submit": ("LeaderboardRow", "RunManifest", "Submission"),
    "metric": ("Metric",),
    "samples.sample": ("Sample",),
    "report.comparison": ("CompareResult",),
    "report.explanation.result": ("ExplainResult",),
    "report.exports.predictions": ("Predictions",),
    "report.leaderboard": ("Leaderboard",),
    "tasks.diagnosis": ("Confusions", "Diagnosis"),
    "tasks.family": ("RowError", "TaskFamily", "TaskOptions"),
    "tasks.table": ("TableFamily",),
}


def __getattr__(name: str) -> object:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
