"""Find the store that a user names."""

import os
from pathlib import Path


def grid_file(store: str | os.PathLike[str]) -> Path | None:
    """The grid, if the store was named by one."""
    path = Path(store)
    return path if path.is_file() and path.suffix.lower() in (".yaml", ".yml") else None


def store_folder(store: str | os.PathLike[str]) -> Path:
    """From the folder itself, or from a grid file that names it."""
    if grid := grid_file(store):
        from gridrank.config.compose import load_grid  # Hydra is slow to import

        return load_grid(grid).store
    return Path(store)
