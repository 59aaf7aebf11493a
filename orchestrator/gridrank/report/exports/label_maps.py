"""A view's label maps as a folder of PNGs, or its depth maps as a folder of arrays."""

import io
import shutil
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath

import numpy as np

from gridrank import atomic
from gridrank.errors import InputError
from gridrank.tasks.depth import values_of
from gridrank.tasks.family import Batch, TaskFamily
from gridrank_kernels import Floats


def save_label_maps(task: TaskFamily, batches: Iterable[Batch], folder: Path) -> None:
    pngs = (
        (_file_name(task.ids[sample], "png"), png.as_py())
        for samples, table in batches
        for sample, png in zip(samples, table["labels"], strict=True)
    )
    _save(pngs, folder)


def save_depth_maps(task: TaskFamily, batches: Iterable[Batch], folder: Path) -> None:
    """As predicted: neither aligned nor cut to the range."""
    arrays = (
        (_file_name(task.ids[sample], "npy"), _npy(values_of(row)))
        for samples, table in batches
        for sample, row in zip(samples, table.to_pylist(), strict=True)
    )
    _save(arrays, folder)


def _npy(values: Floats) -> bytes:
    np.save(buffer := io.BytesIO(), values.astype(np.float32))
    return buffer.getvalue()


def _save(files: Iterable[tuple[str, bytes]], folder: Path) -> None:
    """The folder appears whole or not at all, so that no grid scores half of it."""
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise InputError(f"{folder}: is there already. Name a new or empty folder.")
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with atomic.temporary_beside(folder) as temporary:
        try:
            for name, data in files:
                path = temporary / name
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("xb") as file:  # a file system may take two names for one
                    file.write(data)
            temporary.replace(folder)
        finally:
            shutil.rmtree(temporary, ignore_errors=True)


def _file_name(sample_id: str, suffix: str) -> str:
    """An id is data, so it may not lead out of the folder."""
    path = PureWindowsPath(name := f"{sample_id}.{suffix}")  # which knows both kinds of slash
    if path.root or ".." in path.parts or "\0" in name:
        raise InputError(
            f"The sample {sample_id!r} cannot name a file within the folder. "
            "Write the predictions as Parquet, which holds the same PNGs."
        )
    return name
