"""Find the files that settings name, without running anything.

A path that does not exist is listed too if it looks like one: it may be where a log will go.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from gridrank.usercode.finder import TARGET
from gridrank.usercode.ownership import is_program

_LIKE_A_PATH = re.compile(r"[^\n\0]{0,1000}(/[^/\n\0]+|\.\w{1,12})")
_PATH_KEY = re.compile(r"dir|path|root|folder|data|conf|cfg", re.IGNORECASE)


def strings_in(value: object) -> Iterator[str]:
    """Every text in nested settings, but for the `_target_`s."""
    if isinstance(value, Mapping):
        value = [item for key, item in value.items() if key != TARGET]
    if isinstance(value, list):
        for item in value:
            yield from strings_in(item)
    elif isinstance(value, str) and value:
        yield value


def looks_like_a_path(text: str) -> bool:
    return bool(_LIKE_A_PATH.fullmatch(text))


def paths_named(texts: Iterable[str], folders: Iterable[str | Path]) -> list[str]:
    """The texts as paths from each of `folders`."""
    starts, found = list(dict.fromkeys(folders)), dict[str, None]()
    for text in dict.fromkeys(texts):
        for path in (path_from(folder, text) for folder in starts):
            if os.path.isfile(path) or (looks_like_a_path(text) and not os.path.exists(path)):
                found[path] = None
    return [path for path in found if not is_program(path) and not path.endswith(".log")]


def working_folder(settings: object, grid_folder: Path) -> str:
    """Where a predictor runs: in the grid's folder if a setting is a path from there.

    It stays where gridrank was started if a setting can only be a path from there.
    """
    here = os.getcwd()
    from_grid, from_here = ({*_relative_paths(settings, start)} for start in (grid_folder, here))
    return str(grid_folder) if from_grid and from_here <= from_grid else here


def _relative_paths(value: object, start: str | Path, key: object = "") -> Iterator[str]:
    """A bare word such as `resnet` names a folder only under a key such as `data_dir`."""
    if isinstance(value, Mapping | list):
        pairs = value.items() if isinstance(value, Mapping) else ((key, item) for item in value)
        for name, item in pairs:
            yield from _relative_paths(item, start, name)
    elif isinstance(value, str) and value and not value.startswith(("/", "~")):
        path, may_be_folder = os.path.join(start, value), "/" in value or _PATH_KEY.search(str(key))
        if os.path.isfile(path) or (may_be_folder and os.path.isdir(path)):
            yield value


def path_from(folder: str | Path, text: str) -> str:
    with suppress(ValueError):  # a null byte after the ~
        text = os.path.expanduser(text)
    return os.path.normpath(os.path.join(folder, text))
