"""A sample as a predictor receives it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.uint8]
ALL_COLUMNS = "*"


@dataclass(frozen=True)
class Sample:
    """`image` is RGB uint8 of shape (height, width, 3), or None if `path` is no image.

    `fields` holds the sample's further columns in a ground-truth table, never its targets.
    `prepared` is what the predictor's own `prepare_sample` made of it, if it has that method.
    """

    id: str
    path: Path | None
    image: Image | None
    fields: Mapping[str, Any] = field(default_factory=dict)
    prepared: Any = None


class WatchedFields(dict[str, Any]):
    """A sample's further columns, which add to `read` the name of each that is looked at."""

    def __init__(self, fields: Any = (), read: set[str] | None = None) -> None:
        super().__init__(fields)
        self._read = set() if read is None else read  # `dataclasses.asdict` gives only `fields`

    def __getitem__(self, name: str) -> Any:
        self._read.add(name)
        return super().__getitem__(name)

    def get(self, name: str, default: Any = None) -> Any:
        self._read.add(name)
        return super().get(name, default)

    def __iter__(self) -> Iterator[str]:
        # Having this method makes `dict(fields)` and `**fields` use `__getitem__`.
        return super().__iter__()

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def _reads_everything(name: str) -> Callable[..., Any]:
    def method(fields: WatchedFields, *arguments: Any) -> Any:
        fields._read.add(ALL_COLUMNS)
        return getattr(dict, name)(fields, *arguments)

    return method


for _name in ("items", "values", "pop", "popitem", "setdefault", "__repr__", "__eq__", "__ne__"):
    setattr(WatchedFields, _name, _reads_everything(_name))
