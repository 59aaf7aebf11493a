"""One board's columns of the table, with the best of each and its ties."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from gridrank.metric import Metric
from gridrank.rank.board import TIE, Average, Board, Entry, Group
from gridrank.rank.groups import average, seeds_of
from gridrank.rank.sides import entries_of
from gridrank.report import wording
from gridrank.report.paper.rows import Item
from gridrank.statistics.inference import RankRange, rank_ranges
from gridrank.statistics.replicates import Seeds, mean_rank_ranges

_ERRORS = Metric("mce", "min")


class Scores(NamedTuple):
    """A column. `name` is for CSV, and `title` for people."""

    name: str
    title: str
    averages: list[Average | None]
    bold: list[bool]
    tested: bool
    """Whether any tie rests on more than equal values."""

    @property
    def is_ratio(self) -> bool:
        return self.name in ("rpc", "mce", "relative_mce")


def columns(board: Board, items: Sequence[Item], overall_only: bool) -> list[Scores]:
    def measured(name: str, title: str, condition: str | None) -> Scores:
        return _measured(name, title, board, items, [condition] * len(items))

    def with_role(role: str, suffix: str = "") -> list[Scores]:
        names = [name for name in board.roles if board.roles[name] == role]
        return [measured(f"condition:{name}", name + suffix, name) for name in names]

    # A suite's only condition would repeat the overall score.
    each = not overall_only and len(board.roles) > 1
    found = with_role("baseline") + (with_role("counted") if each else [])
    found.append(measured("overall", wording.overall_title(board), None))
    if board.rank_by == "worst" and len(board.counted) > 1:
        worst = [item.worst if isinstance(item, Group | Entry) else None for item in items]
        known = [item if pair else None for item, pair in zip(items, worst, strict=True)]
        names = [pair[0] if pair else None for pair in worst]
        found.append(_measured("weakest", wording.WEAKEST, board, known, names))
    if board.baseline:
        rpc = _ratio("rpc", "rPC", Metric("rpc", board.metric.direction), items, lambda e: e.rpc)
        # Over a negative baseline, as in decibels, a ratio's order is not that of merit.
        negative = any((entry.baseline or 0) < 0 for entry in board.entries)
        found.append(rpc._replace(bold=[False] * len(items)) if negative else rpc)
    if board.mce_reference:
        found.append(_ratio("mce", wording.MCE, _ERRORS, items, lambda e: e.mce))
    if board.mce_reference and board.baseline:
        title = wording.RELATIVE_MCE
        found.append(_ratio("relative_mce", title, _ERRORS, items, lambda e: e.relative_mce))
    return found + (with_role("held-out", " (held out)") if each else [])


def _measured(
    name: str, title: str, board: Board, items: Sequence[Item], conditions: Sequence[str | None]
) -> Scores:
    """Each row's score in its condition, or with None overall."""
    seeds: dict[int, Seeds] = {}
    entries: dict[int, Entry] = {}
    for row, (item, condition) in enumerate(zip(items, conditions, strict=True)):
        if isinstance(item, Group) and (found := seeds_of(board, item, condition)):
            seeds[row] = found
        elif isinstance(item, Entry) and (value := item.score(condition)) is not None:
            seeds[row], entries[row] = Seeds([value], [None], fixed=True), item
    if entries:
        spreads = [e.evaluation.spread if board.has_spreads else None for e in entries.values()]
        values = [found.mean for found in seeds.values()]
        ranges = rank_ranges(values, spreads, board.metric, [conditions[row] for row in entries])
    else:
        ranges = mean_rank_ranges(list(seeds.values()), board.metric)
    return _column(name, title, board.metric, len(items), seeds, ranges)


def _ratio(
    name: str,
    title: str,
    metric: Metric,
    items: Sequence[Item],
    value: Callable[[Entry], float | None],
) -> Scores:
    """No draws are kept of a ratio, so its ties know only of the seeds."""
    seeds: dict[int, Seeds] = {}
    for row, item in enumerate(items):
        members = entries_of(item)
        values = [found for entry in members if (found := value(entry)) is not None]
        if values and len(values) == len(members):
            fixed = not isinstance(item, Group) or item.fixed
            seeds[row] = Seeds(values, [None] * len(values), fixed)
    ranges = mean_rank_ranges(list(seeds.values()), metric)
    return _column(name, title, metric, len(items), seeds, ranges)


def _column(
    name: str,
    title: str,
    metric: Metric,
    length: int,
    seeds: dict[int, Seeds],
    ranges: Sequence[RankRange | None],
) -> Scores:
    """A row whose noise is unknown has no range, and is bold only if its value is the best."""
    best = max((metric.sign * found.mean for found in seeds.values()), default=0.0)
    bold = {
        row: best - metric.sign * found.mean <= TIE or bool(ranks and ranks.tied_with_best)
        for (row, found), ranks in zip(seeds.items(), ranges, strict=True)
    }
    averages = [average(seeds[row].values) if row in seeds else None for row in range(length)]
    bolds = [bold.get(row, False) for row in range(length)]
    return Scores(name, title, averages, bolds, tested=any(ranges))
