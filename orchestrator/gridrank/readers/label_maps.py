"""Read and write label maps: PNGs whose pixel values are ids."""

import io
import struct
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.PngImagePlugin import PngImageFile

from gridrank.readers import limits

_DAMAGE = (OSError, SyntaxError, ValueError, EOFError, struct.error)
_STRETCH = {"L;2": 85, "L;4": 17}
"""Pillow stretches grey values of 2 and 4 bits to 0..255, by these factors."""


class LabelMapError(Exception):
    """Bytes that are no label map. The message goes on from a subject that the caller names."""


def open_png(stream: BinaryIO) -> PngImageFile:
    """Read the header alone. `Image.open` would apply Pillow's own, lower limit on pixels."""
    try:
        image = PngImageFile(stream)
    except _DAMAGE as error:
        advice = "Copy it again, or save it as PNG, which keeps every value."
        raise LabelMapError(f"is not a PNG, or a damaged one ({error}). {advice}") from error
    if image.width * image.height > limits.IMAGE_PIXELS:
        size = f"{image.width}x{image.height}"
        raise LabelMapError(
            f"claims {size} pixels, and the limit is {limits.IMAGE_PIXELS:,}. Tile it."
        )
    return image


def decode_png(data: bytes) -> NDArray[Any]:
    """The stored values as uint8 or uint16, HxW. A palette's colours are not looked at."""
    image = open_png(io.BytesIO(data))
    stored_as = str(image.tile[0][3]) if image.tile else ""
    try:
        values: NDArray[Any] = np.asarray(image)
    except _DAMAGE as error:
        raise LabelMapError(f"is a damaged PNG ({error}). Copy it again.") from error
    if values.ndim == 3:
        colours = values[..., : 3 if values.shape[2] > 2 else 1]
        if ";16" in stored_as or (colours != colours[..., :1]).any():
            raise LabelMapError("is a colour image. Save class ids as a grey or palette PNG.")
        return np.ascontiguousarray(values[..., 0])
    values = values // _STRETCH[stored_as] if stored_as in _STRETCH else values
    return values.astype(np.uint16 if ";16" in stored_as else np.uint8, copy=False)


def encode_png(values: NDArray[Any]) -> bytes:
    """A grey PNG of whole numbers from 0 to 65535, with 8 bits where they suffice."""
    buffer = io.BytesIO()
    image = Image.fromarray(values.astype(np.uint8 if values.max() < 256 else np.uint16))
    image.save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()
