"""Check a whole bundle against the contract before anything is scored."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gridrank.bundles.bundle import PredictionBundle
from gridrank.bundles.contract import naming_rows
from gridrank.bundles.parquet import read_bundle
from gridrank.errors import PredictionSchemaError
from gridrank.tasks.family import TaskFamily
from gridrank.tasks.joined import own_part
from gridrank.tasks.registry import family_name, open_task, with_classes_read
from gridrank_kernels import Indices


def validate_bundle(path: Path, task: TaskFamily, needed: Indices) -> None:
    """Check a user's bundle for one view. A condition with its own labels goes by their ids."""
    part, start = own_part(task, needed)
    _check_rows(path, part, needed - start)


def _check_rows(path: Path, task: TaskFamily, needed: Indices) -> None:
    """Check every row, and that each of the `needed` samples has one."""
    for samples, table in read_bundle(path, task, needed):
        with naming_rows(task, samples, path):
            task.check_encoded(samples, table)


class SubmissionValidator:
    """Checks bundles for one task. The split is every sample of `ground_truth`."""

    def __init__(
        self,
        task_id: str,
        ground_truth: str | os.PathLike[str],
        *,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.task_id = task_id
        options = with_classes_read(task_id, options or {}, Path())
        self._task = open_task(task_id, Path(ground_truth), options)

    @property
    def sample_count(self) -> int:
        return len(self._task.ids)

    def validate(self, bundle: PredictionBundle | str | os.PathLike[str]) -> PredictionBundle:
        """Return the bundle if it can be scored, or else raise `PredictionSchemaError`."""
        if isinstance(bundle, PredictionBundle):
            self._check_claims(bundle)
        else:
            bundle = PredictionBundle.from_file(bundle, self.task_id)
        _check_rows(Path(bundle.rows), self._task, np.arange(self.sample_count))
        return bundle

    def _check_claims(self, bundle: PredictionBundle) -> None:
        tasks = {name.upper().replace("_", "-") for name in (bundle.task_id, self.task_id)}
        # A family's name fits any of its tasks, but two EMMA ids are two tasks.
        other_id = len(tasks) > 1 and self._task.name not in (bundle.task_id, self.task_id)
        if other_id or family_name(bundle.task_id) != self._task.name:
            raise PredictionSchemaError(
                f"{bundle.rows}: the bundle is for the task {bundle.task_id!r}, not "
                f"{self.task_id!r}. Validate it against its own task."
            )
        found = PredictionBundle.from_file(bundle.rows, bundle.task_id).prediction_bundle_hash
        if found != bundle.prediction_bundle_hash.lower():
            raise PredictionSchemaError(
                f"{bundle.rows}: its SHA-256 is {found}, and the bundle gives "
                f"{bundle.prediction_bundle_hash}. The file has changed since it was hashed."
            )
