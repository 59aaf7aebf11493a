"""Find and read depth maps: 16-bit PNGs, or NumPy's arrays."""

import tokenize
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL.PngImagePlugin import PngImageFile

from gridrank.errors import InputError
from gridrank.readers import limits
from gridrank.readers.id_maps import with_red_and_blue_swapped
from gridrank.readers.label_maps import LabelMapError, decode, decode_png, open_png
from gridrank.readers.text import read_bytes
from gridrank.tasks.depth.crops import Size
from gridrank.tasks.frames import files_by_kind

USUAL_SCALES = "256 for KITTI, or 1000 for NYU and other maps in millimetres"
_NO_PICTURE = "Save the depth itself, as a 16-bit PNG or as floats in a .npy file."
_OR_PACKED = " For ground truth that is R + 256 G + 256² B, set the option `packed: true`."


def depth_files(location: Path) -> dict[str, Path]:
    """PNGs beside arrays are pictures of them, or the photos, unless they are further frames."""
    maps, *others = files_by_kind(location, ((".npy",), (".png",)), "PNG or .npy depth maps")
    stems = {name[:-4] for name in maps}
    for name, file in others[0].items() if others else ():
        if name[:-4] not in stems and _is_depth_map(file):
            raise InputError(
                f"{location}: holds arrays, such as {next(iter(maps))}, and 16-bit PNGs of other "
                f"names, such as {name}. Choose one kind, with a glob that ends in *.png or *.npy."
            )
    return maps


def is_png(file: Path) -> bool:
    return file.suffix.lower() == ".png"


def size_of(file: Path, is_packed: bool = False) -> Size:
    """From the header, which also shows a file that is no depth map."""
    if not is_png(file):
        height, width = _mapped(file).shape
        return height, width
    with file.open("rb") as stream:
        image = open_png(stream)
    (_check_packed if is_packed else check_sixteen_bits)(image)
    return image.height, image.width


def stored_values(file: Path, is_packed: bool = False) -> NDArray[Any]:
    if not is_png(file):
        return np.array(_mapped(file))
    size_of(file, is_packed)
    if not is_packed:
        return decode_png(read_bytes(file))
    return with_red_and_blue_swapped(decode(read_bytes(file)).colours())


def _check_packed(image: PngImageFile) -> None:
    if image.mode not in ("RGB", "RGBA"):
        raise LabelMapError("has no colours in which a depth is packed. Drop the option packed.")


def check_sixteen_bits(image: PngImageFile) -> None:
    if image.mode != "I;16":
        found = "has only 8 bits" if image.mode in ("1", "L", "LA") else "is a colour image"
        advice = _NO_PICTURE + _OR_PACKED * (image.mode in ("RGB", "RGBA"))
        raise LabelMapError(f"{found}, so it is at best a picture of depth. {advice}")


def as_map(values: NDArray[Any]) -> NDArray[Any]:
    """Numbers of the shape (height, width), without a first or last axis of 1."""
    if values.dtype.kind not in "fiub":
        raise LabelMapError(f"holds {values.dtype}. Give an array of floats.")
    if values.itemsize == 1:
        raise LabelMapError(f"has only 8 bits, so it is at best a picture of depth. {_NO_PICTURE}")
    plane = values
    while plane.ndim > 2 and 1 in (plane.shape[0], plane.shape[-1]):
        plane = plane[0] if plane.shape[0] == 1 else plane[..., 0]
    if plane.ndim != 2 or not 0 < plane.size <= limits.IMAGE_PIXELS:
        raise LabelMapError(f"has the shape {values.shape}. Give one frame, as (height, width).")
    return plane


def _is_depth_map(file: Path) -> bool:
    try:
        size_of(file)
    except (LabelMapError, OSError):
        return False
    return True


def _mapped(file: Path) -> NDArray[Any]:
    """NumPy maps no pickle, and no file that is shorter than its header claims."""
    try:
        values = np.lib.format.open_memmap(file, "r")
    except (
        ValueError,
        EOFError,
        OverflowError,
        TypeError,
        SyntaxError,
        tokenize.TokenError,
    ) as error:
        raise LabelMapError(
            f"is damaged, or is no plain array ({error}). Save floats with `numpy.save`."
        ) from error
    return as_map(values)
