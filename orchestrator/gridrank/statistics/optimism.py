"""How much the best of many is flattered by the samples that chose it."""

import math
from collections.abc import Sequence

import numpy as np

from gridrank.metric import Metric
from gridrank.statistics.noise import ROUNDING, rounded, unpacked
from gridrank.statistics.spread import Noise
from gridrank_kernels import Floats

Candidate = Sequence[tuple[float, Noise | None]]
"""The scores whose weakest counts: the overall score alone, or that of each counted condition."""


def optimism(candidates: Sequence[Candidate], metric: Metric) -> float | None:
    """How much worse the winner's score would be on new samples. None without draws.

    The winner is chosen on each half-sample and scored on the other half, both ways round.
    """
    if not candidates or not all(candidates):
        return None
    scores = [score for candidate in candidates for score in candidate]
    noises = [noise for value, noise in scores if noise and math.isfinite(value)]
    if len(noises) < len(scores):
        return None
    resamples = min(noise.resamples for noise in noises)
    chosen_on = np.array([_on_halves(c, metric.sign, resamples) for c in candidates])
    scored_on = np.roll(chosen_on, resamples, axis=1)
    drops = (chosen_on - scored_on)[chosen_on.argmax(axis=0), np.arange(2 * resamples)]
    # Noise on half of the samples is sqrt(2) times that on all of them.
    drop = math.fsum(drops) / len(drops) / math.sqrt(2)
    return rounded(drop) if drop > ROUNDING * max(noise.error for noise in noises) else 0.0


def _on_halves(candidate: Candidate, sign: int, resamples: int) -> Floats:
    """Its weakest score on each half-sample, and then on the other halves. Higher is better."""
    values = np.array([[value] for value, _ in candidate])
    draws = unpacked([noise for _, noise in candidate if noise], resamples)
    # The other half was never scored. It is taken to be as far from the whole, the other way.
    weakest: Floats = (sign * (values + np.hstack([draws, -draws]))).min(axis=0)
    return weakest
