"""A race's rounds, and the replay that says where it stands.

Nothing here depends on when a result arrived. A replay starts from the first round every time, and
reads only the stored standings and which cells are out, so that every executor decides alike.
"""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from gridrank.plan.plan import Race, Round, ScoredCell, ScoredSuite
from gridrank.statistics.race import trailing
from gridrank.statistics.resample import Part
from gridrank.statistics.rounds import Rounds, Standing
from gridrank.store.schema import Stop
from gridrank.suites.digests import protocol_digest
from gridrank.suites.verdict import condition_weights
from gridrank.tasks.family import TaskFamily


def rounds_of(suite: ScoredSuite, task: TaskFamily) -> Rounds:
    protocol, scoring = suite.record.suite.protocol, suite.scoring
    weights = condition_weights(protocol)
    parts = [
        Part(c.name, np.array(c.samples, np.int64), tuple(c.views), weights.get(c.name, 0))
        for c in scoring.conditions
    ]
    return Rounds(
        task.ids,
        parts,
        groups=scoring.groups,
        pooled=protocol.aggregation == "pooled",
        metric=next(metric for metric in task.metric_list if metric.key == protocol.headline.key),
        seed=protocol_digest(protocol),
    )


class Replay(NamedTuple):
    """The cells that are not named here are waiting for the others, or have nothing left to do."""

    stops: dict[ScoredCell, Stop]
    to_run: dict[ScoredCell, Round | None]
    """Each with its next round, or with None if it is to finish."""


def replay(
    race: Race,
    standing_of: Callable[[str, int], Standing | None],
    out: Collection[ScoredCell],
    finishing: Collection[ScoredCell],
) -> Replay:
    """The cells that are `out` count as if they had never run, so those that they stopped go on.

    The `finishing` ones are never stopped. They are judged like the others all the same, so that a
    race which is taken up again after some have finished has the same leaders.
    """
    going = [cell for cell in race.cells if cell not in out]
    found = Replay({}, {})
    for race_round in race.rounds:
        if len(going) <= race.keep or all(cell in finishing for cell in going):
            break
        stored = {cell: standing_of(cell.key, race_round.number) for cell in going}
        standings = [standing for standing in stored.values() if standing]
        if len(standings) < len(going):
            found.to_run.update({cell: race_round for cell in going if not stored[cell]})
            return found
        behind = trailing(
            standings,
            models=len(race.cells),
            keep=race.keep,
            risk=race.risk,
            margin=race.margin,
            by=race.by,
        )
        for index, leaders in behind.items():
            if (cell := going[index]) in finishing:
                found.to_run[cell] = None
            else:
                found.stops[cell] = _stop(race, standings[index], [going[n] for n in leaders])
        going = [cell for index, cell in enumerate(going) if index not in behind]
    found.to_run.update(dict.fromkeys(going))
    return found


def _stop(race: Race, standing: Standing, leaders: Sequence[ScoredCell]) -> Stop:
    value = standing.value
    if race.by == "worst":
        known = (score for score in standing.conditions.values() if score is not None)
        value = min(known, key=lambda score: standing.sign * score, default=None)
    keys = [cell.key for cell in leaders]
    return Stop(standing.samples, race.sample_count, value, keys, race.by, race.margin)
