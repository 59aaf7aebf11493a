"""Read the size of an image from its header."""

import warnings
from pathlib import Path

from gridrank.errors import InputError
from gridrank.readers.pixels import inspect_image

_SUFFIXES = "avif bmp dng heic heif jp2 jpeg jpg mpo png tif tiff webp"
_PHOTO_SUFFIXES = tuple(f".{suffix}" for suffix in _SUFFIXES.split())


def is_photo(name: str) -> bool:
    return name.lower().endswith(_PHOTO_SUFFIXES)


def upright_size(path: Path) -> tuple[int, int]:
    """The height and width, as the EXIF tag turns the image."""
    try:
        with warnings.catch_warnings(action="ignore"), path.open("rb") as stream:
            return inspect_image(stream, path, with_depth=False).turned_size
    except Exception as error:  # Pillow's plugins raise whatever a damaged header leads to
        cause = getattr(error, "strerror", None) or "not an image that Pillow can read"
        raise InputError(
            f"{path}: {cause}. The labels need the image's size, so restore it or take it out."
        ) from error
