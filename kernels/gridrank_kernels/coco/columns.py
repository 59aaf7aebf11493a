"""The arrays that the COCO kernels pass to each other.

Images and classes are positions, counted from 0 in id order. A ragged column is flat values with
`starts`, one longer than its rows. `ranges` has one bit per area range of `protocol.AREAS`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridrank_kernels import Floats, Indices
from gridrank_kernels.coco.protocol import AREA_BOUNDS, FREQUENCIES, IOU_THRESHOLDS

Flags = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Ints = NDArray[np.int32]
Outcomes = NDArray[np.uint16]
"""Shape (detections, area ranges), with one bit per IoU threshold."""


class Truth(NamedTuple):
    """Objects in the order (image, class, file). `pooled` scores all classes as one."""

    starts: Indices
    classes: Ints
    ranges: Bytes
    """The area ranges in which an object has to be found: none for an ignored one."""
    crowd: Flags
    """Whether any number of detections may match the object."""
    class_count: int
    pooled: bool

    @property
    def scored_classes(self) -> Ints:
        return np.zeros_like(self.classes) if self.pooled else self.classes

    @property
    def images(self) -> Ints:
        return np.repeat(np.arange(len(self.starts) - 1, dtype=np.int32), np.diff(self.starts))

    @property
    def required(self) -> Flags:
        """Whether the object has to be found when all areas count."""
        return (self.ranges & 1).view(np.bool_)


class ClassLists(NamedTuple):
    """Some classes for each image."""

    starts: Indices
    classes: Ints


class Federation(NamedTuple):
    """What LVIS knows of each image beside its objects."""

    absent: ClassLists
    """The classes that it is known not to have."""
    incomplete: ClassLists
    """Those of which it has more objects than are labelled."""
    frequencies: Bytes
    """For each class, its place in `protocol.FREQUENCIES`."""


class Detections(NamedTuple):
    """The detections of some images, in their given order. An unknown class is -1."""

    images: Indices
    starts: Indices
    classes: Ints
    scores: Floats
    ranges: Bytes


class Pairs(NamedTuple):
    """Detections, each with the objects `first` to `stop` that it could match."""

    detections: Indices
    first: Indices
    stop: Indices
    least: float = float(IOU_THRESHOLDS[0])
    """A similarity under this may be given as 0."""


Similarity = Callable[[Pairs], Floats]
"""The IoU of every pair, by detection and then object."""


class Encoded(NamedTuple):
    """Masks as COCO's compressed run lengths, end to end."""

    starts: Indices
    text: Bytes


class Polygons(NamedTuple):
    """Rings of three points or more, as x, y, x, y. `owners` numbers each one's mask, ascending."""

    starts: Indices
    coordinates: Floats
    owners: Indices


@dataclass(frozen=True)
class CocoTally:
    """The matches in the order (class, falling score, image, given order), and the rest by image.

    Most detections match nothing at any threshold. These misses only count against precision, so
    it is enough to know each one's slot: the number of matches before it, plus its class. Every
    class then has one slot before each of its matches, and one after the last.
    """

    match_starts: Indices
    match_images: Ints
    match_ranks: Ints
    hits: Outcomes
    ignored: Outcomes
    detection_firsts: Indices
    """For each image, where its detections start in the three columns from `slots`."""
    detection_counts: Indices
    """For each image, how many detections are within the largest cap."""
    slots: Ints
    ranks: Ints
    miss_ranges: Bytes
    """Empty for a match."""
    object_starts: Indices
    object_images: Ints
    object_ranges: Bytes
    at_threshold: Indices | None = None
    """Each image's hits, detections and objects, if there is a score threshold."""
    frequencies: Bytes | None = None
    """As in `Federation`."""
    derived: dict[object, Any] = field(default_factory=dict, repr=False, compare=False)
    """Rearrangements of the above, kept from one call to the next."""

    def classes_of(self, frequency: str | None) -> Flags:
        """Whether each class is of this frequency, or with None, of any."""
        if frequency is None or self.frequencies is None:
            return np.full(len(self.match_starts) - 1, frequency is None)
        return np.equal(self.frequencies, FREQUENCIES.index(frequency))


def area_ranges(areas: Floats) -> Bytes:
    ranges = np.zeros(len(areas), np.uint8)
    for bit, (low, high) in enumerate(AREA_BOUNDS):
        ranges |= ((areas >= low) & (areas <= high)).view(np.uint8) * np.uint8(1 << bit)
    return ranges


def starts_of(lengths: NDArray[np.integer]) -> Indices:
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def spans(first: Indices, lengths: Indices) -> Indices:
    """The positions `first[i]` to `first[i] + lengths[i]`, for each i in turn."""
    starts = starts_of(lengths)
    return np.repeat(first - starts[:-1], lengths) + np.arange(starts[-1])
