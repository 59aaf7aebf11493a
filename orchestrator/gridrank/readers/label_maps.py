"""Read and write label maps: images whose pixels stand for classes."""

import io
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile
from PIL.PngImagePlugin import PngImageFile

from gridrank.readers import limits
from gridrank.readers.pixels import raw_mode
from gridrank.readers.png_chunks import ImageData, image_data

SUFFIXES = ((".png",), (".tif", ".tiff", ".bmp", ".gif"), (".jpg", ".jpeg"))
"""The kinds of file, from the likeliest to hold labels to the likeliest to be a photo."""
GREY = 0x010101
"""A colour is the number 0xRRGGBB, so a grey one is its level times this."""

Palette = tuple[int, ...]

_PNG = b"\x89PNG"
_OTHER_FORMATS = ("TIFF", "BMP", "GIF", "JPEG")
_DAMAGE = (
    OSError,
    SyntaxError,
    ValueError,
    EOFError,
    TypeError,
    LookupError,
    OverflowError,
    struct.error,
)
_STRETCH = {"L;2": 85, "L;4": 17}
"""Pillow stretches grey values of 2 and 4 bits to 0..255, by these factors."""
_PNG_COLOUR_TYPE, _PNG_WITH_PALETTE = 25, b"\x03"


class LabelMapError(Exception):
    """Bytes that are no label map. The message goes on from a subject that the caller names."""


@dataclass(frozen=True)
class LabelMap:
    pixels: NDArray[Any]
    """The stored values as uint8 or uint16, HxW. For a colour image, its colours as uint32."""
    palette: Palette = ()
    is_jpeg: bool = False
    is_one_bit: bool = False
    """A grey PNG of one bit, whose 1 is white."""

    @property
    def is_colour(self) -> bool:
        return bool(self.pixels.dtype == np.uint32)

    def values(self) -> NDArray[Any]:
        """The stored values. A palette's colours are not looked at."""
        if self.is_colour:
            raise LabelMapError("is a colour image. Save class ids as a grey or palette PNG.")
        return self.pixels

    def colours(self) -> NDArray[np.uint32]:
        if self.palette:
            return self._palette_colours().take(self.pixels)
        if self.pixels.dtype == np.uint16:
            raise LabelMapError("has values of over 8 bits, which are no colours.")
        return self.pixels if self.is_colour else self.pixels * np.uint32(GREY)

    def levels(self) -> NDArray[Any]:
        """How bright each pixel looks. JPEG tints a grey mask, so green stands for all three."""
        if self.palette or self.is_colour:
            return (self.colours() >> 8).astype(np.uint8)
        return self.pixels

    def used_values(self) -> list[int]:
        return distinct(self.values())

    def used_palette(self) -> dict[int, int]:
        """The colour of each index that some pixel has."""
        colours = self._palette_colours()
        return {index: int(colours[index]) for index in self.used_values()} if self.palette else {}

    def _palette_colours(self) -> NDArray[np.uint32]:
        return np.array([*self.palette, *[0] * (256 - len(self.palette))], np.uint32)


def distinct(pixels: NDArray[Any]) -> list[int]:
    """The sorted values. Label maps are mostly long runs, so only each run's first is sorted."""
    flat = pixels.ravel()
    starts = np.append(flat[:1], flat[1:][flat[1:] != flat[:-1]])
    return list(np.unique(starts).tolist())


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


def is_png(data: bytes) -> bool:
    return data.startswith(_PNG)


def size_of(file: Path) -> tuple[int, int]:
    """The width and height, from the header."""
    with file.open("rb") as stream:
        return _open(stream).size


def palette_of(file: Path) -> Palette:
    """The palette, from the header. It is empty if the file has none, or cannot be read."""
    try:
        with file.open("rb") as stream:
            start = stream.read(_PNG_COLOUR_TYPE + 1)
            # This is asked of every file, and Pillow would take ten times as long to say no.
            if is_png(start) and not start.endswith(_PNG_WITH_PALETTE):
                return ()
            stream.seek(0)
            return _palette(_open(stream))
    except (LabelMapError, OSError):
        return ()


def decode(data: bytes) -> LabelMap:
    image = _open(io.BytesIO(data))
    if is_png(data):
        checked_rows(data)
    return _decode(image)


def decode_png(data: bytes) -> NDArray[Any]:
    """The stored values of a PNG, as a bundle holds them."""
    image = open_png(io.BytesIO(data))
    checked_rows(data)
    return _decode(image).values()


def checked_rows(png: bytes) -> ImageData:
    """One wrong bit can change most pixels of a PNG that still decodes."""
    if not (found := image_data(png)).is_intact:
        raise LabelMapError("is a damaged PNG (a checksum is wrong). Copy it again.")
    return found


