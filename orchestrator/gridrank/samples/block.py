"""Keep a block of prepared samples in memory, for the next models of a tile."""

import sys
import threading
import weakref
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

from gridrank.digests import Stamp, stamp_if_file
from gridrank.samples.files import SampleFile
from gridrank.samples.sample import Image

PREPARED_SHARE = 0.5
"""The most of the budget that may go to what predictors make of the images."""


class Prepared(NamedTuple):
    value: Any
    used_fields: bool


class Block:
    """When it is full it keeps what it has, since each model asks in the same order."""

    def __init__(self, budget: int) -> None:
        self._budget, self._lock = budget, threading.Lock()
        self._views: dict[str, ViewBlock] = {}
        self._preparation: Hashable = None
        self._image_bytes = self._prepared_bytes = 0

    def of_view(self, view_key: str, preparation: Hashable) -> "ViewBlock":
        """Models with an equal `preparation` make the same of an image, unless it is None."""
        if preparation != self._preparation:
            self._preparation, self._prepared_bytes = preparation, 0
            for key, view in self._views.items():  # anew, as a failed step's threads may go on
                self._views[key] = ViewBlock(self, view.images)
        return self._views.setdefault(view_key, ViewBlock(self, {}))

    def admits(self, size: int, is_prepared: bool) -> bool:
        """Count that many more bytes, if there is room for them."""
        with self._lock:
            if self._image_bytes + self._prepared_bytes + size > self._budget:
                return False
            if not is_prepared:
                self._image_bytes += size
                return True
            most = 0 if self._preparation is None else PREPARED_SHARE * self._budget
            fits = self._prepared_bytes + size <= most
            self._prepared_bytes += size * fits
            return fits


class ViewBlock:
    """The part of a block that is under one view."""

    def __init__(self, block: Block, images: dict[str, tuple[Stamp | None, Image]]) -> None:
        # Weakly, so that a block's memory is free as soon as its tile ends.
        self._block, self.images = weakref.ref(block), images
        self._prepared: dict[str, Prepared] = {}

    def image(self, file: SampleFile) -> Image | None:
        """A copy, which a predictor may write into. A file that was touched is read again."""
        stamp, image = self.images.get(file.id, (None, None))
        is_kept = image is not None and stamp == (file.path and stamp_if_file(file.path))
        return image.copy() if image is not None and is_kept else None

    def keep_image(self, file: SampleFile, stamp: Stamp | None, image: Image) -> None:
        if file.id in self.images or self._admits(image.nbytes, is_prepared=False):
            self.images[file.id] = stamp, image.copy()

    def prepared(self, sample_id: str) -> Prepared | None:
        return self._prepared.get(sample_id)

    def keep_prepared(self, sample_id: str, prepared: Prepared) -> None:
        if self._admits(_bytes_in(prepared.value), is_prepared=True):
            self._prepared[sample_id] = prepared

    def _admits(self, size: int, is_prepared: bool) -> bool:
        block = self._block()
        return block is not None and block.admits(max(size, 1), is_prepared)


def _bytes_in(value: Any) -> int:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return sum(map(_bytes_in, value))
    return int(getattr(value, "nbytes", None) or sys.getsizeof(value))
