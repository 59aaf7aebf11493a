"""Notice predictions that have the labels' shapes under other numbers."""

from collections import Counter

import numpy as np

from gridrank.errors import some
from gridrank.tasks.semantic.hints import MEANINGS
from gridrank.tasks.semantic.legend import MISS, Legend, Table, unknown_among
from gridrank.tasks.semantic.options import ReadingName
from gridrank_kernels import Indices
from gridrank_kernels.semantic import NO_CLASS, matching_pairs

_WHERE = "For a built-in predictor, it goes in the `options` of its entry of `models`."


class Overlaps:
    """How many pixels of each class got each predicted value."""

    def __init__(self, legend: Legend) -> None:
        self._legend = legend
        self._pixels: Counter[tuple[int, int]] = Counter()
        self.frames = 0

    def add(self, true_classes: Indices, values: Indices, pixels: Indices) -> None:
        """One frame's pairs, as `label_pairs` gives them."""
        self.frames += 1
        for true, value, n in np.c_[true_classes, values, pixels][true_classes >= 0].tolist():
            self._pixels[true, value] += n

    def labelled(self) -> set[int]:
        return {true for true, _ in self._pixels}

    def other_reading(self) -> ReadingName | None:
        """The numbering by which every value has the class that it covers, if ids do not.

        One value proves nothing, as a poor model may call everything by one wrong name.
        """
        matches, moved = self._matches()
        for name, table in self._legend.readings().items():
            enough = bool({255, MISS} & {*moved}) if name == "mask" else len(moved) > 1
            if enough and all(table[value] == true for value, true in matches.items()):
                return name
        return None

    def suspected_reading(self) -> ReadingName | None:
        """A numbering that explains a model which is too weak to cover its classes."""
        ids, tables = self._legend.predicted, self._legend.readings()
        values = {value for _, value in self._pixels}
        if "mask" in tables and values - {0} == {255} and ids[255] == NO_CLASS:
            return "mask"
        used = [value for value in values if ids[value] != NO_CLASS]
        # A map of each value is the better advice for classes in some other order.
        to_beat = max(2 * self._share_right(ids), 0.5 * self.looks_reordered())
        for name, table in tables.items():
            if name == "label-ids":
                is_possible = not unknown_among(used, table)
            else:  # any model that says one thing everywhere would fit some shift
                is_possible = name != "mask" and len(used) > 1 and table[used].min() >= 0
            if is_possible and self._share_right(table) > to_beat:
                return name
        return None

    def looks_reordered(self) -> bool:
        """Whether most values cover another class than their own, or some have changed places."""
        matches, moved = self._matches()
        swapped = {*self._legend.predicted[list(moved)].tolist()} == {*moved.values()}
        return len(moved) > 1 and (swapped or 2 * len(moved) > len(matches))

    def refusal(self, reading: ReadingName) -> str:
        return (
            f"The predictions seem to {MEANINGS[reading]}: "
            f"{self._evidence()}. If so, set the option `prediction_map: {reading}`. "
            f"To score them as they are, set `prediction_map: class-ids`. {_WHERE}"
        )

    def suspicion(self, reading: ReadingName) -> str:
        tables = self._legend.reading(reading), self._legend.predicted
        evidence = "read so, {:.0%} of their pixels are right, and not {:.0%}".format(
            *map(self._share_right, tables)
        )
        if reading == "mask":
            evidence = "they have 255, which counts as a miss, and never the second class"
        return (
            f"The predictions may {MEANINGS[reading]}: {evidence}. If so, the scores are wrong: "
            f"set the option `prediction_map: {reading}`. If not, set `prediction_map: class-ids`. "
            f"{_WHERE}"
        )

    def warning(self, is_converted: bool) -> str:
        moved = self._matches()[1]
        ids = list(self._legend.classes)
        changes = ", ".join(f"{value}: {ids[true]}" for value, true in list(moved.items())[:20])
        advice = f"Give each value's class, as in `prediction_map: {{{changes}}}`. {_WHERE}"
        return (
            "The predictions seem to number the classes otherwise than the labels do: "
            f"{self._evidence()}. If so, the scores are wrong. "
            f"{'Check the option prediction_map.' if is_converted else advice}"
        )

    def _share_right(self, table: Table) -> float:
        right = sum(n for (true, value), n in self._pixels.items() if table[value] == true)
        return right / max(self._pixels.total(), 1)

    def _matches(self) -> tuple[dict[int, int], dict[int, int]]:
        """The class that each value mostly coincides with, and those where it is not its own."""
        if not self._pixels:
            return {}, {}
        true, values = np.array(list(self._pixels)).T
        found = matching_pairs(true, values, np.array(list(self._pixels.values())))
        matches = dict(sorted(zip(values[found].tolist(), true[found].tolist(), strict=True)))
        return matches, {
            v: true for v, true in matches.items() if self._legend.predicted[v] != true
        }

    def _evidence(self) -> str:
        classes = [
            key if key == name else f"{key} ({some([name])})"
            for key, name in self._legend.classes.items()
        ]
        moved = list(self._matches()[1].items())[:3]
        return ", ".join(f"their {value} covers the class {classes[true]}" for value, true in moved)
