"""How much the best of many is flattered by the samples that chose it."""

from collections.abc import Sequence

import numpy as np

from gridrank.metric import Metric
from gridrank.statistics.noise import rounded
from gridrank.statistics.spread import Noise

Candidate = Sequence[tuple[float, Noise | None]]
"""The scores whose weakest counts: the overall score alone, or that of each counted condition."""


def optimism(candidates: Sequence[Candidate], metric: Metric) -> float | None:
    """How much worse the winner's score would be on new samples. None without draws."""
    noises = [noise for scores in candidates for _, noise in scores if noise]
    if len(noises) < sum(map(len, candidates)) or len(set(map(len, candidates))) != 1:
        return None
    resamples = min(noise.resamples for noise in noises)
    values = metric.sign * np.array([[value for value, _ in scores] for scores in candidates])
    draws = np.array([np.frombuffer(n.draws, "<i2")[:resamples] * n.scale for n in noises])
    draws = draws.reshape(*values.shape, resamples)
    chosen_on = (values[..., None] + np.concatenate([draws, -draws], axis=2)).min(axis=1)
    scored_on = np.roll(chosen_on, resamples, axis=1)
    winners = chosen_on.argmax(axis=0)[None]
    drop = np.take_along_axis(chosen_on - scored_on, winners, axis=0).mean()
    return rounded(float(drop) / 2**0.5)
