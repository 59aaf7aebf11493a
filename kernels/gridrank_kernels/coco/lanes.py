"""One statistic on many subsets at once, for error bars.

The subsets are the inner, contiguous axis, so the processor's vector lanes each follow one.
Counts are exact and precision is float32: results are within 1e-6 of `curves`, and the same on
every machine. Numba widens all integer arithmetic, hence the casts back to 32 bits.
"""

import numpy as np
from numpy import float32, uint32
from numpy.typing import NDArray

from gridrank_kernels import Floats, Indices, Subsets
from gridrank_kernels.coco.columns import Bytes, Flags, Ints, Outcomes, Tally
from gridrank_kernels.coco.plan import AREAS, RECALL_LEVELS, Row
from gridrank_kernels.jit import helper, int32, jit

LANES = 128
_STEPS = len(RECALL_LEVELS) - 1

# Some recall levels lie one bit above their decimal, so a recall of just that does not reach them.
_HIGH = sum(1 << step for step in range(_STEPS) if RECALL_LEVELS[step] > step / _STEPS)
_HIGH_FROM_32, _HIGH_FROM_64 = _HIGH >> 32 & 0xFFFF_FFFF, _HIGH >> 64


def many_subsets(tally: Tally, subsets: Subsets, row: Row) -> Floats:
    """The row's value on each subset. Neighbours that share their images cost least."""
    area = AREAS.index(row.area)
    nowhere = subsets.shape[1]  # an image that is in no subset
    objects, matches, misses = [
        np.where(counts, own, nowhere).astype(uint32)
        for own, counts in (
            (tally.object_images, tally.object_ranges >> area & 1),
            (tally.match_images, tally.match_ranks < row.cap),
            (tally.miss_images, (tally.miss_ranges >> area & 1) & (tally.miss_ranks < row.cap)),
        )
    ]
    span = row.thresholds
    hits, ignored = (
        (outcomes[:, area] & (1 << span.stop) - 1) >> span.start
        for outcomes in (tally.hits, tally.ignored)
    )
    seen = np.empty((np.diff(tally.match_starts).max(initial=0), LANES), np.int32)
    values = np.empty(len(subsets))
    for start in range(0, len(subsets), LANES):
        block = subsets[start : start + LANES]
        members = np.zeros((nowhere + 1, LANES), np.uint8)
        members[:nowhere, : len(block)] = block.T
        used = np.append(block.any(axis=0), False)
        sums = np.zeros((3, LANES))
        _score(
            members, members.view(np.uint64), used, objects, matches, misses, tally.object_starts,
            tally.match_starts, tally.miss_starts, tally.misses_before, hits, ignored,
            span.stop - span.start, seen, sums,
        )  # fmt: skip
        with np.errstate(invalid="ignore"):
            means = sums[0 if row.measure == "AP" else 1] / sums[2]
        values[start : start + LANES] = means[: len(block)]
    return values


