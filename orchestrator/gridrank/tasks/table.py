"""The base of task families whose ground truth is a table with one row per sample."""

import hashlib
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gridrank.digests import FileDigests, digest_value
from gridrank.errors import InputError, some
from gridrank.readers.arrays import is_list, is_number, list_lengths
from gridrank.readers.shards import column_names, find_shards
from gridrank.readers.tables import column_key, find_column
from gridrank.readers.text import suffix
from gridrank.readers.typed_tables import ID_NAMES, TypedTable, read_typed_table
from gridrank.tasks.data_sets import DataSet, read_data_set
from gridrank.tasks.diagnosis import Diagnosis
from gridrank.tasks.family import ID_COLUMN, Batch, Remember, RowError, TaskFamily
from gridrank.tasks.table_rows import FILE_COLUMNS, other_ids, rows_of
from gridrank_kernels import Floats, Indices, Subsets
from gridrank_kernels.subsets import Tally, gather, means

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".json")


class TableFamily(TaskFamily):
    """Reads `scene_id`, the `targets` and any further columns from Parquet, CSV or JSON Lines.

    A subclass sets `targets`, `schema` and `metric_list`, and writes `measure`. It also writes
    `metrics` if a metric is more than the mean of a value per sample.
    """

    targets: ClassVar[pa.Schema]
    """The ground truth's columns: strings, integers, floats, or lists of strings or floats."""
    optional_targets: ClassVar[frozenset[str]] = frozenset()
    aliases: ClassVar[Mapping[str, Sequence[str]]] = {}
    """Other accepted names of a column of `targets` or `schema`."""

    truth: pa.Table
    """The targets, one row per sample in the order of `ids`."""

    def __init__(self, name: str, ground_truth: Path, options: Any) -> None:
        super().__init__(name, ground_truth, options)
        records = self._read()
        further = dict(records.columns)
        id_column = records.require(*ID_NAMES)
        ids = records.read(id_column, pa.string())
        del further[id_column]
        order = _sorted_rows(records, ids)
        self.ids = ids.take(order).to_pylist()
        if embedded := self.embedded:  # `datasets` turns photos as their EXIF tags say
            self.embedded, self.orientation = [embedded[row] for row in order.to_pylist()], "exif"
        truth = {}
        for field in self.targets:
            names = self._names(field.name)
            if field.name not in self.optional_targets or records.find(*names):
                column = records.require(*names)
                truth[field.name] = records.read(column, field.type).take(order)
                del further[column]
        self.truth = pa.table(truth)
        if further:
            self.fields = pa.table(further).take(order)
        if files := records.find("file_name") or (
            column_key(id_column) in FILE_COLUMNS and id_column
        ):
            self.file_names = records.paths(files).take(order).to_pylist()

    @abstractmethod
    def measure(self, truth: pa.Table, predictions: pa.Table) -> Tally:
        """What to keep of some samples, as arrays with one row each. The tables' rows match."""

    def labels_digest(self, file_digests: FileDigests) -> str:
        columns = {name: _digest(self.truth[name]) for name in self.truth.column_names}
        return digest_value(self.ids, columns)

    def from_outputs(self, samples: Indices, outputs: Sequence[Mapping[str, Any]]) -> pa.Table:
        """An output's keys are the bundle's columns. Keys that name no column are left out."""
        columns = {}
        for field in self.schema:
            names = self._names(field.name)
            values = [next((output[n] for n in names if n in output), None) for output in outputs]
            absent = [row for row, value in enumerate(values) if value is None]
            if len(absent) == len(outputs) and field.name in self.optional_columns:
                continue
            if absent:
                raise RowError(
                    f"the output has no {field.name!r}; its keys are {some(outputs[absent[0]])}. "
                    "Return it for every sample.",
                    absent,
                )
            columns[field.name] = _output_column(field, values)
        return pa.table(columns)

    def from_file(self, path: Path, samples: Indices) -> Iterator[pa.Table]:
        """A bundle's columns, in CSV or JSON Lines. A row may name its sample by its file."""
        if suffix(path) not in _TABLE_SUFFIXES:
            raise InputError(
                f"{path}: {self.name} predictions are a table with a row for each sample. "
                "Save them as .parquet, .csv or .jsonl."
            )
        records = read_typed_table(path, *ID_NAMES)
        rows = rows_of(self, records, samples)
        names = [n for n in records.columns if column_key(n) not in ID_NAMES]
        table = pa.table({name: self._typed(records, name) for name in names})
        for start in range(0, len(rows), self.rows_per_group):
            yield table.take(rows[start : start + self.rows_per_group])

    def from_column(self, path: Path, column: str, samples: Indices) -> pa.Table:
        """Rows for `samples`, from a table in which each column is a model."""
        records = read_typed_table(path, *ID_NAMES)
        rows = rows_of(self, records, samples)
        name = self._lone_column()
        alone = replace(records, columns={name: records.columns[records.require(column)]})
        return pa.table({name: self._typed(alone, name).take(rows)})

    def reading_key(self, path: Path, remember: Remember) -> str | None:
        return self._names_digest

    def reshape(self, table: pa.Table) -> pa.Table:
        names = table.column_names
        absent = [name for name in self.aliases if name in self.schema.names and name not in names]
        meant = {alias: name for name in absent for alias in self.aliases[name]}
        return table.rename_columns([meant.get(name, name) for name in names]) if meant else table

    def tally(self, batches: Iterable[Batch]) -> Tally:
        parts = ((rows, self.measure(self.truth.take(rows), table)) for rows, table in batches)
        return gather(len(self.ids), parts)

    def metrics(self, tally: Tally, subsets: Subsets, keys: Sequence[str]) -> dict[str, Floats]:
        """Each metric is the mean of what `measure` returned under its key."""
        return {key: means(tally[key], subsets) for key in keys if key in tally}

    def diagnose(self, batches: Iterable[Batch]) -> Diagnosis:
        """The scores, beside each target and prediction that is a number or text."""
        shown: dict[str, NDArray[Any]] = {}

        def noted() -> Iterator[Batch]:
            for samples, table in batches:
                targets = [name for name in self.targets.names if name in self.truth.column_names]
                sides = {"true": self.truth.select(targets).take(samples), "predicted": table}
                for side, rows in sides.items():
                    for name, values in _readable(rows):
                        if (key := f"{side}_{name}") not in shown:
                            shown[key] = np.zeros(len(self.ids), values.dtype)
                        shown[key][samples] = values
                yield samples, table

        scores = super().diagnose(noted()).scores
        return Diagnosis({**scores, **shown})

    def refuse_truth(self, wrong: Any, problem: str) -> None:
        """Stop if any sample is `wrong`, which is a boolean for each, and name the first few."""
        if len(samples := np.flatnonzero(wrong)):
            ids = [self.ids[sample] for sample in samples]
            raise InputError(f"{self.ground_truth}, {ID_COLUMN} {some(ids)}: {problem}")

    @cached_property
    def _names_digest(self) -> str:
        return digest_value(self.file_names, other_ids(self))

    def _typed(self, records: TypedTable, name: str) -> pa.Array:
        """Text says nothing of its type. A column that the bundle lacks is left to `reshape`."""
        for field in self.schema:
            if name in self._names(field.name) and field.type == pa.string():
                return pc.fill_null(records.columns[name].cast(pa.string()), "")
            if name in self._names(field.name):
                kind = pa.list_(pa.float64()) if is_list(field.type) else pa.float64()
                return records.read(name, kind)
        with suppress(InputError):
            return records.read(name, pa.float64())
        return records.columns[name]

    def _lone_column(self) -> str:
        """What a model's predictions are, if they are one column."""
        return str(self.schema.names[0])

    def _names(self, column: str) -> tuple[str, ...]:
        return (column, *self.aliases.get(column, ()))

    def _read(self) -> TypedTable:
        if data_set := self._read_data_set():
            return data_set.records
        return read_typed_table(self.ground_truth, *ID_NAMES)

    def _read_data_set(self, image_column: object = None) -> DataSet | None:
        """One file with its own `scene_id` is a plain table, whatever has written it."""
        location = self.ground_truth
        if not (shards := find_shards(location)):
            return None
        if location.is_file() and find_column(column_names(location), ID_COLUMN):
            return None
        data_set = read_data_set(location, shards, image_column)
        self.embedded = data_set.embedded
        return data_set


