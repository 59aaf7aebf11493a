"""Write Arrow tables of any length as CSV, Parquet or an Arrow file."""

import io
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from gridrank.report.escaping import not_a_formula


def table_bytes(schema: pa.Schema, parts: Iterable[pa.Table], format: str) -> bytes:
    """The parts are written one by one, so they need not fit in memory together."""
    buffer = io.BytesIO()
    if format == "csv":
        schema = pa.schema([(not_a_formula(field.name), field.type) for field in schema])
        parts = (pa.table(list(map(_as_text, part.columns)), schema=schema) for part in parts)
    writers = {"csv": pa.csv.CSVWriter, "parquet": pq.ParquetWriter, "arrow": pa.ipc.new_file}
    with writers[format](buffer, schema) as writer:
        for part in parts:
            writer.write_table(part)
    return buffer.getvalue()


def _as_text(column: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """A column of which a spreadsheet would run no cell."""
    if column.type != pa.string():
        return column
    coded = column.combine_chunks().dictionary_encode()
    texts = list(map(not_a_formula, coded.dictionary.to_pylist()))
    return pa.array(texts, pa.string()).take(coded.indices)
