"""Read finished scores: a CSV table, or JSON in Visin's shape."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from gridrank.errors import InputError, log, some
from gridrank.readers import limits
from gridrank.readers.documents import check_extent, read_json
from gridrank.readers.lookalikes import lookalikes
from gridrank.readers.tables import Table, column_key
from gridrank.readers.text import stem, suffix
from gridrank.readers.validation import convert
from gridrank.suites.format import OVERALL, Protocol
from gridrank.suites.score_tables import by_condition, read_score_table
from gridrank.suites.scores import MetricValues, finite, weighted_mean
from gridrank.suites.visin import VisinScores

_SHA256 = re.compile(r"[0-9a-f]{64}")
_COLUMNS = ("model", "condition", "sample_count", "severity", "checkpoint_sha256")
_Rows = dict[str, dict[str, tuple[MetricValues, int | None]]]
"""One model's scores and sample count, by condition and then severity."""


class LocalWeights(msgspec.Struct, tag_field="kind", tag="local"):
    sha256: str
    label: str | None = None


class HubWeights(msgspec.Struct, tag_field="kind", tag="hf"):
    repo: str
    commit: str
    path: str = ""


@dataclass
class Reported:
    """One model's scores. `severities` are by condition, severity and metric."""

    label: str
    checkpoint: LocalWeights | HubWeights | None
    scores: VisinScores
    severities: dict[str, dict[str, MetricValues]]
    supersedes: bool = False
    tags: dict[str, str] = field(default_factory=dict)


class _Identity(msgspec.Struct, rename="camel"):
    checkpoint: LocalWeights | HubWeights | None = None
    label: str | None = None
    model: str | None = None
    supersedes_id: Any = None


def read_scores(path: Path, protocol: Protocol, tags: Sequence[str] = ()) -> list[Reported]:
    """`tags` are the columns that describe a model. `*` stands for all that have no other use."""
    if suffix(path) not in (".json", ".jsonl"):
        found = list(_from_table(by_condition(read_score_table(path), protocol), protocol, tags))
    elif tags:
        raise InputError(f"{path}: tags are columns of a table. Give the scores as CSV.")
    else:
        document = read_json(path, limits.TABLE_BYTES)
        bodies = document if isinstance(document, list) else [document]
        label = stem(path) if len(bodies) == 1 else None
        numbered = enumerate(bodies, 1)
        found = [_from_body(body, path, f"{path}, evaluation {n}", label) for n, body in numbered]
    if not found:
        raise InputError(f"{path}: holds no scores.")
    return found


def read_evaluator_output(path: Path) -> VisinScores:
    """The scores that a command has written for one checkpoint."""
    return _scores(_body(read_json(path, limits.TABLE_BYTES), path, str(path)), str(path))


def _body(document: Any, path: Path, where: str) -> dict[str, Any]:
    """An evaluation as Visin's client sends or spools it, or bare results."""
    if not isinstance(document, dict):
        raise InputError(f"{where}: expected an object with `results` and `sampleCounts`.")
    check_extent(document, path)
    body: dict[str, Any] = document.get("body", document) if "op" in document else document
    spelt = {"sample_counts": "sampleCounts", "test_results": "results"}
    body = {spelt.get(key, key): value for key, value in body.items()}
    return body if body.keys() & {"results", "status"} else {"results": body}


def _scores(body: dict[str, Any], where: str) -> VisinScores:
    scores = convert({k: v for k, v in body.items() if v is not None}, VisinScores, where)
    # Through JSON, so that NaN is null here as it will be in the store.
    return msgspec.json.decode(msgspec.json.encode(scores), type=VisinScores)


def _from_body(document: Any, path: Path, where: str, default_label: str | None) -> Reported:
    body = _body(document, path, where)
    identity = convert(body, _Identity, where)
    label, checkpoint = identity.label or identity.model, identity.checkpoint
    if isinstance(checkpoint, LocalWeights):
        label = label or checkpoint.label or default_label or checkpoint.sha256[:12]
        checkpoint = LocalWeights(_sha256(checkpoint.sha256, where))
    elif checkpoint:
        label = label or f"{checkpoint.repo} @ {checkpoint.commit[:7]}"
    if not (label := (label or default_label or "").strip()):
        raise InputError(f"{where}: names no model. Give it a `checkpoint` or a `label`.")
    return Reported(label, checkpoint, _scores(body, where), {}, identity.supersedes_id is not None)


