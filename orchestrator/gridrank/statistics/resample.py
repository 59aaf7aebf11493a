"""Score a cell again on half-samples and shuffles. This runs on the workers."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridrank.metric import Metric
from gridrank.statistics import hardest
from gridrank.statistics.draws import Halves, Shuffles, Subsamples, Units
from gridrank.statistics.noise import Estimate, Size, estimate, mean_of
from gridrank.statistics.spread import MIN_RESAMPLES, MIN_UNITS, Hardest, Spread
from gridrank_kernels import Floats, Indices, Subsets

Score = Callable[[Subsets], Floats]
"""The headline for subsets of shape (subsets, ids). NaN means undefined."""

_CACHE_BYTES = 256 << 20
_BLOCK_BYTES = 32 << 20
_MOST_ROWS = 128
"""The COCO kernel scores this many subsets in one pass."""


@dataclass(frozen=True)
class Part:
    """One condition. Its score is the plain mean over its views, which are sets of predictions.

    `weight` is its weight in the overall score. With 0 it gets an interval and is never hardest.
    """

    name: str
    samples: Indices
    views: tuple[str, ...]
    weight: float


@dataclass
class Measured:
    """One view's scores by condition: the observed one, and then one for each draw."""

    halves: dict[str | None, Floats] = field(default_factory=dict)
    """None stands for the counted conditions pooled."""
    hit_rates: set[str | None] = field(default_factory=set)
    """The conditions whose score is a share of samples that are right."""
    matched: dict[str, Floats] = field(default_factory=dict)
    """Scores on shuffles, or on subsamples the size of the smallest condition."""


