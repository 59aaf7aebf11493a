"""Read the size of an image from its header."""

import os
import warnings
from pathlib import Path

from gridrank.errors import InputError

_SUFFIXES = "avif bmp dng heic heif jp2 jpeg jpg mpo png tif tiff webp"
_PHOTO_SUFFIXES = tuple(f".{suffix}" for suffix in _SUFFIXES.split())
_ORIENTATION, _QUARTER_TURNS = 274, (5, 6, 7, 8)
_TIFF_WIDTH, _TIFF_HEIGHT = 256, 257
_PNG_TAIL_BYTES = 1 << 16


def is_photo(name: str) -> bool:
    return name.lower().endswith(_PHOTO_SUFFIXES)


def upright_size(path: Path) -> tuple[int, int]:
    """The height and width, as the EXIF tag turns the image."""
    from PIL import Image

    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
            width, height = image.size
            # A PNG's own `getexif` decodes the pixels, in case the tag follows them.
            quick = image.format == "PNG" and not _ends_with_exif(path)
            tags = Image.Image.getexif(image) if quick else image.getexif()
            if image.format == "TIFF":  # some versions of Pillow have turned `size` already
                width, height = tags[_TIFF_WIDTH], tags[_TIFF_HEIGHT]
            return (width, height) if tags.get(_ORIENTATION) in _QUARTER_TURNS else (height, width)
    except Exception as error:  # Pillow's plugins raise whatever a damaged header leads to
        cause = getattr(error, "strerror", None) or "not an image that Pillow can read"
        raise InputError(
            f"{path}: {cause}. The labels need the image's size, so restore it or take it out."
        ) from error


def _ends_with_exif(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _PNG_TAIL_BYTES))
        return b"eXIf" in file.read()
