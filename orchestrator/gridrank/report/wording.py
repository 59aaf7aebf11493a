"""The words and figures that every report for people shares."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gridrank.causes import names_text
from gridrank.errors import count
from gridrank.rank.board import Board, Entry, Group, OverviewRow, Unranked
from gridrank.statistics.inference import ALPHA
from gridrank.statistics.spread import MIN_UNITS

WEAKEST, INTERVAL, RANKS, REMARK = "weakest", "95% interval", "ranks", "on the weakest"
MCE, RELATIVE_MCE = "mCE", "rel. mCE"
CHOSEN = "*"
STOPPED_LEGEND = (
    "Scores on fewer samples do not compare with those on more. race=null finishes these."
)

_MOST_REASONS = 8
_AGGREGATIONS = {
    "equal-mean-of-conditions": "mean of",
    "sample-weighted-mean": "sample-weighted mean of",
    "pooled": "pooled over",
}


class Column(NamedTuple):
    title: str
    cells: list[str]
    numeric: bool = True
    notes: list[str] | None = None
    """A second line for each cell, where there is no room for another column."""


def number(value: float | None) -> str:
    if value is None:
        return "-"
    if 0 < abs(value) < 0.001:
        return f"{value:.1e}"
    return format(value, ".3f" if abs(value) < 10 else ".2f" if abs(value) < 1e6 else ".3g")


def percentage(value: float | None) -> str:
    """For mCE, which is in percent of the reference's errors."""
    return "-" if value is None else f"{value:.1f}"


def overall_title(board: Board) -> str:
    return "mPC" if board.baseline else board.metric.key


def title(board: Board) -> str:
    return f"{board.suite.reference}: {summary(board)}"


def summary(board: Board) -> str:
    """What the overall score is, and how the board was asked for."""
    metric = board.metric
    name = f"{metric.key} in {metric.unit}" if metric.unit else metric.key
    parts = [name, f"{'higher' if metric.direction == 'max' else 'lower'} is better"]
    if len(board.counted) > 1:
        parts.append(_aggregation(board))
    if board.rank_by == "worst":
        parts.append("ranked by the weakest")
    parts += [f"only {name}={','.join(values)}" for name, values in board.where.items()]
    if board.trial:
        parts.append("a trial on a few samples")
    return ", ".join(parts)


def _aggregation(board: Board) -> str:
    """A mean leaves out the conditions in which a score is undefined. A pool has all samples."""
    kind, counted = board.suite.protocol.aggregation, board.counted
    how, conditions = _AGGREGATIONS[kind], count(len(counted), "condition")
    gaps = {frozenset(c for c in counted if e.conditions[c] is None) for e in board.entries}
    if kind == "pooled" or not any(gaps):
        return f"{how} {conditions}"
    sizes = [len(counted) - len(gap) for gap in gaps]
    used = " to ".join(map(str, sorted({min(sizes), max(sizes)})))
    where = names_text(name for name in counted if any(name in gap for gap in gaps))
    whose = " for some models" if len(gaps) > 1 else ""
    return f"{how} {used} of {conditions} (undefined{whose} in {where})"


def remark(entry: Entry) -> str:
    """A caution about the weakest condition, where sizes or chance may have picked it."""
    if entry.hardest is None:
        # Among several conditions, one too small for an interval is too small to blame.
        known = entry.condition_intervals or {}
        return "may be noise" if len(known) > 1 and not known[entry.worst[0]] else ""
    if entry.hardest.p > ALPHA:
        return "may be noise"
    same = entry.hardest.condition == entry.worst[0]
    return "" if same else f"hardest: {entry.hardest.condition}"


def rank_text(ranked: Entry | Group) -> str:
    ranks = ranked.rank_range
    if ranks is None:
        return "-"
    return str(ranks.best) if ranks.best == ranks.worst else f"{ranks.best}-{ranks.worst}"


def tied(board: Board) -> list[Entry]:
    """The models that cannot be told from the best, if there is more than the best itself."""
    found = [e for e in board.entries if e.rank_range and e.rank_range.tied_with_best]
    return found if len(found) > 1 else []


def reasons_text(row: Unranked, most: int = 6) -> str:
    if row.error:
        return f"{row.state}: evaluation-failed"
    if row.stopped:
        return f"{row.state} {row.stopped}"
    more = f" and {len(row.reasons) - most} more" if len(row.reasons) > most else ""
    return f"{row.state}: {', '.join(map(str, row.reasons[:most]))}{more}"


