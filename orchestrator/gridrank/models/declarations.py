"""The keys of a `predictor` in which a user says what its results depend on, and what not."""

import copy
import glob
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from gridrank.errors import InputError, some, suggest
from gridrank.readers.folders import list_files, matching
from gridrank.usercode.named import paths_named, strings_in

OUR_KEYS = ("revision", "depends", "no_effect")
"""They are not passed to the predictor."""


def without(settings: Mapping[str, Any], names: Sequence[str]) -> dict[str, Any]:
    """The settings without these, each given as `token`, `hub.token` or `command.3`."""
    if not names:
        return dict(settings)
    kept = copy.deepcopy(dict(settings))
    for name in names:
        holder: Any = kept
        *outer, last = name.split(".")
        for part in outer:
            holder = holder[_key_of(holder, part, name)]
        if isinstance(key := _key_of(holder, last, name), int) and isinstance(holder, list):
            holder[key] = None  # the others keep their numbers
        else:
            del holder[key]
    return kept


def _key_of(holder: object, part: str, name: str) -> Any:
    if isinstance(holder, list):
        holder = dict(enumerate(holder))
    known = {str(key): key for key in holder} if isinstance(holder, dict) else {}
    if part not in known:
        raise InputError(
            f"predictor.no_effect: there is no setting {name!r}. {suggest(part, known)}"
        )
    return known[part]


def texts_of(config: Mapping[str, Any], key: str) -> list[str]:
    value = config.get(key) or []
    texts = value if isinstance(value, list) else [value]
    if not all(isinstance(text, str) and text for text in texts):
        raise InputError(f"predictor.{key} is {some([value])}. Give a list of texts.")
    return list(dict.fromkeys(texts))


def find_depends(patterns: Sequence[str], folder: Path) -> tuple[list[str], list[str]]:
    """The files that the patterns match, and as absolute patterns those that start with `!`."""
    files, ignored = list[Path](), []
    for pattern in patterns:
        text = os.path.normpath(os.path.expanduser(pattern.removeprefix("!")))
        if pattern.startswith("!"):
            ignored.append(os.path.normpath(os.path.join(glob.escape(str(folder)), text)))
            continue
        if not (found := [folder / name for name in matching(text, folder)]):
            raise InputError(
                f"predictor.depends: nothing matches {pattern!r} in {folder}. Check the path."
            )
        for path in found:
            files += [path / name for name in list_files(path)] if path.is_dir() else [path]
    paths = (os.path.normpath(path) for path in files if "__pycache__" not in path.parts)
    return list(dict.fromkeys(paths)), ignored


def idle_files(
    settings: Mapping[str, Any], no_effect: Sequence[str], folders: Sequence[str]
) -> list[str]:
    """Patterns for the files that only settings without effect name, such as a token's file."""
    idle = {*strings_in(settings)} - {*strings_in(without(settings, no_effect))}
    values = sorted(idle | {text.partition("=")[2] for text in idle} - {""})
    return list(map(glob.escape, paths_named(values, folders)))
