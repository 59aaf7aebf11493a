"""Which models a round of a race has shown not to be among the best."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Literal

import numpy as np

from gridrank.statistics.draws import BALANCED_DRAWS, hand_effects
from gridrank.statistics.noise import ROUNDING
from gridrank.statistics.pairs import Pairs
from gridrank.statistics.rounds import Forecast, Standing
from gridrank_kernels import Floats

_WEAK_SPOTS = 3
"""In a race on the weakest condition, so many of a model's lowest scores may stop it."""


def trailing(
    standings: Sequence[Standing],
    *,
    models: int,
    keep: int,
    risk: float,
    margin: float,
    by: Literal["overall", "worst"] = "overall",
) -> dict[int, list[int]]:
    """Each standing to stop, with `keep` that go on and beat it on the full suite, best first.

    `standings` are those of all models still in the race, on one round, and `models` is how many
    began it. Over all rounds, the chance that one of the true best `keep` is stopped is at most
    `risk`. With a `margin`, a model that is behind is stopped once it is shown not to be better
    by more than that.
    """
    if len({standing.samples for standing in standings}) > 1:
        raise ValueError("standings of different rounds cannot be compared")
    entrants = {
        index: forecasts
        for index, standing in enumerate(standings)
        if (forecasts := _forecasts(standing, by))
    }
    if len(entrants) <= keep:
        return {}
    shared = standings[0]
    field = _Field(list(entrants.values()), shared.sign, shared.bounded, margin)
    models = max(models, len(standings))
    stopped: dict[int, list[int]] = {}
    while len(entrants) - len(stopped) > keep:
        # As in Holm's method, a model that is shown to be behind hardly counts as a threat to the
        # best any more. One that a margin stopped may be level with it, and counts in full.
        running = len(standings) - len(stopped)
        threats = models if margin else running + risk * (models - running)
        found = field.stopped(keep, risk * shared.risk_share / _chances(threats, keep))
        if len(found) <= len(stopped):
            break
        stopped = found
    indices = list(entrants)
    return {indices[row]: [indices[rival] for rival in stopped[row]] for row in sorted(stopped)}


class _Field:
    """The models of one round. Arrays have the shape (models, scores), and higher is better."""

    def __init__(
        self, rows: Sequence[Sequence[Forecast]], sign: int, bounded: bool, margin: float
    ) -> None:
        self._margin = margin
        self._values = sign * np.array([[forecast.value for forecast in row] for row in rows])
        self._drifts = np.array([[forecast.drift for forecast in row] for row in rows])
        noises, shape = [forecast.noise for row in rows for forecast in row], self._values.shape
        self._pairs = Pairs(noises)
        self._grains = np.reshape([noise.grain for noise in noises], shape)
        self._freedoms = np.reshape([min(n.freedom, BALANCED_DRAWS - 1) for n in noises], shape)
        steps = np.array([np.frombuffer(noise.draws, "<i2") for noise in noises], float)
        scales = sign * np.array([noise.scale for noise in noises])
        self._effects = (hand_effects(steps) * scales[:, None]).reshape(*shape, -1)
        self._outliers = np.zeros(shape) if bounded else -self._effects.min(axis=2)

    def stopped(self, keep: int, chance: float) -> dict[int, list[int]]:
        """Each model that `keep` others beat, if a false win may have this `chance`."""
        from scipy.special import stdtrit  # slow to import, and most grids do not race

        # A rival may seem to beat any one of a model's scores.
        chance /= self._values.shape[1]
        limits = -stdtrit(self._freedoms, chance)
        stopped, going_on = {}, list[int]()
        for row in np.argsort(-self._values.min(axis=1), kind="stable").tolist():
            ahead = list(islice(self._beating(row, going_on, limits, chance), keep))
            if len(ahead) == keep:
                stopped[row] = ahead
            else:
                going_on.append(row)
        return stopped

    def _beating(self, row: int, rivals: list[int], limits: Floats, chance: float) -> Iterator[int]:
        """The rivals whose every score is shown to be above one of this model's."""
        spots = np.argsort(self._values[row], kind="stable")[:_WEAK_SPOTS].tolist()
        leads = np.array([self._leads(row, spot, rivals) for spot in spots])
        errors = np.array([self._errors(row, spot)[rivals] for spot in spots])
        limits = np.maximum(limits[rivals], limits[row, spots, None, None])
        # Samples that would undo a lead may all be unseen, however small the variance is.
        grains = np.maximum(self._grains[rivals], self._grains[row, spots, None, None])
        # Without bounds, the worst that has befallen one of these models may await any of them.
        grains = np.maximum(grains, self._outliers[[row, *rivals]].max(axis=0))
        clear = leads > np.maximum(limits * errors, -math.log(chance) * grains)
        for place in np.flatnonzero(np.any(clear.all(axis=2), axis=0)).tolist():
            rival, limit = rivals[place], limits[:, place]
            skews = _skews(self._effects[rival] - self._effects[row, spots, None])
            # A rival that fails rarely and badly looks both better and steadier when it is lucky.
            # This is the first term of the Cornish-Fisher expansion of Student's t.
            needed = limit * errors[:, place] + (2 * limit**2 + 1) / 6 * (-skews).clip(min=0)
            if (clear[:, place] & (leads[:, place] > needed)).all(axis=1).any():
                yield rival

    def _leads(self, row: int, spot: int, rivals: list[int]) -> Floats:
        """How far the rivals' scores are above one score, less what a larger suite may undo."""
        own = self._values[row, spot]
        drifts = np.abs(self._drifts[rivals] - self._drifts[row, spot])
        leads: Floats = self._values[rivals] - own - drifts - ROUNDING * abs(own) + self._margin
        return leads

    def _errors(self, row: int, spot: int) -> Floats:
        """The standard error of every score's difference from one score."""
        place = row * self._values.shape[1] + spot
        return np.sqrt(self._pairs.variances(slice(place, place + 1))).reshape(self._values.shape)


def _skews(effects: Floats) -> Floats:
    """The third moment over the variance, of a sum of these effects along their last axis."""
    squares = effects * effects
    variances = squares.sum(axis=-1)
    skews: Floats = (squares * effects).sum(axis=-1) / np.where(variances, variances, 1)
    return skews


def _forecasts(standing: Standing, by: Literal["overall", "worst"]) -> list[Forecast]:
    """The scores whose weakest ranks a model. There are none unless all are known."""
    wanted = [standing.overall] if by == "overall" else list(standing.by_condition.values())
    known = [forecast for forecast in wanted if forecast is not None]
    return known if len(known) == len(wanted) else []


def _chances(models: float, keep: int) -> float:
    """How many comparisons' worth of error can stop one of the best `keep` in a round.

    The model of rank r has `models - r` worse ones, and `keep - r + 1` of them must seem to beat
    it. By Markov's inequality, that is at most as likely as their ratio times one such error.
    """
    return sum((models - rank) / (keep - rank + 1) for rank in range(1, keep + 1))
