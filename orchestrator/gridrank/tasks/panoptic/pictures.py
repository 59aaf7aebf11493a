"""Colour a frame's true and predicted segments, and those that count against the model."""

import colorsys

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from gridrank.readers.id_maps import Size
from gridrank.tasks.panoptic.diagnosis import Frame
from gridrank_kernels.panoptic.segments import Ints, Segments

KEY = (
    "Within an image, a class has one colour in the truth and the prediction. A white line goes "
    "around each segment, and black is void. Among the errors, a missed segment is blue and a "
    "false one is orange, with stripes where they overlap. Matched segments are light grey, and "
    "void and crowds are dark grey."
)
_MISSED, _FALSE = (0, 114, 178), (230, 140, 0)
_MATCHED, _IGNORED = (215, 218, 222), (85, 90, 98)
_LONG_SIDE = 480
_GOLDEN_TURN = 0.618

Pixels = NDArray[np.uint8]


def drawn(frame: Frame, size: Size) -> dict[str, Pixels]:
    true, said = _shown(frame.truth, size), _shown(frame.predicted, size)
    is_missed = np.r_[False, frame.matches.is_missed, False][true]
    is_false = np.r_[False, frame.matches.is_false][said]
    is_counted = np.r_[False, ~frame.is_crowd, False][true]
    errors = np.where(is_counted[..., None], _MATCHED, _IGNORED).astype(np.uint8)
    stripes = np.add.outer(*map(np.arange, true.shape)) // 5 % 2 == 0
    errors[is_missed] = _MISSED
    errors[is_false & (stripes | ~is_missed)] = _FALSE
    # Each frame deals out the colours, as few of a hundred fixed ones could be told apart.
    order = list(dict.fromkeys([*frame.truth.classes.tolist(), *frame.predicted.classes.tolist()]))
    return {
        "truth": _outlined(_colours(frame.truth, order)[true], true),
        "prediction": _outlined(_colours(frame.predicted, order)[said], said),
        "errors": _outlined(errors, true),
    }


def _shown(segments: Segments, size: Size) -> Ints:
    """At the size of a panel, so that outlines are one pixel wide there."""
    height, width = (max(1, round(side * _LONG_SIDE / max(size))) for side in size)
    image = Image.fromarray(segments.runs.pixels(size))
    return np.asarray(image.resize((width, height), Image.Resampling.NEAREST))


def _colours(segments: Segments, order: list[int]) -> Pixels:
    """For each value of its runs."""
    shades = [
        colorsys.hsv_to_rgb(n * _GOLDEN_TURN % 1, 0.7 - 0.25 * (n % 2), 235 - 45 * (n % 3))
        for n in map(order.index, segments.classes.tolist())
    ]
    return np.array([(0, 0, 0), *shades, _IGNORED], np.uint8)


def _outlined(pixels: Pixels, numbers: Ints) -> Pixels:
    pixels[1:][numbers[1:] != numbers[:-1]] = 255
    pixels[:, 1:][numbers[:, 1:] != numbers[:, :-1]] = 255
    return pixels
