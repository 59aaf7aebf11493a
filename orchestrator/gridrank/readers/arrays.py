"""Helpers for Arrow arrays, which ground truth and bundles share."""

import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gridrank_kernels import Indices


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def list_lengths(array: pa.Array | pa.ChunkedArray) -> Indices:
    """Each list's length, and 0 for a null."""
    return np.asarray(pc.list_value_length(array).fill_null(0), dtype=np.int64)


def list_values(array: pa.Array | pa.ChunkedArray) -> NDArray[Any]:
    """The lists' values, end to end."""
    return np.asarray(pc.list_flatten(array))


def text_array(texts: Sequence[str]) -> pa.Array:
    """As `pa.array`, which would import pandas if it is installed: a fifth of a second."""
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(encoded), buffers)


def flag_array(flags: NDArray[np.bool_]) -> pa.Array:
    """As `text_array`, for booleans."""
    bits = pa.py_buffer(np.packbits(flags, bitorder="little"))
    return pa.Array.from_buffers(pa.bool_(), len(flags), [None, bits])


def composed(texts: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """In Unicode's form NFC, so that an accent is the same however it was typed."""
    if pc.all(pc.string_is_ascii(texts), min_count=0).as_py():
        return texts
    # Arrow's own `utf8_normalize` does not compose in every version.
    return pa.array([t and unicodedata.normalize("NFC", t) for t in texts.to_pylist()], pa.string())


def unusable_rows(array: pa.Array) -> Indices:
    """The rows that hold a null or a non-finite number, at any depth."""
    if array.null_count:
        return np.flatnonzero(array.is_null().to_numpy(zero_copy_only=False))
    if pa.types.is_floating(array.type):
        return np.flatnonzero(~np.isfinite(np.from_dlpack(array)))  # `to_numpy` imports pandas
    if pa.types.is_struct(array.type):
        return np.unique(np.concatenate([unusable_rows(child) for child in array.flatten()]))
    if is_list(array.type) and len(inner := unusable_rows(array.flatten())):
        return np.unique(np.searchsorted(np.cumsum(list_lengths(array)), inner, side="right"))
    return np.empty(0, dtype=np.int64)
