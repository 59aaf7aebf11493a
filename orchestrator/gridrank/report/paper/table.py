"""The table's rows, columns and digits, before any format."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gridrank.errors import log
from gridrank.rank.board import Board, Entry, Group
from gridrank.report import group_wording, wording
from gridrank.report.decimals import decimals_for
from gridrank.report.paper import scores
from gridrank.report.paper.rows import Item, TableRow, joined
from gridrank.report.paper.scores import Scores
from gridrank.report.study_notes import lost_choice


class Digits(NamedTuple):
    """How all the numbers of a column are written, so that they line up."""

    decimals: int
    scale: int = 1

    def write(self, value: float) -> str:
        value *= self.scale
        if abs(value) >= 1e6 or self.decimals > 8:
            return f"{value:.2e}"
        return f"{value:z.{self.decimals}f}"


@dataclass
class Part:
    """One suite's share of the table."""

    board: Board
    items: list[Item]
    columns: list[Scores]
    digits: Digits
    percent: bool

    def digits_of(self, column: Scores) -> Digits:
        if column.name == "rpc":
            return Digits(1, 100) if self.percent else Digits(3)
        return Digits(1) if column.is_ratio else self.digits

    @property
    def groups(self) -> list[Group]:
        return [item for item in self.items if isinstance(item, Group)]

    @property
    def sizes(self) -> list[str]:
        return [group_wording.size_text(i) if isinstance(i, Group) else "-" for i in self.items]


class Printed(NamedTuple):
    """A column as people read it. `suite` stands above its title, if the table has several."""

    suite: str
    title: str
    cells: list[str]
    bold: list[bool]


@dataclass
class Table:
    rows: list[TableRow]
    parts: list[Part]

    @property
    def grouped(self) -> bool:
        return any(part.board.study.replicates for part in self.parts)

    @property
    def shows_losers(self) -> bool:
        """Whether chosen models stand among others, and so need a mark."""
        items = ((part.board, item) for part in self.parts for item in part.items)
        return any(isinstance(item, Entry) and lost_choice(board, item) for board, item in items)

    def printed(self) -> list[Printed]:
        """The labels come first. Suites that agree on n share one column for it."""
        plain, marks = [False] * len(self.rows), self.shows_losers
        labels = [_label(row, marks) for row in self.rows]
        found = [Printed("", "group" if self.grouped else "model", labels, plain)]
        shared = all(part.sizes == self.parts[0].sizes for part in self.parts)
        if self.grouped and shared:
            found.append(Printed("", "n", self.parts[0].sizes, plain))
        for part, suite in zip(self.parts, self._suite_names(), strict=True):
            if self.grouped and not shared:
                found.append(Printed(suite, "n", part.sizes, plain))
            for column in part.columns:
                write = part.digits_of(column).write
                cells = [group_wording.average_text(mean, write) for mean in column.averages]
                found.append(Printed(suite, column.title, cells, column.bold))
        return found

    def _suite_names(self) -> list[str]:
        suites = [part.board.suite for part in self.parts]
        slugs = [suite.slug for suite in suites]
        if len(suites) == 1:
            return [""]
        return slugs if len(set(slugs)) == len(slugs) else [suite.reference for suite in suites]


def paper_table(
    boards: Sequence[Board], overall_only: bool = False, percent: bool = False
) -> Table:
    rows, parts = joined(boards), []
    for position, board in enumerate(boards):
        items = [row.items[position] for row in rows]
        columns = scores.columns(board, items, overall_only)
        parts.append(Part(board, items, columns, _digits(board, columns, percent), percent))
    return Table(rows, parts)


def _label(row: TableRow, mark_chosen: bool) -> str:
    if groups := [item for item in row.items if isinstance(item, Group)]:
        return group_wording.label(row.label, groups)
    entries = [item for item in row.items if isinstance(item, Entry)]
    label = f"{row.label} (chosen)" if mark_chosen and any(e.chosen for e in entries) else row.label
    return wording.marked(label, any(entry.outdated for entry in entries))


def _digits(board: Board, columns: Sequence[Scores], percent: bool) -> Digits:
    metric = board.metric
    means = [found.mean for c in columns if not c.is_ratio for found in c.averages if found]
    if percent:
        # A recorded suite need not state its metric's range.
        unstated = not (metric.range or metric.unit) and all(0 <= mean <= 1 for mean in means)
        if metric.range == (0, 1) or unstated:
            return Digits(1, 100)
        if metric.range == (0, 100) or metric.unit in ("%", "percent"):
            return Digits(1)
        log.warning(f"{board.suite.reference}: {metric.key} is no fraction, so it is not scaled.")
    return Digits(decimals_for(board))
