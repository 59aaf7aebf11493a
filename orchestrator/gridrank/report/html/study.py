"""What the page is told about a study: its groups of seeds, and what `select` chose."""

from collections.abc import Iterator
from typing import Any

from gridrank.digests import digest_value
from gridrank.errors import count
from gridrank.rank.board import DISPLACED, Average, Board, Group, Missing, Selection
from gridrank.rank.fixes import FIXES
from gridrank.report import group_wording
from gridrank.report.decimals import shortened
from gridrank.report.html import commands
from gridrank.report.html.records import Records, shown
from gridrank.report.study_notes import flattery, rule_text

_NOT_COUNTED = {
    "same-bytes": "It is identical to another seed, so it is counted once.",
    DISPLACED: "Later models of its recipe are counted in its place.",
}


def study_data(board: Board, records: Records, decimals: int) -> dict[str, Any]:
    positions = {id(entry): position for position, entry in enumerate(board.entries)}
    ties = {id(group) for group in group_wording.tied(board)}
    groups = [
        _scores(board, group, decimals)
        | {
            "key": digest_value(group.key)[:12],
            "label": shown(group.label),
            "tags": records.tags(group.tags),
            "tied": id(group) in ties,
            "members": [positions[id(entry)] for entry in group.members],
            "missing": [_missing(absent, records) for absent in group.missing],
            "outdated": group.outdated,
            "isModel": bool(commands.model_meant(group)),
        }
        for group in board.groups
    ]
    selection = board.selection
    return {
        "groups": groups,
        "selection": shown(" ".join(_on_selection(selection)))
        if selection and selection.choices
        else None,
        "optimism": flattery(board),
        "mceReference": board.mce_reference and shown(board.mce_reference),
    }


def _scores(board: Board, group: Group, decimals: int) -> dict[str, Any]:
    def pair(average: Average | None) -> list[float | None] | None:
        return average and [value and shortened(value, decimals) for value in average[:2]]

    def interval(average: Average | None) -> list[float] | None:
        ends = average and average.interval
        return [shortened(end, decimals) for end in ends] if ends else None

    names, overall, ranks = list(board.roles), group.overall, group.rank_range
    return {
        "rank": group.rank,
        "ranks": ranks and (ranks.best, ranks.worst),
        "overall": pair(overall),
        "interval": interval(overall),
        "intervals": [interval(group.conditions.get(name)) for name in names],
        "covers": group.covers,
        "scores": [pair(group.conditions.get(name)) for name in names],
        "worst": group.worst and names.index(group.worst[0]),
        "agreeing": group.agreeing,
        "rpc": pair(group.rpc),
        "mce": pair(group.mce),
        "relativeMce": pair(group.relative_mce),
    }


def _missing(absent: Missing, records: Records) -> dict[str, Any]:
    reason = absent.reason
    return {
        "label": shown(absent.label),
        "tags": records.tags(absent.tags),
        "reason": reason,
        "meaning": _NOT_COUNTED.get(reason) or f"It is not ranked. {FIXES.get(reason, '')}",
    }


def _on_selection(selection: Selection) -> Iterator[str]:
    yield f"Chosen: {rule_text(selection)}."
    choices = selection.choices
    if partial := sum(bool(choice.winner and choice.unranked) for choice in choices):
        yield f"In {count(partial, 'run')}, a model that is not ranked there could not compete."
