"""The table in LaTeX. One that is too wide to read goes on below itself."""

import itertools
from collections.abc import Sequence

from gridrank.report import latex
from gridrank.report.escaping import latex_with_signs
from gridrank.report.paper import caption
from gridrank.report.paper.table import Printed, Table

_WIDTH, _LABEL_WIDTH = 104, 28
"""In characters. So many fit the narrow page of `article` at about 7 points."""


def as_latex(table: Table) -> str:
    text = latex_with_signs(" ".join([caption.heading(table) + ".", *caption.notes(table)]))
    labels, *columns = table.printed()
    room = _WIDTH - min(_width(labels), _LABEL_WIDTH)
    blocks = _blocks(columns, room)
    suites = (list(run) for _, run in itertools.groupby(columns, lambda column: column.suite))
    by_suite = [block for run in suites for block in _blocks(run, room)]
    blocks = by_suite if len(by_suite) == len(blocks) else blocks
    parts = [
        tabular
        for block in blocks
        for tabular in latex.tabulars("l" + "r" * len(block), *_lines(labels, block))
    ]
    height = len(blocks) * (len(table.rows) + 3) - 3  # a further head takes about three rows
    return latex.fitted(text, parts, one_page=height <= latex.ROWS_IN_A_BOX)


def _blocks(columns: Sequence[Printed], room: int) -> list[list[Printed]]:
    """The fewest runs of columns that fit, of about one width."""

    def filled(width: int) -> list[list[Printed]]:
        blocks: list[list[Printed]] = [[]]
        for column in columns:
            if blocks[-1] and sum(map(_width, [*blocks[-1], column])) > width:
                blocks.append([])
            blocks[-1].append(column)
        return blocks

    fewest = len(filled(room))
    return next(blocks for width in range(room + 1) if len(blocks := filled(width)) == fewest)


def _width(column: Printed) -> int:
    return max(map(len, [column.title, *column.cells])) + 2


def _lines(labels: Printed, block: Sequence[Printed]) -> tuple[list[str], list[str]]:
    """The head and the body."""
    columns = [labels, *block]
    cells = [list(map(latex_with_signs, labels.cells))]
    cells += [list(map(_number, column.cells, column.bold)) for column in block]
    titles = latex.line([latex_with_signs(column.title) for column in columns])
    return [*_suite_lines(columns), titles], [latex.line(row) for row in zip(*cells, strict=True)]


def _suite_lines(columns: Sequence[Printed]) -> list[str]:
    cells, rules, start = [], [], 1
    for suite, run in itertools.groupby(columns, lambda column: column.suite):
        span = len(list(run))
        if suite:
            cells.append(rf"\multicolumn{{{span}}}{{c}}{{{latex_with_signs(suite)}}}")
            rules.append(rf"\cmidrule(lr){{{start}-{start + span - 1}}}")
        else:
            cells += [""] * span
        start += span
    return [latex.line(cells), " ".join(rules)] if rules else []


def _number(cell: str, bold: bool) -> str:
    text = "--" if cell == "-" else latex_with_signs(cell).replace("-", "$-$")
    return rf"\textbf{{{text}}}" if bold else text
