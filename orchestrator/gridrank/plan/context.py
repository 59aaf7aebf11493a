"""What a worker keeps between steps, each part checked against the plan when it is loaded."""

import functools
import os
import platform
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gridrank._version import __version__
from gridrank.devices import gpu_name
from gridrank.digests import Stamp, stamp_if_file
from gridrank.errors import InputError, changed_since_planned
from gridrank.models.checkpoints import Checkpoint, LocalCheckpoint
from gridrank.plan import pickled_truth
from gridrank.plan.companions import predictions_digest
from gridrank.plan.file import PlanFile
from gridrank.plan.plan import Cell, CheckpointCell, EvaluatorCell, PredictionFile, ScoredSuite
from gridrank.process import job_id
from gridrank.store.digest_cache import DigestCache
from gridrank.store.folder import Store
from gridrank.store.layout import RunLayout
from gridrank.tasks.family import TaskFamily
from gridrank.tasks.registry import open_task

SUITES_KEPT = 8
_Stamps = dict[str, Stamp | None]
_LIBRARIES = ["numpy", "pyarrow", "numba", "torch", "torchvision", "timm", "transformers"]
_LIBRARIES += ["ultralytics", "onnxruntime"]


class Context:
    def __init__(self, run: RunLayout) -> None:
        self.run = run
        self.plan = PlanFile(run.plan)
        self.store = Store(Path(self.plan.store))
        self.task = functools.lru_cache(SUITES_KEPT)(self._task)
        self.digests = DigestCache(self.store.layout)
        self._label_stamps: dict[ScoredSuite, _Stamps] = {}

    def verify(self, path: str, digest: str) -> None:
        """Refuse a file that was overwritten while the job was in the queue."""
        if self.digests.content(Path(path)) != digest:
            raise changed_since_planned(path)

    def verify_predictions(self, file: PredictionFile, task: TaskFamily) -> None:
        if predictions_digest(Path(file.path), task, self.digests) != file.digest:
            raise changed_since_planned(file.path)

    def verify_checkpoint(self, checkpoint: Checkpoint) -> Path:
        """Call this before and after loading, since training may write in between."""
        if isinstance(checkpoint, LocalCheckpoint):
            self.verify(checkpoint.path, checkpoint.sha256)
        elif not Path(checkpoint.path).exists():
            raise InputError(
                f"{checkpoint.path}: not on this node. Set HF_HOME to a shared folder."
            )
        return Path(checkpoint.path)

    def provenance(self, cell: Cell, device: str | None = None) -> dict[str, Any]:
        """Where and with what a step ran. Of the environment, only job and GPU ids are read."""
        loaded = {name: sys.modules[name] for name in _LIBRARIES if name in sys.modules}
        versions = {"gridrank": __version__, "python": platform.python_version()}
        record: dict[str, Any] = {
            "versions": versions | {name: str(m.__version__) for name, m in loaded.items()},
            "host": platform.node(),
            "run": self.run.folder.name,
            "job": job_id(),
        }
        config: dict[str, Any] = {"suite": cell.suite.shown}
        if isinstance(cell, CheckpointCell | EvaluatorCell):
            config |= {"predictor": cell.setup.shown, "batch_size": cell.setup.batch_size}
        if device:
            record |= {"device": device, "gpus": os.environ.get("CUDA_VISIBLE_DEVICES")}
            record["gpu_name"] = gpu_name(device)
        return {key: value for key, value in record.items() if value} | {"config": config}

    @contextmanager
    def steady_labels(self, suite: ScoredSuite) -> Iterator[None]:
        """Refuse work during which a label file changed. A family may read them for each cell."""
        if _touched(self._label_stamps.get(suite, {})):
            self._verify_labels(suite, self.task(suite))
        yield
        for path in _touched(self._label_stamps.get(suite, {})):
            raise changed_since_planned(path)

    def _task(self, suite: ScoredSuite) -> TaskFamily:
        path, scoring, task = Path(suite.ground_truth), suite.scoring, None
        if suite.ground_truth_digest and self.digests.content(path) == suite.ground_truth_digest:
            task = pickled_truth.load(self.run.pickled_truth(self.plan.suite_number(suite)))
        task = task or open_task(scoring.task, path, scoring.options)
        self._verify_labels(suite, task)
        if task.version != scoring.kernel_version:
            raise InputError("This worker's gridrank scores differently. Install the driver's.")
        return task

    def _verify_labels(self, suite: ScoredSuite, task: TaskFamily) -> None:
        stamps: _Stamps = {}

        def file_digests(paths: Sequence[Path]) -> list[str]:
            stamps.update((path, stamp_if_file(path)) for path in map(str, paths))
            return self.digests.files(paths)

        if task.labels_digest(file_digests) != suite.scoring.labels_digest:
            raise changed_since_planned(suite.ground_truth)
        self._label_stamps[suite] = stamps


def _touched(stamps: _Stamps) -> list[str]:
    return [path for path, stamp in stamps.items() if stamp_if_file(path) != stamp]
