"""Say each cause once, however many models it hits."""

import re
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from gridrank.errors import log

_Item = TypeVar("_Item")
_MOST_NAMES = 12
_PATH = r"(?<![\w.])/[^\n:,'\"]*?(?=[:,'\"\n]|\.?$|\. | is | has | holds | and )"
_SAMPLES = r"\b(scene_id|samples?|image) '[^']*'(, '[^']*')*"
_NUMBER = r"(?<![\w'])(?<!exited with )\d[\d,.]*"
_PARTICULARS = re.compile(rf"{_PATH}|{_SAMPLES}|( and [\d,]+ more)|{_NUMBER}")


def cause_of(message: str) -> str:
    """The message without the paths, samples and numbers that differ from model to model."""
    return _PARTICULARS.sub("", message)


def grouped(items: Iterable[_Item], key: Callable[[_Item], Hashable]) -> list[list[_Item]]:
    groups: dict[Hashable, list[_Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def names_text(names: Iterable[str]) -> str:
    """`a, b and 7 more`."""
    unique = list(dict.fromkeys(names))
    more = f" and {len(unique) - _MOST_NAMES:,} more" if len(unique) > _MOST_NAMES else ""
    return ", ".join(unique[:_MOST_NAMES]) + more


class Repeats:
    """Logs a message when its cause is new, and at the end names the others that it hit."""

    def __init__(self, level: int, prefix: str = "") -> None:
        self._level, self._prefix = level, prefix
        self._hit: dict[str, dict[str, None]] = {}

    def add(self, name: str, message: str) -> None:
        hit = self._hit.setdefault(cause_of(message), {})
        if not hit:
            log.log(self._level, f"{self._prefix}{name}: {message}")
        hit[name] = None

    def finish(self) -> None:
        for first, *others in self._hit.values():
            if others:
                log.log(self._level, f"{self._prefix}{names_text(others)}: as for {first}.")
        self._hit = {}
