"""Turn a grid that was written in Python into the plain values that a file would hold."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

from omegaconf import DictConfig, ListConfig, OmegaConf

from gridrank.usercode.finder import TARGET
from gridrank.usercode.session import Session

_Key = tuple[object, ...]


def plain_grid(grid: Mapping[str, Any], session: Session) -> dict[str, Any]:
    """Paths become text, collections become lists, and classes and functions become names."""
    written: list[str] = []

    def plain(value: Any, key: _Key) -> Any:
        if isinstance(value, DictConfig | ListConfig):
            value = OmegaConf.to_container(value, resolve=not key)
        if callable(value) and _takes_code(key):
            value = {TARGET: value}
        if key[-1:] == (TARGET,) and value is not None:
            if not isinstance(value, str):
                return session.name_of(value, ".".join(map(str, key)))
            written.append(value)
        if isinstance(value, Mapping):
            named = ((_text(name), item) for name, item in value.items())
            return {name: plain(item, (*key, name)) for name, item in named}
        if isinstance(value, list | tuple | range | Iterator | set | frozenset):
            items = [plain(item, (*key, index)) for index, item in enumerate(value)]
            return sorted(items, key=str) if isinstance(value, set | frozenset) else items
        return _text(value)

    found = dict(plain(grid, ()))
    session.refuse_namesakes(written)
    return found


def _takes_code(key: _Key) -> bool:
    """Whether a class or a function there is short for a mapping with it as the target."""
    match key:
        case ("predictor",) | ("models", _, "predictor") | ("suites", _, "transforms", _):
            return True
    return False


def _text(value: Any) -> Any:
    return os.fsdecode(value) if isinstance(value, os.PathLike) else value
