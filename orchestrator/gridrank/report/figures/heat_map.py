"""Rows x conditions, with the number in each cell. Darker is better, whichever way scores run."""

import statistics
from collections.abc import Sequence
from typing import Any

from matplotlib import colormaps
from matplotlib.collections import PatchCollection
from matplotlib.patches import Rectangle

from gridrank.rank.board import Average, Board
from gridrank.report import wording
from gridrank.report.figures import captions
from gridrank.report.figures.rows import NumberFormat, Row, number_format, rows_of
from gridrank.report.figures.sheet import INK, MUTED, SMALL, WIDTH, Sheet, fitted_apart, width_of

_MOST_CONDITIONS = 20
_WIDEST_CELL = 0.85
_APART = 0.12
"""Of a cell's width, between the overall score and the conditions of each role."""
_ROLES = {"baseline": " (baseline)", "counted": "", "held-out": " (held out)"}
_WEAKEST_EDGE = "#d55e00"


def draw(sheet: Sheet, board: Board) -> None:
    rows = rows_of(board)
    if not rows or len(board.roles) < 2:
        return
    names, number = _conditions(board, rows), number_format(board)
    table = [[row.overall, *(row.conditions[name] for name in names)] for row in rows]
    cells = [cell for line in table for cell in line if cell]
    with_std = any(cell.std is not None for cell in cells)
    roles = [None, *(board.roles[name] for name in names)]
    lefts = [n + _APART * (len(set(roles[: n + 1])) - 1) for n in range(len(roles))]

    left = max(width_of(row.label) for row in rows) + 0.1
    widest = max((number(cell.mean) for cell in cells), key=len)
    least = width_of(widest + "±" * with_std, SMALL) + 0.07
    width = max(least, min(_WIDEST_CELL, (WIDTH - left) / (lefts[-1] + 1)))
    height = 0.3 if with_std else 0.19

    sheet.start_panel(f"{board.suite.reference} by condition", wording.summary(board))
    cut = fitted_apart(names, 1.2, SMALL)
    titles = [name + _ROLES[board.roles[full]] for name, full in zip(cut, names, strict=True)]
    _headings(sheet, ["overall", *titles], [left + width * (x + 0.5) for x in lefts], width)
    low, high = min(cell.mean for cell in cells), max(cell.mean for cell in cells)
    boxes = []
    for level, (row, line) in enumerate(zip(rows, table, strict=True)):
        middle = sheet.top + height * (level + 0.5)
        sheet.text(0, middle, row.label)
        for x, cell in zip(lefts, line, strict=True):
            shade = _shade(board, cell, low, high)
            boxes.append(Rectangle((x, level), 1, 1, facecolor=shade, edgecolor="white"))
            _write(sheet, number, cell, left + width * (x + 0.5), middle, shade)
    axes = sheet.axes(left, width * (lefts[-1] + 1), height * len(rows))
    axes.add_collection(PatchCollection(boxes, match_original=True, linewidths=0.8))
    for level, row in enumerate(rows if len(board.counted) > 1 else ()):
        if row.worst and row.worst[0] in names:
            corner = lefts[1 + names.index(row.worst[0])] + 0.012 / width, level + 0.012 / height
            size = 1 - 0.024 / width, 1 - 0.024 / height
            axes.add_patch(Rectangle(corner, *size, fill=False, edgecolor=_WEAKEST_EDGE, lw=1))
    axes.set(xlim=(0, lefts[-1] + 1), ylim=(len(rows), 0))
    axes.set_axis_off()
    sheet.top += 0.08
    sheet.paragraph([_key(board, names, with_std), *captions.on_rows(board, rows)])


def _conditions(board: Board, rows: Sequence[Row]) -> list[str]:
    """The baseline, the counted, then the held out. Of too many, the weakest are kept."""

    def strength(name: str) -> float:
        known = [cell.mean for row in rows if (cell := row.conditions[name])]
        return board.metric.sign * statistics.fmean(known) if known else float("inf")

    by_need = sorted(board.roles, key=lambda name: (name != board.baseline, strength(name)))
    kept = [name for name in board.roles if name in by_need[:_MOST_CONDITIONS]]
    return sorted(kept, key=lambda name: (name != board.baseline, board.roles[name] != "counted"))


def _headings(sheet: Sheet, titles: list[str], middles: list[float], width: float) -> None:
    style: dict[str, Any]
    stacked = [title.replace(" (", "\n(") for title in titles]
    if all(width_of(line, SMALL) < width - 0.04 for t in stacked for line in t.split("\n")):
        titles, style = stacked, {"ha": "center", "va": "bottom"}
        sheet.top += 0.02 + 0.12 * max(len(title.split("\n")) for title in titles)
    else:
        style = {"rotation": 45, "rotation_mode": "anchor", "va": "center"}
        sheet.top += 0.08 + 0.71 * max(width_of(title, SMALL) for title in titles)
    for title, middle in zip(titles, middles, strict=True):
        sheet.text(middle, sheet.top - 0.04, title, size=SMALL, **style)


def _shade(board: Board, cell: Average | None, low: float, high: float) -> Any:
    if cell is None:
        return 1.0, 1.0, 1.0, 1.0
    share = (cell.mean - low) / (high - low) if high > low else 0.5
    return colormaps["Blues"](0.04 + 0.86 * (share if board.metric.sign > 0 else 1 - share))


def _write(
    sheet: Sheet,
    number: NumberFormat,
    cell: Average | None,
    x: float,
    y: float,
    shade: Sequence[float],
) -> None:
    dark = 0.2126 * shade[0] + 0.7152 * shade[1] + 0.0722 * shade[2] < 0.5
    style = {"ha": "center", "color": "white" if dark else INK}
    if cell is None:
        sheet.text(x, y, "-", ha="center", color=MUTED)
    elif cell.std is None:
        sheet.text(x, y, number(cell.mean), size=SMALL, **style)
    else:
        sheet.text(x, y - 0.052, number(cell.mean), size=SMALL, **style)
        sheet.text(x, y + 0.062, f"±{number(cell.std)}", size=SMALL - 1, **style)


def _key(board: Board, names: Sequence[str], with_std: bool) -> str:
    sentences = {
        "Mean ± std over seeds.": with_std,
        "Darker is better.": True,
        "A frame marks each row's weakest condition.": len(board.counted) > 1,
        f"Of {len(board.roles)} conditions, the weakest are shown.": len(names) < len(board.roles),
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies)
