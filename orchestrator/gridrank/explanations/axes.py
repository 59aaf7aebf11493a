"""Cut a row's samples anew, by what its images measure or by a manifest, and score the parts."""

from contextlib import suppress

from msgspec.structs import replace

from gridrank.errors import InputError, count, log, suggest, without_warnings
from gridrank.explanations.images import SuiteImages
from gridrank.explanations.row import StoredRow
from gridrank.explanations.sides import Conditions
from gridrank.readers.manifests import UNASSIGNED
from gridrank.samples import measures
from gridrank.samples.views import CLEAN
from gridrank.score.scorer import Scorer
from gridrank.store.facts import Facts
from gridrank.store.schema import Condition, Evaluation, samples_of
from gridrank.suites.format import OVERALL, ConditionSpec

_Parts = dict[str, dict[str, list[int]]]
"""The samples of each axis and value."""
_Bounds = dict[str, tuple[float, float]]
_SLOW_IMAGES = 1000


def along_axes(
    row: StoredRow, axis: str | None, images: SuiteImages
) -> tuple[Conditions, Evaluation]:
    """Along one axis, or along all that can be measured."""
    scoring, views = row.suite.scoring, row.suite.scoring.views()
    if CLEAN not in views and len(views) > 1:
        raise InputError(
            f"Each condition of {row.suite.board.suite.reference} has its own predictions, so "
            "they cannot be cut along an axis. Leave out `axis`."
        )
    view = CLEAN if CLEAN in views else next(iter(views))
    bounds: _Bounds = {}
    if axis in scoring.slices:
        cut = scoring.slices[axis].items()
        parts = {axis: {f"{axis}={v}" if v == OVERALL else v: s for v, s in cut if v != UNASSIGNED}}
    elif axis is None or axis in measures.MEASURES:
        parts, bounds = _measured(row, view, samples_of(views[view]).tolist(), images)
    else:
        known = [*scoring.slices, *measures.MEASURES]
        raise InputError(f"There is no axis {axis!r} to cut along. {suggest(axis, known)}")
    parts = {name: cut for name, cut in parts.items() if len(cut) > 1 and axis in (None, name)}
    if not parts:
        raise InputError(f"All samples are alike in {axis or 'what can be measured'}.")
    every = {
        name: Condition(name, samples, len(samples), [view])
        for cut in parts.values()
        for name, samples in cut.items()
    }
    axes = {name: axis_name for axis_name, cut in parts.items() for name in cut}
    return Conditions(every, list(every), None, axes, bounds), _scored(row, view, every)


def _measured(
    row: StoredRow, view: str, samples: list[int], images: SuiteImages
) -> tuple[_Parts, _Bounds]:
    files, facts = images.files(view, samples), Facts(row.suite.store.layout)
    if len(samples) > _SLOW_IMAGES:
        log.info(f"Measuring {count(len(samples), 'image')}. Only the first time is slow.")
    values = measures.measured([files[sample] for sample in samples], facts.about)
    with suppress(OSError):  # reading results needs no writing
        facts.save()
    parts: _Parts = {}
    bounds: _Bounds = {}
    for axis, by_sample in values.items():
        cut = measures.cut(axis, by_sample)
        parts[axis], bounds = {name: [] for name in cut.bounds}, bounds | cut.bounds
        for sample, name in zip(samples, cut.labels, strict=True):
            parts[axis][name].append(sample)
    return parts, bounds


def _scored(row: StoredRow, view: str, conditions: dict[str, Condition]) -> Evaluation:
    suite, path = row.suite, row.bundle(view)
    protocol = replace(
        suite.board.suite.protocol,
        conditions=[ConditionSpec(name, c.sample_count) for name, c in conditions.items()],
        aggregation="equal-mean-of-conditions",
        settings={},
    )
    scoring = replace(suite.scoring, conditions=list(conditions.values()), slices={})
    with without_warnings():  # the run gave them
        return Scorer(suite.task, protocol, scoring).score({view: (path, str(path))}, ())
