"""Which models a round of a race has shown not to be among the best."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from gridrank.statistics.noise import joint_freedom
from gridrank.statistics.pairs import Pairs
from gridrank.statistics.rounds import Forecast, Standing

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

    `standings` are of one round, and `models` is how many began the race. Over all rounds, the
    chance that one of the true best `keep` is stopped is at most `risk`. With a `margin`, a model
    that is behind is stopped once it is shown not to be better by more than that.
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
    from scipy.special import stdtrit  # slow to import, and most grids do not race

    # All arrays have the shape (entrants, scores), and in them higher is better.
    sign, rows = standings[0].sign, list(entrants.values())
    values = sign * np.array([[forecast.value for forecast in row] for row in rows])
    drifts = sign * np.array([[forecast.drift for forecast in row] for row in rows])
    pairs = Pairs([forecast.noise for row in rows for forecast in row])
    scores = values.shape[1]
    chances = _chances(max(models, len(standings)), keep) * scores
    freedoms = [[joint_freedom(f.noise.freedom, pairs.resamples) for f in row] for row in rows]
    limits = -stdtrit(freedoms, risk * standings[0].risk_share / chances)

    indices, stopped = list(entrants), {}
    going_on: list[int] = []
    for row in np.argsort(-values.min(axis=1), kind="stable").tolist():
        beaten = np.zeros(len(going_on), bool)
        for spot in np.argsort(values[row], kind="stable")[:_WEAK_SPOTS].tolist():
            place = row * scores + spot
            variances = pairs.variances(slice(place, place + 1)).reshape(values.shape)[going_on]
            leads = values[going_on] - values[row, spot]
            leads += np.minimum(drifts[going_on] - drifts[row, spot], 0)
            reach = np.maximum(limits[going_on], limits[row, spot]) * np.sqrt(variances)
            beaten |= (leads + margin > reach).all(axis=1)
        if len(ahead := np.flatnonzero(beaten)) >= keep:
            stopped[indices[row]] = [indices[going_on[place]] for place in ahead[:keep]]
        else:
            going_on.append(row)
    return dict(sorted(stopped.items()))


def _forecasts(standing: Standing, by: Literal["overall", "worst"]) -> list[Forecast]:
    """The scores whose weakest ranks a model. There are none unless all are known."""
    wanted = [standing.overall] if by == "overall" else list(standing.by_condition.values())
    known = [forecast for forecast in wanted if forecast is not None]
    return known if len(known) == len(wanted) else []


def _chances(models: int, keep: int) -> float:
    """How many comparisons' worth of error can stop one of the best `keep` in a round.

    The model of rank r has `models - r` worse ones, and `keep - r + 1` of them must seem to beat
    it. By Markov's inequality, that is at most as likely as their ratio times one such error.
    """
    return sum((models - rank) / (keep - rank + 1) for rank in range(1, keep + 1))
