"""Make a suite for a table of scores that comes without one."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Literal

from gridrank.errors import InputError
from gridrank.readers.tables import column_key, read_table
from gridrank.readers.text import suffix
from gridrank.suites.format import OVERALL, Suite, parse_suite

_UNKNOWN = "unknown"
_NO_SAMPLES = "0" * 64
"""In place of the digest of the samples, which a table does not name."""


def suite_of_table(path: Path, slug: str, metric: str, direction: Literal["max", "min"]) -> Suite:
    """It has the table's conditions, and ranks by their mean of one column."""
    if suffix(path) in (".json", ".jsonl"):
        raise InputError(f"{path}: only a CSV can stand for a suite. Give --suite a suite file.")
    table = read_table(path, ["model", "condition"])
    headline: dict[str, object] = {"key": metric, "direction": direction, "headline": True}
    if direction == "max" and all(0 <= value <= 1 for value in table.numbers(metric) if value):
        headline["range"] = {"min": 0, "max": 1}  # so that --percent and mCE apply
    names: dict[str, str] = {}
    sizes: dict[str, Counter[int | None]] = defaultdict(Counter)
    for name, size in zip(table.texts("condition"), table.counts("sample_count"), strict=True):
        if name and column_key(name) != OVERALL:
            sizes[names.setdefault(column_key(name), name)][size] += 1
    protocol = {
        "task": _UNKNOWN,
        "data": {"kind": "external", "label": slug, "manifestSha256": _NO_SAMPLES},
        "split": "test",
        # A model with another count than most is then listed as unranked, with that reason.
        "conditions": [
            {"name": name, "sampleCount": seen.most_common(1)[0][0]} for name, seen in sizes.items()
        ],
        "metrics": [headline],
        "aggregation": "equal-mean-of-conditions",
        "evaluator": {"package": _UNKNOWN},
    }
    document = {"slug": slug, "version": 1, "name": slug, "protocol": protocol}
    return parse_suite(document, f"The suite made from {path}")
