"""The errors of depth maps. Each image is aligned and measured alone, and a score is their mean."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridrank_kernels import Floats, Subsets
from gridrank_kernels.subsets import Tally, means

Alignment = Literal["none", "median", "scale-and-shift", "inverse-scale-and-shift"]
KEYS = ("abs_rel", "sq_rel", "rmse", "rmse_log", "silog", "delta1", "delta2", "delta3")

_DELTA = 1.25


class Protocol(NamedTuple):
    """Depths are in metres, and `min_depth` is above 0."""

    min_depth: float
    max_depth: float = math.inf
    align: Alignment = "none"


def valid_pixels(truth: Floats, protocol: Protocol) -> NDArray[np.bool_]:
    """Both bounds are strict, which also leaves out 0, NaN and infinity."""
    return (truth > protocol.min_depth) & (truth < protocol.max_depth)


def aligned(
    truth: Floats, predicted: Floats, valid: NDArray[np.bool_], is_inverse: bool, protocol: Protocol
) -> Floats:
    """Predictions as depths within the range, after a fit on the `valid` pixels.

    The arrays have one shape, and some pixel is valid. Inverse depth, in the predictions or in
    the fit, may reach 0, and so needs a finite `max_depth`.
    """
    low, high, align = protocol
    if align == "inverse-scale-and-shift" and not is_inverse:
        # Not `low`, which is in metres, as these are not yet.
        nearest = predicted.min(where=valid & (predicted > 0), initial=math.inf)
        predicted, is_inverse = 1 / np.where(predicted > 0, predicted, nearest), True
    if align in ("scale-and-shift", "inverse-scale-and-shift"):
        target = 1 / truth[valid] if is_inverse else truth[valid]
        predicted = _fitted(predicted, predicted[valid], target)
    depth = inverted(predicted) if is_inverse else predicted
    if align == "median" and 0 < (middle := np.median(depth[valid])) < math.inf:
        depth = depth * (np.median(truth[valid]) / middle)
    return np.clip(depth, low, high)


def inverted(inverse_depth: Floats) -> Floats:
    """What is 0 or less is infinitely far."""
    far = np.full(inverse_depth.shape, math.inf)
    np.divide(1, inverse_depth, out=far, where=inverse_depth > 0)
    return far


def tally(truth: Floats, predicted: Floats, is_inverse: bool, protocol: Protocol) -> Tally:
    """One image's row. Both hold only its `valid_pixels`, and the predictions are finite."""
    values = dict.fromkeys(KEYS, 0.0)
    if len(truth):
        every = np.ones(len(truth), np.bool_)
        values = _errors(truth, aligned(truth, predicted, every, is_inverse, protocol))
    return {"pixels": np.array([len(truth)])} | {key: np.array([values[key]]) for key in KEYS}


def metrics(tally: Tally, subsets: Subsets, keys: Sequence[str]) -> dict[str, Floats]:
    """An image without a valid pixel is in no mean."""
    scored = subsets & (tally["pixels"] > 0)
    return {key: means(tally[key], scored) for key in keys}


def _fitted(values: Floats, source: Floats, target: Floats) -> Floats:
    """`values` under the line of least squares from `source` to `target`."""
    centre = source.mean()
    # About the means, since the normal equations lose their digits to a large shift.
    across = source - centre
    is_flat = source.min() == source.max()
    slope = 0.0 if is_flat else (across * (target - target.mean())).sum() / (across**2).sum()
    fitted: Floats = slope * (values - centre) + target.mean()
    return fitted


def _errors(truth: Floats, depth: Floats) -> dict[str, float]:
    error, ratio = depth - truth, depth / truth
    squared, logs, factor = error**2, np.log(ratio), np.maximum(ratio, truth / depth)
    return {
        "abs_rel": (np.abs(error) / truth).mean(),
        "sq_rel": (squared / truth).mean(),
        "rmse": math.sqrt(squared.mean()),
        "rmse_log": math.sqrt((logs**2).mean()),
        "silog": 100 * logs.std(),
        **{f"delta{n}": np.count_nonzero(factor < _DELTA**n) / len(truth) for n in (1, 2, 3)},
    }
