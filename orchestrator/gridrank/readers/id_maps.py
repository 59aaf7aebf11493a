"""Read and write id maps: PNGs in which a pixel's colour is the id R + 256 G + 256² B."""

import io
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from zlib_ng import zlib_ng

from gridrank.readers import label_maps, limits
from gridrank.readers.label_maps import LabelMapError
from gridrank_kernels.panoptic.segments import Ints, Runs

IDS = 1 << 24
HEADER_BYTES = 29

Size = tuple[int, int]
"""Height and width."""

_START = b"\x89PNG\r\n\x1a\n\0\0\0\x0dIHDR"
_CHANNELS = {b"\x08\x02\0\0\0": 3, b"\x08\x06\0\0\0": 4}
"""By the end of the header: RGB and RGBA of 8 bits, not interlaced."""
_BROKEN_STREAM = cast(type[Exception], zlib_ng.error)  # its stubs declare an instance
_AGAIN = "Copy it again, or save it again as PNG."


def size_of(data: bytes) -> Size:
    """From the first `HEADER_BYTES`."""
    if len(data) < HEADER_BYTES or not data.startswith(_START):
        kind = "a JPEG, which changes ids" if data.startswith(b"\xff\xd8") else "not a PNG"
        raise LabelMapError(f"is {kind if data else 'empty'}. {_AGAIN}")
    width, height = struct.unpack_from(">II", data, len(_START))
    if not 0 < width * height <= limits.IMAGE_PIXELS:
        raise LabelMapError(
            f"claims {width}x{height} pixels, and the limit is {limits.IMAGE_PIXELS:,}. Tile it."
        )
    return height, width


def readings(data: bytes, *, compiled: bool) -> Iterator[Runs]:
    """The ids by colour, and then for a grey or palette PNG the values that it stores.

    The `compiled` way is several times as fast, once numba has been loaded.
    """
    (height, width), found = size_of(data), label_maps.checked_rows(data)
    if not found.has_end:
        raise LabelMapError(f"is a damaged PNG (it is cut short). {_AGAIN}")
    if compiled and (channels := _CHANNELS.get(data[24:HEADER_BYTES])):
        from gridrank_kernels.panoptic.scanlines import id_runs

        with suppress(_BROKEN_STREAM):  # Pillow says what is wrong
            packed = b"".join(found.parts)
            rows = zlib_ng.decompressobj().decompress(packed, height * (1 + width * channels))
            if runs := id_runs(rows, height, width, channels):
                yield runs
                return
    image = label_maps.decode(data)
    if image.pixels.dtype != np.uint16:
        runs = Runs.of(image.colours())
        yield runs._replace(values=with_red_and_blue_swapped(runs.values))
    if data[24:HEADER_BYTES] not in _CHANNELS and not image.is_colour:
        yield Runs.of(image.pixels)


def with_red_and_blue_swapped(ids: NDArray[Any]) -> Ints:
    return np.asarray(ids >> 16 | ids & 0xFF00 | (ids & 0xFF) << 16, np.int32)


def encode(ids: NDArray[Any]) -> bytes:
    """An RGB PNG of whole numbers below `IDS`."""
    image = Image.frombytes("RGB", ids.shape[::-1], ids.astype("<u4").tobytes(), "raw", "RGBX")
    image.save(buffer := io.BytesIO(), "PNG", compress_level=2)
    return buffer.getvalue()
