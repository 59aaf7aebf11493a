"""The table of a board's groups, and the notes under it."""

from collections.abc import Callable, Sequence

from gridrank.causes import names_text
from gridrank.rank.board import DISPLACED, Average, Board, Group, Missing
from gridrank.report import wording
from gridrank.report.wording import Column, number, percentage

INCOMPLETE = "†"
"""Marks a group with a model that is not in its mean."""
_MOST_NOTES = 20
_REASONS = {
    "same-bytes": "same bytes as another seed, so it counts once",
    DISPLACED: "later models have taken its place",
}


def average_text(average: Average | None, write: Callable[[float], str] = number) -> str:
    if average is None:
        return "-"
    mean = write(average.mean)
    if average.std is None:
        return mean
    # Beside a mean in decimals, a tiny deviation must not turn to powers of ten.
    tiny = write is number and average.std < 0.001 <= abs(average.mean)
    return f"{mean} ± {format(average.std, '.3f') if tiny else write(average.std)}"


def label(name: str, groups: Sequence[Group]) -> str:
    """The name, with the marks that its group has earned on any board."""
    name = f"{name} {INCOMPLETE}" if any(group.missing for group in groups) else name
    return wording.marked(name, any(group.outdated for group in groups))


def seed_count(group: Group) -> int:
    """With those that are missing. A model whose tags another has taken is not a further seed."""
    return len(group.members) + sum(absent.reason != DISPLACED for absent in group.missing)


def size_text(group: Group) -> str:
    """`2 of 3`, or `3` if all are in the mean."""
    n, seeds = len(group.members), seed_count(group)
    return f"{n} of {seeds}" if n < seeds else str(n)


def missing_text(board: Board, group: Group) -> str:
    """The models that are not in the group's mean, each with its reason."""

    def described(absent: Missing) -> str:
        names = [name for name in board.study.replicates if name in absent.tags]
        seed = " ".join(f"{name}={absent.tags[name]}" for name in names)
        reason = _REASONS.get(absent.reason, absent.reason)
        return f"{seed} ({absent.label}: {reason})" if seed else f"{absent.label} ({reason})"

    return names_text(map(described, group.missing))


def columns(board: Board) -> list[Column]:
    """The rank, the label and the overall score come first. An empty column is left out."""
    groups, ties = board.groups, {id(group) for group in tied(board)}
    intervals = [g.overall and g.overall.interval for g in groups]
    ranks = [wording.rank_text(g).strip("-") if len(groups) > 1 else "" for g in groups]
    found = [
        Column("rank", [f"{'~' * (id(g) in ties)}{g.rank or '-'}" for g in groups]),
        Column("group", [label(g.label, [g]) for g in groups], numeric=False),
        Column(wording.overall_title(board), [average_text(g.overall) for g in groups]),
        Column("n", list(map(size_text, groups))),
        Column(wording.INTERVAL, [" to ".join(map(number, ends or ())) for ends in intervals]),
        Column(wording.RANKS, ranks),
    ]
    if len(board.counted) > 1:
        weakest = [f"{g.worst[0]} {number(g.worst[1])}" if g.worst else "" for g in groups]
        found.append(Column(wording.WEAKEST, weakest))
        found.append(Column("seeds agree", list(map(_agreement, groups))))
    return [column for column in found if any(column.cells)]


def ratio_columns(board: Board) -> list[Column]:
    """The baseline, and the scores that are relative to it or to the reference."""
    groups, baseline, found = board.groups, board.baseline, []
    if baseline:
        found.append(Column(baseline, [average_text(g.conditions.get(baseline)) for g in groups]))
        found.append(Column("rPC", [average_text(g.rpc) for g in groups]))
    if board.mce_reference:
        found.append(Column(wording.MCE, [average_text(g.mce, percentage) for g in groups]))
    if board.mce_reference and baseline:
        relative = [average_text(g.relative_mce, percentage) for g in groups]
        found.append(Column(wording.RELATIVE_MCE, relative))
    return found


def spread_note(boards: Sequence[Board]) -> str:
    tags = dict.fromkeys(name for board in boards for name in board.study.replicates)
    return f"Mean ± standard deviation over n models that differ in {' and '.join(tags)}."


def legend(board: Board) -> list[str]:
    lines = [spread_note([board])]
    if tied(board):
        lines.append("~ tied with the best: no other group is shown to beat it.")
    if len(board.counted) > 1 and any(_agreement(group).startswith("no") for group in board.groups):
        lines.append("seeds agree: how many have the group's weakest condition as their own.")
    covered = [group for group in board.groups if group.covers]
    for noise, other in ("seeds", "samples"), ("samples", "seeds"):
        if labels := [group.label for group in covered if group.covers == noise]:
            whose = "" if len(labels) == len(covered) else f" of {names_text(labels)}"
            lines.append(f"The interval{whose} covers only the {noise}, and not the {other}.")
    if lone := [group.label for group in board.groups if has_one_seed(group)]:
        lines.append(f"One seed gives no interval: {names_text(lone)}.")
    return lines


def has_one_seed(group: Group) -> bool:
    return len(group.members) == 1 and not group.fixed


def cautions(board: Board, where: str = "") -> list[str]:
    """What each marked group lacks. `where` names the suite, in a table that has several."""
    lines = []
    for group in board.groups:
        name = f"{group.label}{where}"
        if group.missing:
            state = "has a mean without" if group.members else "has no mean, for want of"
            lines.append(f"{INCOMPLETE} {name} {state} {missing_text(board, group)}.")
        if stale := [entry.label for entry in group.members if entry.outdated]:
            lines.append(f"{name} is outdated: a run would now score {names_text(stale)} anew.")
    if (more := len(lines) - _MOST_NOTES) > 0:
        lines[_MOST_NOTES:] = [f"The JSON has the reasons for {more:,} more marks{where}."]
    return lines


def tied(board: Board) -> list[Group]:
    """The best may be a group that has no rank range, and others can still tie with it."""
    found = [g for g in board.groups if g.rank_range and g.rank_range.tied_with_best]
    return found if len(found) > 1 or any(group.rank != 1 for group in found) else []


def _agreement(group: Group) -> str:
    n = len(group.members)
    if n < 2 or not group.worst:
        return ""
    return "yes" if group.agreeing == n else f"no, {group.agreeing} of {n}"
