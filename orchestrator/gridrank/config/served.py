"""`${gridrank:suite}` and `${gridrank:task}`, by which a predictor learns what it serves.

Hydra resolves a grid once for all suites. So these become placeholders, which a plan fills in.
"""

from collections.abc import Mapping
from typing import Any

_NAMES = ("suite", "task")


def placeholder(name: str) -> str:
    if name not in _NAMES:
        raise ValueError(f"there is no gridrank:{name}. Write gridrank:suite or gridrank:task")
    return f"<gridrank:{name}>"


def filled_in(value: Any, served: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: filled_in(item, served) for key, item in value.items()}
    if isinstance(value, list):
        return [filled_in(item, served) for item in value]
    for name, text in served.items() if isinstance(value, str) else ():
        value = value.replace(placeholder(name), text)
    return value


def mentions(value: object) -> bool:
    return "<gridrank:" in str(value)
