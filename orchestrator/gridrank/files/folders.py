"""List the files that belong to a folder of data."""

import os
from pathlib import Path

_LITTER = {"Thumbs.db", "desktop.ini", "__MACOSX", "__pycache__"}


def list_files(folder: Path) -> list[str]:
    """Every file below `folder`, as sorted relative paths, without hidden files and litter."""
    found = []
    for parent, folders, files in os.walk(folder, followlinks=True):
        here = Path(parent).resolve()
        # A link to a folder above this one would never end.
        folders[:] = [
            name
            for name in filter(_is_content, folders)
            if not here.is_relative_to((here / name).resolve())
        ]
        prefix = Path(parent).relative_to(folder)
        found += [(prefix / name).as_posix() for name in filter(_is_content, files)]
    return sorted(found)


def _is_content(name: str) -> bool:
    return not name.startswith(".") and name not in _LITTER
