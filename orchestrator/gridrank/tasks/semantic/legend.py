"""What the pixel values of label maps mean, as a suite's options and its format declare it."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
from msgspec import UNSET
from numpy.typing import NDArray

from gridrank.errors import InputError, some
from gridrank.readers.label_maps import LabelMap, Palette, distinct
from gridrank.tasks.classes import ClassesOption, declared_classes
from gridrank.tasks.semantic.colours import (
    declared_colours,
    grey_levels,
    is_black_and_white,
    is_grey,
)
from gridrank.tasks.semantic.options import VALUES, ReadingName, SemanticOptions, Target
from gridrank.tasks.semantic.presets import VOID, Preset
from gridrank_kernels.semantic import NO_CLASS

Table = NDArray[Any]
"""For each pixel value, its position among the classes, `NO_CLASS` or `UNKNOWN`."""
UNKNOWN = -2
MISS = VALUES - 1
"""How a bundle holds a prediction of no class, whichever values the suite ignores."""

_ID = re.compile("0|[1-9][0-9]{0,4}")
_HALF_BRIGHT = 128


class Legend:
    """`preset` must have the suite's classes. `has_label_ids` says that its files need its map."""

    def __init__(
        self, options: SemanticOptions, preset: Preset | None, has_label_ids: bool
    ) -> None:
        _check_one_reading(options)
        self.options, self.preset = options, preset
        self.classes = classes_of(options.classes)
        self.values = np.array(list(map(int, self.classes)))
        self.is_binary = len(self.values) == 2
        ignored = options.ignore_label
        self.ignored: list[int] = [] if ignored is None else np.ravel(ignored).tolist()

        renumbered = has_label_ids or options.reduce_zero_label or options.label_map is not None
        # Renumbered labels have values of their own, so their ignored 0 may be a class's id.
        missed = [v for v in self.ignored if not renumbered or str(v) not in self.classes]
        self.predicted = self._table(dict.fromkeys([MISS, *[VOID] * bool(preset)], NO_CLASS))
        """The table for class ids, which is what a bundle holds."""
        self.predicted[self.values] = np.arange(len(self.values))
        self.predicted[missed] = NO_CLASS
        self.true = self._true_table(has_label_ids)
        self.true[self.ignored] = NO_CLASS

        self.colours: dict[int, int] = {}
        """As a table, for the colours that the options or the preset give."""
        if isinstance(options.colors, list | dict):
            for colour, target in declared_colours(options.colors, list(self.classes)):
                position = self._target("colors", target)
                skipped = position == NO_CLASS or self.values[position] in self.ignored
                self.colours[colour] = NO_CLASS if skipped else position
        elif preset and preset.colours and options.colors is UNSET:
            self.colours = _with_no_class(preset.colours)

        self.foreground = np.ones(len(self.values), dtype=np.bool_)
        if options.background is not None and (options.background != 0 or "0" in self.classes):
            self.foreground[self._position("background", options.background)] = False

    def reading(self, name: ReadingName | Mapping[int, Target]) -> Table:
        """The table for predictions that are numbered as `prediction_map` says."""
        if not isinstance(name, str):
            return self._with_changes("prediction_map", self.predicted, name)
        if name in ("class-ids", "colors"):
            return self.predicted
        if (table := self.readings().get(name)) is None:
            needs = "two classes" if name == "mask" else "the `format` cityscapes or ade20k"
            raise InputError(f"The option prediction_map is {name}, which needs {needs}.")
        return table

    def readings(self) -> dict[ReadingName, Table]:
        """Every numbering of predictions that has a name, the likelier first."""
        tables: dict[ReadingName, Table] = {"class-ids": self.predicted}
        if self.is_binary:
            tables["mask"] = self._mask(self.options.threshold or _HALF_BRIGHT)
        if self.preset and self.preset.label_ids:
            tables["label-ids"] = self._table(_with_no_class(self.preset.label_ids))
        counted = self._table(dict(enumerate(range(len(self.values)))))
        if np.ptp(self.values) >= len(self.values):  # ids with gaps are seldom just shifted
            tables["zero-based"] = counted
        tables["minus-one"], tables["plus-one"] = self._shifted(-1), self._shifted(1)
        tables["zero-based"] = counted
        for table in list(tables.values())[1:]:
            table[(table == UNKNOWN) & self._void()] = NO_CLASS
        return tables | {"as-labels": self.true}

    def class_ids(self, positions: NDArray[Any]) -> NDArray[np.uint16]:
        """The values that a bundle holds for these positions. `NO_CLASS` takes the last."""
        return np.array([*self.values, MISS], np.uint16).take(positions)

    def holds_levels(self, palettes: Collection[Palette], table: Table) -> bool:
        """Whether a folder's palettes list its grey values, as a PNG optimiser leaves them."""
        if self.options.colors == "ignore" or not all(map(is_grey, palettes)):
            return False
        if self.is_binary and is_black_and_white(palettes) and table[255] < 0:
            return False  # they show the two classes
        # Black also fills up a palette.
        levels = {level for palette in palettes for level in grey_levels(palette)} - {0}
        return bool(levels) and not unknown_among(levels, table)

    def ids_or_mask(self, values: NDArray[Any], mask: Table) -> Table:
        """The table for one map among masks. The threshold would erase a map of 0 and 1."""
        found = {*distinct(values)} - {*self.ignored}
        is_dark = 0 < max(found, default=0) < (self.options.threshold or _HALF_BRIGHT)
        return self.predicted if is_dark and found <= {0, 1, *self.values.tolist()} else mask

    def span(self) -> str:
        """The class ids, for a message."""
        ids = sorted(self.values.tolist())
        return f"{ids[0]} to {ids[-1]}" if ids[-1] - ids[0] == len(ids) - 1 else some(ids, 12)

    def _true_table(self, has_label_ids: bool) -> Table:
        options = self.options
        if options.threshold:
            if not self.is_binary:
                raise InputError("The option threshold is for two classes. Declare two.")
            return self._mask(options.threshold, as_labels=False)
        if options.reduce_zero_label:
            table = self._shifted(-1)
            table[0] = NO_CLASS
        elif has_label_ids and self.preset and self.preset.label_ids:
            table = self._table(_with_no_class(self.preset.label_ids))
        else:
            table = self.predicted.copy()
            table[MISS] = self.predicted[MISS] if str(MISS) in self.classes else UNKNOWN
            return self._with_changes("label_map", table, options.label_map or {})
        for value, target in (options.label_map or {}).items():
            table[value] = self._target("label_map", target)
        return table

    def _with_changes(self, option: str, ids: Table, changes: Mapping[int, Target]) -> Table:
        """A class id that a map leaves out keeps its meaning, unless the map numbers all anew.

        There, a value that was forgotten would pass for whichever class has that id.
        """
        changed = {value: self._target(option, target) for value, target in changes.items()}
        reached = {*changed.values()} - {NO_CLASS}
        moves_an_id = any(NO_CLASS < new != ids[value] >= 0 for value, new in changed.items())
        table = ids.copy()
        if len(reached) == len(self.values) or (
            moves_an_id and 2 * len(reached) > len(self.values)
        ):
            table[self.values[sorted(reached)]] = UNKNOWN
        table[list(changed)] = list(changed.values())
        return table

    def _mask(self, threshold: int, as_labels: bool = True) -> Table:
        """Dark and bright are the first and second class, unless the labels have it otherwise."""
        inverted = as_labels and self.true[0] == 1 and self.true[255] == 0
        return np.asarray((np.arange(VALUES) >= threshold) != inverted, self.predicted.dtype)

    def _shifted(self, by: int) -> Table:
        """Each value means the class whose id is `by` higher. An unused 0 is no class."""
        moved = {value - by: position for position, value in enumerate(self.values.tolist())}
        table = self._table({v: position for v, position in moved.items() if 0 <= v < VALUES})
        table[0] = NO_CLASS if by < 0 and table[0] == UNKNOWN else table[0]
        return table

    def _void(self) -> NDArray[np.bool_]:
        """The ignored values that are no class's id."""
        void = self.predicted == NO_CLASS
        void[self.values] = False
        return np.asarray(void)

    def _table(self, positions: Mapping[int, int]) -> Table:
        table = np.full(VALUES, UNKNOWN, np.min_scalar_type(-2 - len(self.values)))
        table[list(positions)] = list(positions.values())
        return table

    def _target(self, option: str, target: Target) -> int:
        is_ignored = str(target) in map(str, self.ignored) and str(target) not in self.classes
        return NO_CLASS if target is None or is_ignored else self._position(option, target)

    def _position(self, option: str, target: Target) -> int:
        """A class's position, by its id or else by its name."""
        for known in (list(self.classes), list(self.classes.values())):
            if str(target) in known:
                return known.index(str(target))
        raise InputError(
            f"The option {option} names the class {target!r}, and the classes are "
            f"{some(self.classes.items())}. Give a class's id or name."
        )


