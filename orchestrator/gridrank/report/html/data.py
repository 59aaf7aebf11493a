"""What the page's scripts are given."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from gridrank._version import __version__
from gridrank.rank.board import Board, Entry, Stopped, Unranked
from gridrank.rank.fixes import fixes_for
from gridrank.rank.overview import overview
from gridrank.report import wording
from gridrank.report.decimals import decimals_for, shortened
from gridrank.report.html import commands
from gridrank.report.html.classes import classes_data
from gridrank.report.html.comparing import comparing_data
from gridrank.report.html.explanations import explanations_data
from gridrank.report.html.records import Records, shown, sparse
from gridrank.report.html.study import study_data
from gridrank.report.training_runs import training_runs
from gridrank.report.writeup import Writeups
from gridrank.samples.views import CLEAN
from gridrank.store.shards import summed
from gridrank.suites.scores import MetricValues, finite

# Detail that grows as a product is kept for the best models, within these totals for the page.
CLASS_SCORES = 240_000
CUT_SCORES = 240_000
BUNDLES = 10_000

_ERROR_LENGTH = 2000


def page_data(boards: Sequence[Board], writeups: Writeups) -> dict[str, Any]:
    records = Records()
    suites = [
        _suite(board, records, 1 / len(boards)) | {"explanations": explanations}
        for board, explanations in zip(boards, explanations_data(boards, writeups), strict=True)
    ]
    return {
        "version": __version__,
        "suites": suites,
        "overview": _overview(boards) if len(boards) > 1 else [],
        "records": records.flat,
    }


def _overview(boards: Sequence[Board]) -> list[tuple[str, list[int | None]]]:
    """Each model's label, and its position among each suite's rows."""
    positions = {id(row): n for board in boards for n, row in enumerate(board.rows)}
    return [
        (shown(model.label), [positions.get(id(row)) for row in model.rows.values()])
        for model in overview(boards)
    ]


def _suite(board: Board, records: Records, share: float) -> dict[str, Any]:
    suite, entries, decimals = board.suite, board.entries, decimals_for(board)
    counts = entries[0].evaluation.scores.sample_counts if entries else {}
    counts = counts | {c.name: c.sample_count for c in suite.protocol.conditions}
    metrics = [metric.key for metric in suite.protocol.metrics]
    ties = {id(entry) for entry in wording.tied(board)}
    group_labels = {group.label for group in board.groups if not commands.model_meant(group)}
    models = [_entry(board, entry, decimals) | _origin(entry, records) for entry in entries]
    for entry, model in zip(entries, models, strict=True):
        overall = [_significant(entry.evaluation.verdict.overall.get(key)) for key in metrics]
        model |= {"tied": id(entry) in ties, "metrics": overall}
        model |= sparse(
            word=commands.model_word(entry, group_labels),
            tags=records.tags(entry.model.tags, *entry.model.twin_tags),
            chosen=entry.chosen,
            mce=entry.mce and round(entry.mce, 4),
            relativeMce=entry.relative_mce and round(entry.relative_mce, 4),
        )
    _add_bundles(entries, models, records, int(BUNDLES * share))
    room, race = int(CUT_SCORES * share), wording.race_note(board)
    positions = {id(row): position for position, row in enumerate(board.unranked)}
    return {
        "reference": suite.reference,
        "name": shown(suite.name),
        "summary": shown(wording.summary(board)),
        "metric": shown(board.metric.key),
        "sign": board.metric.sign,
        "decimals": decimals,
        "rankBy": board.rank_by,
        "notes": [shown(line) for line in wording.legend(board) if line != race],
        "conditions": [
            {"name": shown(name), "role": role, "samples": finite(counts.get(name))}
            for name, role in board.roles.items()
        ],
        "metrics": [shown(key) for key in metrics],
        "models": models,
        "runs": [
            {"name": shown(run.name), "unit": shown(run.unit), "points": run.points}
            | sparse(gaps=run.gaps, group=run.group and shown(run.group))
            for run in training_runs(board)
        ],
        "severities": _cuts(board, [e.evaluation.severities for e in entries], decimals, room),
        "slices": _cuts(board, [e.evaluation.slices for e in entries], decimals, room),
        "classes": classes_data(board, int(CLASS_SCORES * share)),
        "withoutRank": [_unranked(row, records) for row in board.unranked],
        "stops": [(positions[id(row)], _stop(found, decimals)) for row, found in board.stopped],
        "comparing": comparing_data(board, share),
        "metricFlags": commands.metric_flags(board),
        "studyFlags": commands.study_flags(board),
        "narrowed": bool(board.where),
        "race": shown(race),
        "protocol": records.number(_protocol(board)),
        **study_data(board, records, decimals),
    }


def _rounded(values: Iterable[float | None], decimals: int) -> list[float | None]:
    return [None if value is None else round(value, decimals) for value in values]


def _significant(value: float | None) -> float | None:
    return None if value is None else float(f"{value:.4g}")


def _entry(board: Board, entry: Entry, decimals: int) -> dict[str, Any]:
    names = list(board.roles)
    ranks, hardest, behind = entry.rank_range, entry.hardest, entry.behind_peers
    intervals = entry.condition_intervals
    return {
        "label": shown(entry.label),
        "rank": entry.rank,
        "ranks": ranks and (ranks.best, ranks.worst),
        "value": shortened(entry.value, decimals),
        "interval": entry.interval and [shortened(end, decimals) for end in entry.interval],
        "scores": [value and shortened(value, decimals) for value in entry.conditions.values()],
        "intervals": intervals
        and [ends and _rounded(ends, decimals) for ends in intervals.values()],
        "worst": names.index(entry.worst[0]),
        "gap": shortened(entry.gap, decimals),
        "remark": shown(wording.remark(entry)),
        "hardest": hardest and (shown(hardest.condition), round(hardest.p, 3)),
        "behind": behind and (names.index(behind[0]), shortened(behind[1], decimals)),
        "rpc": entry.rpc and round(entry.rpc, 6),
        "outdated": bool(entry.outdated),
    }


def _origin(entry: Entry, records: Records) -> dict[str, Any]:
    evaluation = entry.evaluation
    evaluator = evaluation.scores.evidence.evaluator
    return {
        "key": entry.model.key,
        "checkpoint": entry.model.checkpoint_key,
        "evidence": evaluation.verdict.evidence,
        "evaluator": evaluator and shown(f"{evaluator.package} {evaluator.version}"),
        "speed": _speed(entry),
        "settings": records.number(entry.model.settings),
        "scored": records.number(evaluation.provenance),
        "warnings": records.number({str(n): text for n, text in enumerate(evaluation.warnings)}),
    }


def _speed(entry: Entry) -> tuple[float, str, bool] | None:
    """Samples a second, on the device that predicted most, and whether that includes a warm-up."""
    bundles = entry.evaluation.bundles
    # Transforms take time that is not the model's.
    timed = [bundles[CLEAN]] if CLEAN in bundles else bundles.values()
    costs = summed(cost for bundle in timed for cost in bundle.costs)
    if not (cost := max(costs, key=lambda cost: cost.samples, default=None)):
        return None
    cold = not cost.steady_samples
    # Only a tile's first model waits for the samples, which says nothing of that model.
    steady_seconds = cost.steady_seconds - cost.input_seconds
    speed = cost.samples / cost.seconds if cold else cost.steady_samples / steady_seconds
    return float(f"{speed:.3g}"), shown(cost.device), cold


def _add_bundles(
    entries: Sequence[Entry], models: list[dict[str, Any]], records: Records, room: int
) -> None:
    """Each model's bundles, grouped by how they were made. Beyond `room`, only their number."""
    for entry, model in zip(entries, models, strict=True):
        groups: dict[int, list[tuple[str, str, int]]] = {}
        for view, bundle in entry.evaluation.bundles.items():
            listed = groups.setdefault(records.number(bundle.provenance), [])
            listed.append((shown(view), bundle.sha256[:16], bundle.size))
        room -= len(entry.evaluation.bundles)
        model["predicted"] = [(r, len(b), b if room >= 0 else []) for r, b in groups.items()]


