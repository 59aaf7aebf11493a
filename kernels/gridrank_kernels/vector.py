"""How closely real or complex vectors, such as radio channels, are reconstructed."""

from collections.abc import Callable, Sequence

import numpy as np

from gridrank_kernels import Floats, Subsets
from gridrank_kernels.subsets import Tally, means

FLOOR_DB = -300.0
"""The NMSE of a perfect prediction. Minus infinity could be neither stored nor averaged."""


def tally(truth: Floats, predicted: Floats, is_complex: bool) -> Tally:
    """Both are (samples, width), and no true vector is zero.

    A complex vector alternates real and imaginary parts.
    """
    true_power, predicted_power = _dot(truth, truth), _dot(predicted, predicted)
    overlap = _dot(truth, predicted) ** 2
    if is_complex:
        real, imaginary = truth[:, ::2], truth[:, 1::2]
        overlap += (_dot(real, predicted[:, 1::2]) - _dot(imaginary, predicted[:, ::2])) ** 2
    # A zero prediction has no direction, and so shares none with the truth.
    similarity = overlap / true_power / np.where(predicted_power == 0, 1, predicted_power)
    error = predicted - truth
    return {"nmse": _dot(error, error) / true_power, "similarity": similarity.clip(max=1)}


def metrics(tally: Tally, subsets: Subsets, keys: Sequence[str]) -> dict[str, Floats]:
    def nmse_db() -> Floats:
        return 10 * np.log10(np.maximum(means(tally["nmse"], subsets), 10 ** (FLOOR_DB / 10)))

    formulas: dict[str, Callable[[], Floats]] = {
        "nmse_db": nmse_db,
        "squared_cosine_similarity": lambda: means(tally["similarity"], subsets),
    }
    return {key: formulas[key]() for key in keys}


def _dot(left: Floats, right: Floats) -> Floats:
    """Row by row, without BLAS, whose last bits depend on the rows around."""
    sums: Floats = np.multiply(left, right, order="C").sum(axis=1)
    return sums
