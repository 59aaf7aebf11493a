"""A panoptic suite's options."""

from typing import Literal

from msgspec import UNSET, UnsetType

from gridrank.readers.coco_json import CategoryId
from gridrank.tasks.coco.options import Names
from gridrank.tasks.family import TaskOptions


class PanopticOptions(TaskOptions, frozen=True, kw_only=True):
    png_folder: str | UnsetType = UNSET
    """Of the ground truth, from the folder of its JSON."""
    trust_segments_info: bool = False
    # These say how predictions number their classes, as they do for detection.
    category_map: dict[CategoryId, CategoryId] | Literal["zero-based", "one-based"] | None = None
    predicted_classes: Names | str | UnsetType = UNSET
