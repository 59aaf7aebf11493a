"""Bring a model's labels to the ground truth's category ids."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from gridrank.errors import InputError, PredictionSchemaError, log, some
from gridrank.readers.label_maps import LabelMapError
from gridrank.readers.panoptic_json import Category
from gridrank.tasks.coco.options import numbered, with_names_read
from gridrank.tasks.panoptic.options import PanopticOptions
from gridrank.tasks.panoptic.truth import Truth

_Table = Mapping[int, int | None]
"""Each label's category, or None if the ground truth lacks that class."""


class Numbering:
    def __init__(self, truth: Truth, table: _Table, source: str = "") -> None:
        """`source` is what gave the table, unless the labels are taken for category ids."""
        self._truth, self._table, self._source = truth, table, source

    @classmethod
    def of(cls, truth: Truth, options: PanopticOptions) -> "Numbering":
        same, mapping = {key: key for key in truth.categories}, options.category_map
        read = with_names_read({"predicted_classes": options.predicted_classes}, Path())
        if names := numbered(read["predicted_classes"]):
            if mapping:
                raise InputError("predicted_classes and category_map both map labels. Keep one.")
            table = _by_name(truth, names, "predicted_classes")
            _report_lost(truth, names, table, "predicted_classes")
            return cls(truth, table, "predicted_classes")
        if isinstance(mapping, str):
            table = dict(enumerate(truth.categories, mapping == "one-based"))
            return cls(truth, table, f"category_map: {mapping}")
        if unknown := sorted(set((mapping or {}).values()).difference(same)):
            raise InputError(
                f"category_map leads to {some(unknown)}, and {truth.path} has the categories "
                f"{_span(same)}. Map each label to one of those."
            )
        return cls(truth, same | (mapping or {}), "category_map" if mapping else "")

    @property
    def is_declared(self) -> bool:
        return bool(self._source)

    @property
    def key(self) -> list[tuple[int, int | None]]:
        return sorted(self._table.items()) if self.is_declared else []

    def in_file(self, categories: Sequence[Category], path: object) -> "Numbering":
        """By name, if a file's own categories have other ids than the ground truth's."""
        if self.is_declared:
            return self
        names = {c.id: str(c.name) for c in categories if c.name is not None}
        table = _by_name(self._truth, names, path)
        moved = [label for label, key in table.items() if key not in (label, None)]
        if not moved:
            theirs = self._truth.categories
            for label in [label for label in theirs if table.get(label, label) is None][:1]:
                log.warning(
                    f"{path}: the category {label} is {some([names[label]])} here, and "
                    f"{some([theirs[label]])} in {self._truth.path}. The id decides. If these are "
                    "different classes, set the option category_map."
                )
            return self
        log.warning(
            f"{path}: {some([names[moved[0]]])} has another id here than the {table[moved[0]]} "
            f"that it has in {self._truth.path}. So classes are joined by name."
        )
        _report_lost(self._truth, names, table, path)
        return Numbering(self._truth, table, "the file's own categories")

    def categories(self, labels: Sequence[int]) -> list[int | None]:
        try:
            return [self._table[label] for label in labels]
        except KeyError:
            unknown = f"has the category_id {some(sorted(set(labels).difference(self._table)))}"
        if self.is_declared:
            raise LabelMapError(
                f"{unknown}, and by {self._source} the labels are {_span(self._table)}. "
                "Correct that, so that it covers all of the model's classes."
            )
        raise LabelMapError(
            f"{unknown}, and {self._truth.path} has the categories {_span(self._table)}. If the "
            "model numbers those in their order from 0, set the option `category_map: zero-based`. "
            "Otherwise name its classes in the option predicted_classes."
        )


def warn_of_other_order(truth: Truth, seen: Counter[tuple[int, int]]) -> None:
    """`seen` is how often a segment of the first class covers a true one of the second."""
    from gridrank.tasks.coco.class_order import other_order

    names, order = list(truth.categories.values()), other_order(seen)
    if moved := [f"{names[said]} on {names[true]}" for said, true in order.items() if said != true]:
        log.warning(
            f"The model seems to number its classes otherwise than {truth.path}: it puts "
            f"{some(moved)}. Check the option category_map, or name its classes in "
            "predicted_classes."
        )


def _by_name(truth: Truth, names: Mapping[int, str], source: object) -> dict[int, int | None]:
    keys_by_name = defaultdict(list)
    for key, name in truth.categories.items():
        keys_by_name[_plain(name)].append(key)
    table: dict[int, int | None] = {}
    for label, name in names.items():
        keys = keys_by_name[_plain(name)]
        if len(keys) > 1 and label not in keys:
            raise PredictionSchemaError(
                f"{source}: {some([name])} is the name of the categories {some(keys)} in "
                f"{truth.path}. Map the labels by number, with category_map."
            )
        table[label] = label if label in keys else next(iter(keys), None)
    return table


def _report_lost(truth: Truth, names: Mapping[int, str], table: _Table, source: object) -> None:
    lost = [names[label] for label in table if table[label] is None]
    theirs = some(truth.categories.values(), 10)
    if len(lost) == len(table):
        raise PredictionSchemaError(
            f"{source}: none of the classes {some(sorted({*lost}))} is among those of "
            f"{truth.path}: {theirs}. Give them the ground truth's names."
        )
    if lost:
        log.warning(
            f"{source}: segments of {some(sorted({*lost}))} become void, as {truth.path} has no "
            f"such class. It has {theirs}."
        )


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.casefold())


def _span(labels: Iterable[int]) -> str:
    ordered = sorted(labels)
    has_gaps = ordered[-1] - ordered[0] >= len(ordered)
    return f"{ordered[0]} to {ordered[-1]}{', with gaps' * has_gaps}"
