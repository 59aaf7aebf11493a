"""Read and write label maps: PNGs whose pixel values are ids."""

import io
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, PngImagePlugin

from gridrank.readers import limits

HEADER_BYTES = 26
_START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_GREY = 0


class LabelMapError(Exception):
    """Bytes that are no label map. The message goes on from a subject that the caller names."""


def png_shape(data: bytes) -> tuple[int, int]:
    """Height and width, from the first `HEADER_BYTES` alone."""
    if len(data) < HEADER_BYTES or not data.startswith(_START):
        raise LabelMapError("is not a PNG. Save label maps as PNG, which keeps every value.")
    width, height = struct.unpack_from(">II", data, len(_START))
    if not 0 < width * height <= limits.IMAGE_PIXELS:
        raise LabelMapError(
            f"claims {width}x{height} pixels, and the limit is {limits.IMAGE_PIXELS:,}. Tile it."
        )
    return height, width


def decode_png(data: bytes) -> NDArray[Any]:
    """The stored values as uint8 or uint16, HxW. A palette's colours are not looked at."""
    shape = png_shape(data)
    depth, colour = data[24], data[25]
    try:
        # `Image.open` would apply Pillow's own, lower limit on pixels.
        with PngImagePlugin.PngImageFile(io.BytesIO(data)) as image:
            if image.size != shape[::-1]:
                raise ValueError("it has two headers")
            values: NDArray[Any] = np.asarray(image)
    except (OSError, SyntaxError, ValueError, EOFError, struct.error) as error:
        raise LabelMapError(f"is a damaged PNG ({error}). Copy it again.") from error
    if values.ndim == 3:
        colours = values[..., : 3 if values.shape[2] > 2 else 1]
        if depth > 8 or (colours != colours[..., :1]).any():
            raise LabelMapError("is a colour image. Save class ids as a grey or palette PNG.")
        return np.ascontiguousarray(values[..., 0])
    if colour == _GREY and depth in (2, 4):  # Pillow stretches these to 0..255
        values = values // (85 if depth == 2 else 17)
    return values.astype(np.uint16 if depth == 16 else np.uint8, copy=False)


def encode_png(values: NDArray[Any]) -> bytes:
    """A grey PNG of whole numbers from 0 to 65535, with 8 bits where they suffice."""
    buffer = io.BytesIO()
    image = Image.fromarray(values.astype(np.uint8 if values.max() < 256 else np.uint16))
    image.save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()
