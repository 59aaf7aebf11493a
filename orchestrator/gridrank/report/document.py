"""The leaderboard as JSON. The same results always give the same bytes."""

from collections.abc import Sequence
from typing import Any

import msgspec

from gridrank.rank.board import (
    Average,
    Board,
    Choice,
    Entry,
    Group,
    OverviewRow,
    Selection,
    Stopped,
    Unranked,
)
from gridrank.rank.overview import overview

LEADERBOARD_VERSION = "1"


def document(boards: Sequence[Board], classes: bool = False) -> dict[str, Any]:
    parts = list(map(_board, boards))
    if classes:
        from gridrank.report.classes import add_classes

        add_classes(parts, boards)
    if len(boards) == 1:
        return parts[0]
    return {
        "leaderboard_version": LEADERBOARD_VERSION,
        "boards": parts,
        "overview": [_overview_row(row) for row in overview(boards)],
    }


def json_text(value: Any) -> str:
    return msgspec.json.format(msgspec.json.encode(value), indent=2).decode() + "\n"


def _board(board: Board) -> dict[str, Any]:
    metric, counts = board.metric, {c.name: c.sample_count for c in board.suite.protocol.conditions}
    unit = {"unit": metric.unit} if metric.unit else {}
    study: dict[str, Any] = {}
    if board.where:
        study["where"] = board.where
    if board.selection:
        study["selection"] = _selection(board.selection)
    if board.study.replicates:
        study["replicates"] = board.study.replicates
        study["groups"] = [_group(board, group) for group in board.groups]
    if board.mce_reference:
        study["mCEReference"] = board.mce_reference
    return {
        "leaderboard_version": LEADERBOARD_VERSION,
        "suite": {
            "slug": board.suite.slug,
            "version": board.suite.version,
            "digest": board.digest,
            "headline": {"key": metric.key, "direction": metric.direction, **unit},
            "aggregation": board.suite.protocol.aggregation,
            "conditions": [
                {"name": name, "role": role, "sampleCount": counts.get(name)}
                for name, role in board.roles.items()
            ],
        },
        "rankBy": board.rank_by,
        "entries": [_entry(board, entry) for entry in board.entries],
        "unranked": [_unranked(row) for row in board.unranked],
        **study,
    }


def _selection(selection: Selection) -> dict[str, Any]:
    rule, runs = selection.rule, list(map(_choice, selection.choices))
    chose = {"suite": rule.suite, "over": rule.over, "by": rule.by}
    return chose | {"chosenOnThisSuite": selection.chose_here, "runs": runs}


def _choice(choice: Choice) -> dict[str, Any]:
    row, among = choice.winner and choice.winner.row, choice.rank_among_all
    return {
        "label": choice.label,
        "tags": choice.tags,
        "chosen": row and {"label": row.label, "modelKey": row.model.key, "value": choice.value},
        "candidates": len(choice.candidates),
        "unranked": choice.unranked,
        **({"stopped": choice.stopped} if choice.stopped else {}),
        "optimism": choice.optimism,
        "rankAmongAll": among and among[0],
    }


def _group(board: Board, group: Group) -> dict[str, Any]:
    overall, ranks, worst, n = group.overall, group.rank_range, group.worst, len(group.members)
    conditions = group.conditions.items()
    agreement = {"agreeing": group.agreeing, "seedsAgree": group.agreeing == n}
    ratios = {"rPC": group.rpc} if board.baseline else {}
    if board.mce_reference:
        ratios |= {"mCE": group.mce, "relativeMCE": group.relative_mce}
    return {
        "rank": group.rank,
        "label": group.label,
        "tags": group.tags,
        "members": [entry.model.key for entry in group.members],
        "n": n,
        "missing": [absent._asdict() for absent in group.missing],
        "outdated": group.outdated,
        **_average(overall),
        "interval": overall and _pair(overall.interval),
        "intervalCovers": group.covers,
        "rankRange": ranks and [ranks.best, ranks.worst],
        "tiedWithBest": ranks and ranks.tied_with_best,
        "conditions": {name: found and found.mean for name, found in conditions},
        "conditionStds": {name: found and found.std for name, found in conditions},
        "conditionIntervals": {name: found and _pair(found.interval) for name, found in conditions},
        "worst": worst and {"condition": worst[0], "value": worst[1], **agreement},
        **{name: _average(found) for name, found in ratios.items()},
    }


