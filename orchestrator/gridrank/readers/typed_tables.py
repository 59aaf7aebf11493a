"""Read a table of typed columns from Parquet, delimited text or JSON Lines alike."""

import ast
import json
import re
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gridrank.errors import InputError, some, suggest
from gridrank.readers import limits
from gridrank.readers.arrays import composed, is_list, is_number, list_lengths, unusable_rows
from gridrank.readers.documents import parse_json, too_deep
from gridrank.readers.ids import id_text
from gridrank.readers.parquet import index_columns, is_parquet, open_parquet, with_range_index
from gridrank.readers.row_counts import has_more_records
from gridrank.readers.tables import (
    Table,
    column_key,
    find_column,
    first_in_header,
    read_table,
    too_many_rows,
)
from gridrank.readers.text import read_text, suffix

ID_NAMES = (
    "scene_id",
    "id",
    "image_id",
    "sample_id",
    "file_name",
    "filename",
    "file",
    "path",
    "image",
)
"""What a table of predictions may call its samples' column, in the order in which they count."""
_SUMMARIES = {"total", "totals", "grand total", "sum", "average", "mean"}
_WHOLE = r"^(-?\d+)(?:\.0+|,00?)?$"


@dataclass(frozen=True)
class TypedTable:
    """Columns as the file typed them. `places` gives each row's line or record number."""

    path: Path
    columns: dict[str, pa.Array]
    places: Sequence[int]
    unit: str

    def find(self, *names: str) -> str | None:
        """The first of `names` that is a column, as the file spells it."""
        return next(filter(None, (find_column(self.columns, name) for name in names)), None)

    def require(self, *names: str) -> str:
        found = self.find(*names)
        if found is None:
            raise InputError(
                f"{self.path}: no column {names[0]!r}. {suggest(names[0], self.columns)}"
            )
        return found

    def error(self, row: int, message: str) -> InputError:
        return InputError(f"{self.path}, {self.unit} {self.places[row]}: {message}")

    def read(self, name: str, kind: pa.DataType) -> pa.Array:
        """A column as names, numbers, or lists of texts or numbers, with no value missing."""
        if not is_list(kind):
            values = (
                self._numbers(name, self.columns[name])
                if is_number(kind)
                else composed(self._names(name))
            )
        elif is_number(kind.value_type):
            values = self._number_lists(name)
        else:
            values = self._text_lists(name)
        if len(rows := unusable_rows(values)):
            raise self._bad_cell(name, rows[0], "Give every row a value, and only finite numbers.")
        if pa.types.is_integer(kind):
            numbers = values.to_numpy()
            if len(rows := np.flatnonzero((numbers % 1 != 0) | (np.abs(numbers) > 2**31))):
                raise self._bad_cell(name, rows[0], "Give a whole number below 2**31.")
        return values.cast(kind)

    def paths(self, name: str) -> pa.Array:
        """A column of file names, with their accents as the file system has them."""
        self.read(name, pa.string())
        return self._names(name)

    def _bad_cell(self, name: str, row: int, advice: str) -> InputError:
        value = self.columns[name][row].as_py()
        found = "empty" if value in (None, "") else some([value])
        return self.error(row, f"{name} is {found}. {advice}")

    def _names(self, name: str) -> pa.Array:
        """Ids and class names. 7.0 is read as 7, since data frames write it so after a gap."""
        column = self.columns[name]
        if pa.types.is_integer(column.type):
            return column.cast(pa.string())
        if column.type != pa.string():
            values = column.to_pylist()
            texts = [str(value) if isinstance(value, bool) else id_text(value) for value in values]
            if None in texts:
                raise self._bad_cell(name, texts.index(None), "Give a name or a whole number.")
            return pa.array(texts, pa.string())
        column = pc.utf8_trim_whitespace(column)
        if pc.all(pc.match_substring_regex(column, _WHOLE)).as_py():
            column = pc.replace_substring_regex(column, _WHOLE, r"\1")
        return pc.if_else(pc.equal(column, ""), None, column)

    def _numbers(self, name: str, values: pa.Array, rows: Sequence[int] | None = None) -> pa.Array:
        """`rows` says which row each value is from, if they are not one to a row."""
        if is_number(values.type):
            return values.cast(pa.float64(), safe=False)
        if values.type == pa.string():
            try:
                return values.cast(pa.float64())
            except pa.ArrowInvalid:
                pass  # decimal commas and gaps take the slow way
        cells = ["" if cell is None else str(cell).strip() for cell in values.to_pylist()]
        places = list(self.places) if rows is None else [self.places[row] for row in rows]
        table = Table(self.path, {name: cells}, places, self.unit)
        return pa.array(table.numbers(name), pa.float64())

    def _number_lists(self, name: str) -> pa.Array:
        """Nested lists are flattened. In text, commas or else spaces part the numbers."""
        values = self.columns[name]
        if not is_list(values.type):
            cells = [re.sub(r"[][(){}]", " ", str(cell)).strip() for cell in values.to_pylist()]
            parts = [re.split(", ?" if "," in cell else r"[;\s]+", cell) for cell in cells]
            values = pa.array(parts, pa.list_(pa.string()))
        offsets = np.arange(len(values) + 1)
        while is_list(values.type):
            ends = np.cumsum(list_lengths(values))
            offsets, values = np.append(0, ends)[offsets], values.flatten()
        rows = None
        if not is_number(values.type):
            rows = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets)).tolist()
        empty = pa.array(np.diff(offsets) == 0)
        return pa.LargeListArray.from_arrays(offsets, self._numbers(name, values, rows), mask=empty)

    def _text_lists(self, name: str) -> pa.Array:
        """One text or several. A cell of text may spell several as a JSON or Python list."""
        lists = []
        for row, cell in enumerate(self.columns[name].to_pylist()):
            texts = _spelt_list(cell) if isinstance(cell, str) else cell
            texts = texts if isinstance(texts, list) else [texts]
            if not texts or any(text is None or isinstance(text, dict | list) for text in texts):
                raise self._bad_cell(name, row, "Give a text, or a list of texts.")
            lists.append([_text(text).strip() for text in texts])
        array = pa.array(lists, pa.list_(pa.string()))
        return pa.ListArray.from_arrays(array.offsets, composed(array.values))


