"""Adjust one of transformers' image processors, and find out where it puts an image."""

from typing import Any, NamedTuple

import numpy as np

from gridrank.errors import InputError
from gridrank.predictors.outputs import Size


class Placement(NamedTuple):
    """Where an image lies in the model's input."""

    input_size: Size
    rows: slice
    columns: slice
    patch_offsets: list[list[int]]
    """Of the pieces into which EoMT's processor cuts it, if it does."""

    @property
    def size(self) -> Size:
        return self.rows.stop - self.rows.start, self.columns.stop - self.columns.start


def placement(processor: Any, size: Size) -> Placement:
    """Each processor pads in its own way, and not all give a mask. A white image shows how."""
    from PIL import Image

    white = Image.new("RGB", size[::-1], "white")
    found = processor(white, do_rescale=False, do_normalize=False, return_tensors="pt")
    filled = found["pixel_values"][0, 0].numpy() != 0
    rows, columns = (np.flatnonzero(filled.any(axis)).tolist() for axis in (1, 0))
    offsets = [list(map(int, patch)) for patch in found.get("patch_offsets", ())]
    return Placement(
        filled.shape, slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1), offsets
    )


def without_crop(processor: Any) -> Any:
    """Resize the whole image to the size of the crop, since every pixel is scored."""
    if not getattr(processor, "do_center_crop", False):
        return processor
    settings = processor.to_dict()
    whole = {"do_center_crop": False, "do_resize": True, "size": settings["crop_size"]}
    return type(processor).from_dict(settings | whole)


def with_size(processor: Any, size: int) -> Any:
    """Scale the processor's sizes alike, so that the input's shorter side is `size`."""
    if timm := getattr(processor, "data_config", None):
        channels, *sides = timm["input_size"]
        scaled = [round(side * size / min(sides)) for side in sides]
        return type(processor)(timm | {"input_size": (channels, *scaled)})
    settings = processor.to_dict()
    sizes = {
        name: {key: side for key, side in dict(settings[name]).items() if side}
        for name in ("size", "crop_size", "pad_size")
        if settings.get(name)
    }
    final = sizes.get("crop_size" if settings.get("do_center_crop") else "size")
    if not final:
        raise InputError(f"{type(processor).__name__} has no size to set. Drop `predictor.size`.")
    scale = size / min(final.values())
    for name, sides in sizes.items():
        settings[name] = {key: round(side * scale) for key, side in sides.items()}
    return type(processor).from_dict(settings)
