"""Compare two of a store's models or groups."""

import math
import os

from gridrank.api.stores import store_folder
from gridrank.api.study import SelectArgument, TagNames, asked_study
from gridrank.errors import InputError, some
from gridrank.rank.compare import Comparison, Gate, compare_store, gate
from gridrank.report.comparison import CompareResult
from gridrank.store.folder import Store


def compare(
    a: str,
    b: str,
    *,
    store: str | os.PathLike[str] = "results",
    suite: str | None = None,
    metric: str | None = None,
    select: SelectArgument = None,
    replicates: TagNames = None,
    margin: float | None = None,
) -> CompareResult:
    """Compare a candidate `b` with a reference `a`, on one suite or on each that has either.

    Each is a model, by its label or the start of its key, or a group, by its label or its tags.
    `select` and `replicates` are as in a grid, and take the place of the grid's. With a `margin`,
    which may be 0, the result has `passed` unless `b` loses more than that or cannot be checked.
    """
    for name in (name for name in (a, b) if not isinstance(name, str)):
        raise InputError(f"Cannot compare {some([name])}. Give the label of a model or a group.")
    if margin is not None and not 0 <= margin < math.inf:
        raise InputError(f"margin is {margin:g}. Give the loss to allow, as 0 or more.")
    allowed = None if margin is None else float(margin)
    return CompareResult(*compare_sides((a, b), allowed, store, suite, metric, select, replicates))


def compare_sides(
    names: tuple[str, str],
    margin: float | None,
    store: str | os.PathLike[str],
    suite: str | None,
    metric: str | None,
    select: SelectArgument,
    replicates: TagNames,
) -> tuple[list[Comparison], Gate | None]:
    """A comparison on each suite and, if there is a `margin`, the gate's verdict on them all."""
    opened, study = Store.existing(store_folder(store)), asked_study(select, replicates)
    comparisons = compare_store(opened, names, suite, metric, study)
    return comparisons, None if margin is None else gate(comparisons, margin)
