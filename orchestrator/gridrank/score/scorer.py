"""Score a cell's bundles on a suite."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from gridrank._version import __version__
from gridrank.bundles.parquet import read_bundle
from gridrank.pulse import beat, beating
from gridrank.samples.views import CLEAN, View
from gridrank.statistics.resample import Part, Resampler
from gridrank.store.schema import Evaluation, Scoring, samples_of
from gridrank.suites.digests import protocol_digest
from gridrank.suites.format import EVALUATOR, OVERALL, Protocol
from gridrank.suites.scores import Evaluator, MetricValues, Scores, finite, weighted_mean
from gridrank.suites.verdict import condition_weights, judge
from gridrank.tasks.family import TaskFamily
from gridrank_kernels import Floats, Indices, Subsets

_SUBSETS_AT_ONCE = 12


class _SubsetScores(msgspec.Struct):
    values: MetricValues
    by_class: list[float | None]


class Scorer:
    """Scores cells on one suite. It keeps what they share, so that a worker prepares it once."""

    def __init__(
        self, task: TaskFamily, protocol: Protocol, scoring: Scoring, views: Iterable[View] = ()
    ) -> None:
        """Those of `views` that have a severity are also reported one by one."""
        self._task, self._protocol, self._scoring = task, protocol, scoring
        self._graded_views = [view for view in views if view.severity is not msgspec.UNSET]
        self._weights = condition_weights(self._protocol)
        self._pooled = self._protocol.aggregation == "pooled"
        self._class_measure: str | None = None

    def score(
        self, bundles: Mapping[str, tuple[Path, str]], missing: Collection[str]
    ) -> Evaluation:
        """`bundles` gives each view's file, and what messages should call it."""
        scoring = self._scoring
        present = [c for c in scoring.conditions if c.name not in missing]
        whole = self._weights.keys() <= {c.name for c in present}
        results: dict[tuple[str, str], _SubsetScores] = {}
        slices: dict[str, dict[str, MetricValues]] = {}
        measured = {}
        for view, (path, source) in bundles.items():
            conditions = [c for c in present if view in c.views]
            batches = read_bundle(path, self._task, samples_of(conditions), source)
            tally = self._task.tally(beating(batches))
            if view == (CLEAN if CLEAN in bundles else next(iter(bundles))):
                self._task.check_plausible(tally)
            parts: dict[str, Sequence[int] | Indices] = {c.name: c.samples for c in conditions}
            counted = [c for c in conditions if c.name in self._weights]
            if self._pooled and whole and counted:
                parts[OVERALL] = samples_of(counted)
            scored = self._results(tally, list(parts.values()), by_class=True)
            results |= {(name, view): result for name, result in zip(parts, scored, strict=True)}
            if view == CLEAN and not missing:
                for axis, cut in scoring.slices.items():
                    scored = self._results(tally, list(cut.values()), by_class=False)
                    slices[axis] = {value: r.values for value, r in zip(cut, scored, strict=True)}
            if scoring.resamples and not missing and whole:
                headline = self._protocol.headline.key
                if all(headline in results[name, view].values for name in parts):
                    measured[view] = self._resampler.measure(view, partial(self._headline, tally))
            del tally

        means = {c.name: _mean([(results[c.name, v], 1.0) for v in c.views]) for c in present}
        pooled = [result for (name, _), result in results.items() if name == OVERALL]
        scores = Scores(
            conditions={name: mean.values for name, mean in means.items()},
            sample_counts={c.name: c.sample_count for c in present},
            overall=pooled[0].values if pooled else {},
            evidence=replace(scoring.evidence, evaluator=Evaluator(EVALUATOR, __version__)),
        )
        if whole:
            weighted = [(means[name], weight) for name, weight in self._weights.items()]
            means[OVERALL] = pooled[0] if pooled else _mean(weighted)
        severities: dict[str, dict[str, MetricValues]] = {}
        for graded in self._graded_views:
            if found := results.get((graded.condition, graded.name)):
                severities.setdefault(graded.condition, {})[str(graded.severity)] = found.values
        return Evaluation(
            scores=scores,
            verdict=judge(self._protocol, scores, computed_here=True),
            severities=severities,
            slices=slices,
            class_measure=self._class_measure,
            by_class={name: mean.by_class for name, mean in means.items() if mean.by_class},
            spread=self._resampler.spread(measured) if measured else None,
        )

    @cached_property
    def _resampler(self) -> Resampler:
        parts = [
            Part(c.name, np.array(c.samples), tuple(c.views), self._weights.get(c.name, 0))
            for c in self._scoring.conditions
        ]
        headline = self._protocol.headline.key
        return Resampler(
            self._task.ids,
            parts,
            groups=self._scoring.groups,
            pooled=self._pooled,
            metric=next(metric for metric in self._task.metric_list if metric.key == headline),
            seed=protocol_digest(self._protocol),
            resamples=self._scoring.resamples,
        )

    def _headline(self, tally: Any, subsets: Subsets) -> Floats:
        beat()
        key = self._protocol.headline.key
        return self._task.metrics(tally, subsets, [key])[key]

    def _results(
        self, tally: Any, parts: Sequence[Sequence[int] | Indices], by_class: bool
    ) -> list[_SubsetScores]:
        keys, results = [metric.key for metric in self._task.metric_list], []
        for start in beating(range(0, len(parts), _SUBSETS_AT_ONCE)):
            block = parts[start : start + _SUBSETS_AT_ONCE]
            subsets = np.zeros((len(block), len(self._task.ids)), dtype=bool)
            for subset, samples in zip(subsets, block, strict=True):
                subset[samples] = True
            scores = self._task.metrics(tally, subsets, keys)
            classes = np.empty((len(block), 0))
            if by_class and (found := self._task.by_class(tally, subsets)):
                self._class_measure, classes = found
            for row, class_row in enumerate(classes.tolist()):
                values = {key: finite(float(column[row])) for key, column in scores.items()}
                results.append(_SubsetScores(values, list(map(finite, class_row))))
        return results


def _mean(weighted: Sequence[tuple[_SubsetScores, float]]) -> _SubsetScores:
    first = weighted[0][0]
    if len(weighted) == 1:
        return first
    keys = [key for key in first.values if all(key in result.values for result, _ in weighted)]
    values = {key: weighted_mean((r.values[key], w) for r, w in weighted) for key in keys}
    classes = range(len(first.by_class))
    by_class = [weighted_mean((r.by_class[i], w) for r, w in weighted) for i in classes]
    return _SubsetScores(values, by_class)
