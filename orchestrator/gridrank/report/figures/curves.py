"""Score against training step: a line for each run, or for each group over its seeds' lines."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from matplotlib.ticker import FuncFormatter, MaxNLocator

from gridrank.errors import count
from gridrank.rank.board import Board
from gridrank.report import group_wording, wording
from gridrank.report.figures import captions
from gridrank.report.figures.sheet import INK, MUTED, PENS, WIDTH, Pen, Sheet, fitted
from gridrank.report.study_notes import flattery
from gridrank.report.training_runs import TrainingRun, training_runs

_MOST_GREY = 33
_MOST_MARKERS = 25
_LEFT, _HEIGHT = 0.6, 2.2
_GREY = {"color": "#bdbdbd", "linewidth": 0.6, "zorder": 1.5}
_SEED = {"linewidth": 0.6, "alpha": 0.55}
_CHOSEN = {"linestyle": "", "marker": "*", "markersize": 8.5, "markeredgewidth": 0.5}
_OUTDATED = {"linestyle": "", "marker": "x", "markersize": 6, "color": INK, "markeredgewidth": 0.8}

_Series = tuple[str, list[TrainingRun]]
"""A label, and the runs of its seeds."""


def draw(sheet: Sheet, board: Board) -> None:
    """Epochs and steps cannot share an axis, so each unit has a panel."""
    by_unit: dict[str, dict[str, list[TrainingRun]]] = defaultdict(lambda: defaultdict(list))
    for run in training_runs(board):
        by_unit[run.unit][run.group or run.name].append(run)
    places = {group.label: place for place, group in enumerate(board.groups)}
    for unit, found in by_unit.items():
        series = sorted(found.items(), key=lambda pair: places.get(pair[0], len(places)))
        _panel(sheet, board, unit, series)


def _panel(sheet: Sheet, board: Board, unit: str, series: Sequence[_Series]) -> None:
    named, grey = series[: len(PENS)], series[len(PENS) : len(PENS) + _MOST_GREY]
    own = [sheet.group_pens.get(label) for label, _ in named]
    spare = (pen for pen in PENS if pen not in own)
    pens = [pen or next(spare) for pen in own]
    values = [e.worst[1] if _by_weakest(board) else e.value for e in board.entries]

    sheet.start_panel(f"{board.suite.reference} by {unit}", wording.summary(board))
    keys = [(_counted(board, *one), _line(pen)) for one, pen in zip(named, pens, strict=True)]
    sheet.legend([*keys, *_keys(board, named, grey)])
    sheet.top += 0.04
    axes = sheet.axes(_LEFT, WIDTH - _LEFT, _HEIGHT)
    for _, runs in grey:
        axes.plot(*_mean(runs, values), **_GREY)
    for (_, runs), pen in reversed(list(zip(named, pens, strict=True))):
        _plot(axes, board, runs, values, pen)
    _label_axes(
        axes, board, unit, [step for _, runs in named for r in runs for step, _ in r.points]
    )
    sheet.top += 0.4
    sheet.paragraph(_notes(board, named, len(series)))


def _by_weakest(board: Board) -> bool:
    """Where a suite chose, the curve is of the score that chose, so that its peak is the choice."""
    selection = board.selection
    return (selection.rule.by if selection and selection.chose_here else board.rank_by) == "worst"


def _counted(board: Board, label: str, runs: Sequence[TrainingRun]) -> str:
    """With its number of seeds, so that none that lacks a curve vanishes from the mean."""
    if not runs[0].group:
        return label
    sizes = (group_wording.seed_count(g) for g in board.groups if g.label == label)
    # Without `select`, each step has a group of its own, under another label.
    expected = max(next(sizes, 0), len(runs))
    return f"{label} ({f'{len(runs)} of ' * (len(runs) < expected)}{count(expected, 'seed')})"


def _line(pen: Pen) -> dict[str, Any]:
    return {"color": pen.colour, "marker": pen.marker, "markersize": 3.5, "linewidth": 1.6}


def _mean(runs: Sequence[TrainingRun], values: Sequence[float]) -> tuple[list[float], list[float]]:
    """Only at the steps that every seed has: a mean over fewer would jump. A gap breaks it."""
    points = [dict(run.points) for run in runs]
    steps = [step for step in points[0] if all(step in other for other in points)]
    means = {step: statistics.fmean(values[run[step]] for run in points) for step in steps}
    means |= {step: math.nan for run in runs for step, _ in run.gaps}
    return sorted(means), [means[step] for step in sorted(means)]


def _plot(
    axes: Any, board: Board, runs: Sequence[TrainingRun], values: Sequence[float], pen: Pen
) -> None:
    steps, means = _mean(runs, values)
    axes.plot(steps, means, markevery=1 + len(steps) // _MOST_MARKERS, zorder=3, **_line(pen))
    for run in runs:
        if len(runs) > 1:
            axes.plot(*_mean([run], values), color=pen.colour, **_SEED)
        points = [(step, values[n], board.entries[n]) for step, n in run.points]
        # Later steps with the same bytes are the same row, and the earliest is the one chosen.
        for step, value, _ in [point for point in points if point[2].chosen][:1]:
            axes.plot(step, value, color=pen.colour, markeredgecolor=INK, zorder=4, **_CHOSEN)
        if outdated := [(step, value) for step, value, entry in points if entry.outdated]:
            axes.plot(*zip(*outdated, strict=True), zorder=5, **_OUTDATED)


def _label_axes(axes: Any, board: Board, unit: str, steps: Sequence[float]) -> None:
    whole = all(isinstance(step, int) for step in steps)
    axes.xaxis.set_major_locator(MaxNLocator(8, steps=[1, 2, 5, 10], integer=whole))
    if whole:
        axes.xaxis.set_major_formatter(FuncFormatter(lambda step, _: f"{step:,.0f}"))
    axes.yaxis.set_major_locator(MaxNLocator(8, steps=[1, 2, 5, 10]))
    name = "weakest " * _by_weakest(board) + captions.metric_name(board)
    axes.set(xlabel=fitted(unit, WIDTH / 2), ylabel=fitted(name.rstrip(" ↑↓"), _HEIGHT))
    axes.margins(0.02, 0.07)
    axes.grid(axis="y")


def _keys(
    board: Board, named: Sequence[_Series], grey: Sequence[_Series]
) -> Iterator[tuple[str, dict[str, Any]]]:
    entries = [board.entries[n] for _, runs in named for run in runs for _, n in run.points]
    if grey:
        yield f"the next {len(grey)}", _GREY
    if any(len(runs) > 1 for _, runs in named):
        yield "one seed", _SEED | {"color": MUTED}
    if board.selection and any(entry.chosen for entry in entries):
        where = "" if board.selection.chose_here else f" on {board.selection.rule.suite}"
        yield f"chosen{where}", _CHOSEN | {"color": "white", "markeredgecolor": INK}
    if any(entry.outdated for entry in entries):
        yield "outdated", _OUTDATED


def _notes(board: Board, named: Sequence[_Series], total: int) -> Iterator[str]:
    if total > (most := len(PENS) + _MOST_GREY):
        yield f"The best {most} of {count(total, 'curve')}."
    if any(len(runs) > 1 for _, runs in named):
        yield "A thick line is the mean of the seeds, at the steps that all of them have."
    if any(run.gaps for _, runs in named for run in runs):
        yield "A line breaks at a checkpoint that is not ranked."
    yield flattery(board)
    yield from captions.on_unranked(board)
