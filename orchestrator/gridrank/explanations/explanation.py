"""What an explanation holds. Its JSON document has the same fields.

In every pair, `value` is of the side that is explained, and `against` of the other.
"""

from typing import Any

import msgspec

from gridrank.metric import Direction

LOOSE = "loose"
"""A cause beside TIDE's types: objects are found, and fit worse."""


class _Part(msgspec.Struct, frozen=True, rename="camel"):
    pass


class Change(_Part, frozen=True):
    value: float | None
    against: float | None
    beyond_noise: bool | None
    """None if that was not tested."""

    @property
    def growth(self) -> float:
        return 0.0 if self.value is None or self.against is None else self.value - self.against


class Headline(Change, frozen=True):
    key: str
    direction: Direction

    @property
    def is_worse(self) -> bool:
        """Whether the side that is explained has the worse score."""
        return self.growth < 0 if self.direction == "max" else self.growth > 0


class ClassChange(Change, frozen=True):
    name: str
    share: float | None
    """Of all that the classes lose. None for a class that is not on both sides."""


class Confusion(Change, frozen=True):
    """The share of a class's samples, pixels or objects that become another, or with None, none."""

    truth: str
    predicted: str | None
    unit: str


class Threshold(_Part, frozen=True):
    value: float
    chosen_on: str | None
    """The condition or model on which it has the best F1, or None if it was given."""


class Shift(_Part, frozen=True):
    """The explained side's scores are lower or higher as a whole, which costs no AP."""

    threshold: float
    """What corresponds to the other side's. The errors are counted from it."""
    f1: float


class ErrorType(_Part, frozen=True):
    cost: float | None
    """The AP50 that mending it would gain."""
    against: float | None
    per_object: Change
    """How many there are at the threshold."""


class SizeRecall(Change, frozen=True):
    size: str
    objects: int
    against_objects: int | None


class Focus(Change, frozen=True):
    """The cause's errors on some of the objects, for each of all objects."""

    size: str | None
    name: str | None
    object_share: float
    growth_share: float
    stands_out: bool
    """Whether it has most of the growth, and more than its objects' share beyond noise."""


class Cause(_Part, frozen=True):
    name: str
    share: float
    """About how much of the loss it is, from 0 to 1."""
    beyond_noise: bool


class Detection(_Part, frozen=True):
    threshold: Threshold
    shift: Shift | None
    ap50: Change
    precision: Change
    recall: Change
    f1: Change
    wrong: Change
    """The wrong detections for each image."""
    overlap: Change
    """The mean IoU of the found objects."""
    faint: Change
    """The share of objects that are missed only because their score is under the threshold."""
    sizes: list[SizeRecall]
    causes: list[Cause]
    """The types of error that grew, and `LOOSE`: those beyond noise first, then by their share."""
    focus: list[Focus]

    @property
    def cause(self) -> str | None:
        return next((cause.name for cause in self.causes if cause.beyond_noise), None)


class SampleReport(_Part, frozen=True):
    id: str
    file_name: str | None
    view: str
    """Of a condition's severities, the one at which it is worst."""
    scores: dict[str, Any]
    against_view: str | None = None
    against: dict[str, Any] | None = None
    broken: bool | None = None
    """Whether it is worse than on the other side, if that has it too."""


class Breakage(_Part, frozen=True):
    """Of the samples that both sides have."""

    samples: int
    broken: int
    mended: int
    beyond_noise: bool


class LabelError(_Part, frozen=True):
    id: str
    file_name: str | None
    view: str
    said: str
    agreeing: int
    models: int


class Axis(_Part, frozen=True):
    name: str
    bounds: dict[str, tuple[float, float]]
    """For one that was measured, each condition's lowest and highest value."""


class Explanation(_Part, frozen=True, kw_only=True):
    suite: str
    task: str
    model: str
    model_key: str
    versus: str | None = None
    """If set, this model is explained, and `model` is what it is set against."""
    condition: str
    against: str | None
    axis: Axis | None = None
    sample_count: int
    against_sample_count: int | None
    headline: Headline
    class_measure: str | None
    classes: list[ClassChange]
    confusions: list[Confusion]
    errors: dict[str, ErrorType] | None = None
    detection: Detection | None = None
    breakage: Breakage | None
    samples: list[SampleReport]
    label_errors: list[LabelError] | None = None
    """None if they were not looked for."""
    notes: list[str] = []
