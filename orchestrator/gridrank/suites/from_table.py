"""Make a suite for a table of scores that comes without one."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from gridrank.errors import InputError, count
from gridrank.readers.tables import Table, column_key
from gridrank.readers.text import suffix
from gridrank.suites.format import OVERALL, Suite, parse_suite
from gridrank.suites.score_tables import read_score_table

_UNKNOWN = "unknown"
_NO_SAMPLES = "0" * 64
"""In place of the digest of the samples, which a table does not name."""


class Ranking(NamedTuple):
    """The columns of scores. In a table without `condition`, each is a condition of some size."""

    columns: Sequence[str]
    direction: Literal["max", "min"]
    sample_counts: Sequence[int] = ()


def suite_of_table(path: Path, slug: str, ranking: Ranking) -> Suite:
    """It has the table's conditions, and ranks by their mean."""
    if suffix(path) in (".json", ".jsonl"):
        raise InputError(f"{path}: only a CSV can stand for a suite. Give --suite a suite file.")
    table, columns = read_score_table(path), ranking.columns
    scores = [value for column in columns for value in table.numbers(column) if value]
    sizes = (_sizes_of_rows if table.find("condition") else _sizes_of_columns)(table, ranking)
    key = columns[0] if len(columns) == 1 else "score"
    headline: dict[str, object] = {"key": key, "direction": ranking.direction, "headline": True}
    if ranking.direction == "max" and all(0 <= value <= 1 for value in scores):
        headline["range"] = {"min": 0, "max": 1}  # so that --percent and mCE apply
    protocol = {
        "task": _UNKNOWN,
        "data": {"kind": "external", "label": slug, "manifestSha256": _NO_SAMPLES},
        "split": "test",
        "conditions": [{"name": name, "sampleCount": size} for name, size in sizes.items()],
        "metrics": [headline],
        "aggregation": "equal-mean-of-conditions",
        "evaluator": {"package": _UNKNOWN},
    }
    document = {"slug": slug, "version": 1, "name": slug, "protocol": protocol}
    return parse_suite(document, f"The suite made from {path}")


def _sizes_of_rows(table: Table, ranking: Ranking) -> dict[str, int | None]:
    """The commonest count of each condition. A model with another is not ranked."""
    if len(ranking.columns) > 1 or ranking.sample_counts:
        raise InputError(
            f"{table.path} has a row for each condition. Name one column of scores, and give the "
            "sizes in a column sample_count."
        )
    names: dict[str, str] = {}
    sizes: dict[str, Counter[int | None]] = defaultdict(Counter)
    for name, size in zip(table.texts("condition"), table.counts("sample_count"), strict=True):
        if name and column_key(name) != OVERALL:
            sizes[names.setdefault(column_key(name), name)][size] += 1
    return {name: seen.most_common(1)[0][0] for name, seen in sizes.items()}


def _sizes_of_columns(table: Table, ranking: Ranking) -> dict[str, int | None]:
    columns = ranking.columns
    if len(ranking.sample_counts) != len(columns):
        raise InputError(
            f"{table.path} has no column 'condition', so each column that you name is a condition. "
            f"Give the number of test samples for {count(len(columns), 'column')}, as with "
            f"--sample-count {','.join(['500'] * len(columns))}."
        )
    return dict(zip(columns if len(columns) > 1 else ["all"], ranking.sample_counts, strict=True))