def values_in(label_map: LabelMap, table: Table, has_levels: bool) -> NDArray[Any]:
    """`has_levels` is what `Legend.holds_levels` says of the map's folder."""
    if has_levels and label_map.is_one_bit and table[255] != UNKNOWN:
        return np.asarray(label_map.pixels * np.uint8(255))  # as an optimiser keeps 0 and 255
    by_level = label_map.is_jpeg or (has_levels and label_map.palette)
    return label_map.levels() if by_level else label_map.values()


def unknown_among(values: Iterable[int], table: Table) -> list[int]:
    return [value for value in sorted(values) if table[value] == UNKNOWN]


def classes_of(declared: ClassesOption | None) -> dict[str, str]:
    if declared is None:
        raise InputError(
            "The task semantic needs the option classes: their number, their names in the order "
            "of their ids from 0, or a mapping from id to name. For a well-known set, give the "
            "suite a `format` instead: cityscapes, ade20k or voc."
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


def _with_no_class(classes: Mapping[int, int | None]) -> dict[int, int]:
    return {key: NO_CLASS if position is None else position for key, position in classes.items()}


def _check_one_reading(options: SemanticOptions) -> None:
    if options.threshold and (options.label_map or options.reduce_zero_label):
        raise InputError(
            "The option threshold gives every value its class. Remove label_map and "
            "reduce_zero_label."
        )
