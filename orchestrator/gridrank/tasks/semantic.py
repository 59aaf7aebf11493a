"""Semantic segmentation: a folder of label maps, scored a frame at a time."""

import io
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gridrank.digests import FileDigests, digest_value
from gridrank.errors import InputError, PredictionSchemaError, check_utf8, count, some
from gridrank.metric import Metric
from gridrank.readers.folders import files_under
from gridrank.readers.label_maps import LabelMapError, decode_png, encode_png, open_png
from gridrank.readers.text import read_bytes
from gridrank.tasks.family import ID_COLUMN, Batch, RowError, TaskFamily
from gridrank.tasks.semantic_labels import VALUES, Legend, SemanticOptions
from gridrank.tasks.threads import run_ahead
from gridrank_kernels import Floats, Indices, Subsets
from gridrank_kernels import semantic as kernel
from gridrank_kernels.subsets import Tally, gather

_FRAMES_CHECKED = 8


class Semantic(TaskFamily):
    Options = SemanticOptions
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
        self._legend = Legend(options)
        self.classes = self._legend.classes
        files = _label_files(ground_truth)
        self.ids = sorted(files)
        self._files = [files[sample_id] for sample_id in self.ids]

    def labels_digest(self, file_digests: FileDigests) -> str:
        return digest_value(self.ids, file_digests(self._files))

    def layout(self) -> Any:
        return [super().layout(), list(self.classes)]

    def from_outputs(self, samples: Indices, outputs: Sequence[Mapping[str, Any]]) -> pa.Table:
        rows = []
        for row, output in enumerate(outputs):
            with _naming_row(row):
                rows.append(self._encode(output))
            if rows[row].keys() != rows[0].keys():
                raise RowError("only some outputs have probabilities. Give all or none.", [row])
        schema = pa.schema(field for field in self.schema if field.name in rows[0])
        return pa.Table.from_pylist(rows, schema)

    def from_file(self, path: Path, samples: Indices) -> Iterator[pa.Table]:
        """`path` is a folder or a glob of PNGs, named as the ground truth's are."""
        files = self._join(_label_files(path), path)
        if missing := [self.ids[sample] for sample in samples if sample not in files]:
            raise PredictionSchemaError(
                f"{path}: no PNG for {some(missing)}. Predict every frame of the suite."
            )
        for start in range(0, len(samples), self.rows_per_group):
            maps = []
            for sample in samples[start : start + self.rows_per_group]:
                maps.append(read_bytes(files[sample]))
                with _naming_file(files[sample], PredictionSchemaError):
                    self._check_size(maps[-1], sample)
            yield pa.table({"labels": pa.array(maps, pa.binary())})

    def check_labels(self, samples: Indices) -> None:
        """A few frames show how all of them were saved."""
        for sample in samples[:: math.ceil(len(samples) / _FRAMES_CHECKED)]:
            with _naming_file(file := self._files[sample]):
                self._legend.true_classes(decode_png(read_bytes(file)))

    def check(self, samples: Indices, table: pa.Table) -> None:
        for row, (labels, planes) in enumerate(_frames(table)):
            if planes is not None and len(planes) != len(self.classes):
                raise RowError(
                    f"probabilities has {count(len(planes), 'map')} for {len(self.classes)} "
                    "classes. Give one for each class.",
                    [row],
                )
            with _naming_row(row):
                for data in (labels, *(planes or ())):
                    self._check_size(data, samples[row])

    def check_encoded(self, samples: Indices, table: pa.Table) -> None:
        for row, (labels, planes) in enumerate(_frames(table)):
            with _naming_row(row):
                self._legend.predicted_classes(decode_png(labels))
                for data in planes or ():
                    _decode_plane(data)

    def tally(self, batches: Iterable[Batch]) -> Tally:
        jobs = (
            partial(self._tally_frame, sample, *frame)
            for samples, table in batches
            for sample, frame in zip(samples, _frames(table), strict=True)
        )
        return gather(len(self.ids), run_ahead(jobs))

    def metrics(self, tally: Tally, subsets: Subsets, keys: Sequence[str]) -> dict[str, Floats]:
        return kernel.metrics(tally, subsets, keys, self._legend.foreground)

    def by_class(self, tally: Tally, subsets: Subsets) -> tuple[str, Floats]:
        return "iou", kernel.class_iou(tally, subsets)

    def _tally_frame(
        self, sample: int, labels: bytes, planes: list[bytes] | None
    ) -> tuple[Indices, Tally]:
        file, legend = self._files[sample], self._legend
        prediction = f"The prediction for {ID_COLUMN} {self.ids[sample]!r}"
        with _naming_file(file):
            truth = decode_png(read_bytes(file))
        with _naming_file(prediction, PredictionSchemaError):
            true_values, values, pixels = kernel.label_pairs(truth, decode_png(labels))
        with _naming_file(file):
            true_classes = legend.true_classes(true_values)
        with _naming_file(prediction, PredictionSchemaError):
            classes = legend.predicted_classes(values)
            counts = kernel.tally_labels(true_classes, classes, pixels, len(self.classes))
            tally = {"labels": counts}
            if planes is not None:
                decoded = map(_decode_plane, planes)
                true_pixels = legend.true_classes(truth)
                tally["probabilities"] = kernel.tally_probabilities(true_pixels, decoded)
        # 32 bits hold the pixels of the largest frame allowed.
        return np.array([sample]), {key: n.astype(np.uint32)[None] for key, n in tally.items()}

    def _check_size(self, data: bytes, sample: int) -> None:
        file = self._files[sample]
        with _naming_file(file), file.open("rb") as stream:
            width, height = open_png(stream).size
        if (found := open_png(io.BytesIO(data)).size) != (width, height):
            raise LabelMapError(
                f"is {found[0]}x{found[1]}, and {file} is {width}x{height}. "
                "Resize predictions to the size of their labels."
            )

    def _join(self, files: Mapping[str, Path], location: Path) -> dict[int, Path]:
        joined: dict[int, Path] = {}
        unknown = []
        for name, file in files.items():
            sample = self.index.find(name)
            sample = self.index.find_id_or_file(f"{name}.png") if sample is None else sample
            if sample is None:
                unknown.append(name)
            elif joined.setdefault(sample, file) != file:
                raise PredictionSchemaError(
                    f"{joined[sample]} and {file} are both for {self.ids[sample]!r}. Keep one."
                )
        if unknown:
            raise PredictionSchemaError(
                f"{location}: no single label file in {self.ground_truth} goes with "
                f"{some(unknown)}. Its frames have names such as {some(self.ids[:3])}. "
                "Add the missing labels, or name the predictions as the labels are named."
            )
        return joined

    def _encode(self, output: Mapping[str, Any]) -> dict[str, Any]:
        labels, probabilities = output.get("labels"), output.get("probabilities")
        row = {}
        if probabilities is not None:
            planes = _checked_planes(probabilities, len(self.classes))
            row["probabilities"] = [encode_png(_eight_bits(plane)) for plane in planes]
            if labels is None:
                labels = self._legend.values[planes.argmax(axis=0)]
        if labels is None:
            raise LabelMapError(f"has the keys {some(output)}. Return labels or probabilities.")
        values = _checked_labels(labels)
        self._legend.predicted_classes(values)
        return row | {"labels": encode_png(values)}


