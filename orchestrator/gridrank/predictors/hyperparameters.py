"""Fill in a module's arguments from the hyper-parameters that its checkpoint holds."""

import inspect
import pkgutil
import re
from collections.abc import Callable
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from gridrank.errors import InputError, suggest
from gridrank.predictors.unpickling import StandIn, entries_of
from gridrank.usercode.finder import TARGET

FROM_CHECKPOINT = "_checkpoint_"
_SETTINGS = f"{__name__}.Settings"
_NAMES_CODE = re.compile(r"_[a-z]+_|class_path")
"""Hydra's own keys, and that of Lightning's command line."""
_NUMPY_NUMBER = re.compile(r"[biuf]\d+")
_CONFIGS = re.compile(r"omegaconf\..*|.*(Namespace|Dict|dict|Config|CfgNode|Args|Arguments)")


class Settings(dict[Any, Any]):
    """A saved mapping. Code reads it as it read the original: `args.width` or `args["width"]`."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"The checkpoint's settings have no {name!r}.") from None


def filled_in(config: Any, saved: Any, checkpoint: Path) -> Any:
    """A config for Hydra, with what each `_checkpoint_` names."""
    try:
        return _filled_in(config, saved)
    except InputError as error:
        raise InputError(f"{checkpoint}: {error}") from error
    except (TypeError, ValueError, LookupError, AttributeError, RecursionError) as error:
        raise InputError(
            f"{checkpoint}: the settings that `{FROM_CHECKPOINT}` names cannot be read "
            f"({type(error).__name__}). Give the module's arguments in the grid."
        ) from error


def _filled_in(config: Any, saved: Any) -> Any:
    if isinstance(config, list):
        return [_filled_in(item, saved) for item in config]
    if not isinstance(config, dict):
        return config
    given = {k: _filled_in(v, saved) for k, v in config.items() if k != FROM_CHECKPOINT}
    if FROM_CHECKPOINT not in config:
        return given
    found = _look_up(saved, path := str(config[FROM_CHECKPOINT]))
    if not given:
        return _as_data(found, path)
    if (entries := entries_of(found)) is None:
        raise InputError(f"{path} is not a mapping, so no key may stand beside it in the grid.")
    takes = _takes(given[TARGET]) if TARGET in given else lambda _: True
    taken = {
        name: _as_data(value, f"{path}.{name}")
        for name, value in entries.items()
        if name not in given and isinstance(name, str) and not name.startswith("_") and takes(name)
    }
    return {TARGET: _SETTINGS} | taken | given


def _takes(target: str) -> Callable[[str], bool]:
    """Saved settings also hold those of the training, which a module has no argument for."""
    parameters = inspect.signature(pkgutil.resolve_name(target)).parameters
    takes_any = any(found.kind == found.VAR_KEYWORD for found in parameters.values())
    return lambda name: takes_any or name in parameters


def _look_up(saved: Any, path: str) -> Any:
    for depth, name in enumerate(parts := path.split(".")):
        if name not in (entries := entries_of(saved) or {}):
            advice = suggest(name, map(str, entries)) if entries else "It has no entries there."
            missing = ".".join(parts[: depth + 1])
            raise InputError(f"has no {missing!r} for `{FROM_CHECKPOINT}`. {advice}")
        saved = entries[name]
    return saved


def _as_data(value: Any, path: str) -> Any:
    """A saved value as a config in which Hydra has nothing of the checkpoint's to interpret."""
    if isinstance(value, StandIn):
        value = _rebuilt(value)
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_as_data(item, f"{path}.{i}") for i, item in enumerate(value)]
    if isinstance(value, str) and ("${" in value or value == "???"):
        raise InputError(
            f"{path} is {value!r}, and nothing in a checkpoint is interpolated. "
            "Give that argument in the grid."
        )
    is_object = isinstance(value, StandIn) and not _CONFIGS.fullmatch(value.name)
    if is_object or isinstance(value, type):
        raise InputError(
            f"{path} is the Python object {getattr(value, 'name', value)}, and making that could "
            "run code. Give that argument in the grid."
        )
    entries = entries_of(value)
    if entries is None:
        return {TARGET: _SETTINGS} if isinstance(value, StandIn) else value
    for key in filter(_NAMES_CODE.fullmatch, map(str, entries)):
        raise InputError(
            f"{path} has a {key}, and a checkpoint may not choose code. Name the class in the "
            f"grid: {{{TARGET}: my_project.Part, {FROM_CHECKPOINT}: {path}}}."
        )
    data = {key: _as_data(item, f"{path}.{key}") for key, item in entries.items()}
    return {TARGET: _SETTINGS, "_args_": [data]}


def _rebuilt(found: StandIn) -> Any:
    """The value of an object of a known kind. Others stay as they are."""
    package, kind = found.name.partition(".")[0], found.name.rpartition(".")[2]
    if package == "omegaconf":
        content = found.attributes.get("_content", found.attributes.get("_val"))
        return _rebuilt(content) if isinstance(content, StandIn) else content
    if package == "pathlib":
        return Path(PurePath(*found.arguments))
    if found.name == "torch.Size":
        return found.arguments[0]
    if package == "numpy" and kind == "scalar":
        dtype, data = found.arguments
        return _numbers(found, dtype, data, ())
    if package == "numpy" and kind == "_reconstruct":
        _, shape, dtype, by_column, data = found.state
        return _numbers(found, dtype, data, shape, "F" if by_column else "C")
    return found


def _numbers(found: StandIn, dtype: StandIn, data: bytes, shape: Any, order: Any = "C") -> Any:
    if not _NUMPY_NUMBER.fullmatch(code := dtype.arguments[0]):
        return found
    return np.frombuffer(data, dtype.state[1] + code).reshape(shape, order=order)
