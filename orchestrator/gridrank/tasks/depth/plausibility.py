"""Notice predictions whose unit or sense is not the one that they are read in."""

from typing import NamedTuple

import numpy as np

from gridrank.errors import PredictionSchemaError, log
from gridrank.tasks.depth.options import DepthOptions
from gridrank_kernels import Floats
from gridrank_kernels.depth import inverted

_PIXELS_TRIED = 4096
_FEWEST_PIXELS = 16
_REVERSED = -0.5
_DOUBTFUL_FACTOR = 2.5
"""KITTI's and NYU's scales differ by 3.9. But so may an indoor model from a street."""
_WRONG_FACTOR = 8
_MOST_BLANK = 0.02


class Likeness(NamedTuple):
    """How one frame's prediction stands to its ground truth, before any alignment."""

    agreement: float
    """1 if both put the same pixels beyond their medians, and -1 if the opposite ones."""
    factor: float
    """The median predicted depth over the true one."""
    blank: float
    """The share of pixels with a depth of 0 or less."""
    is_inverse: bool


def likeness(truth: Floats, predicted: Floats, is_inverse: bool) -> Likeness | None:
    """From the valid pixels. A frame with only a few says nothing."""
    if len(truth) < _FEWEST_PIXELS:
        return None
    step = len(truth) // _PIXELS_TRIED | 1
    truth, predicted = truth[::step], predicted[::step]
    true_middle, middle = np.median(truth), np.median(predicted)
    agreement = np.mean(np.sign(truth - true_middle) * np.sign(predicted - middle))
    if is_inverse:
        return Likeness(-agreement, inverted(np.array([middle]))[0] / true_middle, 0, True)
    return Likeness(agreement, middle / true_middle, float(np.mean(predicted <= 0)), False)


def check_reading(frames: Floats, options: DepthOptions) -> None:
    """Each row is a `Likeness`. What the options declare is only warned of, for a poor model."""
    if not len(frames):
        return
    agreement, factor, blank, is_inverse = np.median(frames, axis=0).tolist()
    if agreement < _REVERSED:
        read_as, advice = "inverse depth", "If they are depth, set `prediction_kind: depth`."
        if not is_inverse:
            read_as = "depth"
            advice = (
                "For 1 over metres, set `prediction_kind: inverse-depth`. For a model such as "
                "MiDaS, set it to `relative-inverse-depth`, with `align: scale-and-shift`. If "
                "they are depth after all, set it to `depth`."
            )
        problem = f"Read as {read_as}, the predictions are far where the truth is near. {advice}"
        _object(problem, refuse=options.prediction_kind is None)
    elif options.align == "none" and 0 < factor < np.inf:
        _check_unit(factor, options)
    if blank > _MOST_BLANK and options.align in ("none", "median"):
        log.warning(
            f"In the median frame, {blank:.0%} of the scored pixels are predicted as 0 or less. "
            "They count as min_depth, and are not left out. Predict every pixel."
        )


def _check_unit(factor: float, options: DepthOptions) -> None:
    if (times := max(factor, 1 / factor)) > _DOUBTFUL_FACTOR:
        problem = (
            f"The predicted depths are about {times:,.{0 if times > 20 else 1}f} times too "
            f"{'large' if factor > 1 else 'small'}. Set the option prediction_scale to the "
            "predicted value that makes a metre, such as 1, 256 or 1000, and check the ground "
            "truth's scale. A model that knows no scale needs `align: median` or `scale-and-shift`."
        )
        _object(problem, refuse=times > _WRONG_FACTOR and options.prediction_scale is None)


def _object(problem: str, refuse: bool) -> None:
    if refuse:
        raise PredictionSchemaError(problem)
    log.warning(problem)
