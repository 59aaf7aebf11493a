"""Bring a Hugging Face data set to the form of a ground-truth table."""

from pathlib import Path
from typing import NamedTuple

from gridrank.readers.embedded import Embedded
from gridrank.readers.shards import Shards, choose_column, read_shards
from gridrank.readers.tables import find_column
from gridrank.readers.typed_tables import TypedTable, plain_column
from gridrank.tasks.family import ID_COLUMN


class DataSet(NamedTuple):
    records: TypedTable
    shards: Shards
    embedded: list[Embedded] | None


def read_data_set(location: Path, files: list[Path], image_column: object) -> DataSet:
    shards = read_shards(location, files)
    table, embedded = shards.table, None
    columns = {n: plain_column(table[n]) for n in table.column_names if n not in shards.images}
    if find_column(columns, ID_COLUMN) is None:
        columns[ID_COLUMN] = shards.row_ids()
    if shards.images or isinstance(image_column, str):
        name = choose_column(location, "image_column", image_column, list(shards.images))
        embedded, paths = shards.images[name], shards.file_names(name)
        if paths is not None and find_column(columns, "file_name") is None:
            columns["file_name"] = paths
        # `datasets` may have saved only where the files were.
        embedded = embedded if embedded[0].is_there() or paths is None else None
    return DataSet(TypedTable(location, columns, range(1, len(table) + 1), "row"), shards, embedded)
