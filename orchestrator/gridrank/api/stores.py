"""Find the store that a user names."""

import os
from pathlib import Path


def store_folder(store: str | os.PathLike[str]) -> Path:
    """From the folder itself, or from a grid file that names it."""
    path = Path(store)
    if path.is_file() and path.suffix.lower() in (".yaml", ".yml"):
        from gridrank.config.compose import load_grid  # Hydra is slow to import

        return load_grid(path).store
    return path
