"""What the settings of `TorchModule` and of `Onnx` have in common."""

import pkgutil
from collections.abc import Mapping
from functools import partial
from typing import Any

from gridrank.usercode.finder import TARGET

DETECTION_TASKS = ("bbox", "segm", "boundary", "keypoints")
IMAGENET_SCALE = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}


def bound_function(config: Mapping[str, Any]) -> partial[Any]:
    """The function that a config names, with the config's other keys as its arguments."""
    arguments = dict(config)
    return partial(pkgutil.resolve_name(arguments.pop(TARGET)), **arguments)
