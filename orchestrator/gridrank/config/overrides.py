"""Overrides whose values Hydra's grammar refuses, such as Lightning's `epoch=1-step=10.ckpt`."""

import re
import shlex
from collections.abc import Sequence

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

_QUOTED = r"""'[^']*'|"[^"]*"|\$\{[^}]*\}|\\."""
_BARE_EQUALS = re.compile(rf"({_QUOTED})|=")
_PATH = re.compile(r"[/*]|\.[A-Za-z]")


def with_equals_escaped(arguments: Sequence[str]) -> list[str]:
    """An argument that Hydra can parse, or that may be two overrides, stays as it is."""
    return [_escaped(argument) if argument.count("=") > 1 else argument for argument in arguments]


def _escaped(argument: str) -> str:
    key, _, value = argument.partition("=")
    if argument.startswith("-") or value.startswith("=") or _parses(argument):
        return argument
    # In `size=1,lr=2` the user has run two overrides together. Only a path is surely one value.
    further = re.split(r"[,\s]", re.sub(_QUOTED, "", value))[1:]
    if not all(_PATH.search(part.partition("=")[2]) for part in further if "=" in part):
        return argument
    escaped = key + "=" + _BARE_EQUALS.sub(lambda match: match[1] or r"\=", value)
    return escaped if _parses(escaped) else argument


def _parses(argument: str) -> bool:
    try:
        OverridesParser.create().parse_overrides([argument])
    except HydraException:
        return False
    return True


def advice_to_quote(override: str) -> str:
    key, _, value = override.partition("=")
    quoted = f"{key}='{value}'"
    typed = shlex.quote(quoted) if re.search(r'["$`\\!]', quoted) else f'"{quoted}"'
    needs = "A path with braces" if "{" in value else "A value with = or other signs"
    return (
        f"{needs} needs two pairs of quotes, as in {typed}. "
        "Give each override as an argument of its own."
    )
