"""A COCO suite's options, which are also the flags of `gridrank eval`."""

from typing import Annotated, Literal

from msgspec import Meta

from gridrank.readers.coco_json import CategoryId
from gridrank.tasks.family import TaskOptions

BoxFormat = Literal["xywh", "xyxy", "cxcywh"]
CONVERSIONS = ("box_format", "box_units", "category_map")
_Caps = Annotated[list[Annotated[int, Meta(ge=0, lt=2**31)]], Meta(min_length=1)]
_Positive = Annotated[float, Meta(gt=0, le=1e6)]
_Sigmas = Annotated[list[_Positive], Meta(min_length=1)]


class CocoOptions(TaskOptions, frozen=True, kw_only=True):
    parity_mode: Literal["strict", "corrected", "aligned"] = "strict"
    max_dets: _Caps | None = None
    use_cats: bool = True
    # The rest say how predictions are written, and apply on their way into a bundle.
    box_format: BoxFormat | None = None
    box_units: Literal["pixels", "normalized"] = "pixels"
    category_map: dict[CategoryId, CategoryId] | Literal["zero-based", "one-based"] | None = None


class BoundaryOptions(CocoOptions, frozen=True, kw_only=True):
    boundary_ratio: _Positive = 0.02


class KeypointOptions(CocoOptions, frozen=True, kw_only=True):
    sigmas: _Sigmas | dict[CategoryId, _Sigmas] | None = None