class Resampler:
    """One suite's draws. Every model sees the same ones, so differences between models pair up."""

    def __init__(
        self,
        ids: Sequence[str],
        parts: Sequence[Part],
        *,
        groups: Sequence[str] | None,
        pooled: bool,
        metric: Metric,
        seed: str,
        resamples: int,
    ) -> None:
        if resamples < MIN_RESAMPLES:
            raise ValueError(f"resamples must be at least {MIN_RESAMPLES}, not {resamples}")
        self._metric, self._length = metric, len(ids)
        parts = [part for part in parts if len(part.samples) and part.views]
        self._counted = [part for part in parts if part.weight > 0]
        self._parts: dict[str | None, Part] = {part.name: part for part in parts}
        self._units = Units(ids if groups is None else groups, seed)
        self._halves = Halves(self._units, [part.samples for part in parts])

        union = np.zeros(len(ids), bool)
        for part in self._counted:
            union[part.samples] = True
        self._sizes = {name: self._size(part.samples) for name, part in self._parts.items()}
        self._sizes[None] = self._size(np.flatnonzero(union))
        if pooled and len(self._counted) > 1:
            self._parts[None] = Part("", np.flatnonzero(union), self._counted[0].views, 0)

        self._shuffles: Shuffles | None = None
        self._subsamples: dict[str, Subsamples] = {}
        self._rivals = [p for p in self._counted if self._sizes[p.name].count >= MIN_UNITS]
        self._match_sizes()

        rows = min(_MOST_ROWS, max(_MOST_ROWS // 4, _BLOCK_BYTES // max(1, len(ids))))
        self._numbers = np.array_split(np.arange(resamples + 1), math.ceil((resamples + 1) / rows))
        self._cache: dict[tuple[object, int], NDArray[Any]] = {}
        self._room = _CACHE_BYTES

    def measure(self, view: str, score: Score) -> Measured:
        """Score all that is needed of one view, so that its tally can then be dropped."""
        measured = Measured()
        self._score_halves(view, score, measured)
        if self._shuffles and view in self._counted[0].views:
            blocks = [
                [score(self._shuffles.select(labels, i)) for i in range(len(self._counted))]
                for labels in self._blocks(self._shuffles)
            ]
            for part, scores in zip(self._counted, np.hstack(blocks), strict=True):
                measured.matched[part.name] = scores
        for name, source in self._subsamples.items():
            if name in measured.halves:
                measured.matched[name] = np.hstack([score(b) for b in self._blocks(source)])
        return measured

    def spread(self, measured: Mapping[str, Measured]) -> Spread:
        """Bring the views together. A condition that lacks one of its views counts as undefined."""
        estimates = {
            name: self._estimate(name, [measured[view] for view in part.views])
            for name, part in self._parts.items()
            if all(view in measured for view in part.views)
        }
        counted = [part for part in self._counted if part.name in estimates]
        terms, weights = [estimates[p.name] for p in counted], [p.weight for p in counted]
        overall = estimates.pop(None, None) or mean_of(terms, weights, self._sizes[None])
        noises = {k: noise for k, e in estimates.items() if k is not None and (noise := e.pack())}
        return Spread(overall.pack(), noises, self._hardest(measured, estimates))

    def _size(self, samples: Indices) -> Size:
        units, sizes = self._units.within(samples)
        effective = len(samples) ** 2 / max(1, int((sizes**2).sum()))
        freedom = max(1.0, effective - self._halves.strata_within(units))
        return Size(len(samples), len(units), effective, freedom)

    def _match_sizes(self) -> None:
        """Choose how to compare conditions fairly: by shuffles, or at the smallest size."""
        if len(self._counted) > 1 and len({part.views for part in self._counted}) == 1:
            self._rivals = []
            shuffles = Shuffles(self._units, [part.samples for part in self._counted])
            if shuffles.pieces >= 2 * MIN_UNITS:
                self._shuffles = shuffles
        smallest = min((self._sizes[part.name].count for part in self._rivals), default=0)
        for part in self._rivals:
            if self._sizes[part.name].count > smallest:
                self._subsamples[part.name] = Subsamples(self._units, part.samples, smallest)

    def _blocks(self, source: Halves | Shuffles | Subsamples) -> Iterator[NDArray[Any]]:
        """All draws, in blocks of rows. These are kept for the next cell while they fit."""
        for index, numbers in enumerate(self._numbers):
            block = self._cache.get((source, index))
            if block is None:
                block = np.array([source.draw(int(number)) for number in numbers])
                if block.nbytes <= self._room:
                    self._cache[source, index] = block
                    self._room -= block.nbytes
            yield block

    def _score_halves(self, view: str, score: Score, measured: Measured) -> None:
        parts = {name: part for name, part in self._parts.items() if view in part.views}
        blocks: dict[str | None, list[Floats]] = {name: [] for name in parts}
        measured.hit_rates = set(parts)
        for halves in self._blocks(self._halves):
            for name, part in parts.items():
                members = np.zeros(self._length, bool)
                members[part.samples] = True
                subsets = halves & members
                blocks[name].append(scores := score(subsets))
                if name in measured.hit_rates and not self._counts_hits(scores, subsets):
                    measured.hit_rates.remove(name)
        measured.halves = {name: np.hstack(scores) for name, scores in blocks.items()}

    def _counts_hits(self, scores: Floats, subsets: Subsets) -> bool:
        """Whether each sample scores all or nothing, as with accuracy."""
        if not math.isfinite(width := self._metric_width):
            return False
        hits = scores / width * [np.count_nonzero(subset) for subset in subsets]
        return not (np.abs(hits - np.rint(hits)) > 1e-6).any()

    @property
    def _metric_width(self) -> float:
        low, high = self._metric.range or (-math.inf, math.inf)
        return high - low

    def _estimate(self, name: str | None, views: Sequence[Measured]) -> Estimate:
        scores = np.mean([view.halves[name] for view in views], axis=0)
        hit_rate = all(name in view.hit_rates for view in views)
        step = self._metric_width / len(self._parts[name].samples) if hit_rate else None
        return estimate(scores, self._sizes[name], step)

    def _hardest(
        self, measured: Mapping[str, Measured], estimates: Mapping[str | None, Estimate]
    ) -> Hardest | None:
        matched = {
            part.name: np.mean([measured[view].matched[part.name] for view in part.views], axis=0)
            for part in self._counted
            if part.name in estimates and (self._shuffles or part.name in self._subsamples)
        }
        if self._shuffles:
            return hardest.by_shuffles(matched, self._metric.sign)
        rivals = {p.name: estimates[p.name] for p in self._rivals if p.name in estimates}
        for name, scores in matched.items():
            if len(defined := scores[1:][np.isfinite(scores[1:])]):
                rivals[name] = replace(rivals[name], value=float(defined.mean()))
            else:
                del rivals[name]
        return hardest.by_halves(rivals, self._metric.sign)
