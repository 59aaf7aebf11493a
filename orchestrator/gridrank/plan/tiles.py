"""Tile the grid, so that a sample is prepared once for many models.

A tile is a band of models over a block of samples. A worker keeps the block in memory and loads
the models in turn. That saves preparing the block again, and costs one load for each tile.
"""

import functools
import io
import math
import statistics
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gridrank.causes import grouped
from gridrank.digests import canonical_json
from gridrank.plan.missing import Missing
from gridrank.plan.paces import Paces
from gridrank.plan.plan import CheckpointCell, Rows, ScoredSuite, SuitePlan
from gridrank.plan.rows import common_rows, compact
from gridrank.samples.block import PREPARED_SHARE

_MOST_MODELS = 64
"""In a band. None of its models finishes before its last block, and the board should fill."""
_MOST_BATCHES_TOGETHER = 8
_FEW_BLOCKS_EACH = 4
_PROBES = 16
_ROOM_TO_SPARE = 0.9
"""The images' size is known only from a few of them."""
# Until a run has timed them:
_DECODE_SECONDS_PER_BYTE = 7e-9
_TRANSFORM_SECONDS = 0.05
_LOAD_SECONDS = 0.05
_LOAD_SECONDS_PER_BYTE = 5e-9


class Tile(NamedTuple):
    parts: list[Missing]
    """Model by model."""
    is_shared: bool
    """False for the work that is cheaper without a block, and so runs model by model."""


@dataclass
class _Column:
    """One view, with all that a band's models lack of it."""

    parts: list[Missing]
    rows: Rows
    sample_bytes: float
    saved_seconds: float
    """For each model, by preparing each row only once."""

    @property
    def pixel_bytes(self) -> float:
        return len(self.rows) * self.sample_bytes


_Block = list[tuple[_Column, Rows]]


