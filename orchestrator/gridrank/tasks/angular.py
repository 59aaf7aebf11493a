"""Directions, such as a signal's angle of arrival, in degrees."""

import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa

from gridrank.errors import log
from gridrank.metric import Metric
from gridrank.tasks.family import Batch, TaskOptions
from gridrank.tasks.table import TableFamily
from gridrank_kernels import angular as kernel
from gridrank_kernels.subsets import Tally

_AZIMUTH, _ELEVATION, _GREAT_CIRCLE = "azimuth_deg", "elevation_deg", "great_circle_error_deg"


class Angular(TableFamily):
    targets = pa.schema({_AZIMUTH: pa.float64(), _ELEVATION: pa.float64()})
    metrics = staticmethod(kernel.metrics)
    schema = pa.schema({_AZIMUTH: pa.float32(), _ELEVATION: pa.float32()})
    optional_targets = optional_columns = frozenset({_ELEVATION})

    def __init__(self, name: str, ground_truth: Path, options: TaskOptions) -> None:
        super().__init__(name, ground_truth, options)
        keys = ("mean_error_deg", "median_error_deg", "rmse_deg")
        self.metric_list = [Metric(key, "min", (0, 180), "deg") for key in keys]
        if _ELEVATION in self.truth.column_names:
            self.metric_list += [Metric(_GREAT_CIRCLE, "min", (0, 180), "deg", optional=True)]
            problem = f"{_ELEVATION} is outside -90 to 90. Measure it from the horizon."
            self.refuse_truth(np.abs(self.truth[_ELEVATION]) > 90, problem)

    def measure(self, truth: pa.Table, predictions: pa.Table) -> Tally:
        names = [name for name in truth.column_names if name in predictions.column_names]
        true, predicted = (
            np.stack([table[name].to_numpy() for name in names], axis=1, dtype=np.float64)
            for table in (truth, predictions)
        )
        return {**kernel.tally(true, predicted), "predicted": predicted[:, 0]}

    def tally(self, batches: Iterable[Batch]) -> Tally:
        tally = super().tally(batches)
        largest = np.abs(tally.get("predicted", 0)).max()
        if 0 < largest <= math.tau and np.abs(self.truth[_AZIMUTH]).max() > 30:
            log.warning(
                f"Every predicted {_AZIMUTH} is within 2 pi of zero, unlike the ground truth's. "
                "They are scored as degrees: convert them if they are radians."
            )
        return tally
