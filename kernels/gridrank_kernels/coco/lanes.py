"""One statistic on many subsets at once, for error bars.

The subsets are the inner, contiguous axis, so the processor's vector lanes each follow one.
Counts are exact and precision is float32: results are within 1e-6 of `curves`, and the same on
every machine. Numba widens all integer arithmetic, hence the casts back to 32 bits.
"""

import numpy as np
from numpy import float32, uint32, uint64
from numpy.typing import NDArray

from gridrank_kernels import Floats, Indices, Subsets
from gridrank_kernels.coco.columns import Bytes, CocoTally, Flags, Ints, Outcomes, starts_of
from gridrank_kernels.coco.protocol import AREAS, RECALL_LEVELS, SummaryRow
from gridrank_kernels.jit import helper, in_place, int32

LANES = 128
_STEPS = len(RECALL_LEVELS) - 1

# Some recall levels lie one bit above their decimal, so a recall of just that does not reach them.
_HIGH = sum(1 << step for step in range(_STEPS) if RECALL_LEVELS[step] > step / _STEPS)
_HIGH_FROM_32, _HIGH_FROM_64 = _HIGH >> 32 & 0xFFFF_FFFF, _HIGH >> 64

# A threshold's state is one array, with these parts of `LANES` numbers each. At fixed distances
# the compiler knows that they do not overlap. The last three hold the bits of a float32.
_OBJECTS, _FOUND, _SKIPPED, _REACHED, _SCALE, _BEST, _AREA, _STATE = range(0, 8 * LANES, LANES)