def _average(average: Average | None) -> dict[str, float | None]:
    return {"mean": average and average.mean, "std": average and average.std}


def _entry(board: Board, entry: Entry) -> dict[str, Any]:
    key, evaluation, ranks = board.metric.key, entry.evaluation, entry.rank_range
    behind, known = entry.behind_peers, entry.condition_intervals
    intervals = {name: _pair(ends) for name, ends in known.items()} if known else None
    metrics = evaluation.sent.conditions() if evaluation.sent else evaluation.scores.conditions
    summary = {
        "headline": {"key": key, "value": entry.value, "interval": _pair(entry.interval)},
        "worst": {"condition": entry.worst[0], "value": entry.worst[1]},
        "gap": entry.gap,
        "hardest": msgspec.to_builtins(entry.hardest),
        "behindPeers": behind and {"condition": behind[0], "delta": behind[1]},
    }
    if board.baseline:
        summary["baseline"] = {"condition": board.baseline, "value": entry.baseline}
        summary |= {"mPC": entry.value, "rPC": entry.rpc}
    if board.mce_reference:
        summary |= {"mCE": entry.mce, "relativeMCE": entry.relative_mce}
    row = {
        "rank": entry.rank,
        "label": entry.label,
        "tags": entry.model.tags,
        **({"chosen": entry.chosen} if board.selection else {}),
        "modelKey": entry.model.key,
        "checkpointKey": entry.model.checkpoint_key,
        "evidenceLevel": evaluation.verdict.evidence,
        "outdated": bool(entry.outdated),
        **({"outdatedBecause": entry.outdated} if entry.outdated else {}),
        "summary": summary,
        "conditions": entry.conditions,
        "conditionIntervals": intervals,
        "rankRange": ranks and [ranks.best, ranks.worst],
        "tiedWithBest": ranks and ranks.tied_with_best,
        "metrics": {"overall": evaluation.verdict.overall}
        | {name: metrics.get(name) for name in board.roles},
    }
    for name, table in (("severities", evaluation.severities), ("slices", evaluation.slices)):
        if table:
            row[name] = {
                outer: {inner: scores.get(key) for inner, scores in parts.items()}
                for outer, parts in table.items()
            }
    return row


def _overview_row(row: OverviewRow) -> dict[str, Any]:
    outdated = {"outdatedOn": row.outdated} if row.outdated else {}
    tags = {"tags": row.tags} if row.tags else {}
    return {"label": row.label, **tags, "ranks": row.ranks, **outdated}


def _unranked(row: Unranked) -> dict[str, Any]:
    return {
        "label": row.label,
        "tags": row.model.tags,
        "modelKey": row.model.key,
        "checkpointKey": row.model.checkpoint_key,
        "state": row.state,
        "reasons": msgspec.to_builtins(row.reasons),
        **({"stopped": _stopped(row.stopped)} if row.stopped else {}),
    }


def _stopped(stopped: Stopped) -> dict[str, Any]:
    stop = stopped.stop
    return {
        "samples": stop.samples,
        "sampleCount": stop.sample_count,
        "estimate": {"key": stopped.metric, "by": stop.by, "value": stop.value},
        "margin": stop.margin,
        "trails": [{"label": label, "modelKey": key} for key, label in stopped.leaders.items()],
    }


def _pair(interval: tuple[float, float] | None) -> list[float] | None:
    return list(interval) if interval else None
