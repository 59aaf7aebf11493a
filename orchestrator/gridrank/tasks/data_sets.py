"""Bring a Hugging Face data set to the form of a ground-truth table."""

from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from gridrank.errors import InputError
from gridrank.readers.shards import Embedded, Shards, choose_column, read_shards
from gridrank.readers.tables import find_column
from gridrank.readers.typed_tables import TypedTable, plain_column
from gridrank.tasks.family import ID_COLUMN


class DataSet(NamedTuple):
    records: TypedTable
    shards: Shards
    embedded: list[Embedded] | None


def read_data_set(location: Path, files: list[Path], image_column: object = None) -> DataSet:
    """A sample's id is its row number, with zeros in front so that ids sort as the rows do."""
    shards = read_shards(location, files)
    table, embedded = shards.table, None
    if not len(table):
        raise InputError(f"{location}: there are no rows. Give each sample one.")
    columns = {n: plain_column(table[n]) for n in table.column_names if n not in shards.images}
    if find_column(columns, ID_COLUMN) is None:
        numbers = pa.array(range(len(table))).cast(pa.string())
        columns[ID_COLUMN] = pc.utf8_lpad(numbers, len(str(len(table) - 1)), "0")
    if shards.images or isinstance(image_column, str):
        name = choose_column(location, "image_column", image_column, list(shards.images))
        paths = plain_column(pc.struct_field(table[name], "path"))
        embedded = shards.images[name]
        is_named = not paths.null_count and len(pc.unique(paths)) == len(paths)
        if is_named and find_column(columns, "file_name") is None:
            columns["file_name"] = paths
        # `datasets` may have saved only where the files were.
        embedded = embedded if embedded[0].is_there() or not is_named else None
    return DataSet(TypedTable(location, columns, range(1, len(table) + 1), "row"), shards, embedded)
