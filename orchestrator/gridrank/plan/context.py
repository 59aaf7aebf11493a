"""What a worker keeps between steps, each part checked against the plan when it is loaded."""

import functools
import os
import platform
import sys
from pathlib import Path
from typing import Any

from gridrank._version import __version__
from gridrank.errors import InputError
from gridrank.plan import prepared
from gridrank.plan.plan import Cell, Plan
from gridrank.store.digest_cache import DigestCache
from gridrank.store.folder import Store
from gridrank.store.layout import RunLayout
from gridrank.tasks.family import TaskFamily
from gridrank.tasks.registry import open_task

_SUITES_KEPT = 8
_LIBRARIES = ("numpy", "pyarrow", "numba", "torch", "torchvision", "timm", "transformers")


class Context:
    def __init__(self, run: RunLayout) -> None:
        self.run = run
        self.plan = Plan.read(run.plan)
        self.store = Store(Path(self.plan.store))
        self.digests = DigestCache(self.store.layout)
        self.task = functools.lru_cache(_SUITES_KEPT)(self._task)

    def verify(self, path: str, digest: str) -> None:
        """A file may be overwritten while a job queues."""
        if self.digests.content(Path(path)) != digest:
            raise InputError(f"{path} has changed since the run was planned. Run it again.")

    def device(self, cell: Cell) -> str:
        wanted = self.plan.setups[cell.setup or 0].device
        visible = (os.environ.get(f"{maker}_VISIBLE_DEVICES", "") for maker in ("CUDA", "ROCR"))
        granted = any(devices not in ("", "-1", "NoDevFiles") for devices in visible)
        return wanted if wanted != "auto" else "cuda" if granted else "cpu"

    def provenance(self, cell: Cell, *, predicting: bool) -> dict[str, Any]:
        """Where and with what a step ran. Of the environment, only job and GPU ids are read."""
        loaded = {name: sys.modules[name] for name in _LIBRARIES if name in sys.modules}
        versions = {"gridrank": __version__, "python": platform.python_version()}
        record: dict[str, Any] = {
            "versions": versions | {name: str(m.__version__) for name, m in loaded.items()},
            "host": platform.node(),
            "run": self.run.id,
            "job": os.environ.get("SLURM_JOB_ID") or os.environ.get("RAY_JOB_ID"),
        }
        config: dict[str, Any] = {"suite": self.plan.suites[cell.suite].shown}
        if cell.setup is not None:
            setup = self.plan.setups[cell.setup]
            config |= {"predictor": setup.shown, "batch_size": setup.batch_size}
        if predicting:
            record["device"] = self.device(cell)
            record["gpus"] = os.environ.get("CUDA_VISIBLE_DEVICES") or None
            if "torch" in loaded and loaded["torch"].cuda.is_initialized():
                record["gpu_name"] = loaded["torch"].cuda.get_device_name()
        return {key: value for key, value in record.items() if value} | {"config": config}

    def _task(self, at: int) -> TaskFamily:
        suite = self.plan.suites[at]
        scoring = suite.record.scoring
        assert scoring is not None
        assert suite.ground_truth is not None
        path = Path(suite.ground_truth)
        unchanged = suite.truth_file is not None and self.digests.content(path) == suite.truth_file
        task = prepared.load(self.run.prepared_truth(at)) if unchanged else None
        task = task or open_task(scoring.task, path, scoring.options)
        if task.labels_digest(self.digests.files) != scoring.labels:
            raise InputError(
                f"{suite.ground_truth} has changed since the run was planned. Run it again."
            )
        if task.version != scoring.kernel_version:
            raise InputError("This worker's gridrank scores differently. Install the driver's.")
        return task
