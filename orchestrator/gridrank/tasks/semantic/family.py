"""The task family that joins labels, predictions and the kernel."""

import io
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec import UNSET
from numpy.typing import NDArray

from gridrank.digests import FileDigests, digest_array, digest_file, digest_value
from gridrank.errors import InputError, PredictionSchemaError, count, log, without_warnings
from gridrank.metric import Metric
from gridrank.readers.ids import IdIndex
from gridrank.readers.label_maps import LabelMapError, decode_png, open_png, size_of
from gridrank.tasks.diagnosis import Diagnosis
from gridrank.tasks.family import ID_COLUMN, Batch, Remember, RowError, TaskFamily
from gridrank.tasks.frames import FrameIndex, check_every_frame, naming_file, naming_row
from gridrank.tasks.semantic import cityscapes
from gridrank.tasks.semantic.diagnosis import Frame, diagnose_frames
from gridrank.tasks.semantic.labels import Labels
from gridrank.tasks.semantic.legend import Table
from gridrank.tasks.semantic.numbering import Overlaps
from gridrank.tasks.semantic.options import SemanticOptions
from gridrank.tasks.semantic.outputs import encode
from gridrank.tasks.semantic.predictions import PredictionFolder, check_size, predicted_classes
from gridrank.tasks.threads import run_ahead
from gridrank_kernels import Floats, Indices, Subsets
from gridrank_kernels import semantic as kernel
from gridrank_kernels.subsets import Tally, gather

_FRAMES_CHECKED = 8
_Pairs = tuple[Indices, Indices, Indices]


