"""How the difference of two scores varies with the samples, from draws that pair up."""

from collections.abc import Sequence

import numpy as np

from gridrank.statistics.spread import Noise
from gridrank_kernels import Floats

ROWS_PER_BLOCK = 256
"""How many rows to ask for at once, so that memory does not grow with the square of a board."""


class Pairs:
    """Every pair of these scores."""

    def __init__(self, noises: Sequence[Noise]) -> None:
        # A longer run of draws starts with the shorter one.
        self.resamples = resamples = min(noise.resamples for noise in noises)
        draws = b"".join(noise.draws[: 2 * resamples] for noise in noises)
        # Products of whole numbers sum exactly, so BLAS threads cannot change a result.
        self._draws = np.frombuffer(draws, "<i2").reshape(-1, resamples).astype(float)
        self._sums = self._draws.sum(axis=1)
        self._scales = np.array([noise.scale for noise in noises])
        squares = (self._draws**2).sum(axis=1) - self._sums**2 / resamples
        self._variances = squares * self._scales**2 / (resamples - 1)
        # Models that agree on every sample seen may differ on the next. Each is charged for one
        # such sample, which for accuracy is Bonett and Price's adjustment.
        self._unseen = np.array([noise.grain**2 for noise in noises])

    def variances(self, rows: slice) -> Floats:
        """The variance of each difference, with shape (rows, scores)."""
        products = self._draws[rows] @ self._draws.T
        products -= np.outer(self._sums[rows], self._sums) / self.resamples
        products *= np.outer(self._scales[rows], self._scales) / (self.resamples - 1)
        seen = (self._variances[rows, None] + self._variances - 2 * products).clip(min=0)
        variances: Floats = seen + (self._unseen[rows, None] + self._unseen)
        return variances

    def unpaired_variances(self, rows: slice) -> Floats:
        """The same against a score without draws, taken to be as noisy and independent."""
        variances: Floats = 2 * (self._variances + self._unseen)
        return variances[rows, None]
