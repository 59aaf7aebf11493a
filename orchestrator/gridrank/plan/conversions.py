"""Keep a built-in predictor's outputs from being converted a second time."""

from collections.abc import Mapping
from typing import Any

from gridrank.errors import InputError, log
from gridrank.models.onnx_file import read_onnx
from gridrank.models.predictor import BUILT_IN, COMMAND, ONNX, ULTRALYTICS
from gridrank.plan.models import Recipe
from gridrank.usercode.finder import TARGET

_NAMES = "predicted_classes"
_NUMBERING = "prediction_map"
_NO_MAP = {"category_map": None}
_NO_CONVERSION = _NO_MAP | {"box_format": None, "box_units": "pixels"}


def undone_conversions(
    recipe: Recipe, options_by_suite: Mapping[str, Mapping[str, Any]]
) -> dict[str, dict[str, Any]]:
    """By suite, the defaults that replace the options whose work the predictor has done.

    A suite may have them for its other models, and an entry from when it had another predictor.
    """
    undone = {suite: _undone(recipe, suite, given) for suite, given in options_by_suite.items()}
    for key in recipe.config.options:
        if any(key in defaults for defaults in undone.values()):
            log.warning(
                f"models.{recipe.name}.options: {key} is not needed, and is not applied. Its "
                "predictor gives the suite's category ids, matched by name, and boxes in pixels."
            )
    return {
        suite: defaults | _undone_numbering(recipe, options_by_suite[suite])
        for suite, defaults in undone.items()
    }


def _undone_numbering(recipe: Recipe, options: Mapping[str, Any]) -> dict[str, Any]:
    """A segmenter gives the suite's class ids. Only its own entry may say that they are off."""
    is_command = (recipe.predictor or {})[TARGET] == COMMAND
    converts = options.get(_NUMBERING) not in (None, "class-ids")
    is_own = _NUMBERING in recipe.config.options
    return {_NUMBERING: None} if converts and not (is_command or is_own) else {}


def _undone(recipe: Recipe, suite: str, options: Mapping[str, Any]) -> dict[str, Any]:
    declared = {k: v for k, v in _NO_CONVERSION.items() if options.get(k, v) != v}
    config = recipe.predictor or {}
    target, name = config[TARGET], config[TARGET].removeprefix(BUILT_IN)
    if target == COMMAND or not (declared or options.get(_NAMES)):
        return {}
    is_yolo = target == ULTRALYTICS or (target == ONNX and _are_exports(recipe, suite))
    by_name = is_yolo or config.get("labels") is not None or name.startswith("Transformers")
    if by_name and options.get(_NAMES):
        raise InputError(
            f"On {suite}, {name} gives category ids, which {_NAMES} would map again. Keep that "
            "option only in the entries of `models` that need it. To rename this model's classes, "
            "use `predictor.labels`."
        )
    if is_yolo:
        return declared
    if target == ONNX:
        return _NO_MAP if by_name and "category_map" in declared else {}
    # The others' stored keys hold the map, which is harmless where the ids count from 0.
    if by_name and isinstance(options.get("category_map"), str):
        log.warning(
            f"On {suite}, {name} gives category ids, and category_map maps them again. Put "
            "`options: {category_map: null}` in its entry of `models`."
        )
    return {}


def _are_exports(recipe: Recipe, suite: str) -> bool:
    """Whether its ONNX files are Ultralytics'. One that is still on the Hub may be either."""
    paths = [source.paths.get(None) for source in recipe.sources[suite]]
    kinds = {path and read_onnx(path).is_from_ultralytics for path in paths}
    if len(kinds) > 1 or (None in kinds and (recipe.predictor or {}).get("labels") is None):
        raise InputError(
            "Options such as category_map apply to plain ONNX models, and not to Ultralytics' "
            "exports. Give each kind its own entry of `models`, with local files, or drop those "
            "options."
        )
    return True in kinds