def _sha256(text: str, where: str) -> str:
    digest = text.strip().lower().removeprefix("sha256:")
    if not _SHA256.fullmatch(digest):
        raise InputError(f"{where}: the checkpoint's SHA-256 is {text!r}. Give 64 hex digits.")
    return digest


def _tag_columns(table: Table, protocol: Protocol, names: Sequence[str]) -> dict[str, list[str]]:
    used = set(map(table.find, [*_COLUMNS, *(metric.key for metric in protocol.metrics)]))
    further = [column_key(name) for name in table.columns if name not in used]
    wanted = (tag for name in names for tag in (further if name == "*" else [name]))
    return {name: table.texts(name) for name in wanted}


def _from_table(table: Table, protocol: Protocol, tag_names: Sequence[str]) -> Iterator[Reported]:
    def optional(name: str) -> list[str]:
        return table.texts(name) if table.find(name) else [""] * len(table.lines)

    table.texts(protocol.headline.key)
    metrics = {m.key: table.numbers(m.key) for m in protocol.metrics if table.find(m.key)}
    counts = table.counts("sample_count")
    known = [*protocol.roles, OVERALL]
    spelling = {column_key(name): name for name in known} | {name: name for name in known}
    named = map(table.texts, ("model", "condition"))
    rows = zip(*named, *map(optional, ("checkpoint_sha256", "severity")), strict=True)
    models: dict[str, _Rows] = {}
    labels: dict[str, tuple[str, str | None]] = {}
    unknown: dict[str, None] = {}
    tag_columns = _tag_columns(table, protocol, tag_names)
    tags: dict[str, dict[str, str]] = {}
    for row, (label, condition, sha256, severity) in enumerate(rows):
        if not label or not condition:
            raise table.error(row, "the model or the condition is empty. Fill in every row.")
        digest = _sha256(sha256, f"{table.path}, line {table.lines[row]}") if sha256 else None
        label = unicodedata.normalize("NFC", label)
        identity = f"sha256:{digest}" if digest else label
        labels.setdefault(identity, (label, digest))
        conditions, its_tags = models.setdefault(identity, {}), tags.setdefault(identity, {})
        for tag, cells in tag_columns.items():
            if cells[row] and its_tags.setdefault(tag, cells[row]) != cells[row]:
                raise table.error(
                    row,
                    f"{label!r} has {tag} {cells[row]!r} here and {its_tags[tag]!r} above. Give "
                    "each model its own name, or name in --tags only what describes a model.",
                )
        if (name := spelling.get(condition) or spelling.get(column_key(condition))) is None:
            unknown[condition] = None
            continue
        scored = {metric: finite(values[row]) for metric, values in metrics.items()}, counts[row]
        if conditions.setdefault(name, {}).setdefault(severity, scored) != scored:
            raise table.error(
                row, f"{label!r} has other scores for {name!r} already. Keep one row."
            )
    if alike := lookalikes(label for label, _ in labels.values()):
        log.warning(f"{table.path}: the models {some(alike)} look alike, and are kept apart.")
    if unknown:
        log.warning(f"{table.path}: the suite has no condition {some(unknown)}, so it is left out.")
    expected = {name: {s for m in models.values() for s in m.get(name, ())} for name in known}
    for identity, conditions in models.items():
        # A mean over fewer severities than the other models have would not be like theirs.
        whole = {c: scores for c, scores in conditions.items() if scores.keys() == expected[c]}
        for name in conditions.keys() - whole.keys():
            lacking = some(sorted(expected[name] - conditions[name].keys()))
            log.warning(
                f"{table.path}: {labels[identity][0]!r} lacks severity {lacking} of {name!r}."
            )
        yield replace(_from_rows(*labels[identity], whole), tags=tags[identity])


def _from_rows(label: str, sha256: str | None, conditions: _Rows) -> Reported:
    results: dict[str, Any] = {}
    counts, severities = {}, {}
    for name, rows in sorted(conditions.items()):
        order = sorted(rows, key=lambda severity: (len(severity), severity))
        scores = [rows[severity][0] for severity in order]
        mean = {
            metric: weighted_mean((values[metric], 1) for values in scores)
            for metric in scores[0]
            if all(values[metric] is not None for values in scores)
        }
        results[name] = mean if name == OVERALL else {OVERALL: mean}
        if len(stated := {count for _, count in rows.values()}) == 1 and name != OVERALL:
            counts[name] = stated.pop()
        if len(order) > 1:
            severities[name] = dict(zip(order, scores, strict=True))
    checkpoint = LocalWeights(sha256) if sha256 else None
    return Reported(label, checkpoint, VisinScores(results, counts), severities)
