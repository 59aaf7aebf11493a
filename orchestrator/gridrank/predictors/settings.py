"""What the settings of `TorchModule` and of `Onnx` have in common."""

import pkgutil
from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any

import msgspec

from gridrank.errors import InputError, some
from gridrank.models.predictor import SuiteInfo
from gridrank.predictors.base import Pixels
from gridrank.usercode.finder import TARGET

HeightAndWidth = Annotated[list[Pixels], msgspec.Meta(min_length=2, max_length=2)]
TASKS_WITHOUT_MASKS = ("bbox", "keypoints")
"""A detector's masks are costly to resize, and these would not read them."""
IMAGENET_SCALE = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}


def check_crop(crop: int | None, suite: SuiteInfo) -> None:
    if crop and suite.scores_whole_images:
        raise InputError(f"The task {suite.task} scores whole images. Drop `predictor.crop`.")


def check_normalize(scale: object) -> None:
    if isinstance(scale, dict) and len(scale) != 2:
        raise InputError(f"normalize has only {some(scale) or '{}'}. Give `mean` and `std`.")


def bound_function(config: Mapping[str, Any]) -> partial[Any]:
    """The function that a config names, with the config's other keys as its arguments."""
    arguments = dict(config)
    return partial(pkgutil.resolve_name(arguments.pop(TARGET)), **arguments)
