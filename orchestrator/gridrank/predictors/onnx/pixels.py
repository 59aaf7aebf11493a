"""Make a plain model's input from an image, as `TorchModule` does."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gridrank.errors import InputError
from gridrank.predictors.onnx.session import Array, Session
from gridrank.predictors.settings import IMAGENET_SCALE
from gridrank.samples.sample import Image


@dataclass(frozen=True)
class Preparation:
    size: int | list[int] | None
    crop: int | None
    normalize: Any

    def input_for(self, pixels: Image, session: Session) -> Array:
        """Without a setting, an image is stretched to the size that the export has fixed."""
        from PIL import Image

        if not session.takes_images:
            raise InputError(
                f"The model takes samples of the shape {tuple(session.axes)}, which is no image's. "
                "Make its input in a `predictor.preprocess`."
            )
        image, size = Image.fromarray(pixels), self.size
        if isinstance(size, int):
            size = [side * size // min(image.size) for side in image.size[::-1]]
        if sides := size or (not self.crop and session.size):
            image = image.resize((sides[1], sides[0]), Image.Resampling.BILINEAR)
        if crop := self.crop:
            left, top = (max(0, round((side - crop) / 2)) for side in image.size)
            image = image.crop(
                (left, top, min(left + crop, image.width), min(top + crop, image.height))
            )
        values = np.atleast_3d(np.asarray(image.convert("L") if session.channels == 1 else image))
        if session.dtype.kind == "f":
            values = self._scaled(values)
        elif self.normalize or session.dtype != np.uint8:
            raise InputError(
                f"The model takes {session.dtype}, and only floats can be scaled or normalised. "
                "A model of uint8 needs no `normalize`, and any other needs a `preprocess`."
            )
        return values if session.channels_last else values.transpose(2, 0, 1)

    def _scaled(self, pixels: Array) -> Array:
        values = pixels / np.float32(255)
        if not self.normalize:
            return values
        scale = IMAGENET_SCALE if self.normalize == "imagenet" else self.normalize
        mean, std = (np.array(scale[name], np.float32) for name in ("mean", "std"))
        if len(mean) != pixels.shape[2] or len(std) != len(mean):
            raise InputError(
                f"predictor.normalize needs one mean and one std for each of the model's channels, "
                f"of which it has {pixels.shape[2]}."
            )
        return (values - mean) / std