def many_subsets(tally: CocoTally, subsets: Subsets, row: SummaryRow) -> Floats:
    """The row's value on each subset. Neighbours that share their images cost least."""
    area, nowhere = AREAS.index(row.area), subsets.shape[1]
    if (area, row.cap) not in tally.derived:
        tally.derived[area, row.cap] = _images(tally, area, row.cap)
    objects, matches, misses, slot_starts = tally.derived[area, row.cap]
    if row.frequency:  # a class without objects is in no mean
        is_ours = np.repeat(tally.classes_of(row.frequency), np.diff(tally.object_starts))
        objects = np.where(is_ours, objects, uint32(nowhere))
    span = row.thresholds
    hits, ignored = (
        (outcomes[:, area] & (1 << span.stop) - 1) >> span.start
        for outcomes in (tally.hits, tally.ignored)
    )
    seen = np.empty((np.diff(tally.match_starts).max(initial=0) + 1, LANES), np.int32)
    states = np.empty((span.stop - span.start, _STATE), np.int32)
    values = np.empty(len(subsets))
    for start in range(0, len(subsets), LANES):
        block = subsets[start : start + LANES]
        members = np.zeros((nowhere + 2, LANES), np.uint8)  # the last row is for `_count`
        members[:nowhere, : len(block)] = block.T
        sums = np.zeros((3, -(-len(block) // 8) * 8))
        _score(
            members, np.append(block.any(axis=0), False), objects, matches, misses,
            tally.object_starts, tally.match_starts, slot_starts,
            hits, ignored, seen[-1], seen, states, sums,
        )  # fmt: skip
        with np.errstate(invalid="ignore"):
            means = sums[0 if row.measure == "AP" else 1] / sums[2]
        values[start : start + LANES] = means[: len(block)]
    return values


def _images(tally: CocoTally, area: int, cap: int) -> tuple[NDArray[np.integer], ...]:
    """The images of objects, of matches, and of misses by slot; and where each slot starts.

    An object or match that does not count is put in an image after the last, which no subset has.
    """
    nowhere = len(tally.detection_counts)
    objects = np.where(tally.object_ranges >> area & 1, tally.object_images, nowhere)
    matches = np.where(tally.match_ranks < cap, tally.match_images, nowhere)
    counts = (tally.miss_ranges >> area & 1).view(np.bool_) & (tally.ranks < cap)
    slots = len(matches) + len(tally.match_starts)
    starts = starts_of(np.bincount(tally.slots[counts], minlength=slots))
    misses = np.empty(starts[-1], uint32)
    spans = tally.detection_firsts, tally.detection_counts
    _scatter(*spans, counts, tally.slots, starts.copy(), misses)
    return objects.astype(uint32), matches.astype(uint32), misses, starts


@in_place
def _scatter(
    firsts: Indices,
    lengths: Indices,
    counts: Flags,
    slots: Ints,
    places: Indices,
    images: NDArray[uint32],
) -> None:
    for image in range(len(firsts)):
        for i in range(firsts[image], firsts[image] + lengths[image]):
            if counts[i]:
                images[places[slots[i]]] = image
                places[slots[i]] += 1


@in_place
def _score(
    members: Bytes,
    used: Flags,
    object_images: NDArray[uint32],
    match_images: NDArray[uint32],
    miss_images: NDArray[uint32],
    object_starts: Indices,
    match_starts: Indices,
    slot_starts: Indices,
    hits: Outcomes,
    ignored: Outcomes,
    running: Ints,
    seen: Ints,
    states: Ints,
    sums: Floats,
) -> None:
    """Add up AP, recall and the number of curves. Each class is walked forwards, then back."""
    lanes, thresholds = sums.shape[1], len(states)
    for label in range(len(match_starts) - 1):
        for t in range(thresholds):
            for entry in range(_STATE):
                states[t, entry] = 0
        _count(states[0], members, object_images, object_starts[label], object_starts[label + 1])
        for lane in range(LANES):
            running[lane] = 0

        first, stop = match_starts[label], match_starts[label + 1]
        done = slot_starts[first + label]
        for i in range(first, stop):
            if not used[match_images[i]]:
                continue
            until = slot_starts[i + label + 1]
            _count(running, members, miss_images, done, until)
            done, member, so_far = until, members[match_images[i]], seen[i - first]
            for lane in range(LANES):
                running[lane] += member[lane]
                so_far[lane] = 2 * running[lane] + member[lane]  # the count so far, and a flag
            # Hits mostly span all thresholds up to one. So note only where a span starts or ends.
            for t in range(thresholds):
                change = (hits[i] >> t & 1) - (hits[i] >> t + 1 & 1)
                if change:
                    _add(states[t], _FOUND, so_far, change)
                if ignored[i] >> t & 1:
                    _add(states[t], _SKIPPED, so_far, 1)

        for t in range(thresholds - 1, -1, -1):
            for lane in range(lanes):
                objects, found = states[0, _OBJECTS + lane], states[t, _FOUND + lane]
                found += states[t + 1, _FOUND + lane] if t + 1 < thresholds else 0
                scale = float32(_STEPS / max(objects, 1))
                states[t, _OBJECTS + lane], states[t, _FOUND + lane] = objects, found
                states[t, _SCALE + lane] = _bits(scale)
                states[t, _REACHED + lane] = _levels(found, objects, scale)
                sums[1, lane] += found / objects if objects else 0.0
        for i in range(stop - 1, first - 1, -1):
            if not used[match_images[i]]:
                continue
            for t in range(thresholds):
                if hits[i] >> t & 1:
                    _step_back(states[t], seen[i - first], lanes)
                elif ignored[i] >> t & 1:
                    _add(states[t], _SKIPPED, seen[i - first], -1)
        for t in range(thresholds):
            for lane in range(lanes):
                if states[t, _OBJECTS + lane]:
                    area, best = _real(states[t, _AREA + lane]), _real(states[t, _BEST + lane])
                    sums[0, lane] += (np.float64(area) + best) / (_STEPS + 1)
                    sums[2, lane] += 1


@helper
def _bits(value: float32) -> int:
    return int32(float32(value).view(np.int32))


@helper
def _real(bits: int) -> float32:
    return np.int32(bits).view(float32)


@helper
def _add(state: Ints, part: int, seen: Ints, sign: int) -> None:
    for lane in range(LANES):
        state[uint64(part + lane)] += sign * (seen[lane] & 1)


@helper
def _count(counts: Ints, members: Bytes, images: NDArray[uint32], first: int, stop: int) -> None:
    """Count each lane's members among some images, in bytes for as long as those can hold it."""
    pending = members[-1]
    while first < stop:
        until = min(first + 255, stop)
        for i in range(first, until):
            member = members[images[i]]
            for lane in range(LANES):
                pending[lane] += member[lane]
        for lane in range(LANES):
            counts[lane] += pending[lane]
            pending[lane] = 0
        first = until


@helper
def _levels(found: int, objects: int, scale: float32) -> int:
    """How many recall levels above 0 are reached with `found` of `objects`."""
    step = min(int32(float32(found) * scale + float32(0.5)), int32(_STEPS))
    word = uint32(_HIGH_FROM_32 if step >> 5 == 1 else _HIGH_FROM_64 if step >> 5 == 2 else 0)
    high = uint32(word >> uint32(step & 31)) & 1
    return int32(step - (int32(step * objects + high) > int32(found * _STEPS)))


@helper
def _step_back(state: Ints, seen: Ints, lanes: int) -> None:
    """Undo one hit. The levels that it reached get the best precision from here on."""
    for lane in range(min(lanes, LANES)):
        found, counted = state[_FOUND + lane], int32((seen[lane] >> 1) - state[_SKIPPED + lane])
        precision = float32(found) / float32(max(counted, int32(1)))
        best = max(state[_BEST + lane], _bits(precision))  # floats from 0 up rank as their bits
        found = int32(found - (seen[lane] & 1))
        levels = _levels(found, state[_OBJECTS + lane], _real(state[_SCALE + lane]))
        gained = _real(best) * float32(int32(state[_REACHED + lane] - levels))
        state[_AREA + lane] = _bits(_real(state[_AREA + lane]) + gained)
        state[_BEST + lane], state[_FOUND + lane], state[_REACHED + lane] = best, found, levels
