"""The task family that joins true depth maps, predicted ones and the kernel."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gridrank.digests import FileDigests, digest_value
from gridrank.errors import InputError, PredictionSchemaError, log, some, suggest
from gridrank.metric import Metric
from gridrank.tasks.depth import crops, files, pictures, plausibility, rows
from gridrank.tasks.depth.options import DepthOptions, Kind
from gridrank.tasks.depth.pairing import paired
from gridrank.tasks.depth.plausibility import Likeness
from gridrank.tasks.depth.predictions import row_of_file, row_of_output
from gridrank.tasks.depth.rows import Row
from gridrank.tasks.depth.truth import Truth
from gridrank.tasks.diagnosis import Diagnosis
from gridrank.tasks.family import ID_COLUMN, Batch, Remember, RowError, TaskFamily
from gridrank.tasks.frames import check_every_frame, naming_file, naming_row, refuse_unknown
from gridrank.tasks.threads import run_ahead
from gridrank_kernels import Floats, Indices
from gridrank_kernels import depth as kernel
from gridrank_kernels.subsets import Tally, gather

_FRAMES_CHECKED = 8


class Depth(TaskFamily):
    Options = DepthOptions
    conversions = ("prediction_scale", "prediction_kind")
    pixel_columns = ("depth",)
    picture_key = pictures.KEY
    rows_per_group = 8
    schema = rows.SCHEMA
    optional_columns = rows.OPTIONAL_COLUMNS
    metrics = staticmethod(kernel.metrics)
    metric_list = (
        Metric("abs_rel", "min"),
        Metric("sq_rel", "min", unit="m"),
        Metric("rmse", "min", unit="m"),
        Metric("rmse_log", "min"),
        Metric("silog", "min"),
        *(Metric(f"delta{n}", "max", (0, 1)) for n in (1, 2, 3)),
    )
    options: DepthOptions

    def __init__(self, name: str, ground_truth: Path, options: DepthOptions) -> None:
        super().__init__(name, ground_truth, options)
        self._truth = Truth(ground_truth, options)
        self.ids, self.label_files = self._truth.ids, self._truth.files

    def pair_files(self, files: Mapping[str, Path]) -> dict[int, Path]:
        return paired(self.ids, self._truth.files, files)

    def declared_size(self, sample: int) -> tuple[int, int]:
        return self._truth.size(sample)

    def labels_digest(self, file_digests: FileDigests) -> str:
        return digest_value(self.ids, file_digests(self._truth.files))

    def settings(self) -> dict[str, Any]:
        return {k: v for k, v in super().settings().items() if k not in self.conversions}

    def layout(self) -> Any:
        return [
            super().layout(),
            self.options.prediction_scale or 1.0,
            self.options.prediction_kind,
        ]

    def reading_key(self, path: Path, remember: Remember) -> str:
        """Files of whole numbers may take the ground truth's scale."""
        return digest_value(self.options.prediction_scale, self.options.scale)

    def from_outputs(self, samples: Indices, outputs: Sequence[Mapping[str, Any]]) -> pa.Table:
        def converted(position: int) -> Row:
            with naming_row(position):
                return row_of_output(outputs[position], self.options)

        jobs = (partial(converted, position) for position in range(len(outputs)))
        return pa.Table.from_pylist(list(run_ahead(jobs)), self.schema)

    def from_file(self, path: Path, samples: Indices) -> Iterator[pa.Table]:
        """`path` is a folder or a glob of depth maps, named as the truth or its images are."""
        maps = files.depth_files(path)
        found = self.pair_files(maps)
        taken = set(found.values())
        unknown = [name.rpartition(".")[0] for name, file in maps.items() if file not in taken]
        refuse_unknown(path, unknown, self.ground_truth, self.ids)
        check_every_frame(path, found, samples, self.ids)

        def converted(sample: int) -> Row:
            with naming_file(found[sample], PredictionSchemaError):
                return row_of_file(found[sample], self.options)

        for start in range(0, len(samples), self.rows_per_group):
            jobs = (partial(converted, s) for s in samples[start : start + self.rows_per_group])
            yield pa.Table.from_pylist(list(run_ahead(jobs)), self.schema)

    def check_labels(self, samples: Indices) -> None:
        """A few frames show how all of them were saved."""
        self._truth.check(samples[:: math.ceil(len(samples) / _FRAMES_CHECKED)])

    def check(self, samples: Indices, table: pa.Table) -> None:
        for position, row in enumerate(table.to_pylist()):
            if row["scale"] <= 0:
                problem = f"scale is {row['scale']:g}. Give the stored value that makes a metre."
                raise RowError(problem, [position])
            if (kind := rows.kind_of(row)) not in get_args(Kind):
                raise RowError(f"kind is {kind!r}. {suggest(kind, get_args(Kind), 1)}", [position])
            with naming_row(position):
                self._window_of(samples[position], row)

    def check_encoded(self, samples: Indices, table: pa.Table) -> None:
        for position, row in enumerate(table.to_pylist()):
            with naming_row(position):
                rows.values_of(row)

    def tally(self, batches: Iterable[Batch]) -> Tally:
        tally, empty = self._tallied(batches)
        if empty:
            log.warning(
                f"No pixel is valid in {some(empty)} of {self.ground_truth}. "
                "Such a frame is left out of every mean."
            )
        return tally

    def check_plausible(self, tally: Tally) -> None:
        plausibility.check_reading(tally["likeness"][tally["is_judged"]], self.options)

    def diagnose(self, batches: Iterable[Batch]) -> Diagnosis:
        tally, _ = self._tallied(batches)
        scores = {key: np.where(tally["pixels"] > 0, tally[key], np.nan) for key in kernel.KEYS}
        return Diagnosis(scores | {"pixels": tally["pixels"]})

    def pictures(self, sample: int, row: pa.Table) -> Mapping[str, NDArray[np.uint8]]:
        (found,), protocol = row.to_pylist(), self.options.protocol
        truth, window = self._truth.metres(sample), self._truth.window(sample)
        scored = np.zeros(truth.shape, np.bool_)
        scored[window] = kernel.valid_pixels(truth[window], protocol)
        if not scored.any():
            return {}
        depth, predicted = np.full(truth.shape, np.nan), self._predicted(sample, found)
        depth[window] = kernel.aligned(
            truth[window], predicted, scored[window], self._is_inverse(found), protocol
        )
        return pictures.drawn(truth, depth, scored)

    def _tallied(self, batches: Iterable[Batch]) -> tuple[Tally, list[str]]:
        """With the ids of the frames that have no valid pixel."""
        jobs = (
            partial(self._tally_frame, sample, row)
            for samples, table in batches
            for sample, row in zip(samples, table.to_pylist(), strict=True)
        )
        frames = list(run_ahead(jobs))
        return (
            gather(len(self.ids), ((np.array([sample]), tally) for sample, tally in frames)),
            [self.ids[sample] for sample, tally in frames if not tally["pixels"][0]],
        )

    def _tally_frame(self, sample: int, row: Row) -> tuple[int, Tally]:
        protocol = self.options.protocol
        truth = self._truth.metres(sample)[self._truth.window(sample)]
        valid, is_inverse = kernel.valid_pixels(truth, protocol), self._is_inverse(row)
        frame = truth[valid], self._predicted(sample, row)[valid], is_inverse
        likeness = plausibility.likeness(*frame)
        return sample, {
            **kernel.tally(*frame, protocol),
            "is_judged": np.array([likeness is not None]),
            "likeness": np.array([likeness or Likeness(0, 0, 0, False)], float),
        }

    def _predicted(self, sample: int, row: Row) -> Floats:
        """The values within the crop."""
        subject = f"The prediction for {ID_COLUMN} {self.ids[sample]!r}"
        with naming_file(subject, PredictionSchemaError):
            return rows.values_of(row)[self._window_of(sample, row)]

    def _window_of(self, sample: int, row: Row) -> crops.Window:
        size = self._truth.size(sample)
        return crops.window_of_prediction(self.options.crop, size, rows.size_of(row))

    def _is_inverse(self, row: Row) -> bool:
        """Refused only now, and not by `check`, so that the predictions are there to rescore."""
        kind, options = rows.kind_of(row), self.options
        if kind == "relative-inverse-depth" and options.align in ("none", "median"):
            raise InputError(
                "The model gives relative inverse depth, which has no unit and no zero. To score "
                "it, set the suite's options `align: scale-and-shift` and max_depth."
            )
        if kind != "depth" and options.max_depth is None:
            raise InputError(
                "The model gives inverse depth, where 0 is infinitely far. Set the suite's option "
                "max_depth: 80 is usual for KITTI, and 10 for NYU."
            )
        return kind != "depth"