@jit
def _score(
    members: Bytes,
    words: NDArray[np.uint64],
    used: Flags,
    object_images: NDArray[uint32],
    match_images: NDArray[uint32],
    miss_images: NDArray[uint32],
    object_starts: Indices,
    match_starts: Indices,
    miss_starts: Indices,
    misses_before: Indices,
    hits: Outcomes,
    ignored: Outcomes,
    thresholds: int,
    seen: Ints,
    sums: Floats,
) -> None:
    """Add up AP, recall and the number of curves. Each class is walked forwards, then back."""
    lanes = members.shape[1]
    pending = np.zeros(words.shape[1], np.uint64)
    pending_bytes = pending.view(np.uint8)
    counts = np.empty((3, thresholds, lanes), np.int32)
    found, skipped, reached = counts[0], counts[1], counts[2]
    peaks = np.empty((2, thresholds, lanes), float32)
    best, area = peaks[0], peaks[1]
    objects, running = np.empty(lanes, np.int32), np.empty(lanes, np.int32)
    scale = np.empty(lanes, float32)
    for label in range(len(match_starts) - 1):
        for lane in range(lanes):
            objects[lane] = running[lane] = 0
        for t in range(thresholds):
            for lane in range(lanes):
                found[t, lane] = skipped[t, lane] = best[t, lane] = area[t, lane] = 0
        first, stop = object_starts[label], object_starts[label + 1]
        _count(objects, words, object_images, first, stop, pending, pending_bytes)

        first, stop, done = match_starts[label], match_starts[label + 1], miss_starts[label]
        for i in range(first, stop):
            if not used[match_images[i]]:
                continue
            member = members[match_images[i]]
            _count(running, words, miss_images, done, misses_before[i], pending, pending_bytes)
            done, own = misses_before[i], seen[i - first]
            for lane in range(lanes):
                running[lane] = own[lane] = running[lane] + member[lane]
            for t in range(thresholds):
                if hits[i] >> t & 1:
                    _add(found[t], member, 1)
                elif ignored[i] >> t & 1:
                    _add(skipped[t], member, 1)

        for lane in range(lanes):
            scale[lane] = _STEPS / max(objects[lane], 1)
            for t in range(thresholds):
                reached[t, lane] = _levels(found[t, lane], objects[lane], scale[lane])
                if objects[lane]:
                    sums[1, lane] += found[t, lane] / objects[lane]
        for i in range(stop - 1, first - 1, -1):
            if not used[match_images[i]]:
                continue
            member = members[match_images[i]]
            for t in range(thresholds):
                if hits[i] >> t & 1:
                    _step_back(
                        member, seen[i - first], objects, scale, found[t], skipped[t], reached[t],
                        best[t], area[t],
                    )  # fmt: skip
                elif ignored[i] >> t & 1:
                    _add(skipped[t], member, -1)
        for lane in range(lanes):
            if objects[lane]:
                sums[2, lane] += thresholds
                for t in range(thresholds):
                    sums[0, lane] += (np.float64(area[t, lane]) + best[t, lane]) / (_STEPS + 1)


@helper
def _add(counts: Ints, member: Bytes, sign: int) -> None:
    for lane in range(len(counts)):
        counts[lane] += sign * member[lane]


@helper
def _count(
    counts: Ints,
    words: NDArray[np.uint64],
    images: NDArray[uint32],
    first: int,
    stop: int,
    pending: NDArray[np.uint64],
    pending_bytes: Bytes,
) -> None:
    """Count each lane's members among some images: eight lanes to a word, until one could carry."""
    while first < stop:
        until = min(first + 255, stop)
        for i in range(first, until):
            for word in range(LANES // 8):
                pending[word] += words[images[i], word]
        for lane in range(len(counts)):
            counts[lane] += pending_bytes[lane]
            pending_bytes[lane] = 0
        first = until


@helper
def _levels(found: int, objects: int, scale: float) -> int:
    """How many recall levels above 0 are reached with `found` of `objects`."""
    step = min(int32(float32(found) * scale + float32(0.5)), int32(_STEPS))
    word = uint32(_HIGH_FROM_32 if step >> 5 == 1 else _HIGH_FROM_64 if step >> 5 == 2 else 0)
    high = uint32(word >> uint32(step & 31)) & 1
    return int32(step - (int32(step * objects + high) > int32(found * _STEPS)))


@helper
def _step_back(
    member: Bytes,
    seen: Ints,
    objects: Ints,
    scale: NDArray[float32],
    found: Ints,
    skipped: Ints,
    reached: Ints,
    best: NDArray[float32],
    area: NDArray[float32],
) -> None:
    """Undo one hit. The levels that it reached get the best precision from here on."""
    for lane in range(len(found)):
        counted = max(int32(seen[lane] - skipped[lane]), int32(1))
        peak = max(best[lane], float32(found[lane]) / float32(counted))
        fewer = int32(found[lane] - member[lane])
        levels = _levels(fewer, objects[lane], scale[lane])
        area[lane] += peak * float32(int32(reached[lane] - levels))
        best[lane], found[lane], reached[lane] = peak, fewer, levels
