"""A race's nested samples, and what a model's scores on them say about the full suite."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from gridrank.metric import Metric
from gridrank.statistics.draws import Halves, Units, places
from gridrank.statistics.noise import Estimate, Size, estimate, mean_of, packed, rounded
from gridrank.statistics.resample import Part, Score
from gridrank.statistics.spread import MIN_UNITS, Noise
from gridrank_kernels import Floats, Indices, Subsets

RACE_SCHEME = 1
"""Raised when the rounds, the draws or the meaning of a standing change."""

Measured = dict[str | None, Floats]
"""One view's scores by condition, observed and then on each half. None is the pooled samples."""

_DRAWS = 127
"""With the observed score, as many subsets as the COCO kernel takes in one pass."""
_BLOCK_BYTES = 32 << 20
_FIRST_SAMPLES = 100
_FIRST_UNITS = 10
"""The first round has at least so many samples, and so many groups of an average condition."""
_LAST_SHARE = 0.75
_MOST_ROUNDS = 9
_GROWTH = 1.6
_WORST_SAMPLE = 10
"""How many standard deviations an unseen sample is taken to cost, if the metric has no bounds."""


class Forecast(msgspec.Struct, frozen=True):
    """What one score on a round says about that score on the full suite."""

    value: float
    drift: float
    """How far the score is expected to move merely because the full suite is larger."""
    noise: Noise
    """How far `value` may be from the full suite's score by the luck of the round."""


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


@dataclass(frozen=True)
class _Seen:
    """The samples of one condition that a round scores."""

    members: Subsets
    """Which of the round's samples they are."""
    size: Size
    doubt: float
    """The variance of the score's distance from the full suite's, as a share of its own."""
    doublings: float
    """How often the samples must double to become the whole condition."""


class _Round:
    """One round's draws. Every model sees the same ones."""

    def __init__(
        self, units: Units, samples: Indices, chosen: Mapping[str | None, tuple[Part, Indices]]
    ) -> None:
        positions = {name: np.searchsorted(samples, seen) for name, (_, seen) in chosen.items()}
        own = units.only(samples)
        halves = Halves(own, list(positions.values()))
        self.draws = np.array([halves.draw(number) for number in range(_DRAWS + 1)])
        self.seen: dict[str | None, _Seen] = {}
        for name, (part, seen) in chosen.items():
            if not len(seen):
                continue
            members = np.zeros(len(samples), bool)
            members[positions[name]] = True
            present, sizes = own.within(positions[name])
            all_sizes = units.within(part.samples)[1]
            squares, all_squares = float((sizes**2).sum()), float((all_sizes**2).sum())
            share = len(seen) / len(part.samples)
            # Groups that are yet to come count by their size, as they do in the full score.
            unseen = (1 - share) ** 2 + share**2 * (all_squares - squares) / squares
            effective = len(seen) ** 2 / squares
            freedom = max(1.0, effective - halves.strata_within(present))
            size = Size(len(seen), len(present), effective, freedom)
            self.seen[name] = _Seen(members, size, max(unseen, 1 - share), -math.log2(share))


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
        self._metric, self._length = metric, len(ids)
        self._counted = [p for p in parts if len(p.samples) and p.views and p.weight > 0]
        self._parts: dict[str | None, Part] = {part.name: part for part in self._counted}
        self.views = list(dict.fromkeys(view for part in self._counted for view in part.views))
        self.samples: list[Indices] = []
        """Each round's samples, which include those of the rounds before. None has them all."""
        self._shares: list[dict[str | None, float]] = []
        self._latest: tuple[int, _Round] | None = None
        if not self._counted:
            return

        union = np.unique(np.concatenate([part.samples for part in self._counted]))
        if pooled and len(self._counted) > 1:
            self._parts[None] = Part("", union, self._counted[0].views, 0)
        self._units = units = Units(ids if groups is None else groups, f"race {seed}")
        self._places = places(units, [part.samples for part in self._counted])[units.of_sample]
        counts = {name: len(units.within(part.samples)[0]) for name, part in self._parts.items()}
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
                scores = []
                for halves in blocks:
                    subsets = np.zeros((len(halves), self._length), bool)
                    subsets[:, self.samples[number]] = halves & seen.members
                    scores.append(score(subsets))
                measured[name] = np.hstack(scores)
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
            sign=self._metric.sign,
            risk_share=1 / len(self.samples),
            overall=overall,
            by_condition={part.name: forecasts.get(part.name) for part in self._counted},
        )

    @property
    def _block_count(self) -> int:
        return min(4, math.ceil((_DRAWS + 1) * self._length / _BLOCK_BYTES))

    def _chosen(self, shares: Mapping[str | None, float]) -> dict[str | None, tuple[Part, Indices]]:
        return {
            name: (part, part.samples[self._places[part.samples] < shares[name]])
            for name, part in self._parts.items()
        }

    def _round(self, number: int) -> _Round:
        if self._latest is None or self._latest[0] != number:
            chosen = self._chosen(self._shares[number])
            self._latest = number, _Round(self._units, self.samples[number], chosen)
        return self._latest[1]

    def _estimate(self, scores: Floats, seen: _Seen) -> tuple[Estimate, float]:
        """A score with its distance from the full suite's as its noise, and its drift."""
        if not seen.doublings:
            exact = replace(seen.size, freedom=math.inf)
            return Estimate(float(scores[0]), np.zeros(_DRAWS), exact, 0.0), 0.0
        found = estimate(scores, seen.size, None)
        if found.deviations is None or seen.size.count < MIN_UNITS:
            return replace(found, deviations=None), 0.0
        low, high = self._metric.range or (-math.inf, math.inf)
        reach = high - low
        if not math.isfinite(reach):
            spread = math.sqrt(found.variance * seen.size.units)
            reach = _WORST_SAMPLE * (spread or abs(found.value))
        deviations = found.deviations * math.sqrt(seen.doubt)
        return Estimate(found.value, deviations, seen.size, reach / seen.size.units), 0.0

    def _mean(
        self,
        number: int,
        estimates: Mapping[str | None, Estimate],
        forecasts: Mapping[str | None, Forecast | None],
    ) -> tuple[float | None, Forecast | None]:
        parts = [part for part in self._counted if part.name in estimates]
        count = len(self.samples[number])
        mean = mean_of(
            [estimates[part.name] for part in parts],
            [part.weight for part in parts],
            Size(count, count, count, count),
        )
        if not math.isfinite(mean.value):
            return None, None
        total, drift = sum(part.weight for part in self._counted), 0.0
        grains = np.zeros(self._length)
        for part in self._counted:
            if (forecast := forecasts.get(part.name)) is None:
                return mean.value, None
            drift += part.weight / total * forecast.drift
            grains[part.samples] += part.weight / total * forecast.noise.grain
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
