"""A view's label maps as a folder of PNGs."""

import shutil
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath

from gridrank import atomic
from gridrank.errors import InputError
from gridrank.tasks.family import Batch, TaskFamily


def save_label_maps(task: TaskFamily, batches: Iterable[Batch], folder: Path) -> None:
    """The folder appears whole or not at all, so that no grid scores half of it."""
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise InputError(f"{folder}: is there already. Name a new or empty folder.")
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with atomic.temporary_beside(folder) as temporary:
        try:
            for samples, table in batches:
                for sample, png in zip(samples, table["labels"], strict=True):
                    path = temporary / _file_name(task.ids[sample])
                    path.parent.mkdir(parents=True, exist_ok=True)
                    with path.open("xb") as file:  # a file system may take two names for one
                        file.write(png.as_py())
            temporary.replace(folder)
        finally:
            shutil.rmtree(temporary, ignore_errors=True)


def _file_name(sample_id: str) -> str:
    """An id is data, so it may not lead out of the folder."""
    path = PureWindowsPath(name := f"{sample_id}.png")  # which knows both kinds of slash
    if path.root or ".." in path.parts or "\0" in name:
        raise InputError(
            f"The sample {sample_id!r} cannot name a file within the folder. "
            "Write the predictions as Parquet, which holds the same PNGs."
        )
    return name
