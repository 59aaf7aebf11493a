"""Read one image out of a Parquet shard."""

import bisect
import functools
import io
import os
import threading
from pathlib import Path, PosixPath
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gridrank.digests import Stamp, stamp_of
from gridrank.errors import InputError
from gridrank.readers import limits
from gridrank.readers.parquet import open_parquet

_GROUPS_KEPT = 2
_reading = threading.Lock()


class Embedded(NamedTuple):
    """Where an image is within a shard."""

    shard: str
    column: str
    row: int

    def __str__(self) -> str:
        return f"{self.shard}, row {self.row + 1}"

    def is_there(self) -> bool:
        return bool(self._bytes())

    def read(self) -> bytes:
        if not (data := self._bytes()):
            raise InputError(f"{self}: {self.column} holds no image. Take the row out of the set.")
        return data

    def _bytes(self) -> bytes | None:
        try:
            stamp = stamp_of(self.shard)
        except OSError as error:
            raise InputError(f"{self.shard}: {error.strerror}. Check the path.") from error
        with _reading:  # so that the loader's threads do not each unpack the same row group
            starts = _group_starts(self.shard, stamp)
            if self.row >= starts[-1]:
                return None
            group = bisect.bisect_right(starts, self.row) - 1
            images = _images_of_group(self.shard, stamp, self.column, group)
        data: bytes | None = images[self.row - starts[group]].as_py()
        return data


class EmbeddedFile(PosixPath):
    """An image in a shard, for code that opens files. Its path is `shard/column/row`."""

    @classmethod
    def of(cls, image: Embedded) -> "EmbeddedFile":
        return cls(image.shard, image.column, str(image.row))

    def open(self, *_: Any, **__: Any) -> Any:
        return io.BufferedReader(io.BytesIO(self._read()))

    def stat(self, **_: Any) -> os.stat_result:
        """It has only a size."""
        return os.stat_result((0, 0, 0, 0, 0, 0, len(self._read()), 0, 0, 0))

    def _read(self) -> bytes:
        return Embedded(str(self.parents[1]), self.parent.name, int(self.name)).read()


def row_count(shard: str) -> int:
    return _group_starts(shard, stamp_of(shard))[-1]


@functools.lru_cache(256)
def _group_starts(shard: str, stamp: Stamp) -> list[int]:
    """The first row of each row group, and then the number of rows."""
    with open_parquet(Path(shard), limits.TABLE_ROWS) as file:
        footer = file.metadata
        sizes = [footer.row_group(number).num_rows for number in range(footer.num_row_groups)]
    return [0, *np.cumsum(sizes).tolist()]


@functools.lru_cache(_GROUPS_KEPT)
def _images_of_group(shard: str, stamp: Stamp, column: str, group: int) -> pa.ChunkedArray:
    # `_group_starts` has checked the whole file against the limits, which is slow.
    with open_parquet(Path(shard), limits.TABLE_ROWS, is_checked=True) as file:
        table = file.read_row_group(group, [f"{column}.bytes"], use_threads=False)
    return pc.struct_field(table[column], "bytes")
