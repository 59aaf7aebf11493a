"""The common corruptions of Hendrycks and Dietterich, as a built-in transform."""

import numpy as np

from gridrank.errors import InputError, import_extra
from gridrank.samples.sample import Image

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
