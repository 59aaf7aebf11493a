"""Open Parquet files, refusing those that would unpack to far more than they hold."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gridrank.errors import InputError
from gridrank.readers import limits


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq")


def index_columns(schema: pa.Schema) -> set[str]:
    """The columns that pandas wrote for a row index without a name."""
    prefixes = ("__index_level_", "Unnamed: ")
    return {name for name in schema.names if name.startswith(prefixes) or name in ("", "index")}


def pandas_indexes(schema: pa.Schema) -> list[Any]:
    """What pandas noted of its row index: a column's name, or a range that has no column."""
    try:
        return list(schema.pandas_metadata["index_columns"])
    except (ValueError, TypeError, KeyError, RecursionError):  # the note is optional
        return []


def with_range_index(table: pa.Table, name: str) -> pa.Table:
    """Restore an id column that pandas saved only as a range in the file's metadata."""
    for index in pandas_indexes(table.schema) if name not in table.column_names else ():
        with suppress(TypeError, KeyError, ValueError, OverflowError):
            if index["name"] == name:
                ids = range(index["start"], index["stop"], index["step"])
                if len(ids) == len(table):
                    return table.append_column(name, pa.array(ids, pa.int64()))
    return table


@contextmanager
def open_parquet(
    path: Path,
    most_rows: int,
    source: object = None,
    error: type[InputError] = InputError,
    is_checked: bool = False,
) -> Iterator[pq.ParquetFile]:
    """Failures, also while reading, are raised as `error` and name the file as `source`."""
    source = source or path
    try:
        # Arrow would take a path for a URI, and can abort at exit over a Python file object.
        with (
            path.open("rb"),  # for its plain errors
            pa.OSFile(os.fsencode(path)) as stream,
            pq.ParquetFile(stream, pre_buffer=False, buffer_size=limits.MIB) as file,
        ):
            footer = file.metadata
            groups = [footer.row_group(number) for number in range(footer.num_row_groups)]
            rows = max(footer.num_rows, sum(group.num_rows for group in groups))
            if rows > most_rows:
                raise error(f"{source}: {rows:,} rows is over the {most_rows:,} that it may have.")
            # One-hot probabilities and runs of equal values pack far better than text does.
            limit = 8 * limits.unpack_limit(path.stat().st_size)
            if not is_checked and not _fits(stream, file, limit):
                raise error(
                    f"{source}: unpacks to over {limit:,} bytes, the limit for a file of its size. "
                    "If it is genuine, write it without compression and dictionaries."
                )
            yield file
    except (FileNotFoundError, IsADirectoryError, PermissionError) as failure:
        raise error(f"{source}: {failure.strerror}. Check the path.") from failure
    except (pa.ArrowException, OSError, UnicodeDecodeError) as failure:
        raise error(
            f"{source}: cannot be read as Parquet ({str(failure).strip()}). Is the file complete?"
        ) from failure


def _fits(stream: pa.NativeFile, file: pq.ParquetFile, room: int) -> bool:
    """Whether the values take at most `room` bytes, found without unpacking them."""
    footer, repeatable = file.metadata, []
    for number in range(footer.num_row_groups):
        # Asking about a damaged column aborts the process. Reading no rows of it raises instead.
        # Only pyarrow's private `reader` can read no rows, hence the upper bound on pyarrow.
        next(file.reader.iter_batches(0, [number], use_threads=False), None)
        group = footer.row_group(number)
        for position in range(group.num_columns):
            chunk = group.column(position)
            width = max(4, footer.schema.column(position).length)
            room -= max(chunk.total_uncompressed_size, width * chunk.num_values)
            if chunk.physical_type == "BYTE_ARRAY" and chunk.has_dictionary_page:
                repeatable.append((number, position))
    if room < 0 or not repeatable:
        return room >= 0
    # A dictionary lets one long text stand in every row, which the footer does not show.
    columns = sorted({position for _, position in repeatable})
    packed = pq.ParquetFile(stream, metadata=footer, read_dictionary=columns)
    for number, position in repeatable:
        name = footer.schema.column(position).path
        table = packed.read_row_group(number, [name], use_threads=False)
        room -= sum(_text_bytes(chunk) for column in table.columns for chunk in column.chunks)
    return room >= 0


def _text_bytes(array: pa.Array) -> int:
    if pa.types.is_dictionary(array.type):
        return pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    if pa.types.is_struct(array.type):
        return sum(map(_text_bytes, array.flatten()))
    return _text_bytes(array.values) if hasattr(array, "values") else int(array.nbytes)
