"""The options of the task `semantic`."""

from typing import Annotated, Literal

import msgspec
from msgspec import UNSET, UnsetType

from gridrank.tasks.classes import ClassesOption
from gridrank.tasks.family import TaskOptions

VALUES = 1 << 16
"""How many pixel values there are."""

_Value = Annotated[int, msgspec.Meta(ge=0, lt=VALUES)]
Target = int | str | None
"""A class's id or name, or None for no class."""
_SOME = msgspec.Meta(min_length=1)
Colours = Annotated[list[str | list[int]], _SOME] | Annotated[dict[str, Target | list[int]], _SOME]
ReadingName = Literal[
    "class-ids", "as-labels", "plus-one", "minus-one", "zero-based", "label-ids", "mask", "colors"
]


class SemanticOptions(TaskOptions, frozen=True):
    classes: ClassesOption | None = None
    label_map: dict[_Value, Target] | None = None
    ignore_label: _Value | list[_Value] | None = None
    background: Target = 0
    # Keys hold the options, and leave out those that are unset.
    format: str | UnsetType = UNSET
    reduce_zero_label: bool | UnsetType = UNSET
    threshold: Annotated[int, msgspec.Meta(ge=1, lt=VALUES)] | UnsetType = UNSET
    colors: Colours | Literal["ignore"] | UnsetType = UNSET
    label_column: str | UnsetType = UNSET
    image_column: str | UnsetType = UNSET
    prediction_map: ReadingName | dict[_Value, Target] | UnsetType | None = UNSET

    def __post_init__(self) -> None:
        if self.prediction_map is None:  # how an entry of `models` takes back the suite's
            msgspec.structs.force_setattr(self, "prediction_map", UNSET)