def encode_png(values: NDArray[Any]) -> bytes:
    """A grey PNG of whole numbers from 0 to 65535, with 8 bits where they suffice."""
    buffer = io.BytesIO()
    image = Image.fromarray(values.astype(np.uint8 if values.max() < 256 else np.uint16))
    image.save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def _open(stream: BinaryIO) -> ImageFile.ImageFile:
    start = stream.read(len(_PNG))
    stream.seek(0)
    if is_png(start):
        return open_png(stream)
    try:
        image = Image.open(stream, formats=_OTHER_FORMATS)
        is_stack = _has_a_second_page(image)
    except Image.DecompressionBombError as error:
        raise LabelMapError("claims too many pixels. Tile it, or save it as PNG.") from error
    except _DAMAGE as error:
        raise LabelMapError(
            "is not a PNG, or is damaged, or is a TIFF of a kind that Pillow cannot read, as with "
            "64 bits. Copy it again, or save it as an 8-bit or 16-bit PNG."
        ) from error
    if is_stack:
        raise LabelMapError("has several pages. Save one map of class ids in each file.")
    # Pillow swaps the bytes of these twice, and so gives other values.
    if start[:2] == b"MM" and image.mode in ("I", "F") and image.info.get("compression") != "raw":
        raise LabelMapError(
            "is a compressed big-endian TIFF of signed numbers. Save it uncompressed, or as PNG."
        )
    return image


def _has_a_second_page(image: Image.Image) -> bool:
    """A smaller page is only a preview of the first."""
    if not getattr(image, "is_animated", False):
        return False
    size = image.size
    image.seek(1)
    second = image.size
    image.seek(0)
    return second == size


def _palette(image: Image.Image) -> Palette:
    if image.mode not in ("P", "PA") or image.palette is None:
        return ()
    # `getpalette` of the image itself would decode its pixels.
    swatch = Image.new("P", (1, 1))
    try:
        mode, data = image.palette.getdata()
        swatch.putpalette(data, mode)
        return tuple(_packed(np.array(swatch.getpalette(), np.uint8).reshape(-1, 3)).tolist())
    except _DAMAGE as error:
        raise LabelMapError(f"has a damaged palette ({error}). Copy it again.") from error


def _decode(image: ImageFile.ImageFile) -> LabelMap:
    stored_as, palette = raw_mode(image), _palette(image)
    try:
        values: NDArray[Any] = np.asarray(image)
    except _DAMAGE as error:
        raise LabelMapError(f"is a damaged {image.format} ({error}). Copy it again.") from error
    if values.ndim == 3:
        if ";16" in stored_as or image.mode not in ("RGB", "RGBA", "LA", "PA"):
            raise LabelMapError("is a colour image that is not 8-bit RGB. Save it as grey or RGB.")
        return LabelMap(_one_channel(values), palette, image.format == "JPEG")
    if image.format == "TIFF" and image.mode in ("1", "L") and "I" in stored_as:
        values = ~values  # Pillow inverts a file in which 0 is white, but ids are not shades
    values = values // _STRETCH[stored_as[:3]] if stored_as[:3] in _STRETCH else values
    values = _sixteen_bits(values) if values.itemsize > 1 else values.astype(np.uint8, copy=False)
    is_one_bit = image.format == "PNG" and image.mode == "1"
    return LabelMap(values, palette, image.format == "JPEG", is_one_bit)


def _one_channel(channels: NDArray[Any]) -> NDArray[Any]:
    """The values of a grey image, or else its colours."""
    colours = channels[..., : 3 if channels.shape[2] > 2 else 1]
    has_alpha = channels.shape[2] in (2, 4)
    if has_alpha and np.ptp(channels[..., -1]) and (colours == colours[0, 0]).all():
        raise LabelMapError("is of one colour, with its shapes in the alpha channel. Save that.")
    if (colours != colours[..., :1]).any():
        return _packed(colours)
    return np.ascontiguousarray(channels[..., 0])


def _packed(rgb: NDArray[Any]) -> NDArray[np.uint32]:
    red, green, blue = (rgb[..., channel].astype(np.uint32) for channel in range(3))
    return np.asarray(red << 16 | green << 8 | blue, np.uint32)


def _sixteen_bits(values: NDArray[Any]) -> NDArray[np.uint16]:
    """A negative value, which marks pixels without data, is counted down from 65536."""
    low, high = values.min(), values.max()
    whole = values.dtype.kind != "f" or (values == np.floor(values)).all()
    if not (whole and float(low) >= -(1 << 15) and float(high) < 1 << 16):
        raise LabelMapError(
            f"has values from {low} to {high}. Save class ids, as whole numbers up to 65535."
        )
    return (values.astype(np.int32) if values.dtype.kind == "f" else values).astype(np.uint16)
