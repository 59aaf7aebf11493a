"""A race's nested samples, and what a model's scores on them say about the full suite."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from gridrank.metric import Metric
from gridrank.statistics.draws import BALANCED_DRAWS, Units, balanced_halves, places
from gridrank.statistics.noise import Estimate, Size, estimate, mean_of, packed, rounded
from gridrank.statistics.resample import Part, Score
from gridrank.statistics.spread import MIN_UNITS, Noise
from gridrank_kernels import Floats, Indices

RACE_SCHEME = 1
"""Raised when the rounds, the draws or the meaning of a standing change."""

Measured = dict[str | None, Floats]
"""One view's scores by condition, observed and then on each half. None is the pooled samples."""

_BLOCK_BYTES = 32 << 20
_FIRST_SAMPLES = 100
_FIRST_UNITS = 10
"""The first round has at least so many samples, and so many groups of an average condition."""
_LAST_SHARE = 0.75
_MOST_ROUNDS = 10
_GROWTH = 1.5
_WORST_SAMPLE = 10
"""How many standard deviations an unseen sample is taken to cost, if the metric has no bounds."""


class Forecast(msgspec.Struct, frozen=True):
    """What one score on a round says about that score on the full suite."""

    value: float
    drift: float
    """How far the score is expected to move merely because the full suite is larger."""
    noise: Noise
    """How far `value` may be from the full suite's score by the luck of the round.

    Its `grain` is the harm of unseen samples that are as bad as a sample can be.
    """


class Standing(msgspec.Struct, frozen=True):
    """One model's scores on one round."""

    samples: int
    """How many distinct samples the round has."""
    value: float | None
    """The overall headline on them."""
    conditions: dict[str, float | None]
    sign: int
    """The factor that makes higher better."""
    risk_share: float
    """The part of the race's risk that this round may spend."""
    overall: Forecast | None
    by_condition: dict[str, Forecast | None]
    """A forecast is None if the round says too little about that score."""
    bounded: bool = True
    """Whether the metric's range limits what one sample can cost."""


@dataclass(frozen=True)
class _Seen:
    """The samples of one condition that a round scores."""

    samples: Indices
    size: Size
    doubt: float
    """The variance of the score's distance from the full suite's, as a share of its own."""
    doublings: float
    """How often the samples must double to become the whole condition."""
    leverage: float
    """Units that make up x times this share of the condition are all missed with chance exp(-x)."""


class _Round:
    """One round's draws. Every model sees the same ones."""

    def __init__(self, units: Units, chosen: Mapping[str | None, tuple[Part, Indices]]) -> None:
        conditions = [seen for _, seen in chosen.values()]
        self.draws = balanced_halves(units, conditions)
        self.size = _size(units, np.flatnonzero(self.draws[0]))
        self.seen = {
            name: _seen(seen, _size(units, seen), units.within(part.samples)[1])
            for name, (part, seen) in chosen.items()
            if len(seen)
        }


def _size(units: Units, samples: Indices) -> Size:
    sizes = units.within(samples)[1]
    effective = len(samples) ** 2 / int((sizes**2).sum())
    return Size(len(samples), len(sizes), effective, max(1.0, effective - 1))


def _seen(samples: Indices, size: Size, unit_sizes: Indices) -> _Seen:
    """`unit_sizes` holds the number of samples in each unit of the whole condition."""
    total = int(unit_sizes.sum())
    if size.samples == total:
        return _Seen(samples, size, 0.0, 0.0, 0.0)
    share = size.samples / total
    # Groups that are yet to come count by their size, as they do in the full score.
    squares = size.samples**2 / size.units
    unseen_squares = float((unit_sizes**2).sum()) - squares
    doubt = max(1 - share, (1 - share) ** 2 + share**2 * unseen_squares / squares)
    # A round misses all of k units with a chance of (1 - its share of the units) ** k.
    missed = -1 / math.log1p(-size.count / len(unit_sizes))
    leverage = missed * unseen_squares / (total - size.samples) / total
    return _Seen(samples, size, doubt, -math.log2(share), leverage)