class Semantic(TaskFamily):
    Options = SemanticOptions
    model_output = "pixel_scores"
    conversions = ("prediction_map",)
    rows_per_group = 8
    schema = pa.schema({"labels": pa.binary(), "probabilities": pa.list_(pa.binary())})
    optional_columns = frozenset({"probabilities"})
    metric_list = (
        Metric("mIoU", "max", (0, 1)),
        Metric("mIoU_foreground", "max", (0, 1)),
        Metric("pixel_accuracy", "max", (0, 1)),
        Metric("mean_ap", "max", (0, 1), optional=True),
    )

    def __init__(self, name: str, ground_truth: Path, options: SemanticOptions) -> None:
        super().__init__(name, ground_truth, options)
        self._labels = Labels(ground_truth, options)
        self._legend = self._labels.legend
        self.classes, self.ids = self._legend.classes, self._labels.ids
        self.label_files: list[Path] = self._labels.files
        """One for each id."""
        if shards := self._labels.in_shards:
            self.embedded, self.orientation = shards.images, "exif"
        self._labels_digest: str | None = None
        self._reading()  # a wrong prediction_map is refused now

    @cached_property
    def index(self) -> IdIndex:
        is_cityscapes = self._labels.has_cityscapes_names
        return FrameIndex(self.ids, cityscapes.frame_name) if is_cityscapes else IdIndex(self.ids)

    def frame_name(self, name: str) -> str:
        return cityscapes.frame_name(name) if self._labels.has_cityscapes_names else name

    def declared_size(self, sample: int) -> tuple[int, int] | None:
        with naming_file(file := self.label_files[sample]):
            width, height = size_of(file)
        return height, width

    def labels_digest(self, file_digests: FileDigests) -> str:
        shards = self._labels.in_shards
        files = file_digests(shards.shards if shards else self.label_files)
        self._labels_digest = digest_value(self.ids, files, *self._labels.reading)
        return self._labels_digest

    def settings(self) -> dict[str, Any]:
        return {k: v for k, v in super().settings().items() if k not in self.conversions}

    def layout(self) -> Any:
        reading = self._reading()
        converted = [] if reading is self._legend.predicted else [digest_array(reading, "<i4")]
        converted += ["ids or masks"] * (self.options.prediction_map == "mask")
        return [super().layout(), list(self.classes), *converted]

    def reading_key(self, path: Path, remember: Remember) -> str | None:
        def find_out() -> str:
            try:
                with without_warnings():  # `from_file` gives them
                    return PredictionFolder(path, self._labels, self.index).key()
            except InputError:  # `from_file` says why, and then this model fails alone
                return "refused"

        labels = self._labels_digest or self.labels_digest(lambda fs: list(map(digest_file, fs)))
        kind = f"label-maps-2-{digest_value(labels, self.options)[:16]}"
        return remember(kind, find_out) or None

    def from_outputs(self, samples: Indices, outputs: Sequence[Mapping[str, Any]]) -> pa.Table:
        rows, reading = [], self._reading()
        for row, output in enumerate(outputs):
            with naming_row(row):
                rows.append(encode(output, self._legend, reading))
            if rows[row].keys() != rows[0].keys():
                raise RowError("only some outputs have probabilities. Give all or none.", [row])
        schema = pa.schema(field for field in self.schema if field.name in rows[0])
        return pa.Table.from_pylist(rows, schema)

    def from_file(self, path: Path, samples: Indices) -> Iterator[pa.Table]:
        """`path` is a folder or a glob of label maps, named as the labels or their images are."""
        folder = PredictionFolder(path, self._labels, self.index)
        check_every_frame(path, folder.files, samples, self.ids)
        for start in range(0, len(samples), self.rows_per_group):
            maps = list(map(folder.png, samples[start : start + self.rows_per_group]))
            yield pa.table({"labels": pa.array(maps, pa.binary())})

    def check_labels(self, samples: Indices) -> None:
        """A few frames show how all of them were saved."""
        for sample in samples[:: math.ceil(len(samples) / _FRAMES_CHECKED)]:
            self._labels.classes(sample, *self._labels.read(sample))

    def check(self, samples: Indices, table: pa.Table) -> None:
        for row, (labels, planes) in enumerate(_frames(table)):
            if planes is not None and len(planes) != len(self.classes):
                raise RowError(
                    f"probabilities has {count(len(planes), 'map')} for {len(self.classes)} "
                    "classes. Give one for each class.",
                    [row],
                )
            with naming_row(row):
                for data in (labels, *(planes or ())):
                    check_size(open_png(io.BytesIO(data)).size, self.label_files[samples[row]])

    def check_encoded(self, samples: Indices, table: pa.Table) -> None:
        for row, (labels, planes) in enumerate(_frames(table)):
            with naming_row(row):
                predicted_classes(decode_png(labels), self._legend, self._legend.predicted)
                for data in planes or ():
                    _decode_plane(data)

    def tally(self, batches: Iterable[Batch]) -> Tally:
        overlaps = Overlaps(self._legend)

        def tallies() -> Iterator[tuple[Indices, Tally]]:
            jobs = (
                partial(self._tally_frame, sample, *frame)
                for samples, table in batches
                for sample, frame in zip(samples, _frames(table), strict=True)
            )
            for sample, tally, pairs in run_ahead(jobs):
                overlaps.add(*pairs)
                yield np.array([sample]), tally

        tally = gather(len(self.ids), tallies())
        self._labels.warn_of_absent(overlaps.labelled(), overlaps.frames)
        self._check_numbering(overlaps)
        return tally

    def metrics(self, tally: Tally, subsets: Subsets, keys: Sequence[str]) -> dict[str, Floats]:
        return kernel.metrics(tally, subsets, keys, self._legend.foreground)

    def by_class(self, tally: Tally, subsets: Subsets) -> tuple[str, Floats]:
        return "iou", kernel.class_iou(tally, subsets)

    def diagnose(self, batches: Iterable[Batch]) -> Diagnosis:
        jobs = (
            partial(self._tally_frame, sample, labels, None)
            for samples, table in batches
            for sample, labels in zip(samples, table["labels"].to_pylist(), strict=True)
        )
        legend = self._legend
        frames = (
            Frame(sample, tally, truth, predicted_classes(values, legend, legend.predicted), pixels)
            for sample, tally, (truth, values, pixels) in run_ahead(jobs)
        )
        return diagnose_frames(frames, len(self.ids), list(self.classes.values()))

    def _reading(self) -> Table:
        """The table for predictions, as far as the options say."""
        return self._legend.reading(self.options.prediction_map or "class-ids")

    def _check_numbering(self, overlaps: Overlaps) -> None:
        """Unlike a warning, a refusal keeps the score off the board and recurs at each run."""
        declared = self.options.prediction_map
        if declared is UNSET and (reading := overlaps.other_reading()):
            raise PredictionSchemaError(overlaps.refusal(reading))
        if declared is UNSET and (reading := overlaps.suspected_reading()):
            log.warning(overlaps.suspicion(reading))
        elif declared != "class-ids" and overlaps.looks_reordered():
            log.warning(overlaps.warning(is_converted=declared is not UNSET))

    def _tally_frame(
        self, sample: int, labels: bytes, planes: list[bytes] | None
    ) -> tuple[int, Tally, _Pairs]:
        legend = self._legend
        truth, table = self._labels.read(sample)
        prediction = f"The prediction for {ID_COLUMN} {self.ids[sample]!r}"
        with naming_file(prediction, PredictionSchemaError):
            true_values, values, pixels = kernel.label_pairs(truth, decode_png(labels))
            true_classes = self._labels.classes(sample, true_values, table)
            classes = predicted_classes(values, legend, legend.predicted)
            counts = kernel.tally_labels(true_classes, classes, pixels, len(self.classes))
            tally = {"labels": counts}
            if planes is not None:
                decoded = map(_decode_plane, planes)
                tally["probabilities"] = kernel.tally_probabilities(table.take(truth), decoded)
        # 32 bits hold the pixels of the largest frame allowed.
        small = {key: n.astype(np.uint32)[None] for key, n in tally.items()}
        return sample, small, (true_classes, values, pixels)


def _frames(table: pa.Table) -> Iterator[tuple[bytes, list[bytes] | None]]:
    has_planes = "probabilities" in table.column_names
    for row in range(len(table)):
        planes = table["probabilities"][row].as_py() if has_planes else None
        yield table["labels"][row].as_py(), planes


def _decode_plane(data: bytes) -> NDArray[np.uint8]:
    plane = decode_png(data)
    if plane.dtype != np.uint8:
        raise LabelMapError("has 16-bit probabilities. Save them with 8 bits, where 255 is 1.")
    return plane
