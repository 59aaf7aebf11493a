"""Send a store's ranked results to an experiment tracker."""

import os
from collections.abc import Sequence
from pathlib import Path

from gridrank.rank.ranking import rank_store
from gridrank.report.trackers.rows import ExportRow
from gridrank.report.trackers.send import Tracker, send_all
from gridrank.report.trackers.to_mlflow import MlflowTracker
from gridrank.report.trackers.to_visin import VisinTracker
from gridrank.report.trackers.to_wandb import WandbTracker
from gridrank.store.folder import Store

_NAMES = {"mlflow": "MLflow", "wandb": "W&B", "visin": "Visin"}
_PROJECT = "gridrank"


def export_results(
    name: str, store: Path, suite: str | None, project: str | None, url: str | None, **visin: bool
) -> str:
    """Send to the tracker with this name. Returns a sentence that says what was sent."""

    def connect(rows: Sequence[ExportRow]) -> Tracker:
        if name == "visin":
            return VisinTracker(rows, project, url, **visin)
        if name == "wandb":
            return WandbTracker(project or os.environ.get("WANDB_PROJECT") or _PROJECT, url)
        return MlflowTracker(project or os.environ.get("MLFLOW_EXPERIMENT_NAME") or _PROJECT, url)

    return send_all(rank_store(Store.existing(store), suite), _NAMES[name], connect)
