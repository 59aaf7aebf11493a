"""List a project's folders once, without walking through every class of a large data set."""

import os
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from gridrank.errors import log
from gridrank.readers.folders import is_content
from gridrank.readers.pixels import IMAGE_SUFFIXES
from gridrank.store.layout import FORMAT_PREFIX

_MOST_FOLDERS = 20_000
_CLASSES_VISITED = 64
_NOT_THE_PROJECTS = {"node_modules", "site-packages", "wandb", "mlruns", "conda-meta"}


@dataclass
class Folder:
    path: Path
    files: list[str]
    folders: list[str]

    @cached_property
    def images(self) -> list[str]:
        return [name for name in self.files if os.path.splitext(name)[1].lower() in IMAGE_SUFFIXES]


class Project:
    def __init__(self, root: Path) -> None:
        self.root = Path(os.path.abspath(root))
        self.folders: dict[Path, Folder] = {}
        """Those nearest to the root come first."""
        waiting, seen = deque([self.root]), set[Path]()
        while waiting and len(self.folders) < _MOST_FOLDERS:
            path = waiting.popleft()
            if (real := path.resolve()) in seen or (folder := _listed(path)) is None:
                continue
            seen.add(real)
            self.folders[path] = folder
            names = folder.folders
            if len(names) > _CLASSES_VISITED and (first := _listed(path / names[0])):
                names = names[:3] if first.images == first.files != [] else names
            waiting += [path / name for name in names]
        if waiting:
            log.warning(f"Only the first {_MOST_FOLDERS:,} folders of {root} were looked at.")

    def files(self, *suffixes: str) -> Iterator[Path]:
        for folder in self.folders.values():
            yield from (folder.path / n for n in folder.files if n.lower().endswith(suffixes))

    def relative(self, path: Path) -> str:
        return os.path.relpath(path, self.root)

    def splits(self, path: Path) -> set[str]:
        """Those that a path names. `runs/val2` is a run of validation, on any split."""
        words = set(self.words(path))
        named = words & {"val", "valid", "validation", "test"} if "runs" not in words else ()
        return {word[:3] for word in named}

    def words(self, path: Path) -> list[str]:
        """The runs of letters in a path from the root, such as `val` in `instances_val2017`."""
        return re.findall("[a-z]+", self.relative(path).lower())


def _listed(path: Path) -> Folder | None:
    """None for a store, an environment, or a folder that cannot be read."""
    try:
        with os.scandir(path) as found:
            entries = [
                (e.name, e.is_dir()) for e in found if is_content(e.name) and e.name.isprintable()
            ]
    except OSError:
        return None
    files = sorted(name for name, is_folder in entries if not is_folder)
    if "pyvenv.cfg" in files or any(name.startswith(FORMAT_PREFIX) for name in files):
        return None
    folders = (name for name, is_folder in entries if is_folder and name not in _NOT_THE_PROJECTS)
    return Folder(path, files, sorted(folders))
