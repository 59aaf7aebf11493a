"""Average eval documents by the values of a manifest's axes."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import msgspec

from gridrank.cocoeval.spelling import json_line, text_table
from gridrank.cocoeval.summary import UNDEFINED, threshold_label
from gridrank.errors import InputError, count, log, some, suggest
from gridrank.readers.documents import read_json
from gridrank.readers.folders import files_under
from gridrank.readers.manifests import read_manifest
from gridrank.readers.text import stem
from gridrank.suites.scores import finite, weighted_mean
from gridrank_kernels.coco.protocol import USUAL_CAP, detection_rows

_RELATIVE = "__rpc"
_ALIASES = detection_rows([1, 10, USUAL_CAP], USUAL_CAP)

Values = Mapping[str, float | None]


@dataclass(frozen=True)
class AggregateRow:
    axis: str
    value: str
    n_runs: int
    metrics: dict[str, float | None]


@dataclass(frozen=True)
class Aggregate:
    """One row per value of each axis. With a baseline, each column is followed by its rPC."""

    baseline: str | None
    metrics: list[str]
    rows: list[AggregateRow]

    def to_json(self) -> str:
        return json_line({"aggregate_version": "1"} | asdict(self))

    def to_text(self) -> str:
        """A table for a terminal. A column that has two names is shown under the short one."""
        short = [name for name in self.metrics if name.islower()]
        shown = short if len(short) > 1 and len(self.metrics) >= 2 * len(short) else self.metrics
        rows = [[r.axis, r.value, r.n_runs, *(r.metrics[k] for k in shown)] for r in self.rows]
        return text_table(["axis", "value", "runs", *shown], rows)


class _Line(msgspec.Struct):
    metric: str
    iou_threshold_label: str
    area: str
    max_dets: int
    value: float | None
    frequency: str | None = None


class _Lines(msgspec.Struct):
    lines: list[_Line]


class _Head(msgspec.Struct):
    iou_type: str
    label: str | None = None
    rules: str = "coco"


class _Document(NamedTuple):
    path: Path
    label: str
    iou_type: str
    rules: str
    values: Values


def aggregate(
    manifest: str | PathLike[str],
    results: str | PathLike[str] | Iterable[str | PathLike[str]],
    *,
    baseline: str | None = None,
    metrics: Sequence[str] = (),
) -> Aggregate:
    """The mean of the runs that share a value, and its ratio to the `baseline` value's mean.

    `results` are eval documents, as files, folders or globs. A run joins the manifest's row whose
    key is its label or, if it has none, its file's stem.
    """
    table = read_manifest(Path(manifest), "result")
    patterns = [results] if isinstance(results, str | PathLike) else results
    paths = {p.resolve(): p for pattern in patterns for p in files_under(Path(pattern)).values()}
    paths.pop(table.path.resolve(), None)
    if not paths:
        raise InputError("There are no results. Name documents that gridrank eval wrote.")
    runs = _joined([_read_run(path) for path in sorted(paths.values())], table.rows, table.path)
    columns = _columns(runs, metrics)

    rows = []
    for axis in sorted(table.axes):
        groups: dict[str, list[Values]] = {}
        for run in runs:
            groups.setdefault(table.rows[run.label][table.axes.index(axis)], []).append(run.values)
        means = {value: {c: _mean(group, c) for c in columns} for value, group in groups.items()}
        for value, mean in sorted(means.items()):
            cells = mean if baseline is None else _with_ratios(mean, means.get(baseline, {}))
            rows.append(AggregateRow(axis, value, len(groups[value]), cells))
    if baseline is not None:
        columns = [name for column in columns for name in (column, column + _RELATIVE)]
        if baseline not in (values := [row.value for row in rows]):
            log.warning(f"no run has the baseline value {baseline!r}. {suggest(baseline, values)}")
    return Aggregate(baseline, columns, rows)


def _read_run(path: Path) -> _Document:
    document = read_json(path)
    version = document.get("version") if isinstance(document, dict) else None
    if version not in ("1", "2"):
        raise InputError(
            f'{path}: version is {some([version])}, and an eval document has "1" or "2". '
            "Name only documents that gridrank eval wrote."
        )
    try:
        head = msgspec.convert(document, _Head)
        lines = msgspec.convert(document if version == "1" else document.get("overall"), _Lines)
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: not an eval document: {error}. Write it again.") from error
    values: dict[str, float | None] = {}
    for line in lines.lines:
        if line.value is not None and not math.isfinite(line.value):
            raise InputError(f"{path}: a line's value is {line.value}. Write the document again.")
        for name in _names(line):
            values.setdefault(name, None if line.value == UNDEFINED else line.value)
    label = stem(path) if head.label is None else head.label
    return _Document(path, label, head.iou_type, head.rules, values)


def _names(line: _Line) -> list[str]:
    if line.frequency:
        return [f"ap_{line.frequency}"]
    what = (line.metric, line.iou_threshold_label, line.area)
    return [f"{'_'.join(what)}_{line.max_dets}"] + [
        row.key
        for row in _ALIASES
        if (row.measure, threshold_label(row.threshold), row.area) == what
        and (row.cap == line.max_dets or row.key != f"ar_{row.cap}")
    ]


def _joined(runs: list[_Document], rows: Mapping[str, object], manifest: Path) -> list[_Document]:
    joined = [run for run in runs if run.label in rows]
    if skipped := [run for run in runs if run.label not in rows]:
        log.warning(
            f"{manifest}: skipped {count(len(skipped), 'run')} without a row: "
            f"{some([run.label for run in skipped])}, the first from {skipped[0].path}."
        )
    if unused := sorted(rows.keys() - {run.label for run in runs}):
        log.warning(
            f"{manifest}: skipped {count(len(unused), 'row')} without a run: {some(unused)}."
        )
    if other := [run for run in joined if run.iou_type != joined[0].iou_type]:
        raise InputError(
            f"{joined[0].path} is {joined[0].iou_type}, and {other[0].path} is "
            f"{other[0].iou_type}. Aggregate one IoU type at a time."
        )
    if other := [run for run in joined if run.rules != joined[0].rules]:
        raise InputError(
            f"{joined[0].path} is scored by the rules of {joined[0].rules}, and {other[0].path} by "
            f"those of {other[0].rules}. Evaluate all with the same --rules."
        )
    return joined


def _columns(runs: Sequence[_Document], requested: Sequence[str]) -> list[str]:
    known = sorted({name for run in runs for name in run.values})
    for name in requested:
        if name not in known:
            raise InputError(f"No joined run has the metric {name!r}. {suggest(name, known)}")
    return list(dict.fromkeys(requested)) or known


def _mean(runs: Sequence[Values], column: str) -> float | None:
    return finite(weighted_mean((run.get(column), 1) for run in runs))


def _with_ratios(means: Values, baseline: Values) -> dict[str, float | None]:
    cells: dict[str, float | None] = {}
    for column, mean in means.items():
        cells |= {column: mean, column + _RELATIVE: _ratio(mean, baseline.get(column))}
    return cells


def _ratio(value: float | None, divisor: float | None) -> float | None:
    return finite(value / divisor) if value is not None and divisor else None