def _cuts(
    board: Board, tables: list[dict[str, dict[str, MetricValues]]], decimals: int, room: int
) -> list[dict[str, Any]]:
    """Severities by condition, or slices by axis: for each, a table of models x values."""
    values: dict[str, dict[str, Any]] = {name: {} for name in board.roles}
    for table in tables:
        for name, cut in table.items():
            values.setdefault(name, {}).update(cut)
    kept = tables[: max(1, room // max(1, sum(map(len, values.values()))))]
    key = board.metric.key
    return [
        {
            "name": shown(name),
            "values": [shown(value) for value in known],
            "scores": [
                _rounded((cut[v].get(key) if v in cut else None for v in known), decimals)
                for cut in (table.get(name, {}) for table in kept)
            ],
        }
        for name, known in values.items()
        if known
    ]


def _unranked(row: Unranked, records: Records) -> dict[str, Any]:
    return {
        "label": shown(row.label),
        "tags": records.tags(row.model.tags, *row.model.twin_tags),
        "reasons": shown(wording.reasons_text(row, most=20)),
        "fix": fixes_for(row.reasons),
        "cause": row.error and shown(row.error[:_ERROR_LENGTH]),
        "log": row.log and shown(str(row.log)),
    }


def _stop(stopped: Stopped, decimals: int) -> dict[str, Any]:
    stop = stopped.stop
    return {
        "samples": (stop.samples, stop.sample_count),
        "measure": shown(stopped.measure),
        "value": stop.value and shortened(stop.value, decimals),
        "trails": shown(", ".join(stopped.leaders.values())),
    }


def _protocol(board: Board) -> dict[str, Any]:
    suite = msgspec.to_builtins(board.suite)
    protocol = suite["protocol"]
    about = {key: suite[key] for key in ("name", "description", "dataTerms") if key in suite}
    shown_elsewhere = ("conditions", "metrics", "classes")
    rest = {key: value for key, value in protocol.items() if value and key not in shown_elsewhere}
    return about | {"digest": board.digest} | rest