def columns(board: Board) -> list[Column]:
    """The board as a table. A column with nothing to say is left out."""
    entries, ties = board.entries, {id(entry) for entry in tied(board)}
    intervals = [" to ".join(map(number, e.interval or ())) for e in entries]
    width = max((len(number(entry.worst[1])) for entry in entries), default=0)
    labels = [marked(f"{e.label} {CHOSEN}" if e.chosen else e.label, e.outdated) for e in entries]
    found = [
        Column("rank", [f"{'~' * (id(e) in ties)}{e.rank}" for e in entries]),
        Column("model", labels, numeric=False),
        Column(overall_title(board), [number(e.value) for e in entries]),
        Column(WEAKEST, [f"{e.worst[0]} {number(e.worst[1]):>{width}}" for e in entries]),
        Column("gap", [number(e.gap) for e in entries]),
    ]
    if board.baseline:
        found.append(Column(board.baseline, [number(e.baseline) for e in entries]))
        found.append(Column("rPC", [number(e.rpc) for e in entries]))
    if board.mce_reference:
        found.append(Column(MCE, [percentage(e.mce) for e in entries]))
    if board.mce_reference and board.baseline:
        found.append(Column(RELATIVE_MCE, [percentage(e.relative_mce) for e in entries]))
    found += [
        Column(INTERVAL, intervals),
        Column(RANKS, [rank_text(e).strip("-") if len(entries) > 1 else "" for e in entries]),
        Column(REMARK, [remark(e) for e in entries], numeric=False),
    ]
    return [column for column in found if any(column.cells)]


def stopped_columns(board: Board) -> list[Column]:
    rows, stops = [row for row, _ in board.stopped], [found for _, found in board.stopped]
    measures = {found.measure for found in stops}
    estimates = [number(found.stop.value) for found in stops]
    if len(measures) > 1:
        estimates = [f"{s.measure} {text}" for s, text in zip(stops, estimates, strict=True)]
    return [
        Column("model", [row.label for row in rows], numeric=False),
        Column("samples", [f"{s.stop.samples:,} of {s.stop.sample_count:,}" for s in stops]),
        Column(f"{measures.pop()} there" if len(measures) == 1 else "there", estimates),
        Column("trails", [", ".join(found.leaders.values()) for found in stops], numeric=False),
    ]


def race_note(board: Board) -> str:
    """What the ranks are worth, now that some models have none."""
    if not (stops := [found for _, found in board.stopped]):
        return ""
    keep, margin = min(len(s.leaders) for s in stops), max(s.stop.margin for s in stops)
    best = "the best" if keep == 1 else f"among the best {keep:,}"
    choices = board.selection.choices if board.selection else []
    within_runs = {label for choice in choices for label in choice.stopped}
    best += " of their run" * all(row.label in within_runs for row, _ in board.stopped)
    measure = " or ".join(sorted({found.measure for found in stops}))
    within = f", or not by more than {margin:g}" if margin else ""
    return (
        f"A race stopped {count(len(stops), 'model')} as not {best} in {measure}{within}. "
        "The ranks are among those that finished."
    )


def overview_columns(rows: Sequence[OverviewRow]) -> list[Column]:
    suites = rows[0].ranks if rows else {}
    ranks = [
        Column(suite, [marked(str(row.ranks[suite] or "-"), suite in row.outdated) for row in rows])
        for suite in suites
    ]
    return [Column("model", [row.label for row in rows], numeric=False), *ranks]


def legend(board: Board) -> list[str]:
    remarks = {remark(entry).partition(":")[0] for entry in board.entries}
    lines = {
        "~ tied with the best: these samples cannot tell them apart.": bool(tied(board)),
        "may be noise: chance alone could make a condition look this weak.": "may be noise"
        in remarks,
        "hardest: the weakest condition once their sizes are matched.": "hardest" in remarks,
    }
    lines[f"A score has no interval if a condition has under {MIN_UNITS} samples or groups."] = any(
        entry.evaluation.spread and entry.condition_intervals and not entry.interval
        for entry in board.entries
    )
    lines[race_note(board)] = bool(board.stopped)
    return [line for line, shown in lines.items() if shown] + list(_outdated_notes(board))


def marked(text: str, outdated: object) -> str:
    return f"{text} (outdated)" if outdated else text


def _outdated_notes(board: Board) -> Iterator[str]:
    reasons = list(dict.fromkeys(entry.outdated for entry in board.entries if entry.outdated))
    for reason in reasons[:_MOST_REASONS]:
        labels = names_text(entry.label for entry in board.entries if entry.outdated == reason)
        yield f"outdated: {labels}: {reason}."
    if reasons:
        yield "To mend an outdated row, run its grid again, or `gridrank withdraw` it."
