"""A COCO suite's options, which are also the flags of `gridrank eval`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, UnsetType

from gridrank.errors import InputError
from gridrank.readers.coco_json import CategoryId
from gridrank.readers.label_lists import read_names
from gridrank.tasks.family import TaskOptions

BoxFormat = Literal["xywh", "xyxy", "cxcywh"]
CONVERSIONS = ("box_format", "box_units", "category_map", "predicted_classes", "score_column")
NAME_LISTS = ("classes", "predicted_classes")
_Caps = Annotated[list[Annotated[int, Meta(ge=0, lt=2**31)]], Meta(min_length=1)]
_Positive = Annotated[float, Meta(gt=0, le=1e6)]
_Sigmas = Annotated[list[_Positive], Meta(min_length=1)]
Names = (
    Annotated[list[str | int], Meta(min_length=1)]
    | Annotated[dict[CategoryId, str | int], Meta(min_length=1)]
)


# Keys hold the options, so one that stored results lack is UNSET by default, and is left out.
class CocoOptions(TaskOptions, frozen=True, kw_only=True):
    parity_mode: Literal["strict", "corrected", "aligned"] = "strict"
    max_dets: _Caps | None = None
    use_cats: bool = True
    rules: Literal["auto", "coco", "lvis"] | UnsetType = UNSET
    score_threshold: Annotated[float, Meta(ge=-1e300, le=1e300)] | UnsetType = UNSET
    # These say how the ground truth is written.
    format: Literal["coco", "yolo", "voc", "bdd100k"] | UnsetType = UNSET
    split: str | UnsetType = UNSET
    classes: Names | str | UnsetType = UNSET
    first_pixel: Literal[0, 1] | UnsetType = UNSET
    label_box_format: BoxFormat | UnsetType = UNSET
    image_column: str | UnsetType = UNSET
    crowds_as_objects: bool | UnsetType = UNSET
    object_area: Literal["mask", "box", "crowdpose"] | UnsetType = UNSET
    # The rest say how predictions are written, and apply on their way into a bundle.
    box_format: BoxFormat | None = None
    box_units: Literal["pixels", "normalized"] = "pixels"
    category_map: dict[CategoryId, CategoryId] | Literal["zero-based", "one-based"] | None = None
    predicted_classes: Names | str | UnsetType = UNSET
    score_column: Literal["last", "second"] | UnsetType = UNSET


class BoundaryOptions(CocoOptions, frozen=True, kw_only=True):
    boundary_ratio: _Positive = 0.02


class KeypointOptions(CocoOptions, frozen=True, kw_only=True):
    sigmas: _Sigmas | dict[CategoryId, _Sigmas] | None = None


def with_names_read(options: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Options in which a file of class names has become its names, so that keys hold no path."""
    read = dict(options)
    for key in NAME_LISTS:
        if isinstance(file := options.get(key), str | os.PathLike):
            try:
                read[key] = read_names(folder / os.path.expanduser(file))
            except InputError as error:
                raise InputError(f"options.{key}: {error}") from error
    return read


def numbered(names: Names | str | UnsetType, first: int = 0) -> dict[int, str] | None:
    """The names by number. A list counts from `first`, and a file has been read by now."""
    if isinstance(names, str | UnsetType):
        return None
    pairs = names.items() if isinstance(names, dict) else enumerate(names, first)
    return {number: str(name) for number, name in pairs}
