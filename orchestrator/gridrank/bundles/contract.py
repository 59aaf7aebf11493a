"""The one check that rows pass, on their way into a bundle and on their way out."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gridrank.errors import PredictionSchemaError, count, some
from gridrank.readers.arrays import is_list, is_number, list_lengths, unusable_rows
from gridrank.readers.ids import id_text
from gridrank.readers.parquet import index_columns, pandas_indexes
from gridrank.tasks.family import ID_COLUMN, Batch, RowError, TaskFamily
from gridrank_kernels import Indices


def locate(task: TaskFamily, ids: Sequence[object], source: object) -> Indices:
    """Each id's position among the task's samples."""
    if (exact := task.index.find_exactly(ids)) is not None:
        return np.array(exact, dtype=np.int64)
    texts = [id_text(value) for value in ids]
    if unusable := [row for row, text in enumerate(texts) if text is None]:
        raise PredictionSchemaError(
            f"{source}: {ID_COLUMN} is null or not an id in row {some(unusable)} (from 0). "
            "Give every row its sample's id."
        )
    found = [task.index.find(str(text)) for text in texts]
    if unknown := [text for text, i in zip(texts, found, strict=True) if i is None]:
        raise PredictionSchemaError(
            f"{source}: unknown {ID_COLUMN} {some(unknown)}. The ground truth has ids such as "
            f"{some(task.ids[:3])}. Were these predictions made for another split?"
        )
    return np.array(found, dtype=np.int64)


def check_coverage(task: TaskFamily, found: Indices, needed: Indices, source: object) -> None:
    """No sample may come twice, and every needed one must come."""
    times = np.bincount(found, minlength=len(task.ids))
    if len(repeated := np.flatnonzero(times > 1)):
        raise PredictionSchemaError(
            f"{source}: repeated {ID_COLUMN} {some([task.ids[i] for i in repeated])}. "
            "Keep one row per sample; a distributed sampler may have padded the set."
        )
    if len(missing := needed[times[needed] == 0]):
        raise PredictionSchemaError(
            f"{source}: {count(len(found), 'row')} for a split of {len(needed):,}; missing "
            f"{ID_COLUMN} {some([task.ids[i] for i in missing])}. Give every sample a row."
        )


def check_same_columns(table: pa.Table, earlier: list[str]) -> None:
    """Refuse rows whose optional columns differ from those of earlier rows."""
    if table.column_names != earlier:
        raise RowError(
            f"has the columns {some(table.column_names)}, and earlier rows have {some(earlier)}. "
            "Give every sample the same outputs.",
            range(len(table)),
        )


@contextmanager
def naming_rows(task: TaskFamily, samples: Indices, source: object) -> Iterator[None]:
    """Turn a family's `RowError` into a message that names the file and the samples."""
    try:
        yield
    except RowError as error:
        ids = [task.ids[samples[row]] for row in dict.fromkeys(error.rows)]
        where = f", {ID_COLUMN} {some(ids)}" if ids else ""
        raise PredictionSchemaError(f"{source}{where}: {error}") from error


def rows_from_file(task: TaskFamily, samples: Indices, path: Path) -> Iterator[Batch]:
    """Conformed rows for `samples`, in their order, from predictions in the field's own format."""
    tables = task.from_file(path, samples)
    while len(samples):
        with naming_rows(task, samples, path):
            table = next(tables)
        batch_samples, samples = samples[: len(table)], samples[len(table) :]
        yield batch_samples, conform(task, batch_samples, table, path)


def rows_from_outputs(
    task: TaskFamily, samples: Indices, outputs: Sequence[Mapping[str, Any]], source: object
) -> pa.Table:
    """Conformed rows for a predictor's outputs, one mapping per sample."""
    with naming_rows(task, samples, source):
        if len(outputs) != len(samples):
            raise RowError(
                f"{count(len(outputs), 'output')} for {count(len(samples), 'sample')}. "
                "Give one mapping per sample."
            )
        if wrong := [row for row, output in enumerate(outputs) if not isinstance(output, Mapping)]:
            found = type(outputs[wrong[0]]).__name__
            raise RowError(f"the output is a {found}. Give one mapping per sample.", wrong)
        table = task.from_outputs(samples, outputs)
    return conform(task, samples, table, source)


def conform(task: TaskFamily, samples: Indices, table: pa.Table, source: object) -> pa.Table:
    """The rows in the family's own column order and types, or a `PredictionSchemaError`."""
    with naming_rows(task, samples, source):
        indexes = {*index_columns(table.schema), *map(str, pandas_indexes(table.schema))}
        dropped = {ID_COLUMN, *indexes}.difference(task.schema.names)
        kept = [name for name in table.column_names if name not in dropped]
        if len(set(kept)) < len(kept):
            raise RowError(f"a column is repeated among {some(kept, 12)}. Name each once.")
        table = task.reshape(table.select(kept))
        schema = pa.schema(_expected_fields(task, table.column_names))
        columns = [_cast(table[field.name], field) for field in schema]
        for field, column in zip(schema, columns, strict=True):
            if len(rows := unusable_rows(column)):
                raise RowError(
                    f"{field.name} holds a null, NaN or infinite value. Has the model diverged?",
                    rows,
                )
        table = pa.Table.from_arrays(columns, schema=schema)
        task.check(samples, table)
    return table


def _expected_fields(task: TaskFamily, names: list[str]) -> list[pa.Field]:
    schema = task.schema_with(names)
    present, known = set(names), set(schema.names)
    missing = [n for n in schema.names if n not in present and n not in task.optional_columns]
    extra = [name for name in names if name not in known]
    if missing or extra:
        problems = [f"missing {some(missing)}"] * bool(missing)
        problems += [f"unexpected {some(extra)}"] * bool(extra)
        raise RowError(
            f"wrong columns for {task.name}: {'; '.join(problems)}. "
            f"Beside {ID_COLUMN} it takes {some(task.schema.names, 8)}."
        )
    return [field for field in schema if field.name in present]


def _kind(data_type: pa.DataType) -> str:
    """The sort of value in a column. Arrow would cast text to numbers, hiding a wrong column."""
    while hasattr(data_type, "value_type"):
        data_type = data_type.value_type
    if is_number(data_type):
        return "number"
    if pa.types.is_struct(data_type):
        return str(sorted((child.name, _kind(child.type)) for child in data_type))
    return str(data_type).removeprefix("large_").removesuffix("_view")


def _cast(column: pa.ChunkedArray, field: pa.Field) -> pa.Array:
    array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if array.type == field.type:
        return array
    if _kind(array.type) not in (_kind(field.type), "null"):
        raise RowError(f"{field.name} has the type {array.type}. It must be {field.type}.")
    try:
        if pa.types.is_fixed_size_list(field.type) and is_list(array.type):
            widths = list_lengths(array)
            if len(wrong := np.flatnonzero(widths != field.type.list_size)):
                raise RowError(
                    f"{field.name} has width {widths[wrong[0]]}. "
                    f"The suite sets the width to {field.type.list_size}.",
                    wrong,
                )
        return array.cast(field.type)
    except pa.ArrowException as error:
        raise RowError(f"{field.name} cannot be read as {field.type}: {error}.") from error
