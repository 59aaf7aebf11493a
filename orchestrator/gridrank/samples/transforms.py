"""Transformed conditions: the common corruptions, and users' own transforms."""

import random
import sys
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from gridrank.digests import digest_value
from gridrank.errors import InputError, import_extra
from gridrank.usercode.modules import Code

Image = NDArray[np.uint8]

CORRUPT = "gridrank.predict.transforms.corrupt"
"""The id of `corrupt`, wherever that lives. It is in prediction keys and in the noise's seed."""
BENCHMARK_CORRUPTIONS = (
    *("gaussian_noise", "shot_noise", "impulse_noise"),
    *("defocus_blur", "glass_blur", "motion_blur", "zoom_blur"),
    *("snow", "frost", "fog", "brightness"),
    *("contrast", "elastic_transform", "pixelate", "jpeg_compression"),
)
HELD_OUT_CORRUPTIONS = ("speckle_noise", "gaussian_blur", "spatter", "saturate")
_OWN_GENERATOR = ("impulse_noise", "glass_blur")
_LEAST_SIDE = 32

_loaded: dict[tuple[str, str], Any] = {}


class Transform(msgspec.Struct, frozen=True):
    """Called as `target(image=..., rng=..., **settings)`."""

    target: str
    settings: dict[str, Any]
    code: Code

    @property
    def identity(self) -> str:
        return digest_value(self.target, self.settings, self.code.digest)

    def apply(self, image: Image, sample_id: str) -> Image:
        """Seeded by the sample, so that every model sees the same pixels on any worker."""
        key = (self.target, self.code.digest)
        if key not in _loaded:
            _loaded[key] = corrupt if self.target == CORRUPT else self.code.load(self.target)
        seed = int(digest_value(sample_id, self.target, self.settings)[:8], 16)
        random.seed(seed)
        np.random.seed(seed)
        if torch := sys.modules.get("torch"):
            torch.manual_seed(seed)
        rng = np.random.default_rng(seed)
        try:
            # A copy, since Pillow's arrays are read-only and torch refuses flipped views.
            result = np.array(_loaded[key](image=image, rng=rng, **self.settings), order="C")
        except InputError as error:
            raise InputError(f"Sample {sample_id!r}: {error}") from error
        except Exception as error:
            error.add_note(f"The sample was {sample_id!r}.")
            raise
        if result.dtype != np.uint8 or result.shape != image.shape:
            raise InputError(
                f"{self.target} turned sample {sample_id!r} into {result.dtype} {result.shape}. "
                f"Return uint8 {image.shape}: the labels are for an image of that size."
            )
        return result


def corrupt(image: Image, rng: np.random.Generator, name: str, severity: int) -> Image:
    """One of the common corruptions. Most draw from NumPy's global generator."""
    package = import_extra("imagecorruptions", "corruptions")
    if min(image.shape[:2]) < _LEAST_SIDE:
        raise InputError(
            f"it is {image.shape[1]}x{image.shape[0]}, and corruptions need {_LEAST_SIDE} pixels "
            "a side. Enlarge it, or take it out of the suite."
        )
    seed = {"seed": int(rng.integers(2**31))} if name in _OWN_GENERATOR else {}
    result: Image = package.corrupt(image, corruption_name=name, severity=severity, **seed)
    return result
