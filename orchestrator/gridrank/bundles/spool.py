"""Put a bundle's rows in canonical order without holding them all in memory."""

from collections import defaultdict
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from gridrank.tasks.family import Batch
from gridrank_kernels import Indices

HELD_BYTES = 64 << 20
# Every table costs memory beyond its values, which matters when rows come one at a time.
_COLUMN_OVERHEAD_BYTES = 1024


class Spool:
    """Files rows on disk under their row group, which is known in advance for each sample."""

    def __init__(self, scratch: BinaryIO, order: Indices, rows_per_group: int) -> None:
        """`order` lists every sample, as the bundle does. `scratch` is an empty, seekable file."""
        self._scratch = scratch
        self._order = order
        self._place_of = np.argsort(order)
        self._rows_per_group = rows_per_group
        self._held: list[Batch] = []
        self._held_bytes = 0
        self._pieces: dict[int, list[tuple[Indices, int, int]]] = defaultdict(list)

    def add(self, samples: Indices, table: pa.Table) -> None:
        # A copy, because the caller may use its buffers again for the next batch.
        self._held.append((self._place_of[samples], table.take(np.arange(len(table)))))
        self._held_bytes += table.nbytes + _COLUMN_OVERHEAD_BYTES * table.num_columns
        if self._held_bytes >= HELD_BYTES:
            self._spill()

    def in_order(self) -> Iterator[Batch]:
        self._spill()
        for group in sorted(self._pieces):
            pieces = []
            for places, start, size in self._pieces[group]:
                self._scratch.seek(start)
                pieces.append((places, pa.ipc.open_stream(self._scratch.read(size)).read_all()))
            places, table = _sorted(pieces)
            yield self._order[places], table

    def _spill(self) -> None:
        if not self._held:
            return
        places, table = _sorted(self._held)
        self._held, self._held_bytes = [], 0
        runs = np.unique(places // self._rows_per_group, return_index=True, return_counts=True)
        for group, first, rows in zip(*runs, strict=True):
            start = self._scratch.tell()
            with pa.ipc.new_stream(self._scratch, table.schema) as stream:
                stream.write_table(table.slice(first, rows))
            size = self._scratch.tell() - start
            self._pieces[group].append((places[first : first + rows], start, size))


def _sorted(pieces: list[Batch]) -> Batch:
    places = np.concatenate([piece_places for piece_places, _ in pieces])
    order = np.argsort(places)
    return places[order], pa.concat_tables(table for _, table in pieces).take(order)
