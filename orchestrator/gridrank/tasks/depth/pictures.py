"""Colour a frame's true depth, its predicted depth and their difference."""

import numpy as np
from numpy.typing import NDArray

from gridrank_kernels import Floats
from gridrank_kernels.subsets import ratio

KEY = (
    "Depth goes from yellow (near) to dark purple (far), alike in the truth and the aligned "
    "prediction. The error is white where the depth is right, red where it is too near and blue "
    "where it is too far, at full strength from a factor of 2. Grey pixels are not scored."
)
_DEPTHS = [(252, 245, 150), (250, 140, 60), (200, 60, 110), (105, 30, 130), (25, 10, 65)]
_ERRORS = [(180, 20, 40), (240, 140, 110), (250, 250, 250), (115, 175, 215), (30, 85, 165)]
_UNSCORED = (110, 114, 120)
_LONG_SIDE = 320


def drawn(truth: Floats, depth: Floats, scored: NDArray[np.bool_]) -> dict[str, NDArray[np.uint8]]:
    """All have the frame's shape. `depth` is aligned, and NaN where there is no prediction."""
    true, predicted = np.log2(np.where(scored, truth, np.nan)), np.log2(depth)
    near, far = np.nanpercentile(true, [1, 99])
    ends = near, max(far, near + 0.1)
    return {
        "truth": _coloured(true, ends, _DEPTHS),
        "prediction": _coloured(predicted, ends, _DEPTHS),
        "error": _coloured(predicted - true, (-1, 1), _ERRORS),
    }


def _coloured(
    values: Floats, ends: tuple[float, float], colours: list[tuple[int, int, int]]
) -> NDArray[np.uint8]:
    """In blocks, since a lidar's single points would fade in a small picture."""
    (height, width), side = values.shape, -(-max(values.shape) // _LONG_SIDE)
    padded = np.pad(values, [(0, -height % side), (0, -width % side)], constant_values=np.nan)
    blocks = padded.reshape(len(padded) // side, side, -1, side)
    means = ratio(np.nansum(blocks, axis=(1, 3)), (~np.isnan(blocks)).sum(axis=(1, 3)))
    stops = np.linspace(*ends, len(colours))
    pixels = np.stack([np.interp(means, stops, channel) for channel in np.transpose(colours)], -1)
    pixels[np.isnan(means)] = _UNSCORED
    return pixels.round().astype(np.uint8).repeat(side, 0).repeat(side, 1)[:height, :width]
