"""Precision and recall of one subset of images, to the last bit."""

import numpy as np
from numpy.typing import NDArray

from gridrank_kernels import Floats, Indices
from gridrank_kernels.coco.columns import Bytes, CocoTally, Flags, Ints, Outcomes
from gridrank_kernels.coco.protocol import AREAS, IOU_THRESHOLDS, RECALL_LEVELS
from gridrank_kernels.jit import in_place, int64, jit

_RANGES, _THRESHOLDS, _LEVELS = len(AREAS), len(IOU_THRESHOLDS), len(RECALL_LEVELS)
_EPSILON = float(np.finfo(np.float64).eps)
# For each set of area ranges, a 32-bit one in the place of each, so that two sums count all four.
_BITS = np.arange(1 << _RANGES)[:, None] >> np.arange(_RANGES) & 1
_ONES = _BITS.astype(np.uint32).view(np.uint64)


class Curves:
    """One subset under one cap. Classes without an object to find are left out of each result."""

    def __init__(self, tally: CocoTally, members: Flags, cap: int, with_precision: bool) -> None:
        self._with_precision = with_precision
        classes = len(tally.match_starts) - 1
        in_slots = np.zeros((len(tally.match_images) + classes, _RANGES), np.uint32)
        if with_precision:
            _count_misses(
                members, tally.detection_firsts, tally.detection_counts, tally.slots, tally.ranks,
                tally.miss_ranges, cap, in_slots.view(np.uint64),
            )  # fmt: skip
        matches = np.empty(len(tally.match_images), np.int64)
        self._starts = np.zeros(classes + 1, np.int64)
        self._misses = np.empty((_RANGES, len(matches)), np.int64)
        self._objects = np.zeros((_RANGES, classes), np.int64)
        _select(
            members, tally.match_starts, tally.match_images, tally.match_ranks, cap, in_slots,
            matches, self._starts, self._misses,
        )  # fmt: skip
        objects = tally.object_starts, tally.object_images, tally.object_ranges
        _count_objects(members, *objects, self._objects)
        matches = matches[: self._starts[-1]]
        self._outcomes = tally.hits.take(matches, axis=0), tally.ignored.take(matches, axis=0)

    def in_area(self, area: str) -> tuple[Indices, Floats, Floats]:
        """The classes, their precision (thresholds, levels, classes) and their recall."""
        row = AREAS.index(area)
        classes = np.flatnonzero(self._objects[row])
        precision = np.empty((_THRESHOLDS, _LEVELS * self._with_precision, len(classes)))
        recall = np.empty((_THRESHOLDS, len(classes)))
        _trace(
            *self._outcomes, row, self._misses[row], self._starts, classes, self._objects[row],
            precision, recall,
        )  # fmt: skip
        return classes, precision, recall


@in_place
def _count_misses(
    members: Flags,
    firsts: Indices,
    counts: Indices,
    slots: Ints,
    ranks: Ints,
    ranges: Bytes,
    cap: int,
    in_slots: NDArray[np.uint64],
) -> None:
    for image in range(len(members)):
        if members[image]:
            # Unsigned positions spare numba its test for negative ones.
            for i in range(np.uint64(firsts[image]), np.uint64(firsts[image] + counts[image])):
                slot, bits = np.uint32(slots[i]), np.uint64(ranges[i] * (ranks[i] < cap))
                in_slots[slot, 0] += _ONES[bits, 0]
                in_slots[slot, 1] += _ONES[bits, 1]


@in_place
def _select(
    members: Flags,
    match_starts: Indices,
    images: Ints,
    ranks: Ints,
    cap: int,
    in_slots: NDArray[np.uint32],
    matches: Indices,
    starts: Indices,
    misses: Indices,
) -> None:
    """The subset's matches by class, and by area range the misses before each."""
    count = 0
    for label in range(len(starts) - 1):
        every = small = medium = large = 0
        for match in range(match_starts[label], match_starts[label + 1]):
            slot = in_slots[match + label]
            every, small = every + slot[0], small + slot[1]
            medium, large = medium + slot[2], large + slot[3]
            matches[count], misses[0, count], misses[1, count] = match, every, small
            misses[2, count], misses[3, count] = medium, large
            count += members[images[match]] & (ranks[match] < cap)
        starts[label + 1] = count


@in_place
def _count_objects(
    members: Flags, starts: Indices, images: Ints, ranges: Bytes, objects: Indices
) -> None:
    for label in range(len(starts) - 1):
        every = small = medium = large = 0
        for i in range(starts[label], starts[label + 1]):
            bits = int64(ranges[i]) * members[images[i]]
            every, small = every + (bits & 1), small + (bits >> 1 & 1)
            medium, large = medium + (bits >> 2 & 1), large + (bits >> 3)
        objects[0, label], objects[1, label] = every, small
        objects[2, label], objects[3, label] = medium, large


@jit
def _trace(
    all_hits: Outcomes,
    all_ignored: Outcomes,
    area: int,
    all_misses: Indices,
    starts: Indices,
    classes: Indices,
    objects: Indices,
    precision: Floats,
    recall: Floats,
) -> None:
    """Precision peaks at hits, so the curve's envelope needs no other point."""
    room = len(all_hits) + 2
    hits, counts = np.empty(room, np.uint16), np.empty(room, np.uint16)
    misses, seen = np.empty(room, np.int64), np.empty(room, np.int64)
    envelope, needed = np.empty(room, np.float64), np.empty(_LEVELS, np.uint64)
    for column in range(len(classes)):
        label = classes[column]
        total, size = objects[label], 0
        for i in range(starts[label], starts[label + 1]):
            hits[size], misses[size] = all_hits[i, area], all_misses[i]
            counts[size] = all_ignored[i, area] ^ (1 << _THRESHOLDS) - 1
            size += counts[size] != 0
        for threshold in range(_THRESHOLDS):
            found = 0
            for i in range(size):
                found += hits[i] >> threshold & 1
            recall[threshold, column] = found / total
        if precision.shape[1] == 0:
            continue
        for level in range(_LEVELS):
            least = max(int(RECALL_LEVELS[level] * total), 1)
            while least / total < RECALL_LEVELS[level]:
                least += 1
            needed[level] = least
        for threshold in range(_THRESHOLDS):
            found = counted = 0
            for i in range(size):
                counted += int64(counts[i]) >> threshold & 1
                seen[np.uint64(found)] = counted + misses[i]
                found += int64(hits[i]) >> threshold & 1
            for hit in range(found):
                envelope[hit + 1] = (hit + 1) / (seen[hit] + _EPSILON)
            best = envelope[found + 1] = 0.0
            for hit in range(found, 0, -1):
                best = envelope[np.uint64(hit)] = max(best, envelope[np.uint64(hit)])
            beyond = np.uint64(found + 1)
            for level in range(_LEVELS):
                precision[threshold, level, column] = envelope[min(needed[level], beyond)]
