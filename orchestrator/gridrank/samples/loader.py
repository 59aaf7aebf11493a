"""Read, decode and transform samples ahead of the predictor."""

import faulthandler
import io
import itertools
import multiprocessing
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np

from gridrank.errors import InputError
from gridrank.pulse import STACK_SIGNAL
from gridrank.samples.files import IMAGE_SUFFIXES, SampleFile
from gridrank.samples.sample import Image, Sample, WatchedSample
from gridrank.samples.views import View
from gridrank.tasks.family import TaskFamily
from gridrank.usercode import audit
from gridrank.usercode.audit import Seen
from gridrank_kernels import Indices


class Loader:
    """Decodes, transforms and prepares samples while the predictor works on earlier ones."""

    def __init__(self, workers: int) -> None:
        self._workers = workers
        self._seen: list[Seen] = []
        self._fields_read = Event()

    def load(
        self,
        files: Iterable[tuple[SampleFile, Mapping[str, Any]]],
        view: View,
        ahead: int,
        prepare: Callable[[Sample], Any] | None = None,
    ) -> Iterator[Sample]:
        """The samples in order, with at most `ahead` waiting in memory."""
        pool = view.transform and self._processes

        def load(file: SampleFile, fields: Mapping[str, Any]) -> Sample:
            if pool:
                image, seen = pool.submit(_transformed, file, view).result()
                self._seen.append(seen)
            else:
                image = _image(file, decode=Path(file.path or "").suffix.lower() in IMAGE_SUFFIXES)
            sample = Sample(file.id, Path(file.path) if file.path else None, image, fields)
            if prepare:
                with audit.users_code():
                    sample = replace(sample, prepared=prepare(self._watched(sample)))
            return self._watched(sample)

        futures = (self._threads.submit(load, file, fields) for file, fields in files)
        pending = deque(itertools.islice(futures, max(ahead, self._workers)))
        try:
            while pending:
                pending.extend(itertools.islice(futures, 1))
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()

    def take_seen(self) -> Seen:
        """The files that transforms have used since the last call."""
        seen = Seen()
        while self._seen:
            seen.add(self._seen.pop())
        return seen

    def take_fields_read(self) -> bool:
        """Whether the predictor has used any sample's `fields` since the last call."""
        was_read = self._fields_read.is_set()
        self._fields_read.clear()
        return was_read

    def _watched(self, sample: Sample) -> Sample:
        return WatchedSample.of(sample, self._fields_read) if sample.fields else sample

    @cached_property
    def _threads(self) -> Executor:
        return ThreadPoolExecutor(self._workers)

    @cached_property
    def _processes(self) -> Executor:
        """Transforms run here, as they seed global generators that threads would share."""
        spawn = multiprocessing.get_context("spawn")
        return ProcessPoolExecutor(self._workers, spawn, faulthandler.register, (STACK_SIGNAL,))


def fields_of(task: TaskFamily, samples: Indices) -> list[dict[str, Any]]:
    """Each sample's further columns in the ground truth."""
    if task.fields is None or not task.fields.num_columns:
        return [{} for _ in samples]
    return list(task.fields.take(samples).to_pylist())


def _image(file: SampleFile, decode: bool) -> Image | None:
    """The file is read even if it is no image, to check that it is the planned one."""
    data = file.read() if file.path else None
    return _decode(data, str(file)) if decode and data is not None else None


def _transformed(file: SampleFile, view: View) -> tuple[Image | None, Seen]:
    """Runs in a process of the pool."""
    assert view.transform is not None
    image, code = _image(file, decode=True), view.transform.code
    code.enter()
    audit.start(code.folders[0])
    with audit.users_code():
        return None if image is None else view.apply(image, file.id), audit.take()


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
