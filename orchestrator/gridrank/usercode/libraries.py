"""Find the slow libraries that a predictor imports before any line of the user's has run.

Importing those ahead changes nothing. A later one may depend on what the user's code has set.
"""

import ast
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import PathFinder
from itertools import takewhile
from pathlib import Path

from gridrank.usercode.modules import Code

_SLOW = ("torch", "torchvision", "timm")
"""These read none of the user's files as they load, which we would have to see."""
_HARMLESS = {*sys.stdlib_module_names, "gridrank", "numpy", "PIL"}
_ANYTHING = ""


def first_libraries(code: Code, targets: Sequence[str]) -> list[str]:
    """`targets` are dotted names, in the order in which they are imported."""
    if code.packed or any(PathFinder.find_spec(name, code.folders) for name in _SLOW):
        return []
    packages = (package for target in targets for package in _imports(code, target, set()))
    leading = takewhile(lambda package: package in _HARMLESS or package in _SLOW, packages)
    return [package for package in dict.fromkeys(leading) if package in _SLOW]


def _imports(code: Code, dotted: str, seen: set[Path]) -> Iterator[str]:
    """The libraries that importing it loads, in order, with `_ANYTHING` for other statements."""
    parts = dotted.split(".")
    paths = [
        path
        for length in range(1, len(parts) + 1)
        for stem in (Path(folder, *parts[:length]) for folder in code.folders)
        for path in (stem / "__init__.py", Path(f"{stem}.py"))
        if str(path) in code.files
    ]
    if not paths:
        yield parts[0]
    for path in (path for path in paths if path not in seen):
        seen.add(path)
        for name in _statements(path):
            yield from _imports(code, name, seen) if name else [_ANYTHING]


def _statements(path: Path) -> Iterator[str]:
    try:
        statements = ast.parse(path.read_bytes()).body
    except (OSError, SyntaxError, ValueError):  # importing it will say so
        yield _ANYTHING
        return
    for statement in statements:
        match statement:
            case ast.Import(names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(str(module), names, 0):
                yield from (f"{module}.{alias.name}" for alias in names)
            case ast.Expr(ast.Constant()):
                pass
            case _:
                yield _ANYTHING
