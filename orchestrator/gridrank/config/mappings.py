"""Turn a grid that was written in Python into the plain values that a file would hold."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from omegaconf import DictConfig, ListConfig, OmegaConf

from gridrank.usercode.finder import TARGET
from gridrank.usercode.session import Session

_TAKES_CODE = re.compile(r"(models\.[^.]+\.)?predictor|suites\.[^.]+\.transforms\.[^.]+")


def plain_grid(grid: Mapping[str, Any], session: Session) -> dict[str, Any]:
    """Paths become text, collections become lists, and classes and functions become names."""
    written: list[str] = []

    def plain(value: Any, key: str) -> Any:
        if isinstance(value, DictConfig | ListConfig):
            value = OmegaConf.to_container(value, resolve=not key)
        if callable(value) and _TAKES_CODE.fullmatch(key):
            value = {TARGET: value}
        if key.endswith(f".{TARGET}") and value is not None:
            if not isinstance(value, str):
                return session.name_of(value, key)
            written.append(value)
        if isinstance(value, Mapping):
            named = ((_text(name), item) for name, item in value.items())
            return {name: plain(item, f"{key}.{name}".lstrip(".")) for name, item in named}
        if isinstance(value, list | tuple | range | Iterator | set | frozenset):
            items = [plain(item, f"{key}.{index}") for index, item in enumerate(value)]
            return sorted(items, key=str) if isinstance(value, set | frozenset) else items
        return _text(value)

    found = dict(plain(grid, ""))
    session.refuse_namesakes(written)
    return found


def _text(value: Any) -> Any:
    return os.fsdecode(value) if isinstance(value, os.PathLike) else value
