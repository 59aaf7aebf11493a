"""Tell whether a worker that imports a name would get what this process has under it."""

import inspect
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

MAIN = "__main__"


def place_of(code: Any) -> tuple[str, str]:
    """Its module, and its name there. A class may only inherit the method that is bound to it."""
    if inspect.ismethod(code):
        module, name = place_of(code.__self__)
        return module, f"{name}.{code.__name__}"
    return str(code.__module__), code.__qualname__


def attribute(module: str, dotted: str) -> Any:
    """None if the loaded module has no such thing."""
    found: Any = sys.modules.get(module)
    for part in dotted.split("."):
        found = getattr(found, part, None)
    return found


def is_importable(code: Any, folder: Path) -> bool:
    """It is not if it is local to a function, or if its module has been reloaded since."""
    module, name = place_of(code)
    return attribute(module, name) == code and can_import(module, folder)


def can_import(module: str, folder: Path) -> bool:
    """Whether a fresh process, which looks in `folder` first, finds the file that we loaded."""
    package, *rest = module.split(".")
    if package == MAIN:
        return False
    name, beside = package, PathFinder.find_spec(package, [str(folder)])
    spec = beside if beside and beside.origin else _find(package, None) or beside
    for part in rest:
        name, places = f"{name}.{part}", spec and spec.submodule_search_locations
        spec = _find(name, list(places)) if places else None
    loaded: str | None = getattr(sys.modules.get(module), "__file__", None)
    if spec is None or not (spec.has_location and loaded):
        return spec is not None
    return os.path.realpath(str(spec.origin)) == os.path.realpath(loaded)


def _find(name: str, places: Sequence[str] | None) -> ModuleSpec | None:
    """As `importlib.util.find_spec`, which would answer from the modules that are loaded."""
    specs = (f.find_spec(name, places) for f in sys.meta_path if hasattr(f, "find_spec"))
    return next(filter(None, specs), None)