class Rounds:
    """The rounds of one suite. They depend on no model."""

    def __init__(
        self,
        ids: Sequence[str],
        parts: Sequence[Part],
        *,
        groups: Sequence[str] | None,
        pooled: bool,
        metric: Metric,
        seed: str,
    ) -> None:
        self._sign, self._range = metric.sign, metric.range or (-math.inf, math.inf)
        self._length = len(ids)
        self._counted = [p for p in parts if len(p.samples) and p.views and p.weight > 0]
        self._parts: dict[str | None, Part] = {part.name: part for part in self._counted}
        self.views = list(dict.fromkeys(view for part in self._counted for view in part.views))
        self.samples: list[Indices] = []
        """Each round's samples, which include those of the rounds before. No round has them all."""
        self._shares: list[dict[str | None, float]] = []
        self._latest: tuple[int, _Round] | None = None
        if not self._counted:
            return

        union = np.unique(np.concatenate([part.samples for part in self._counted]))
        if pooled and len(self._counted) > 1:
            self._parts[None] = Part("", union, self._counted[0].views, 0)
        self._units = units = Units(ids if groups is None else groups, f"race {seed}")
        self._places = places(units, [part.samples for part in self._counted])[units.of_sample]
        self._members = {name: units.within(part.samples)[0] for name, part in self._parts.items()}
        counts = {name: len(members) for name, members in self._members.items()}
        typical = counts[None] if None in counts else sum(counts.values()) / len(counts)
        for share in _schedule(max(_FIRST_SAMPLES / len(union), _FIRST_UNITS / typical)):
            # In a mean of conditions a small one counts in full, so it gets an average one's units.
            shares = {
                name: share if None in counts else share * max(1, typical / count)
                for name, count in counts.items()
            }
            drawn = np.zeros(len(units.hashes), bool)
            for _, seen in self._chosen(shares).values():
                drawn[units.of_sample[seen]] = True
            samples = union[drawn[units.of_sample[union]]]
            if (len(self.samples[-1]) if self.samples else 0) < len(samples) < len(union):
                self.samples.append(samples)
                self._shares.append(shares)

    def measure(self, number: int, view: str, score: Score) -> Measured:
        """Score all that a round needs of one view, so that its tally can then be dropped."""
        drawn, measured = self._round(number), {}
        blocks = np.array_split(drawn.draws, self._block_count)
        for name, seen in drawn.seen.items():
            if view in self._parts[name].views:
                members = np.zeros(self._length, bool)
                members[seen.samples] = True
                measured[name] = np.hstack([score(halves & members) for halves in blocks])
        return measured

    def standing(self, number: int, measured: Mapping[str, Measured]) -> Standing:
        """Bring the views together. A condition that lacks one of its views counts as undefined."""
        seen = self._round(number).seen
        estimates, forecasts = {}, {}
        for name, part in self._parts.items():
            if name in seen and all(view in measured for view in part.views):
                scores = np.mean([measured[view][name] for view in part.views], axis=0)
                estimates[name], drift = self._estimate(scores, seen[name])
                forecasts[name] = _forecast(estimates[name], drift)
        values = {name: e.value for name, e in estimates.items() if math.isfinite(e.value)}
        if None in self._parts:
            value, overall = values.get(None), forecasts.get(None)
        else:
            value, overall = self._mean(number, estimates, forecasts)
        return Standing(
            samples=len(self.samples[number]),
            value=value,
            conditions={part.name: values.get(part.name) for part in self._counted},
            sign=self._sign,
            risk_share=self._risk_share(number),
            overall=overall,
            by_condition={part.name: forecasts.get(part.name) for part in self._counted},
            bounded=all(map(math.isfinite, self._range)),
        )

    @property
    def _block_count(self) -> int:
        return min(4, math.ceil((BALANCED_DRAWS + 1) * self._length / _BLOCK_BYTES))

    def _risk_share(self, number: int) -> float:
        """Later rounds get more, since a stop that comes one round late costs more there."""
        weights = [math.sqrt(len(samples)) for samples in self.samples]
        return weights[number] / sum(weights)

    def _chosen(self, shares: Mapping[str | None, float]) -> dict[str | None, tuple[Part, Indices]]:
        return {
            name: (part, part.samples[self._places[part.samples] < shares[name]])
            for name, part in self._parts.items()
        }

    def _round(self, number: int) -> _Round:
        if self._latest is None or self._latest[0] != number:
            chosen = self._chosen(self._shares[number])
            self._latest = number, _Round(self._units, chosen)
        return self._latest[1]

    def _estimate(self, scores: Floats, seen: _Seen) -> tuple[Estimate, float]:
        """A score with its distance from the full suite's as its noise, and its drift."""
        if not seen.doublings:
            exact = replace(seen.size, freedom=math.inf)
            return Estimate(float(scores[0]), np.zeros(BALANCED_DRAWS), exact, 0.0), 0.0
        found = estimate(scores, seen.size, None)
        if found.deviations is None or seen.size.count < MIN_UNITS:
            return replace(found, deviations=None), 0.0
        low, high = self._range
        reach = max(found.value - low, high - found.value)
        if not math.isfinite(reach):
            spread = math.sqrt(found.variance * seen.size.units)
            reach = _WORST_SAMPLE * (spread or abs(found.value))
        deviations = found.deviations * math.sqrt(seen.doubt)
        # The halves are one doubling back, and each doubling ahead is taken to do as much.
        drift = (found.value - float(np.nanmean(scores[1:]))) * seen.doublings
        return Estimate(found.value, deviations, seen.size, reach * seen.leverage), drift

    def _mean(
        self,
        number: int,
        estimates: Mapping[str | None, Estimate],
        forecasts: Mapping[str | None, Forecast | None],
    ) -> tuple[float | None, Forecast | None]:
        parts = [part for part in self._counted if part.name in estimates]
        mean = mean_of(
            [estimates[part.name] for part in parts],
            [part.weight for part in parts],
            self._round(number).size,
        )
        if not math.isfinite(mean.value):
            return None, None
        total, drift = sum(part.weight for part in self._counted), 0.0
        grains = np.zeros(len(self._units.hashes))
        for part in self._counted:
            if (forecast := forecasts.get(part.name)) is None:
                return mean.value, None
            drift += part.weight / total * forecast.drift
            grains[self._members[part.name]] += part.weight / total * forecast.noise.grain
        return mean.value, _forecast(replace(mean, grain=float(grains.max())), drift)


def _forecast(found: Estimate, drift: float) -> Forecast | None:
    if found.deviations is None or not math.isfinite(found.value):
        return None
    freedom = min(found.size.freedom, 1e9)
    noise = packed(found.deviations, freedom, found.size.units, found.grain)
    return Forecast(found.value, rounded(drift), noise)


def _schedule(first: float) -> list[float]:
    """The share of the suite that each round has seen."""
    if first > 0.5:
        return []
    steps = min(_MOST_ROUNDS - 1, round(math.log(_LAST_SHARE / first, _GROWTH)))
    return [rounded(share) for share in np.geomspace(first, _LAST_SHARE, steps + 1)]
