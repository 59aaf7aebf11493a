"""Name a file so that it is found again after the project or the checkpoint has moved."""

import functools
import os
import re
from typing import NamedTuple
from urllib.parse import quote, unquote

from gridrank.readers.folders import is_content
from gridrank.store.schema import Dependency, DependencyKind
from gridrank.usercode.ownership import is_within

_HIDDEN_LITTER = re.compile(r"\.(git\w*|cache|DS_Store|ipynb_checkpoints|nfs\w+|_.*)")
_real_path = functools.lru_cache(16)(os.path.realpath)


class Place(NamedTuple):
    """The grid's folder and a checkpoint's path."""

    folder: str
    checkpoint: str | None = None

    def dependency(self, kind: DependencyKind, path: str, digest: str) -> Dependency:
        start = str(self.checkpoint) if kind == "checkpoint" else self.folder
        name = os.path.relpath(path, start) + "/" * path.endswith("/")
        outside = kind != "checkpoint" and not is_within(path, self.folder)
        return Dependency(kind, _spelt(name), digest, _spelt(path) if outside else "")

    def paths(self, dependency: Dependency) -> list[str]:
        """Where it may be. A file outside the grid's folder may have moved with it, or stayed."""
        start = self.checkpoint if dependency.kind == "checkpoint" else self.folder
        name, absolute = (
            unquote(text, errors="surrogateescape")
            for text in (dependency.name, dependency.absolute)
        )
        moved = os.path.normpath(os.path.join(start, name)) if start else ""
        moved += "/" * bool(moved and name.endswith("/"))
        return list(filter(None, dict.fromkeys([moved, absolute])))

    def kind_of(self, path: str) -> DependencyKind:
        """A file in or near the checkpoint is looked for from there, as a run's config is."""
        if self.checkpoint is None:
            return "file"
        common = os.path.commonpath([path, self.checkpoint])
        near = is_within(common, os.path.dirname(os.path.dirname(self.checkpoint)))
        return "checkpoint" if near and not is_within(self.folder, common) else "file"

    def is_in_checkpoint_key(self, path: str) -> bool:
        """A folder's key leaves out its hidden files."""
        spellings = (self.checkpoint, _real_path(self.checkpoint)) if self.checkpoint else ()
        inner = (path.removeprefix(start) for start in spellings if is_within(path, start))
        return any(all(map(is_content, name.split("/"))) for name in inner)

    def hidden_files(self) -> list[str]:
        """The checkpoint's files that are not in its key, such as `.hydra/config.yaml`."""
        found = []
        for parent, folders, files in os.walk(self.checkpoint) if self.checkpoint else ():
            folders[:] = [name for name in folders if not _HIDDEN_LITTER.fullmatch(name)]
            found += [f"{parent}/{name}" for name in files if not _HIDDEN_LITTER.fullmatch(name)]
        start = len(self.checkpoint or "")
        return sorted(path for path in found if "/." in path[start:])

    def short(self, path: str) -> str:
        """A path for a message."""
        return _spelt(path.removeprefix(f"{self.folder}/").removesuffix("/"))


def _spelt(name: str) -> str:
    """JSON cannot hold a name that is not UTF-8."""
    return re.sub("[%\udc80-\udcff]", lambda odd: quote(odd[0], errors="surrogateescape"), name)
