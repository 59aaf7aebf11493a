"""MLflow: one run for each result, found again by a tag."""

import os
import time
from collections.abc import Iterator
from typing import Any

from gridrank.errors import GridrankError, import_extra
from gridrank.report.trackers.rows import ExportRow
from gridrank.report.trackers.send import Delivery

_TAG = "gridrank.id"
_PARAMETER_LENGTH = 6000


class MlflowTracker:
    def __init__(self, project: str, url: str | None) -> None:
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
        # By default the client tries a server that is down for four minutes.
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
        # Not `mlflow.start_run`, which adds the user's name, the script's path and the git state.
        self._client = import_extra("mlflow", "mlflow").MlflowClient(url)
        self._entities = import_extra("mlflow.entities", "mlflow")
        self.destination = f"the MLflow experiment {project!r} at {self._client.tracking_uri}"
        found = self._client.get_experiment_by_name(project)
        if found and found.lifecycle_stage != "active":
            raise GridrankError(
                f"The MLflow experiment {project!r} is deleted. Restore it, or name another "
                "with --project."
            )
        self._experiment = found.experiment_id if found else self._client.create_experiment(project)
        self._runs = {run.data.tags[_TAG]: run.info for run in self._exported()}

    def send(self, row: ExportRow) -> Delivery:
        client, entities = self._client, self._entities
        if earlier := self._runs.get(row.id):
            if earlier.status == "FINISHED":
                return "already there"
            client.delete_run(earlier.run_id)  # an export that was cut short
        run = client.create_run(self._experiment, tags={_TAG: row.id}, run_name=row.entry.label)
        now, step = int(time.time() * 1000), row.step or 0
        client.log_batch(
            run.info.run_id,
            metrics=[entities.Metric(k, v, now, step) for k, v in row.metrics().items()],
            params=[entities.Param(k, v[:_PARAMETER_LENGTH]) for k, v in row.parameters().items()],
            synchronous=True,
        )
        client.set_terminated(run.info.run_id)
        return "sent"

    def _exported(self) -> Iterator[Any]:
        token, query = None, f"tags.`{_TAG}` != ''"
        while True:
            page = self._client.search_runs([self._experiment], query, page_token=token)
            yield from page
            if not (token := page.token):
                return
