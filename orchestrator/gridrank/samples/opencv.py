"""Import OpenCV, which other libraries bring in the build that needs a desktop's libraries."""

import importlib.metadata
from types import ModuleType

from gridrank.errors import InputError, import_extra


def import_opencv(extra: str) -> ModuleType:
    try:
        return import_extra("cv2", extra)
    except ImportError as error:
        raise InputError(f"OpenCV cannot load ({error}). {_advice()}") from error


def _advice() -> str:
    """Both builds write the folder `cv2`, so the last one installed wins, and pip must not skip it.

    The version stays the same, and with it the pixels.
    """
    found = importlib.metadata.distributions(name="opencv-python")
    pin = next((f"=={distribution.version}" for distribution in found), "")
    return (
        "Install its build for machines without a screen: "
        f"pip install --force-reinstall --no-deps opencv-python-headless{pin}"
    )
