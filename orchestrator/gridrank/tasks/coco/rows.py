"""A bundle's rows, each a list of detections, as flat arrays. Neither way copies the values."""

from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gridrank.tasks.family import RowError
from gridrank_kernels import Floats, Indices
from gridrank_kernels.coco.columns import Encoded, Flags, starts_of

BOXES = pa.field("boxes_xywh", pa.list_(pa.list_(pa.float64(), 4)))
SCORES = pa.field("scores", pa.list_(pa.float64()))
LABELS = pa.field("labels", pa.list_(pa.int64()))
MASKS = pa.field("masks", pa.list_(pa.string()))
MASK_SIZE = pa.field("mask_size", pa.list_(pa.int64(), 2))

NO_BOXES = np.empty((0, 4))

_Number = TypeVar("_Number", bound=np.generic)


def keypoints_field(keypoints: int) -> pa.Field:
    return pa.field("keypoints", pa.list_(pa.list_(pa.float64(), 3 * keypoints)))


@dataclass(frozen=True)
class Rows:
    """`starts` cuts the detections into rows. `boxes` are those of the rows that are `boxed`."""

    starts: Indices
    labels: Indices
    scores: Floats
    boxed: Flags
    boxes: Floats
    points: Floats | None = None
    masks: Encoded | None = None

    def each(self, per_row: NDArray[Any]) -> NDArray[Any]:
        """A value for each row, as one for each detection."""
        return np.repeat(per_row, np.diff(self.starts), axis=0)

    def box_areas(self, otherwise: Floats | None = None) -> Floats:
        """Each detection's box area, or its entry in `otherwise` if it has no box."""
        with np.errstate(over="ignore"):
            areas: Floats = self.boxes[:, 2] * self.boxes[:, 3]
        if otherwise is None:
            return areas
        mixed = otherwise.copy()
        mixed[self.each(self.boxed)] = areas
        return mixed

    def only(self, kept: Flags) -> "Rows":
        chosen = np.flatnonzero(kept)
        return Rows(
            starts=np.searchsorted(chosen, self.starts),
            labels=self.labels[chosen],
            scores=self.scores[chosen],
            boxed=self.boxed,
            boxes=self.boxes[kept[self.each(self.boxed)]],
            points=None if self.points is None else self.points[chosen],
            masks=None if self.masks is None else take_masks(self.masks, chosen),
        )

    def error(self, problem: str, detections: Indices) -> RowError:
        return RowError(problem, np.unique(np.searchsorted(self.starts, detections, "right") - 1))


def to_table(rows: Rows, schema: pa.Schema, sizes: Indices) -> pa.Table:
    """`sizes` is the height and width of each row's image."""
    box_starts = starts_of(np.diff(rows.starts) * rows.boxed)
    columns = {
        BOXES.name: _lists(box_starts, _array(rows.boxes)),
        SCORES.name: _lists(rows.starts, _array(rows.scores)),
        LABELS.name: _lists(rows.starts, _array(rows.labels)),
    }
    if rows.points is not None:
        columns["keypoints"] = _lists(rows.starts, _array(rows.points))
    if rows.masks is not None:
        columns[MASKS.name] = _lists(rows.starts, _strings(rows.masks).cast(pa.string()))
        columns[MASK_SIZE.name] = _array(sizes)
    return pa.Table.from_arrays([columns[name] for name in schema.names], schema=schema)


def from_table(table: pa.Table) -> Rows:
    """The arrays of a conformed table, or a `RowError` if a row's lists differ in length."""
    lists = {name: _whole(table[name]) for name in table.column_names if name != MASK_SIZE.name}
    lengths = {name: np.diff(_values(column.offsets, np.int32)) for name, column in lists.items()}
    expected = lengths[SCORES.name]
    for name, sizes in lengths.items():
        optional = name == BOXES.name and lists.keys() & {MASKS.name, "keypoints"}
        if len(bad := np.flatnonzero((sizes != expected) & ((sizes > 0) | (not optional)))):
            raise RowError(
                f"{name} has {sizes[bad[0]]} entries, and scores has {expected[bad[0]]}. "
                "Give each list one entry per detection.",
                bad,
            )
    flat = {name: column.flatten() for name, column in lists.items()}
    return Rows(
        starts=starts_of(expected),
        labels=_values(flat[LABELS.name], np.int64),
        scores=_values(flat[SCORES.name], np.float64),
        boxed=lengths.get(BOXES.name, 0 * expected) == expected,
        boxes=_matrix(flat[BOXES.name], np.float64) if BOXES.name in flat else NO_BOXES,
        points=_matrix(flat["keypoints"], np.float64) if "keypoints" in flat else None,
        masks=_encoded(flat[MASKS.name], np.int32) if MASKS.name in flat else None,
    )


def mask_sizes(table: pa.Table) -> Indices | None:
    if MASK_SIZE.name not in table.column_names:
        return None
    return _matrix(_whole(table[MASK_SIZE.name]), np.int64)


def take_masks(masks: Encoded, chosen: Indices) -> Encoded:
    return _encoded(_strings(masks).take(_array(chosen)), np.int64)


def mask_texts(masks: Encoded) -> list[str]:
    return list(_strings(masks).to_pylist())


# Buffers are handed over directly: `pa.array` would import pandas, a fifth of a second.
def _array(values: NDArray[Any]) -> pa.Array:
    flat = np.ascontiguousarray(values).reshape(-1)
    kind = pa.from_numpy_dtype(flat.dtype)
    array = pa.Array.from_buffers(kind, len(flat), [None, pa.py_buffer(flat)])
    return array if values.ndim == 1 else pa.FixedSizeListArray.from_arrays(array, values.shape[1])


def _lists(starts: Indices, values: pa.Array) -> pa.Array:
    offsets = [None, pa.py_buffer(starts.astype(np.int32))]
    return pa.Array.from_buffers(pa.list_(values.type), len(starts) - 1, offsets, children=[values])


def _strings(masks: Encoded) -> pa.Array:
    buffers = [None, *map(pa.py_buffer, masks)]
    return pa.Array.from_buffers(pa.large_string(), len(masks.starts) - 1, buffers)


def _whole(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _view(buffer: pa.Buffer, kind: type[_Number], first: int, count: int) -> NDArray[_Number]:
    """A read-only array on the buffer. For a writable one, numba would compile loops again."""
    view = np.frombuffer(buffer if count else b"", kind, count, count and first * kind().itemsize)
    view.flags.writeable = False
    return view


def _values(array: pa.Array, kind: type[_Number]) -> NDArray[_Number]:
    return _view(array.buffers()[1], kind, array.offset, len(array))


def _matrix(array: pa.Array, kind: type[_Number]) -> NDArray[_Number]:
    return _values(array.flatten(), kind).reshape(-1, array.type.list_size)


def _encoded(strings: pa.Array, offset: type[np.integer[Any]]) -> Encoded:
    if len(strings) == 0:
        return Encoded(np.zeros(1, np.int64), _view(None, np.uint8, 0, 0))
    _, offsets, text = strings.buffers()
    starts = _view(offsets, offset, strings.offset, len(strings) + 1).astype(np.int64)
    return Encoded(starts - starts[0], _view(text, np.uint8, starts[0], starts[-1] - starts[0]))
