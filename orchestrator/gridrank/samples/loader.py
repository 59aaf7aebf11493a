"""Samples as a predictor receives them, loaded ahead of it."""

import io
import itertools
import multiprocessing
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from gridrank.digests import digest_bytes
from gridrank.errors import InputError
from gridrank.samples.transforms import Image, Transform

IMAGE_SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}


@dataclass(frozen=True)
class Sample:
    """`image` is RGB uint8 of shape (height, width, 3), or None if `path` is no image.

    `fields` holds the sample's further columns in a ground-truth table, never its targets.
    `prepared` is what the predictor's own `prepare_sample` made of it, if it has that method.
    """

    id: str
    path: Path | None
    image: Image | None
    fields: Mapping[str, Any] = field(default_factory=dict)
    prepared: Any = None


class Input(msgspec.Struct, frozen=True, array_like=True):
    """A sample's file, as it was when the run was planned."""

    id: str
    path: str | None = None
    sha256: str | None = None


class Loader:
    """Decodes, transforms and prepares samples while the predictor works on earlier ones."""

    def __init__(self, workers: int) -> None:
        self._workers = workers

    def load(
        self,
        inputs: Iterable[tuple[Input, Mapping[str, Any]]],
        transform: Transform | None,
        ahead: int,
        prepare: Callable[[Sample], Any] | None = None,
    ) -> Iterator[Sample]:
        """The samples in order, with at most `ahead` waiting in memory."""
        processes = transform and self._processes

        def load(source: Input, fields: Mapping[str, Any]) -> Sample:
            if processes:
                sample = processes.submit(_load, source, fields, transform).result()
            else:
                sample = _load(source, fields, None)
            return replace(sample, prepared=prepare(sample)) if prepare else sample

        futures = (self._threads.submit(load, source, fields) for source, fields in inputs)
        pending = deque(itertools.islice(futures, max(ahead, self._workers)))
        try:
            while pending:
                pending.extend(itertools.islice(futures, 1))
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()

    @cached_property
    def _threads(self) -> Executor:
        return ThreadPoolExecutor(self._workers)

    @cached_property
    def _processes(self) -> Executor:
        """Transforms seed global generators, which neither a thread nor the predictor may share."""
        return ProcessPoolExecutor(self._workers, multiprocessing.get_context("spawn"))


def read_input(source: Input) -> bytes:
    """The bytes of the sample's file, if they are still the planned ones."""
    try:
        data = Path(str(source.path)).read_bytes()
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(
            f"{_name(source)}: {error.strerror}. Every worker must be able to read the samples."
        ) from error
    if digest_bytes(data) != source.sha256:
        raise InputError(f"{source.path} has changed since the run was planned. Run it again.")
    return data


def _name(source: Input) -> str:
    return f"{source.path} (sample {source.id!r})"


def _load(source: Input, fields: Mapping[str, Any], transform: Transform | None) -> Sample:
    path, image = None, None
    if source.path is not None:
        path, data = Path(source.path), read_input(source)
        if transform or path.suffix.lower() in IMAGE_SUFFIXES:
            image = _decode(data, _name(source))
            image = transform.apply(image, source.id) if transform else image
    return Sample(source.id, path, image, fields)


def _decode(data: bytes, name: str) -> Image:
    from PIL import Image as Pillow
    from PIL import UnidentifiedImageError

    try:
        with Pillow.open(io.BytesIO(data)) as opened:
            if opened.mode.startswith("I;16"):  # Pillow would clip these at 255
                return np.dstack([(np.asarray(opened) >> 8).astype(np.uint8)] * 3)
            return np.array(opened if opened.mode == "RGB" else opened.convert("RGB"))
    except (OSError, SyntaxError, ValueError, Pillow.DecompressionBombError) as error:
        cause = "unknown format" if isinstance(error, UnidentifiedImageError) else error
        raise InputError(
            f"{name}: not a readable image ({cause}). Replace it, or take it out of the suite."
        ) from error
