"""The common corruptions of Hendrycks and Dietterich, as a built-in transform."""

import importlib.metadata
import importlib.util
from pathlib import Path

import numpy as np

from gridrank.digests import digest_file, digest_value
from gridrank.errors import InputError, import_extra
from gridrank.samples.opencv import import_opencv
from gridrank.samples.sample import Image

CORRUPT = "gridrank.predict.transforms.corrupt"
"""The id of `corrupt`, wherever that lives. It is in prediction keys and in the noise's seed."""
LIBRARY = "imagecorruptions"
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
    import_opencv("corruptions")
    package = import_extra(LIBRARY, "corruptions")
    if min(image.shape[:2]) < _LEAST_SIDE:
        raise InputError(
            f"it is {image.shape[1]}x{image.shape[0]}, and corruptions need {_LEAST_SIDE} pixels "
            "a side. Enlarge it, or take it out of the suite."
        )
    seed = {"seed": int(rng.integers(2**31))} if name in _OWN_GENERATOR else {}
    result: Image = package.corrupt(image, corruption_name=name, severity=severity, **seed)
    return result


def library_version() -> str | None:
    """With a digest of its code, since forks share the name. None if it is not installed."""
    spec = importlib.util.find_spec(LIBRARY)
    if spec is None or spec.origin is None:
        return None
    code = digest_value(list(map(digest_file, sorted(Path(spec.origin).parent.glob("*.py")))))
    names = (f"{LIBRARY}-imaug", LIBRARY)
    installed = (found for name in names for found in importlib.metadata.distributions(name=name))
    return next((f"{found.version} ({code[:8]})" for found in installed), code[:8])
