"""Tags as the columns of a table."""

import re
from collections.abc import Iterable, Sequence

from gridrank.rank.board import Row
from gridrank.report.wording import Column
from gridrank.store.schema import Tags


def tag_names(tag_sets: Iterable[Tags]) -> list[str]:
    return sorted({name for tags in tag_sets for name in tags})


def every(rows: Sequence[Row]) -> list[Column]:
    return [
        Column(name, [row.model.tags.get(name, "") for row in rows], numeric=False)
        for name in tag_names(row.model.tags for row in rows)
    ]


def unsaid(rows: Sequence[Row]) -> list[Column]:
    """Those that some row's label does not give."""
    names = {name for row in rows for name in _not_in(row.label, row.model.tags)}
    return [column for column in every(rows) if column.title in names]


def _not_in(label: str, tags: Tags) -> Iterable[str]:
    """`epoch_12` says 12 and not 1, and one 0 in a label does not say both a seed and a step."""
    for name, text in tags.items():
        before, after = (r"\d" if end.isdigit() else r"[^\W\d_]" for end in (text[:1], text[-1:]))
        label, said = re.subn(rf"(?<!{before}){re.escape(text)}(?!{after})", " ", label, count=1)
        if not said:
            yield name
