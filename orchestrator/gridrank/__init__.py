"""Run a checkpoint x suite grid, and rank the models with their weakest conditions."""

import importlib
from typing import TYPE_CHECKING

from gridrank._version import __version__
from gridrank.errors import CellsFailedError, GridrankError, InputError, PredictionSchemaError

if TYPE_CHECKING:
    from gridrank.api import leaderboard, run
    from gridrank.bundles.bundle import PredictionBundle
    from gridrank.bundles.validator import SubmissionValidator
    from gridrank.bundles.writer import PredictionWriter
    from gridrank.coco import evaluate
    from gridrank.commands.submit import LeaderboardRow, RunManifest, Submission
    from gridrank.metric import Metric
    from gridrank.predict.samples import Sample
    from gridrank.report.leaderboard import Leaderboard
    from gridrank.tasks.family import RowError, TaskFamily, TaskOptions
    from gridrank.tasks.table import TableFamily

__all__ = [
    "CellsFailedError",
    "GridrankError",
    "InputError",
    "Leaderboard",
    "LeaderboardRow",
    "Metric",
    "PredictionBundle",
    "PredictionSchemaError",
    "PredictionWriter",
    "RowError",
    "RunManifest",
    "Sample",
    "Submission",
    "SubmissionValidator",
    "TableFamily",
    "TaskFamily",
    "TaskOptions",
    "__version__",
    "evaluate",
    "leaderboard",
    "run",
]

# Imported on first use, so that `gridrank --help` loads nothing heavy.
_MODULES = {
    "api": ("leaderboard", "run"),
    "bundles.bundle": ("PredictionBundle",),
    "bundles.validator": ("SubmissionValidator",),
    "bundles.writer": ("PredictionWriter",),
    "coco": ("evaluate",),
    "commands.submit": ("LeaderboardRow", "RunManifest", "Submission"),
    "metric": ("Metric",),
    "predict.samples": ("Sample",),
    "report.leaderboard": ("Leaderboard",),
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