def _label_files(location: Path) -> dict[str, Path]:
    """The PNGs by their relative path without the extension."""
    found = files_under(location)
    files: dict[str, Path] = {}
    for name, file in found.items():
        if name.lower().endswith(".png") and files.setdefault(name[:-4], file) != file:
            raise InputError(f"{files[name[:-4]]} and {file} are one frame. Keep one.")
    check_utf8(files.values())
    if not files:
        seen = f"only {some(found, 3)}" if found else "no file at all"
        raise InputError(f"{location}: holds no PNG label maps, {seen}. Check the path.")
    return files


def _frames(table: pa.Table) -> Iterator[tuple[bytes, list[bytes] | None]]:
    has_planes = "probabilities" in table.column_names
    for row in range(len(table)):
        planes = table["probabilities"][row].as_py() if has_planes else None
        yield table["labels"][row].as_py(), planes


def _numbers(value: Any, name: str, axes: str) -> NDArray[Any]:
    """An output as an array with the given axes. Leading axes of length one are dropped."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise LabelMapError(f"has ragged {name}. Return a {axes} array.") from error
    while array.ndim > len(axes.split("x")) and len(array) == 1:
        array = array[0]
    if array.ndim != len(axes.split("x")) or array.dtype.kind not in "biuf" or not array.size:
        raise LabelMapError(
            f"has {name} of shape {array.shape} and type {array.dtype}. Return {axes} numbers."
        )
    return array


def _checked_labels(labels: Any) -> NDArray[np.uint16]:
    values = _numbers(labels, "labels", "HxW")
    whole = values.dtype.kind != "f" or (values == np.floor(values)).all()
    if not (whole and float(values.min()) >= 0 and float(values.max()) < VALUES):
        raise LabelMapError(
            f"has labels from {values.min()} to {values.max()}. Return class ids, as whole numbers."
        )
    return values.astype(np.uint16)


def _checked_planes(probabilities: Any, classes: int) -> NDArray[Any]:
    planes = _numbers(probabilities, "probabilities", "CxHxW")
    if len(planes) != classes:
        raise LabelMapError(
            f"has probabilities of shape {planes.shape} for {classes} classes. Return CxHxW."
        )
    # The margin is for rounding in half precision, and for resizing.
    if planes.dtype != np.uint8 and not (planes.min() >= -1e-3 and planes.max() <= 1 + 1e-3):
        raise LabelMapError(
            f"has probabilities from {planes.min()} to {planes.max()}. Apply softmax to logits."
        )
    if planes.dtype == np.uint8 and planes.max() == 1:  # one-hot, not 1/255
        return planes.astype(np.bool_)
    return planes


def _eight_bits(plane: NDArray[Any]) -> NDArray[np.uint8]:
    if plane.dtype != np.uint8:
        plane = np.rint(plane.astype(np.float32) * 255)
    return plane.astype(np.uint8)


def _decode_plane(data: bytes) -> NDArray[np.uint8]:
    plane = decode_png(data)
    if plane.dtype != np.uint8:
        raise LabelMapError("has 16-bit probabilities. Save them with 8 bits, where 255 is 1.")
    return plane


@contextmanager
def _naming_row(row: int) -> Iterator[None]:
    try:
        yield
    except LabelMapError as error:
        raise RowError(f"the prediction {error}", [row]) from error


@contextmanager
def _naming_file(subject: object, kind: type[InputError] = InputError) -> Iterator[None]:
    try:
        yield
    except LabelMapError as error:
        raise kind(f"{subject} {error}") from error
    except OSError as error:
        raise kind(f"{subject}: {error.strerror}. Every frame needs its label file.") from error
