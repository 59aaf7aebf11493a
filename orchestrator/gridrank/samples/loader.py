"""Read, decode and transform samples ahead of the predictor."""

import faulthandler
import itertools
import multiprocessing
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from threading import Event
from typing import Any

from gridrank.digests import stamp_if_file
from gridrank.errors import InputError
from gridrank.pulse import STACK_SIGNAL
from gridrank.readers.pixels import decode_image
from gridrank.samples.block import Prepared, ViewBlock
from gridrank.samples.files import Decoding, SampleFile
from gridrank.samples.sample import Image, ImagelessSample, Sample, WatchedSample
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
        self.waited_seconds = 0.0
        """How long predictors have waited for samples that had to be made, in all."""
        self.shared_samples = 0
        """How many samples have come from a block."""

    def load(
        self,
        files: Iterable[tuple[SampleFile, Mapping[str, Any]]],
        view: View,
        ahead: int,
        prepare: Callable[[Sample], Any] | None = None,
        block: ViewBlock | None = None,
    ) -> Iterator[Sample]:
        """The samples in order, with at most `ahead` waiting in memory beside the `block`."""

        def load(file: SampleFile, fields: Mapping[str, Any]) -> tuple[Sample, bool]:
            image = block.image(file) if block else None
            if not (is_shared := image is not None):
                image = self._new_image(file, view, block)
            sample = Sample(file.id, Path(file.path) if file.path else None, image, fields)
            if prepare:
                sample = replace(sample, prepared=self._prepared(sample, file, prepare, block))
            return self._watched(sample, file), is_shared

        if view.transform:
            _ = self._processes  # here, or two threads could each start a pool
        futures = (self._threads.submit(load, file, fields) for file, fields in files)
        pending = deque(itertools.islice(futures, max(ahead, self._workers)))
        try:
            while pending:
                pending.extend(itertools.islice(futures, 1))
                asked = time.perf_counter()
                sample, is_shared = pending.popleft().result()
                self.shared_samples += is_shared
                self.waited_seconds += 0.0 if is_shared else time.perf_counter() - asked
                yield sample
        finally:
            for future in pending:
                future.cancel()

    def _new_image(self, file: SampleFile, view: View, block: ViewBlock | None) -> Image | None:
        stamp = stamp_if_file(file.path) if block and file.path else None
        if view.transform:
            image, seen = self._processes.submit(_transformed, file, view).result()
            self._seen.append(seen)
        else:
            image = _image(file, decode=file.is_image and not _problem(file))
        if block and image is not None:
            block.keep_image(file, stamp, image)
        return image

    def _prepared(
        self,
        sample: Sample,
        file: SampleFile,
        prepare: Callable[[Sample], Any],
        block: ViewBlock | None,
    ) -> Any:
        if block and (kept := block.prepared(sample.id)):
            if kept.used_fields:
                self._fields_read.set()
            return kept.value
        with audit.users_code():
            value = prepare(self._watched(sample, file))
        if block:
            block.keep_prepared(sample.id, Prepared(value, self._fields_read.is_set()))
        return value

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

    def _watched(self, sample: Sample, file: SampleFile) -> Sample:
        if problem := _problem(file):
            return ImagelessSample.of(sample, self._fields_read).refusing(problem)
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
    data = file.read() if file.path or file.embedded else None
    if not decode or data is None:
        return None
    if problem := _problem(file):
        raise InputError(problem)
    decoding = file.decoding or Decoding()
    return decode_image(data, file, decoding.orientation, decoding.pixel_range)


def _problem(file: SampleFile) -> str | None:
    problem = file.decoding and file.decoding.problem
    return f"{file}: {problem}, or read `sample.path` in the predictor." if problem else None


def _transformed(file: SampleFile, view: View) -> tuple[Image | None, Seen]:
    """Runs in a process of the pool."""
    assert view.transform is not None
    image, code = _image(file, decode=True), view.transform.code
    code.enter()
    audit.start(code.folders[0])
    with audit.users_code():
        return None if image is None else view.apply(image, file.id), audit.take()
