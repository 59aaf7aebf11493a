"""Keep a built-in predictor's outputs from being converted a second time."""

from collections.abc import Mapping
from typing import Any

from gridrank.errors import InputError, log
from gridrank.models.onnx_file import read_onnx
from gridrank.models.predictor import BUILT_IN, COMMAND, ONNX, ULTRALYTICS
from gridrank.plan.models import Recipe
from gridrank.usercode.finder import TARGET

_NO_MAP = {"category_map": None}
_NO_CONVERSION = _NO_MAP | {"box_format": None, "box_units": "pixels"}


def undone_conversions(recipe: Recipe, suite: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """The defaults that replace those `options` whose work the recipe's predictor has done.

    A suite may have them for its other models, and an entry from when it had another predictor.
    """
    declared = {k: v for k, v in _NO_CONVERSION.items() if options.get(k, v) != v}
    if not declared or not (config := recipe.predictor):
        return {}
    target, has_labels = config[TARGET], config.get("labels") is not None
    name = target.removeprefix(BUILT_IN)
    if target == ULTRALYTICS or (target == ONNX and _are_exports(recipe, suite)):
        undone = declared
    elif target == ONNX:
        undone = _NO_MAP if has_labels and "category_map" in declared else {}
    else:
        # Their stored keys hold the map, which changes nothing where the ids count from 0.
        by_name = has_labels or name.startswith("Transformers")
        if target != COMMAND and by_name and isinstance(options.get("category_map"), str):
            log.warning(
                f"On {suite}, {name} gives category ids, and category_map maps them again. Put "
                "`options: {category_map: null}` in its entry of `models`."
            )
        return {}
    for key in undone.keys() & recipe.config.options.keys():
        log.warning(
            f"models.{recipe.name}.options: {key} is not needed, and is not applied. {name} gives "
            "the suite's own category ids, matched by name, and boxes in pixels."
        )
    return undone


def _are_exports(recipe: Recipe, suite: str) -> bool:
    """Whether its ONNX files are Ultralytics'. One that is still on the Hub may be either."""
    paths = [source.paths.get(None) for source in recipe.sources[suite]]
    kinds = {path and read_onnx(path).is_from_ultralytics for path in paths}
    if len(kinds) > 1 or (None in kinds and (recipe.predictor or {}).get("labels") is None):
        raise InputError(
            "category_map, box_format and box_units apply to plain ONNX models, and not to "
            "Ultralytics' exports. Give each kind its own entry of `models`, with local files, or "
            "drop those options."
        )
    return True in kinds
