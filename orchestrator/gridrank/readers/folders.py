"""List the files that belong to a folder of data, or to a glob."""

import fnmatch
import glob
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from gridrank.errors import InputError

_LITTER = {"Thumbs.db", "desktop.ini", "__MACOSX", "__pycache__"}
_WILDCARD = re.compile(r"[*?]|\[.+?\]")


def matching(pattern: str, folder: Path) -> list[str]:
    """The paths that a glob matches from `folder`, with `epoch_9` before `epoch_10`."""
    # Brackets are more often part of a folder's name than a set of characters.
    for spelling in (pattern.replace("[", "[[]"), pattern):
        if names := glob.glob(spelling, root_dir=folder, recursive=True):
            return sorted(names, key=_natural_order)
    return []


def list_files(folder: Path) -> list[str]:
    """Every file below `folder`, as sorted relative paths, without hidden files and litter."""
    paths = ((*parts, name) for parts, names in _walk(folder) for name in _content(names))
    return sorted(map("/".join, paths))


def files_under(location: Path) -> dict[str, Path]:
    """The files of a folder or a glob, by sorted relative name.

    A name leaves out the glob's fixed folders and the fixed ending of its file names, so that
    `camvid/*/labels` and `camvid/*/images/*_rgb.png` both call a frame `day/0001.png`. A part of
    the path that exists is never a pattern, whatever characters it holds.
    """
    found: dict[str, Path] = {}
    for name, path in _named_files(Path(), location.parts, ()):
        if found.setdefault(name, path) != path:
            raise InputError(
                f"{location}: {found[name]} and {path} would both be called {name!r}. "
                "Narrow the pattern."
            )
    if not found and not location.is_dir():
        raise InputError(f"{location}: no such folder, and no file matches it. Check the path.")
    return dict(sorted(found.items()))


def _named_files(
    base: Path, pattern: tuple[str, ...], kept: tuple[str, ...]
) -> Iterator[tuple[str, Path]]:
    """The files that `pattern` selects below `base`. `kept` is their name so far.

    `glob` cannot do this: it skips unreadable folders in silence, and follows links in circles.
    """
    if not pattern:
        if base.is_dir():
            yield from (("/".join((*kept, name)), base / name) for name in list_files(base))
        else:
            yield ("/".join(kept) + base.suffix if kept else base.name), base
        return
    part, rest = pattern[0], pattern[1:]
    if os.path.exists(base / part):
        yield from _named_files(base / part, rest, kept)
    elif part == "**":
        for parts, _ in _walk(base):
            yield from _named_files(base.joinpath(*parts), rest, (*kept, *parts))
    elif _WILDCARD.search(part) and base.is_dir():
        ending = _WILDCARD.split(part)[-1]
        for name in fnmatch.filter(_content(os.listdir(base)), part):
            path = base / name
            if path.is_dir():
                yield from _named_files(path, rest, (*kept, name))
            elif not rest:
                stem = name.removesuffix(ending if "." in ending else path.suffix)
                yield from _named_files(path, rest, (*kept, stem))


def _walk(folder: Path) -> Iterator[tuple[tuple[str, ...], list[str]]]:
    """Each folder at or below `folder`, as its path's parts from there, with its files."""
    above: dict[str, tuple[Path, ...]] = {os.fspath(folder): (folder.resolve(),)}
    for parent, folders, files in os.walk(folder, followlinks=True, onerror=_unreadable):
        route = above.pop(parent)
        real = {name: (route[-1] / name).resolve() for name in _content(folders)}
        # A link to a folder that leads here would never end.
        folders[:] = [n for n in real if not any(s.is_relative_to(real[n]) for s in route)]
        above |= {os.path.join(parent, name): (*route, real[name]) for name in folders}
        yield Path(parent).relative_to(folder).parts, files


def _unreadable(error: OSError) -> None:
    # `os.walk` would skip the folder, and its samples would go missing in silence.
    if isinstance(error, PermissionError):
        raise InputError(f"{error.filename}: {error.strerror}. Make the folder readable.")


def _natural_order(text: str) -> list[str | int]:
    return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"(\d{1,18})", text))]


def is_content(name: str) -> bool:
    return not name.startswith(".") and name not in _LITTER


def _content(names: Iterable[str]) -> list[str]:
    return list(filter(is_content, names))