def _readable(table: pa.Table) -> Iterator[tuple[str, NDArray[Any]]]:
    """The columns of numbers and texts. A list of texts is joined, and one of numbers left out."""
    for name, column in zip(table.column_names, table.columns, strict=True):
        if is_list(column.type) and column.type.value_type == pa.string():
            yield name, pc.binary_join(column, " | ").to_numpy()
        elif is_number(column.type) or column.type == pa.string():
            yield name, column.to_numpy()


def _sorted_rows(records: TypedTable, ids: pa.Array) -> pa.Array:
    """The rows in the order of their ids, so that the file's order changes no result."""
    order = pc.sort_indices(ids)
    ordered = ids.take(order)
    if len(repeats := np.flatnonzero(pc.equal(ordered[1:], ordered[:-1]))):
        first, second = (order[repeats[0] + step].as_py() for step in (0, 1))
        raise records.error(
            second,
            f"{ID_COLUMN} {ids[first].as_py()!r} is also in {records.unit} "
            f"{records.places[first]}. Keep one row per sample.",
        )
    return order


def _digest(column: pa.ChunkedArray) -> str:
    if is_list(column.type):
        return digest_value(list_lengths(column).tolist(), _digest(pc.list_flatten(column)))
    if not is_number(column.type):
        return digest_value(column.to_pylist())
    digest = hashlib.sha256()
    for start in range(0, len(column), 1 << 20):
        # Adding zero turns -0.0 into 0.0.
        digest.update((column.slice(start, 1 << 20).to_numpy() + 0.0).astype("<f8").tobytes())
    return digest.hexdigest()


def _output_column(field: pa.Field, values: list[Any]) -> pa.Array:
    """Lists of any shape are flattened, and an array of one value stands for that value."""
    try:
        if is_list(field.type):
            return pa.array([np.ravel(value).tolist() for value in values])
        return pa.array([np.ravel(v).item() if hasattr(v, "shape") else v for v in values])
    except (pa.ArrowException, ValueError, TypeError, OverflowError) as error:
        raise RowError(
            f"{field.name} must be {field.type} for every sample ({error}).", range(len(values))
        ) from error
