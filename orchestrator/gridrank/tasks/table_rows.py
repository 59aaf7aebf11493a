"""Find each sample's row in a table of predictions, which may name it in several ways."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from gridrank.errors import InputError, some
from gridrank.readers.ids import IdIndex, id_text
from gridrank.readers.tables import column_key
from gridrank.readers.typed_tables import ID_NAMES, TypedTable
from gridrank.tasks.family import ID_COLUMN, TaskFamily
from gridrank_kernels import Indices

FILE_COLUMNS = ("file_name", "filename", "file", "path", "image")
_Find = Callable[[str], int | None]


def other_ids(task: TaskFamily) -> dict[str, list[str]]:
    """The ground truth's further columns that name its samples, such as a data set's own `id`."""
    if task.fields is None:
        return {}
    found: dict[str, list[str]] = {}
    for name in task.fields.column_names:
        if column_key(name) in ID_NAMES:
            ids = [id_text(value) or "" for value in task.fields[name].to_pylist()]
            found |= {column_key(name): ids} if len(set(ids)) == len(ids) else {}
    return found


def rows_of(task: TaskFamily, records: TypedTable, samples: Indices) -> Indices:
    column, find = _join(task, records)
    rows = np.full(len(task.ids), -1)
    for row, text in enumerate(_texts(records, column)):
        if (sample := find(text)) is None:
            raise records.error(
                row,
                f"{text!r} names no single sample. The ground truth has ids such as "
                f"{some(task.ids[:3])}. Were these predictions made for another split?",
            )
        if rows[sample] >= 0:
            raise records.error(
                row,
                f"{text!r} is also in {records.unit} {records.places[rows[sample]]}. Keep one "
                "row per sample; a distributed sampler may have padded the set.",
            )
        rows[sample] = row
    if missing := [task.ids[sample] for sample in samples[rows[samples] < 0]]:
        raise InputError(f"{records.path}: no row for {some(missing)}. Give every sample one.")
    found: Indices = rows[samples]
    return found


def _join(task: TaskFamily, records: TypedTable) -> tuple[str, _Find]:
    """The most telling column. An `id` beside a file's name is often only a running number."""
    if column := records.find(ID_COLUMN):
        return column, task.index.find_id_or_file
    ways = {name: IdIndex(ids).find_id_or_file for name, ids in other_ids(task).items()}
    by_file = IdIndex(task.file_names or task.ids).find_id_or_file
    for name, find in [*ways.items(), *((name, by_file) for name in FILE_COLUMNS)]:
        column = records.find(name)
        if column and None not in map(find, _texts(records, column)):
            return column, find
    column = records.require(*ID_NAMES)
    texts = _texts(records, column)
    as_ids = list(map(task.index.find, texts))
    for name, find in ways.items() if None not in as_ids else ():
        if None not in (otherwise := list(map(find, texts))) and otherwise != as_ids:
            raise InputError(
                f"{records.path}: its column {column} fits both the samples' ids, such as "
                f"{some(task.ids[:2])}, and their {name}. Call it {ID_COLUMN} or {name}."
            )
    return column, task.index.find_id_or_file


def _texts(records: TypedTable, column: str) -> list[str]:
    texts: list[str] = records.read(column, pa.string()).to_pylist()
    return texts
