"""Check the keys of a study, whether a grid, a flag or an argument gives them."""

import math
import re
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from gridrank.config.schema import GridConfig, RaceConfig
from gridrank.errors import InputError, log, some, suggest

_SELECT_KEYS = ("suite", "over", "by")
TAG_NAME = r"[^\W\d][\w.-]*"


class SelectRule(NamedTuple):
    suite: str
    over: list[str]
    by: Literal["overall", "worst"]


class RaceRule(NamedTuple):
    keep: int
    risk: float
    margin: float


def race_rule(config: GridConfig, *, selects: bool) -> RaceRule | None:
    race = config.race or RaceConfig()
    if race.keep is None:
        if race != RaceConfig():
            log.warning("There is no race without `race.keep`, so every model finishes.")
        return None
    if race.keep < 1:
        raise InputError(f"race.keep is {race.keep}. Give 1 or more, or null for no race.")
    if not 0 < race.risk <= 0.5:
        raise InputError(f"race.risk is {race.risk:g}. Give a chance above 0, and 0.5 at most.")
    if not 0 <= race.margin < math.inf:
        raise InputError(f"race.margin is {race.margin:g}. Give 0 or more, in the headline's unit.")
    if tag_names(config.replicates, "replicates") and not selects:
        raise InputError(
            "`race` would stop a group's weaker seeds, and so flatter its mean. Add `select` to "
            "race the steps of each run, or leave out `race` or `replicates`."
        )
    return RaceRule(race.keep, race.risk, race.margin)


def select_rule(given: object) -> SelectRule | None:
    """From a mapping with the keys of `select`, or from the name of its suite."""
    keys = {"suite": given} if isinstance(given, str) else given or {}
    if not isinstance(keys, Mapping):
        raise InputError(f"select is {some([given])}. Write it as {{suite: val, over: step}}.")
    for key in (key for key in keys if key not in _SELECT_KEYS):
        raise InputError(f"unknown key 'select.{key}'. {suggest(str(key), _SELECT_KEYS)}")
    suite, over, by = map(keys.get, _SELECT_KEYS)
    if suite is None:
        if over or by:
            raise InputError("`select` needs the suite on which to choose, such as `val`.")
        return None
    if by not in (None, "overall", "worst"):
        raise InputError(f"select.by is {some([by])}. Choose `overall` or `worst`.")
    return SelectRule(str(suite), tag_names(over, "select.over") or ["step"], by or "overall")


def tag_names(given: object, key: str) -> list[str]:
    """From a name, a list of names, or names with commas between them."""
    items = given if isinstance(given, list | tuple) else [] if given is None else [given]
    if not all(isinstance(item, str) for item in items):
        raise InputError(f"{key} is {some([given])}. Give the name of a tag, or a list of them.")
    names = (name.strip() for item in items for name in str(item).split(","))
    return list(dict.fromkeys(filter(None, names)))


def tags_from(given: Mapping[Any, Any], key: str) -> dict[str, str]:
    """Tags as text, however YAML has typed them. One that is null is left out."""
    for name, value in given.items():
        if not re.fullmatch(TAG_NAME, str(name)) or isinstance(value, dict | list):
            raise InputError(f"{key} has {name}: {some([value])}. Give a word and one value.")
    return {str(name): tag_text(value) for name, value in given.items() if value is not None}


def tag_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
