"""The board as a forest plot: each row's score, its interval, its seeds and its weakest point."""

from collections.abc import Iterator, Sequence
from typing import Any

from matplotlib.ticker import MaxNLocator

from gridrank.rank.board import Average, Board
from gridrank.report import group_wording, wording
from gridrank.report.figures import captions
from gridrank.report.figures.rows import Row, number_format, rows_of
from gridrank.report.figures.sheet import INK, MUTED, PENS, SMALL, WIDTH, Sheet, fitted, width_of

_GAP = 0.14
_LEAST_PLOT_WIDTH = 2.0
_MOST_PLAIN_ROWS = 4
_MEAN = {"linestyle": "", "markersize": 5, "markeredgecolor": "white", "markeredgewidth": 0.5}
_SEED = {"linestyle": "", "marker": "o", "markersize": 2.8, "markeredgewidth": 0, "alpha": 0.65}
_INTERVAL = {"linewidth": 1.4, "solid_capstyle": "butt"}
_CROSS = {"linestyle": "", "marker": "x", "markersize": 4, "markeredgewidth": 0.9, "color": INK}


def draw(sheet: Sheet, board: Board) -> None:
    if not (rows := rows_of(board)):
        return
    sheet.start_panel(board.suite.reference, wording.summary(board))
    sheet.legend(list(_keys(board, rows)))
    pitch = 0.28 if board.groups and len(rows) <= 20 else 0.19
    sheet.top += 0.12
    levels = [sheet.top + pitch * (n + 0.5) for n in range(len(rows))]

    left = max(width_of(row.rank) for row in rows)
    for row, level in zip(rows, levels, strict=True):
        sheet.text(left, level, row.rank, ha="right", color=MUTED)
        sheet.text(left + 0.08, level, row.label)
    left += 0.08 + max(width_of(row.label) for row in rows) + _GAP

    columns = _columns(board, rows)
    widths = [max(width_of(title, SMALL), *map(width_of, cells)) for title, cells in columns]
    plot_width = max(_LEAST_PLOT_WIDTH, WIDTH - left - sum(widths) - _GAP * len(widths))
    right = left + plot_width
    for (title, cells), width in zip(columns, widths, strict=True):
        right += _GAP + width
        sheet.text(right, sheet.top - 0.06, title, ha="right", size=SMALL, color=MUTED)
        for cell, level in zip(cells, levels, strict=True):
            sheet.text(right, level, cell, ha="right")

    for level in levels[::2] if len(rows) > _MOST_PLAIN_ROWS else ():
        sheet.stripe(right, level - pitch / 2, pitch)
    _plot(sheet, sheet.axes(left, plot_width, pitch * len(rows)), board, rows)
    sheet.top += 0.4
    ties = ["~ Tied with the best."] * any("~" in row.rank for row in rows)
    sheet.paragraph([*ties, *captions.on_rows(board, rows)])


def _plot(sheet: Sheet, axes: Any, board: Board, rows: Sequence[Row]) -> None:
    for level, row in enumerate(rows):
        colour, marker = sheet.group_pens.get(row.group.label, PENS[0]) if row.group else PENS[0]
        ranked = _ranked(board, row)
        if interval := ranked.interval:
            axes.plot(interval, [level] * 2, color=colour, **_INTERVAL)
        if seeds := _seeds(board, row):
            axes.plot(seeds, [level + 0.27] * len(seeds), color=colour, **_SEED)
        if row.worst and len(board.counted) > 1:
            other = row.overall.mean if _by_weakest(board) else row.worst[1]
            axes.plot(other, level, zorder=3, **_CROSS)
        axes.plot(ranked.mean, level, color=colour, marker=marker, **_MEAN)
    axes.set(ylim=(len(rows) - 0.5, -0.5), yticks=[])
    axes.set_xlabel(fitted(captions.metric_name(board), WIDTH / 2))
    axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10]))
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")


def _by_weakest(board: Board) -> bool:
    return board.rank_by == "worst" and len(board.counted) > 1


def _ranked(board: Board, row: Row) -> Average:
    """The score by which the row ranks, which gets the dot and the interval."""
    return (row.worst and _by_weakest(board) and row.conditions[row.worst[0]]) or row.overall


def _seeds(board: Board, row: Row) -> list[float]:
    members = row.group.members if row.group and len(row.group.members) > 1 else []
    if row.worst and _by_weakest(board):
        return [v for entry in members if (v := entry.conditions[row.worst[0]]) is not None]
    return [entry.value for entry in members]


def _keys(board: Board, rows: Sequence[Row]) -> Iterator[tuple[str, dict[str, Any]]]:
    colour = MUTED if board.groups else PENS[0].colour
    dot, cross = "mean" if board.groups else "overall", "weakest condition"
    if _by_weakest(board):
        dot, cross = cross, "overall"
    yield dot, _MEAN | {"marker": "o", "color": colour}
    if any(_ranked(board, row).interval for row in rows):
        # A model without seeds has only the samples' noise, beside groups that have more.
        covers = sorted({row.group.covers for row in rows if row.group and row.group.covers})
        over = f" (over {', or '.join(reversed(covers))})" if covers else ""
        yield f"95% interval{over}", _INTERVAL | {"color": colour}
    if any(_seeds(board, row) for row in rows):
        yield "one seed", _SEED | {"color": colour}
    if len(board.counted) > 1:
        yield cross, _CROSS


def _columns(board: Board, rows: Sequence[Row]) -> list[tuple[str, list[str]]]:
    number = number_format(board)

    def score(row: Row) -> str:
        mean, std, _ = row.overall
        return " ± ".join(number(value) for value in (mean, std) if value is not None)

    def weakest(row: Row) -> str:
        return f"{fitted(row.worst[0], 0.9)} {number(row.worst[1])}" if row.worst else ""

    columns = [("mean ± std" if board.groups else "overall", list(map(score, rows)))]
    if groups := [row.group for row in rows if row.group]:
        columns.append(("n", list(map(group_wording.size_text, groups))))
    if len(board.counted) > 1:
        columns.append(("weakest", list(map(weakest, rows))))
    return columns
