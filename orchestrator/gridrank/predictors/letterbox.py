"""Where an image lies in a YOLO's input, as Ultralytics' validation places it."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from gridrank.errors import InputError
from gridrank.predictors.outputs import Size
from gridrank.samples.sample import Image

Share = Annotated[float, Meta(ge=0, le=1)]
CONF, IOU, MAX_DET = 0.001, 0.7, 300
"""The defaults of `val()`. Those of `predict()` cut off the low scores that AP needs."""
RT_DETR_HEAD = "RTDETRDecoder"

_GREY = 114
_SERVED = {
    "detect": ("bbox",),
    "segment": ("segm", "boundary", "bbox"),
    "pose": ("keypoints", "bbox"),
    "classify": ("classification",),
}


def check_task(model_task: str, suite_task: str) -> None:
    if model_task not in _SERVED:
        raise InputError(
            f"This is an Ultralytics model for the task {model_task!r}, and only those for "
            f"{', '.join(_SERVED)} are built in. Run it in a predictor of your own."
        )
    if suite_task not in _SERVED[model_task]:
        raise InputError(
            f"This is an Ultralytics model for the task {model_task!r}, which serves "
            f"{' or '.join(_SERVED[model_task])}, and this suite's task is {suite_task}. List the "
            "suites that it serves under `suites` in its entry of `models`."
        )


@dataclass(frozen=True)
class Letterbox:
    """An `image` is resized to each of `resizes` in turn, and centred on a grey `canvas`."""

    image: Size
    resizes: list[Size]
    canvas: Size

    @classmethod
    def rectangle(cls, image: Size, side: int, stride: int) -> Self:
        """The least canvas of whole strides that leaves half a stride of grey.

        Ultralytics gives a batch the canvas of its squarest image. Here each has its own.
        """
        shape = np.array(image) / max(image)
        height, width = (np.ceil(shape * side / stride + 0.5).astype(int) * stride).tolist()
        return cls(image, [_with_longer_side(image, side)], (height, width))

    @classmethod
    def within(cls, image: Size, canvas: Size) -> Self:
        height, width = first = _with_longer_side(image, max(canvas))
        if (shrink := min(canvas[0] / height, canvas[1] / width)) >= 1:
            return cls(image, [first], canvas)
        second = max(round(height * shrink), 1), max(round(width * shrink), 1)
        return cls(image, [first, second], canvas)

    @classmethod
    def stretched(cls, image: Size, canvas: Size) -> Self:
        return cls(image, [canvas], canvas)

    @property
    def scaled(self) -> Size:
        return self.resizes[-1]

    @property
    def window(self) -> tuple[slice, slice]:
        """The rows and columns of the canvas that show the image."""
        top, left = ((c - s) // 2 for c, s in zip(self.canvas, self.scaled, strict=True))
        return slice(top, top + self.scaled[0]), slice(left, left + self.scaled[1])

    def filled(self, scaled: Image) -> Image:
        """The canvas, of shape (channels, height, width), with the resized image on it."""
        canvas = np.full((scaled.shape[2], *self.canvas), _GREY, np.uint8)
        canvas[:, *self.window] = scaled.transpose(2, 0, 1)
        return canvas

    def points_back(self, points: NDArray[Any]) -> NDArray[Any]:
        """From the canvas to the image. The last axis has x, y and perhaps a confidence."""
        rows, columns = self.window
        limits = np.array(self.image[::-1])
        moved = (points[..., :2] - [columns.start, rows.start]) * limits / self.scaled[::-1]
        return np.concatenate([moved.clip(0, limits), points[..., 2:]], axis=-1)

    def boxes_back(self, boxes_xyxy: NDArray[Any]) -> NDArray[Any]:
        return self.points_back(boxes_xyxy.reshape(-1, 2, 2)).reshape(-1, 4)


def _with_longer_side(image: Size, side: int) -> Size:
    height, width = (min(math.ceil(old * (side / max(image))), side) for old in image)
    return height, width
