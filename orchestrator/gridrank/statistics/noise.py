"""From the scores of half-samples to a standard error, for one score or a mean of several."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gridrank.statistics.spread import MIN_UNITS, Noise
from gridrank_kernels import Floats

ROUNDING = 1e-6
"""Kernels may resample in float32. Scores within this share of their size are the same."""
_TELLING_SAMPLE = 2
"""How many typical samples one with a rare class is worth. Chosen by simulating AP and mIoU."""
_DEFINED_SHARE = 0.85
"""With fewer halves defined, the score rests on two or three samples, however many there are."""
_UNMEASURED_SHARE = 0.1
"""A mean gets no interval if more of its variance than this would be a guess."""


@dataclass(frozen=True)
class Size:
    """How much evidence a set of samples holds."""

    samples: int
    count: int
    """Samples, or groups if the suite has them."""
    units: float
    """`count`, less where a few large groups outweigh the rest."""
    freedom: float


@dataclass(frozen=True)
class Estimate:
    value: float
    deviations: Floats | None
    """Each half-sample's score minus their mean. None if the halves say nothing."""
    size: Size
    grain: float

    @property
    def variance(self) -> float:
        return math.nan if self.deviations is None else float(self.deviations.var(ddof=1))

    def pack(self) -> Noise | None:
        if self.deviations is None or self.size.count < MIN_UNITS:
            return None
        return packed(self.deviations, self.size.freedom, self.size.units, self.grain)


def packed(deviations: Floats, freedom: float, units: float, grain: float) -> Noise:
    """Half-samples' deviations in the form that is stored."""
    scale = float(np.abs(deviations).max()) / np.iinfo(np.int16).max
    return Noise(
        error=rounded(math.sqrt(deviations.var(ddof=1))),
        freedom=rounded(freedom),
        units=rounded(units),
        grain=rounded(grain),
        scale=rounded(scale),
        draws=np.rint(deviations / (scale or 1)).astype("<i2").tobytes(),
    )


def unpacked(noises: Sequence[Noise], resamples: int) -> Floats:
    """The first so many deviations of each, with shape (noises, resamples)."""
    return np.array([np.frombuffer(n.draws, "<i2", resamples) * n.scale for n in noises])


def rounded(value: float) -> float:
    """Seven digits: more than any error bar means, and too few to show a platform's rounding."""
    return float(f"{value:.7g}")


def estimate(scores: Floats, size: Size, step: float | None) -> Estimate:
    """`scores` holds the observed score and then the half-samples'.

    `step` is what one sample adds, if the score is a share of samples that are right.
    """
    value, halves = float(scores[0]), scores[1:]
    defined = np.isfinite(halves)
    if not math.isfinite(value) or size.count < 2 or defined.mean() < _DEFINED_SHARE:
        return Estimate(value, None, size, 0.0)
    # An undefined half stays in place, so that draws pair up. The others make up its variance.
    deviations = np.where(defined, halves - halves[defined].mean(), 0.0)
    deviations *= math.sqrt((len(halves) - 1) / (defined.sum() - 1))
    if np.abs(deviations).max() <= ROUNDING * abs(value):
        deviations[:] = 0
    grain = step or _TELLING_SAMPLE * float(deviations.std(ddof=1)) / math.sqrt(size.samples)
    return Estimate(value, deviations, size, grain)


def mean_of(estimates: Sequence[Estimate], weights: Sequence[float], union: Size) -> Estimate:
    """The weighted mean of the scores that are defined. `union` is the size of all together."""
    terms = [(e, w) for e, w in zip(estimates, weights, strict=True) if math.isfinite(e.value)]
    if not terms:
        return Estimate(math.nan, None, union, 0.0)
    total = sum(weight for _, weight in terms)
    terms = [(e, weight / total) for e, weight in terms]
    value = sum(share * e.value for e, share in terms)

    # If all samples were equally noisy, each term's variance would be in proportion to this.
    expected = sum(share**2 / e.size.units for e, share in terms)
    missing = sum(share**2 / e.size.units for e, share in terms if e.deviations is None)
    if missing > _UNMEASURED_SHARE * expected:
        return Estimate(value, None, union, 0.0)
    deviations = np.sum([s * e.deviations for e, s in terms if e.deviations is not None], axis=0)
    terms = [(e, share) for e, share in terms if e.deviations is not None]

    # Satterthwaite's rule is for independent terms. Shared samples cannot be counted twice.
    variances = np.array([share**2 * e.variance for e, share in terms])
    doubt = float((variances**2 / [e.size.freedom for e, _ in terms]).sum())
    freedom = min(union.freedom, float(variances.sum()) ** 2 / doubt if doubt else math.inf)
    size = Size(union.samples, union.count, min(union.units, 1 / expected), freedom)
    return Estimate(value, deviations, size, max(share * e.grain for e, share in terms))


def joint_freedom(freedom: float, resamples: int) -> float:
    """Degrees of freedom that allow for both the samples and the draws, to two digits."""
    return float(f"{1 / (1 / freedom + 1 / (resamples - 1)):.2g}")
