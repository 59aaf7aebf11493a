"""Compare two of a store's models."""

from pathlib import Path

from gridrank.rank.compare import Comparison, Gate, compare_store, gate
from gridrank.store.folder import Store


def compare_models(
    names: tuple[str, str], margin: float | None, store: Path, suite: str | None, metric: str | None
) -> tuple[list[Comparison], Gate | None]:
    """A comparison on each suite and, if there is a `margin`, the gate's verdict on them all."""
    comparisons = compare_store(Store.existing(store), names, suite, metric)
    return comparisons, None if margin is None else gate(comparisons, margin)
