"""A frame's segments as runs of pixels, and what matching them gives."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridrank_kernels import Floats, Indices

VOID = 0

Ints = NDArray[np.int32]
Flags = NDArray[np.bool_]


class Runs(NamedTuple):
    """A frame, row after row, as `lengths` pixels of each of `values`."""

    values: Ints
    lengths: Ints

    @classmethod
    def of(cls, pixels: NDArray[Any]) -> "Runs":
        flat = pixels.ravel()
        ends = np.append(np.flatnonzero(flat[1:] != flat[:-1]), len(flat) - 1)
        return cls(flat[ends].astype(np.int32), np.diff(ends, prepend=-1).astype(np.int32))

    def pixels(self, size: tuple[int, int]) -> Ints:
        return np.repeat(self.values, self.lengths).reshape(size)


class Segments(NamedTuple):
    """In `runs`, the n segments are 1 to n. n + 1 is neither a segment nor void."""

    runs: Runs
    classes: Indices
    areas: Floats


class Matches(NamedTuple):
    """Segments are positions in `Segments.classes`."""

    true: Indices
    predicted: Indices
    ious: Floats
    """These three are the pairs with an IoU above one half, whatever their classes."""
    is_match: Flags
    """For each pair, whether both have one class."""
    is_missed: Flags
    """For each true segment."""
    is_false: Flags
    """For each predicted segment. One that is neither this nor matched is ignored."""


class Outcomes(NamedTuple):
    """All segments that count. A match has its IoU, and a missed or false segment has 0."""

    classes: Indices
    ious: Floats

    @classmethod
    def of(cls, truth: Segments, predicted: Segments, matches: Matches) -> "Outcomes":
        matched = truth.classes[matches.true[matches.is_match]]
        wrong = truth.classes[matches.is_missed], predicted.classes[matches.is_false]
        classes = np.concatenate([matched, *wrong])
        ious = np.zeros(len(classes))
        ious[: len(matched)] = matches.ious[matches.is_match]
        return cls(classes, ious)
