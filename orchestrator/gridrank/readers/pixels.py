"""Decode the images that predictors are given, and find what their files say of the pixels."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridrank.errors import InputError

if TYPE_CHECKING:
    from PIL.ImageFile import ImageFile

IMAGE_SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
SIXTEEN_BITS = 65_535

_ORIENTATION_TAG = 0x0112
_PNG_TAIL_BYTES = 1 << 16
# For each EXIF orientation: whether to swap the axes, and then the step down and across.
_TURNS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}

PixelRange = tuple[float, float]
"""The stored values that become black and white."""


class Depth(NamedTuple):
    """What an image with more than 8 bits holds."""

    kind: str
    least: float
    most: float
    white: int | None
    """If its header states it."""
    plain_range: PixelRange
    """What `decode_image` keeps if it is given no range."""


class ImageFacts(NamedTuple):
    """`size` is the stored height and width. An `orientation` of 1 turns nothing."""

    size: tuple[int, int]
    orientation: int
    depth: Depth | None

    @property
    def turned_size(self) -> tuple[int, int]:
        return self.size[::-1] if self.orientation >= 5 else self.size


def inspect_image(stream: BinaryIO, name: object, with_depth: bool = True) -> ImageFacts:
    """Only for the depth of an image with more than 8 bits is more read than its header."""
    with _opened(stream, name) as image:
        size, depth = (image.height, image.width), None
        if with_depth and _is_deep(image):
            white, values = _stated_white(image), _deep_values(image, stream)
            finite = values[np.isfinite(values)] if values.dtype.kind == "f" else values
            least, most = (finite.min(), finite.max()) if finite.size else (0, 0)
            kind = "16-bit" if values.dtype.itemsize == 2 else values.dtype.name
            plain_white = 255 if image.mode in ("I", "F") else SIXTEEN_BITS
            if white and image.mode == "RGB":
                plain_white = white
            depth = Depth(kind, float(least), float(most), white, (0, plain_white))
        return ImageFacts(size, _orientation(image, stream), depth)


def decode_image(
    data: bytes, name: object, orientation: int = 1, pixel_range: PixelRange | None = None
) -> NDArray[np.uint8]:
    """RGB with the shape (height, width, 3). Without a range, 16 bits lose their lower half."""
    with _opened(stream := io.BytesIO(data), name) as image:
        if pixel_range is None and image.mode.startswith("I;16"):  # Pillow would clip at 255
            pixel_range = 0, SIXTEEN_BITS
        if pixel_range is None:
            pixels = np.array(image if image.mode == "RGB" else image.convert("RGB"))
        else:
            pixels = _eight_bits(_deep_values(image, stream), *pixel_range)
    if orientation in _TURNS:
        swaps, down, across = _TURNS[orientation]
        pixels = np.ascontiguousarray(
            (pixels.swapaxes(0, 1) if swaps else pixels)[::down, ::across]
        )
    return pixels


def _orientation(image: "ImageFile", stream: BinaryIO) -> int:
    """How the image is still to be turned. Pillow turns a TIFF itself."""
    from PIL import Image

    # A PNG's own `getexif` decodes the pixels, in case the tag follows them.
    is_quick = image.format == "PNG"
    if is_quick:
        stream.seek(max(0, stream.seek(0, io.SEEK_END) - _PNG_TAIL_BYTES))
        is_quick = b"eXIf" not in stream.read()
    try:
        tag = (Image.Image.getexif(image) if is_quick else image.getexif()).get(_ORIENTATION_TAG)
    except Exception:  # damaged metadata does not stop anybody from seeing the photo
        return 1
    return int(tag) if tag in _TURNS and image.format != "TIFF" else 1


@contextmanager
def _opened(stream: BinaryIO, name: object) -> Iterator["ImageFile"]:
    from PIL import Image, UnidentifiedImageError

    try:
        with Image.open(stream) as image:
            yield image
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        cause = "unknown format" if isinstance(error, UnidentifiedImageError) else error
        raise InputError(
            f"{name}: not a readable image ({cause}). Replace it, or take it out of the suite."
        ) from error


def raw_mode(image: "ImageFile") -> str:
    """Pillow's name for the layout of the file's pixels, such as `RGB;16B`."""
    arguments = image.tile[0][3] if image.tile else ""
    return str(arguments[0] if isinstance(arguments, tuple) and arguments else arguments)


def _netpbm_white(image: "ImageFile") -> int:
    """The largest value that the header of a PGM or PPM allows."""
    arguments = image.tile[0][3]
    stated = arguments[-1] if isinstance(arguments, tuple) else 0
    return int(stated) or (SIXTEEN_BITS if image.mode == "I" else 255)


def _is_netpbm(image: "ImageFile") -> bool:
    return image.format == "PPM" and image.mode in ("I", "RGB")


def _is_deep(image: "ImageFile") -> bool:
    if _is_netpbm(image):
        return _netpbm_white(image) > 255
    is_deep_colour = image.format in ("PNG", "TIFF") and ";16" in raw_mode(image)
    return image.mode.startswith(("I", "F")) or is_deep_colour


def _stated_white(image: "ImageFile") -> int | None:
    if _is_netpbm(image) and (white := _netpbm_white(image)) < SIXTEEN_BITS:
        return white
    return 4095 if raw_mode(image) == "I;12" else None


def _deep_values(image: "ImageFile", stream: BinaryIO) -> NDArray[Any]:
    """The values as they are stored, with the shape (height, width, 1 or 3)."""
    from PIL import Image

    shape = image.height, image.width, -1
    if _is_netpbm(image):  # Pillow would stretch grey, and keep 8 bits of colour
        codec, _, offset, _ = image.tile[0]
        stream.seek(offset)
        length, body = image.height * image.width * len(image.getbands()), stream.read()
        if codec == "ppm_plain":
            return np.array(body.split()[:length], np.int64).astype(np.uint16).reshape(shape)
        return np.frombuffer(body, ">u2", length).reshape(shape)
    if image.mode.startswith(("I", "F")):
        return np.asarray(image).reshape(shape)
    # Pillow keeps a colour's upper byte. Told the other byte order, it keeps the lower one.
    stored_as, upper = raw_mode(image), np.asarray(image)[..., :3].astype(np.uint16) << 8
    if not stored_as.startswith("RGB"):
        return upper
    order = stored_as[-1].replace("N", sys.byteorder[0].upper())
    swapped = stored_as[:-1] + {"B": "L", "L": "B"}[order]
    with Image.open(stream) as again:
        again.tile = [
            tile._replace(args=(swapped, *tile[3][1:]) if isinstance(tile[3], tuple) else swapped)
            for tile in again.tile
        ]
        whole: NDArray[Any] = upper | np.asarray(again)[..., :3]
    return whole


def _eight_bits(values: NDArray[Any], black: float, white: float) -> NDArray[np.uint8]:
    if values.dtype.itemsize == 2 and (black, white) == (0, SIXTEEN_BITS):
        scaled = values >> 8
    elif values.dtype.kind == "f":
        scaled = np.rint(
            (np.nan_to_num(values.astype(np.float64), nan=black) - black) * 255 / (white - black)
        )
    else:  # every level takes the same number of values, so 12 bits lose their last 4
        scaled = (values.astype(np.float64) - black) * 256 // (white - black + 1)
    levels: NDArray[np.uint8] = scaled.clip(0, 255).astype(np.uint8)
    return levels if levels.shape[2] == 3 else levels.repeat(3, axis=2)
