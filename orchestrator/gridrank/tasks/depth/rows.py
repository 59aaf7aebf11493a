"""A depth map as a bundle holds it: a PNG, whose values gain `offset` and are divided by `scale`.

A 16-bit grey PNG is kept as it is. Other values become floats of 24 bits, which are the first
three bytes of a big-endian float32, in the channels of an RGB PNG. Unlike a fixed step, they
keep the near pixels of a frame whose sky is a million metres away.
"""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from PIL import Image
from PIL.PngImagePlugin import PngImageFile, PngInfo

from gridrank.readers.label_maps import GREY, LabelMapError, decode, open_png
from gridrank.tasks.depth.crops import Size
from gridrank.tasks.depth.files import check_sixteen_bits
from gridrank_kernels import Floats

Row = Mapping[str, Any]

SCHEMA = pa.schema(
    {"depth": pa.binary(), "scale": pa.float64(), "offset": pa.float64(), "kind": pa.string()}
)
OPTIONAL_COLUMNS = frozenset({"offset", "kind"})
_MARK = ("Encoding", "float24")
"""A text in the PNG, which tells it from a picture in colour."""
_LARGEST = 1e38


def encoded(values: NDArray[Any]) -> dict[str, Any]:
    """The columns `depth` and `offset`, for numbers of the shape (height, width)."""
    low, high = float(values.min()), float(values.max())
    if not -_LARGEST < low <= high < _LARGEST:
        raise _not_finite(values)
    # Relative depth may vary little beside its shift, which would use up the digits.
    nearest = low if low > 0 else high
    offset = nearest if high - low < abs(nearest) else 0.0
    bits = (values.astype(np.float64) - offset).astype(np.float32, order="C").view(np.uint32)
    rounded = (bits + np.uint32(0x80)).astype(">u4").view(np.uint8).reshape(*values.shape, 4)
    buffer, texts = io.BytesIO(), PngInfo()
    texts.add_text(*_MARK)
    Image.fromarray(rounded[..., :3]).save(buffer, "PNG", compress_level=1, pnginfo=texts)
    return {"depth": buffer.getvalue(), "offset": offset}


def size_of(row: Row) -> Size:
    image = _opened(row)
    return image.height, image.width


def kind_of(row: Row) -> str:
    return str(row.get("kind", "depth"))


def values_of(row: Row) -> Floats:
    """The map in a row of a bundle. It is in metres if the row's `kind` is `depth`."""
    holds_floats, image = _opened(row).mode == "RGB", decode(row["depth"])
    stored = image.pixels
    if holds_floats:
        bits = stored if image.is_colour else stored * np.uint32(GREY)
        stored = (bits << 8).view(np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        values: Floats = (stored.astype(np.float64) + row.get("offset", 0.0)) / row["scale"]
    if not np.abs(values).max() <= _LARGEST * 10:
        raise _not_finite(values)
    return values


def _opened(row: Row) -> PngImageFile:
    image = open_png(io.BytesIO(row["depth"]))
    if image.mode != "RGB" or _MARK not in image.info.items():
        check_sixteen_bits(image)
    return image


def _not_finite(values: NDArray[Any]) -> LabelMapError:
    wrong = np.argwhere(~(np.abs(values.astype(np.float64)) < _LARGEST))
    row, column = wrong[0]
    return LabelMapError(
        f"is NaN or infinite at {len(wrong):,} of its pixels, first in row {row} and column "
        f"{column}. Has the model diverged? If that marks the sky, give a large depth instead."
    )
