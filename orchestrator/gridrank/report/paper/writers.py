"""The table as text, Markdown and CSV."""

from collections.abc import Callable, Iterator
from typing import Any

from gridrank.rank.board import Entry, Group, Unranked
from gridrank.report import group_wording, terminal, wording
from gridrank.report.escaping import markdown_text
from gridrank.report.paper import caption
from gridrank.report.paper.rows import Item
from gridrank.report.paper.table import Part, Table
from gridrank.report.spreadsheet import csv_text, tag_fields, tag_values
from gridrank.report.tables import Escape, markdown_table
from gridrank.report.wording import Column


def as_text(table: Table, colour: bool) -> str:
    """Bold would not survive a pipe, so a mark stands for it."""
    columns = _columns(table, str, lambda cell: f"*{cell}")
    notes = [terminal.text(line, "dim") for line in caption.notes(table, bold="*")]
    heading = terminal.text(caption.heading(table), "bold")
    return terminal.render([heading, *terminal.matrix(columns), *notes], colour)


def as_markdown(table: Table) -> str:
    grid = markdown_table(_columns(table, markdown_text, lambda cell: f"**{cell}**"), str)
    heading, notes = caption.heading(table), " ".join(caption.notes(table))
    return f"### {markdown_text(heading)}\n\n{grid}\n\n{markdown_text(notes)}"


def as_csv(table: Table) -> str:
    """The numbers are not rounded. With several suites, each column starts with its own."""
    first = "group" if table.grouped else "model"
    names = [first, *tag_fields(row.tags for row in table.rows)]
    records: list[dict[str, Any]] = [
        {first: row.label} | tag_values(row.tags) for row in table.rows
    ]
    for part in table.parts:
        prefix = f"{part.board.suite.reference}:" if len(table.parts) > 1 else ""
        for name, values in _csv_columns(part):
            names.append(prefix + name)
            for record, value in zip(records, values, strict=True):
                record[prefix + name] = value
    return csv_text(names, records)


def _columns(table: Table, escape: Escape, embolden: Callable[[str], str]) -> list[Column]:
    return [
        Column(
            escape(f"{suite}: {title}" if suite else title),
            [
                embolden(escape(c)) if best else escape(c)
                for c, best in zip(cells, bold, strict=True)
            ],
            numeric=position > 0,
        )
        for position, (suite, title, cells, bold) in enumerate(table.printed())
    ]


def _csv_columns(part: Part) -> Iterator[tuple[str, list[Any]]]:
    board, items = part.board, part.items
    grouped = bool(board.study.replicates)
    if grouped:
        yield "n", [len(item.members) if isinstance(item, Group) else None for item in items]
    for column in part.columns:
        scale, averages = part.digits_of(column).scale, column.averages
        yield f"{column.name}:mean", [found and found.mean * scale for found in averages]
        if grouped:
            yield f"{column.name}:std", [a and a.std and a.std * scale for a in averages]
        yield f"{column.name}:bold", column.bold
    yield "missing", [_missing(part, item) for item in items]
    yield "outdated", [isinstance(item, Group | Entry) and bool(item.outdated) for item in items]
    if board.selection and not grouped:
        yield "chosen", [item.chosen if isinstance(item, Entry) else None for item in items]
    trial = ["This is a trial on a few samples."] if board.trial else []
    shared = {
        "suite": board.suite.reference,
        "metric": board.metric.key,
        "unit": caption.unit(part),
    }
    shared |= {"mce_reference": board.mce_reference} if board.mce_reference else {}
    for name, text in (shared | {"caution": " ".join(trial + caption.cautions(part))}).items():
        yield name, [text] * len(items)


def _missing(part: Part, item: Item) -> str:
    if isinstance(item, Group):
        return group_wording.missing_text(part.board, item)
    return wording.reasons_text(item) if isinstance(item, Unranked) else ""