class Tiler:
    def __init__(self, paces: Paces, block_bytes: int, workers: int) -> None:
        self._paces, self._block_bytes, self._workers = paces, block_bytes, workers
        self._image_bytes = functools.cache(_image_bytes)
        self._resources = functools.cache(_resources)

    def tiles(self, missing: Sequence[Missing]) -> Iterator[Tile]:
        """All of the work, band by band."""
        by_model = list(grouped(missing, lambda part: part.cell.model.key))
        bands = math.ceil(len(by_model) / _MOST_MODELS)
        for band in range(bands):
            models = by_model[len(by_model) * band // bands : len(by_model) * (band + 1) // bands]
            parts, tiled = [part for model in models for part in model], set[int]()
            for alike in grouped(parts, self._kind_of_worker) if len(models) > 1 else ():
                columns, blocks = self._blocks(alike)
                tiled.update(id(part) for column in columns for part in column.parts)
                yield from (_tile(block) for block in blocks)
            yield Tile([part for part in parts if id(part) not in tiled], is_shared=False)

    def _kind_of_worker(self, part: Missing) -> tuple[bytes, str, bool]:
        setup = part.cell.setup
        return self._resources(part.cell.suite), setup.device, setup.predictor.is_command

    def _blocks(self, parts: list[Missing]) -> tuple[list[_Column], list[_Block]]:
        """The views that are worth tiling, and their blocks."""
        setups = {part.cell.setup for part in parts}
        if not self._block_bytes or parts[0].cell.setup.predictor.is_command:
            return [], []
        shares_preparing = any(setup.predictor.built_in for setup in setups)
        room = self._block_bytes * _ROOM_TO_SPARE * (1 - PREPARED_SHARE * shares_preparing)
        by_view = grouped(parts, lambda part: part.cell.suite.views[part.view].key)
        columns = [column for column in map(self._column, by_view) if column]
        if not columns:
            return [], []
        load = self._load_seconds([part for column in columns for part in column.parts])
        columns = [c for c in columns if c.saved_seconds > load * c.pixel_bytes / room]
        sizes = {part.least_rows for part in parts}
        batch = min(math.lcm(*sizes), _MOST_BATCHES_TOGETHER * max(sizes))
        # Blocks are cut between batches, so one may get a batch more than its share.
        overshoot = batch * max((column.sample_bytes for column in columns), default=0)
        total = sum(column.pixel_bytes for column in columns)
        needed = math.ceil(total / max(room - overshoot, room / 2))
        affordable = sum(column.saved_seconds for column in columns) / load
        if needed >= affordable:
            return [], []
        # More blocks than memory needs give each worker its own, if the loads stay cheap.
        even = math.ceil(needed / self._workers) * self._workers
        count = min(even, max(needed, int(affordable / 2)))
        # With many blocks each, the workers even out by themselves, and shards stay large.
        side_by_side = self._workers if count <= _FEW_BLOCKS_EACH * self._workers else 1
        return columns, list(_dealt(columns, count, side_by_side, batch))

    def _column(self, parts: list[Missing]) -> _Column | None:
        cell, view = parts[0].cell, parts[0].view
        if len(parts) == 1 or not (size := self._image_bytes(cell.suite)):
            return None
        wanted = np.zeros(cell.suite.views[view].sample_count, dtype=np.bool_)
        for rows in (part.rows for part in parts):
            wanted[slice(rows.start, rows.stop) if isinstance(rows, range) else rows] = True
        rows = compact(np.flatnonzero(wanted))
        repeats = sum(len(part.rows) for part in parts) - len(rows)
        models = len({part.cell.model.key for part in parts})
        return _Column(parts, rows, size, self._input_seconds(cell, view, size) * repeats / models)

    def _input_seconds(self, cell: CheckpointCell, view: str, size: float) -> float:
        transforms = cell.suite.views[view].view.transform is not None
        guess = size * _DECODE_SECONDS_PER_BYTE + _TRANSFORM_SECONDS * transforms
        guess /= cell.suite.resources["predict"].cpus or 1
        if (pace := self._paces.of(cell, view)) is None or not pace.waiting:
            return guess
        # Some of the input's time may be hidden in the model's, as they ran side by side.
        return pace.waiting + min(guess, pace.model)

    def _load_seconds(self, parts: list[Missing]) -> float:
        def seconds(parts: list[Missing]) -> float:
            paces = (self._paces.of(part.cell, part.view) for part in parts)
            timed = [pace.start for pace in paces if pace and pace.start]
            size = self._paces.checkpoint_bytes(parts[0].cell)
            return min(timed, default=_LOAD_SECONDS + size * _LOAD_SECONDS_PER_BYTE)

        # A worker's first load also imports the libraries, so the median is the typical one.
        return statistics.median_low(map(seconds, grouped(parts, lambda p: p.cell.model.key)))


def _dealt(columns: list[_Column], count: int, workers: int, batch: int) -> Iterator[_Block]:
    """Blocks that run side by side get a slice of the same views, as some cost far more."""
    total, before = sum(column.pixel_bytes for column in columns), 0.0
    blocks: list[_Block] = [[] for _ in range(count)]
    filled = [0.0] * count
    for column in columns:
        start, batches = 0, math.ceil(len(column.rows) / batch)
        while start < batches:
            position = (before + start * batch * column.sample_bytes) / total * count
            first = min(int(position), count - 1) // workers * workers
            wave = range(first, min(first + workers, count))
            room = (wave.stop - position) / count * total / (batch * column.sample_bytes)
            taken = min(max(1, math.ceil(room)), batches - start)
            for rank, number in enumerate(sorted(wave, key=filled.__getitem__)):
                share = taken // len(wave) + (rank < taken % len(wave))
                if len(rows := column.rows[start * batch : (start + share) * batch]):
                    blocks[number].append((column, rows))
                    filled[number] += len(rows) * column.sample_bytes
                start += share
        before += column.pixel_bytes
    return filter(None, blocks)


def _tile(block: _Block) -> Tile:
    found = [
        Missing(part.cells, part.view, rows)
        for column, block_rows in block
        for part in column.parts
        if len(rows := common_rows(part.rows, block_rows))
    ]
    by_model = grouped(found, lambda part: part.cell.model.key)
    return Tile([part for model in by_model for part in model], is_shared=True)


def _resources(suite: SuitePlan) -> bytes:
    return canonical_json(suite.resources["predict"])


def _image_bytes(suite: ScoredSuite) -> float:
    """About what a decoded sample takes, by a few headers. It is 0 if they are not images."""
    files, sizes = list(suite.files_of(next(iter(suite.views))).values()), []
    for file in files[:: math.ceil(len(files) / _PROBES)]:
        if file.is_image:
            from PIL import Image

            # A worker will say why one cannot be read.
            with suppress(Exception), Image.open(file.path or io.BytesIO(file.read())) as image:
                sizes.append(3 * image.width * image.height)
    return statistics.fmean(sizes) if sizes else 0.0