def read_typed_table(path: Path, key: str, *other_keys: str) -> TypedTable:
    """Read the table that has a `key` column or one of the others, and at least one row."""
    if is_parquet(path):
        records = _from_parquet(path, key)
    elif suffix(path) in (".jsonl", ".ndjson", ".json"):
        records = _from_json(path, key)
    elif suffix(path) in (".csv", ".tsv", ".txt"):
        key = first_in_header(path, [key, *other_keys]) if other_keys else key
        table = read_table(path, [key])
        if table.lines and (last := table.texts(key)[-1]).casefold() in _SUMMARIES:
            raise table.error(-1, f"{last!r} looks like a summary, not a sample. Remove the row.")
        columns = {name: pa.array(cells, pa.string()) for name, cells in table.columns.items()}
        records = TypedTable(path, columns, table.lines, table.unit)
    else:
        found = "is a folder" if path.is_dir() else "is no table" if path.exists() else "is missing"
        raise InputError(f"{path}: {found}. Give a .parquet, .csv or .jsonl file with {key}.")
    if not records.places:
        raise InputError(f"{path}: there are no rows. Give each sample one.")
    keys = Counter(map(column_key, records.columns))
    if repeated := [name for name in records.columns if keys[column_key(name)] > 1]:
        raise InputError(f"{path}: the columns {some(repeated)} mean the same. Keep one.")
    return records


def plain_column(column: pa.ChunkedArray) -> pa.Array:
    """In one piece, without a dictionary, and with any kind of text as `string`."""
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    kind = pa.string() if kind in (pa.large_string(), pa.string_view()) else kind
    return column.cast(kind).combine_chunks()


def _from_parquet(path: Path, key: str) -> TypedTable:
    with open_parquet(path, limits.TABLE_ROWS) as file:
        table = with_range_index(file.read(use_threads=False), key)
        table.validate(full=True)
        if len(set(table.column_names)) < table.num_columns:
            raise InputError(f"{path}: a column is repeated among {some(table.column_names, 12)}.")
        indexes = index_columns(table.schema)
        columns = {n: plain_column(table[n]) for n in table.column_names if n not in indexes}
    return TypedTable(path, columns, range(1, len(table) + 1), "row")


def _from_json(path: Path, key: str) -> TypedTable:
    rows = _read_records(path)
    if isinstance(rows, dict):  # a single record, or the records wrapped in an object
        lists = [value for value in rows.values() if isinstance(value, list)]
        rows = lists[0] if len(lists) == 1 and find_column(rows, key) is None else [rows]
    rows = rows if isinstance(rows, list) else [rows]
    names: dict[str, None] = {}
    for number, row in enumerate(rows, 1):
        if not isinstance(row, dict):
            raise InputError(f"{path}, record {number}: found {some([row])}. Give an object.")
        names |= dict.fromkeys(row)
    if len(rows) > limits.TABLE_ROWS or len(names) * len(rows) > limits.TABLE_CELLS:
        raise InputError(
            f"{path}: {len(rows):,} records with {len(names):,} different keys is over the limit "
            f"of {limits.TABLE_ROWS:,} rows and {limits.TABLE_CELLS:,} cells. Split it."
        )
    try:
        columns = {name: _array([row.get(name) for row in rows]) for name in names}
    except UnicodeError as error:
        raise InputError(f"{path}: holds half of a surrogate pair. Save it as UTF-8.") from error
    except RecursionError:
        raise too_deep(path) from None
    if any(_depth(column.type) > limits.NESTING for column in columns.values()):
        raise too_deep(path)
    return TypedTable(path, columns, range(1, len(rows) + 1), "record")


def _read_records(path: Path) -> Any:
    text = read_text(path)
    if has_more_records(text, limits.TABLE_ROWS):
        raise too_many_rows(path, limits.TABLE_ROWS)
    return parse_json(text, path)


def _array(values: list[Any]) -> pa.Array:
    """A column whose values differ in type is read as a text file's would be."""
    types = set(map(type, values)) - {type(None)}
    if len(types) == 1 or types == {int, float}:
        try:
            return pa.array(values)
        except (pa.ArrowException, OverflowError):
            pass
    return pa.array([None if value is None else _text(value) for value in values], pa.string())


def _depth(kind: pa.DataType) -> int:
    level, depth = [kind], 0
    while level := [outer.field(n).type for outer in level for n in range(outer.num_fields)]:
        depth += 1
    return depth


def _text(value: object) -> str:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    return id_text(value) or str(value)


def _spelt_list(cell: str) -> list[str] | str:
    if re.match(r"""\s*\[\s*["']""", cell):
        for parse in (json.loads, ast.literal_eval):
            try:
                with warnings.catch_warnings(action="ignore"):
                    texts = parse(cell.strip())
                json.dumps(texts, ensure_ascii=False).encode()  # only what JSON and UTF-8 can hold
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
            if isinstance(texts, list):
                return texts
    return cell
