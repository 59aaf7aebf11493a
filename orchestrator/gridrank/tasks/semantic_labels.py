"""What the pixel values of label maps mean, as a suite's options declare it."""

import re
from collections.abc import Iterable
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from gridrank.errors import InputError, some
from gridrank.readers.label_maps import LabelMapError
from gridrank.tasks.classes import ClassesOption, declared_classes
from gridrank.tasks.family import TaskOptions
from gridrank_kernels.semantic import NO_CLASS

VALUES = 1 << 16
_UNKNOWN = -2
_ID = re.compile("0|[1-9][0-9]{0,4}")
_Value = Annotated[int, msgspec.Meta(ge=0, lt=VALUES)]


class SemanticOptions(TaskOptions, frozen=True):
    classes: ClassesOption | None = None
    label_map: dict[_Value, int | str | None] | None = None
    ignore_label: _Value | list[_Value] | None = None
    background: int | str | None = 0


class Legend:
    """Maps pixel values to positions among the classes, or to `NO_CLASS`."""

    def __init__(self, options: SemanticOptions) -> None:
        self.classes = _classes(options.classes)
        self.values = np.array(list(map(int, self.classes)))
        ignored = [] if options.ignore_label is None else np.ravel(options.ignore_label).tolist()
        self._predicted = np.full(VALUES, _UNKNOWN, np.min_scalar_type(-2 - len(self.values)))
        self._predicted[self.values] = np.arange(len(self.values))
        self._mapped = options.label_map is not None
        if options.label_map is None:
            self._predicted[ignored] = NO_CLASS
            self._true = self._predicted
        else:
            # The ground truth has its own values, so its ignored 0 may be a class's id.
            self._predicted[[v for v in ignored if self._predicted[v] == _UNKNOWN]] = NO_CLASS
            self._true = np.full_like(self._predicted, _UNKNOWN)
            for value, target in options.label_map.items():
                skipped = target is None or (target in ignored and str(target) not in self.classes)
                self._true[value] = NO_CLASS if skipped else self._position("label_map", target)
            self._true[ignored] = NO_CLASS
        self.foreground = np.ones(len(self.values), dtype=np.bool_)
        if options.background is not None and (options.background != 0 or "0" in self.classes):
            self.foreground[self._position("background", options.background)] = False

    def true_classes(self, values: NDArray[Any]) -> NDArray[Any]:
        advice = "Add it to label_map" if self._mapped else "Add it to classes"
        return self._look_up(self._true, values, f"{advice}, or declare it as ignore_label.")

    def predicted_classes(self, values: NDArray[Any]) -> NDArray[Any]:
        advice = "Predict class ids" + ": label_map is for the ground truth alone" * self._mapped
        return self._look_up(self._predicted, values, f"{advice}.")

    def _look_up(self, table: NDArray[Any], values: NDArray[Any], advice: str) -> NDArray[Any]:
        positions: NDArray[Any] = table.take(values)
        if positions.min() == _UNKNOWN:
            raise LabelMapError(
                f"holds the value {some(np.unique(values[positions == _UNKNOWN]).tolist())}, and "
                f"the class ids are {_span(self.values.tolist())}. {advice}"
            )
        return positions

    def _position(self, option: str, target: int | str | None) -> int:
        """A class's position, by its id or else by its name."""
        for known in (list(self.classes), list(self.classes.values())):
            if str(target) in known:
                return known.index(str(target))
        raise InputError(
            f"The option {option} names the class {target!r}, and the classes are "
            f"{some(self.classes.items())}. Give a class's id or name."
        )


def _classes(declared: ClassesOption | None) -> dict[str, str]:
    if declared is None:
        raise InputError(
            "The task semantic needs the option classes: their number, their names in the order "
            "of their ids from 0, or a mapping from id to name."
        )
    classes = declared_classes(declared)
    if isinstance(declared, list) and not all(isinstance(name, int) for name in declared):
        classes = {str(position): name for position, name in enumerate(classes)}
    if wrong := [key for key in classes if not _ID.fullmatch(key) or int(key) >= VALUES]:
        raise InputError(
            f"The option classes has the id {some(wrong)}. "
            f"An id is a pixel value, from 0 to {VALUES - 1}."
        )
    return classes


def _span(values: Iterable[int]) -> str:
    ids = sorted(values)
    return f"{ids[0]} to {ids[-1]}" if ids[-1] - ids[0] == len(ids) - 1 else some(ids, 12)
