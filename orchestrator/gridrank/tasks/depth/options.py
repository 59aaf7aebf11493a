"""The options of the task `depth`."""

import math
import sys
from typing import Annotated, Literal

import msgspec

from gridrank.tasks.family import TaskOptions
from gridrank_kernels.depth import Alignment, Protocol

Kind = Literal["depth", "inverse-depth", "relative-inverse-depth"]
"""What predictions hold. The last is known only up to a scale and a shift."""
CropName = Literal["garg", "eigen", "nyu-eigen", "kitti-benchmark"]

_Positive = Annotated[float, msgspec.Meta(gt=0, le=sys.float_info.max)]
_Edges = Annotated[
    list[Annotated[int, msgspec.Meta(ge=0)]], msgspec.Meta(min_length=4, max_length=4)
]


class DepthOptions(TaskOptions, frozen=True):
    scale: _Positive | None = None
    packed: bool = False
    min_depth: _Positive = 1e-3
    max_depth: _Positive | None = None
    crop: CropName | _Edges | None = None
    align: Alignment = "none"
    prediction_scale: _Positive | None = None
    prediction_kind: Kind | None = None

    def __post_init__(self) -> None:
        if self.max_depth and self.max_depth <= self.min_depth:
            raise ValueError("max_depth must be above min_depth")
        if self.align == "inverse-scale-and-shift" and not self.max_depth:
            raise ValueError("a fit in inverse depth may reach infinity, so set max_depth")
        if isinstance(self.crop, list):
            top, bottom, left, right = self.crop
            if top >= bottom or left >= right:
                raise ValueError("crop is empty. Give [top, bottom, left, right], in pixels")

    @property
    def protocol(self) -> Protocol:
        return Protocol(self.min_depth, self.max_depth or math.inf, self.align)
