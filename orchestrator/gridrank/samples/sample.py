"""A sample as a predictor receives it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gridrank.errors import InputError

Image = NDArray[np.uint8]


@dataclass(frozen=True)
class Sample:
    """`image` is RGB uint8 of shape (height, width, 3), or None if the file is no image.

    `path` is None for a sample without a file of its own, such as an image in a Parquet shard.
    `fields` holds the sample's further columns in a ground-truth table, never its targets.
    `prepared` is what the predictor's own `prepare_sample` made of it, if it has that method.
    """

    id: str
    path: Path | None
    image: Image | None
    fields: Mapping[str, Any] = field(default_factory=dict)
    prepared: Any = None


class WatchedSample(Sample):
    """Sets an event once anything takes its `fields`.

    The dict itself stays plain: some libraries refuse a subclass, and others read one unseen.
    """

    __slots__ = ("_fields_read",)

    @classmethod
    def of(cls, sample: Sample, fields_read: Event) -> Self:
        watched = cls(**vars(sample))
        object.__setattr__(watched, "_fields_read", fields_read)
        return watched

    def __getattribute__(self, name: str) -> Any:
        # A copy by `dataclasses.replace` has no event. Making it has set the original's.
        if name in ("fields", "__dict__") and hasattr(self, "_fields_read"):
            self._fields_read.set()
        return super().__getattribute__(name)

    def __reduce__(self) -> tuple[Any, ...]:
        return Sample, tuple(vars(self).values())


class ImagelessSample(WatchedSample):
    """Its pixels are in doubt, so it refuses whoever takes its `image`. Its file may be opened."""

    __slots__ = ("_problem",)

    def refusing(self, problem: str) -> Self:
        object.__setattr__(self, "_problem", problem)
        return self

    def __getattribute__(self, name: str) -> Any:
        if name == "image" and hasattr(self, "_problem"):
            raise InputError(self._problem)
        return super().__getattribute__(name)
