"""Match the detections of a batch of images to objects, under any similarity."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gridrank_kernels import Floats, Indices
from gridrank_kernels.coco.columns import (
    Bytes,
    Detections,
    Flags,
    Ints,
    Outcomes,
    Pairs,
    Similarity,
    Truth,
    starts_of,
)
from gridrank_kernels.coco.ordering import by_group_and_score
from gridrank_kernels.coco.plan import AREAS, IOU_THRESHOLDS
from gridrank_kernels.jit import int64, jit

_PAIRS_AT_ONCE = 1 << 18
_RANGES = len(AREAS)


class Matches(NamedTuple):
    """The detections within the cap, in the order (image, class, falling score)."""

    images: Ints
    classes: Ints
    scores: Floats
    ranks: Ints
    ranges: Bytes
    matched: Flags
    hits: Outcomes
    """This and `ignored` have a row only for the detections that are `matched`."""
    ignored: Outcomes


def match(truth: Truth, found: Detections, similarity: Similarity, cap: int) -> Matches:
    """Greedy matching, best score first, at every threshold and in every area range."""
    rows = np.repeat(np.arange(len(found.images)), np.diff(found.starts))
    # An unknown class sorts first in its image, and is then passed over.
    groups = rows * (truth.class_count + 1) + (found.classes + 1)
    classes, object_classes = found.classes, truth.classes
    if truth.pooled:
        by_class = np.argsort(groups, kind="stable")  # as in pycocotools, class breaks ties
        order = by_class[by_group_and_score(rows, found.scores[by_class])]
        classes, object_classes = np.minimum(classes, 0), np.zeros_like(object_classes)
    else:
        order = by_group_and_score(groups, found.scores)
    kept, images, ranks, places, first, stop = _pair_up(
        order, rows, classes, found.images, truth.starts, object_classes, cap
    )
    ranges = found.ranges[kept]
    hits, ignored = np.zeros((2, len(places), _RANGES), np.uint16)
    useful = np.zeros(len(places), np.bool_)
    taken = np.zeros((len(truth.crowd), _RANGES), np.uint16)
    for part in _parts(stop - first):
        pairs = Pairs(kept[places[part]], first[part], stop[part])
        _assign(
            similarity(pairs), pairs.first, pairs.stop, ranges[places[part]], truth.ranges,
            truth.crowd, taken, hits[part], ignored[part], useful[part],
        )  # fmt: skip
    chosen = np.flatnonzero(useful)
    matched = np.zeros(len(kept), np.bool_)
    matched[places[chosen]] = True
    outcomes = hits.take(chosen, axis=0), ignored.take(chosen, axis=0)
    return Matches(images, classes[kept], found.scores[kept], ranks, ranges, matched, *outcomes)


def _parts(pair_counts: Indices) -> Iterator[slice]:
    """Crowded scenes have millions of pairs, whose similarities need not be held at once."""
    starts = starts_of(pair_counts)
    cuts = np.searchsorted(starts, np.arange(0, starts[-1], _PAIRS_AT_ONCE))
    return itertools.starmap(slice, itertools.pairwise([*cuts.tolist(), len(pair_counts)]))


@jit
def _pair_up(
    order: Indices,
    rows: Indices,
    classes: Ints,
    row_images: Indices,
    object_starts: Indices,
    object_classes: Ints,
    cap: int,
) -> tuple[Indices, Ints, Ints, Indices, Indices, Indices]:
    """The detections within the cap, and the places among them of those with objects to try."""
    size = len(order)
    kept, places = np.empty(size, np.int64), np.empty(size, np.int64)
    firsts, stops = np.empty(size, np.int64), np.empty(size, np.int64)
    images, ranks = np.empty(size, np.int32), np.empty(size, np.int32)
    row = label = -1
    count = paired = rank = image = first = stop = end = 0
    for i in range(size):
        detection = order[i]
        if classes[detection] < 0:
            continue
        if rows[detection] != row:
            row, label = rows[detection], -1
            image = row_images[row]
            stop, end = object_starts[image], object_starts[image + 1]
        if classes[detection] != label:
            label, rank, first = classes[detection], 0, stop
            while first < end and object_classes[first] < label:
                first += 1
            stop = first
            while stop < end and object_classes[stop] == label:
                stop += 1
        if rank < cap:
            kept[count], images[count], ranks[count] = detection, image, rank
            places[paired], firsts[paired], stops[paired] = count, first, stop
            paired += stop > first
            count += 1
            rank += 1
    return (
        kept[:count], images[:count], ranks[:count], places[:paired], firsts[:paired],
        stops[:paired],
    )  # fmt: skip


@jit
def _assign(
    ious: Floats,
    first: Indices,
    stop: Indices,
    ranges: Bytes,
    object_ranges: Bytes,
    crowd: Flags,
    taken: Outcomes,
    hits: Outcomes,
    ignored: Outcomes,
    useful: Flags,
) -> None:
    """Settle all thresholds at once, as bits: the best free object that counts, else any."""
    near = np.empty(len(crowd), np.int64)
    reach = np.empty(len(crowd), np.int64)
    at = 0
    for detection in range(len(first)):
        base = at - first[detection]
        at += stop[detection] - first[detection]
        count = 0
        for target in range(first[detection], stop[detection]):
            iou = ious[base + target]
            if iou >= IOU_THRESHOLDS[0]:
                place = count
                while place and ious[base + near[place - 1]] <= iou:  # the later one wins a tie
                    near[place], reach[place] = near[place - 1], reach[place - 1]
                    place -= 1
                near[place], reach[place] = target, 0
                for level in range(len(IOU_THRESHOLDS)):
                    reach[place] |= (iou >= IOU_THRESHOLDS[level]) << level
                count += 1
        if count == 0:
            continue
        for area in range(_RANGES):
            unmatched = (1 << len(IOU_THRESHOLDS)) - 1
            hit = excused = 0
            for counts in range(1, -1, -1):
                for place in range(count):
                    target = near[place]
                    if object_ranges[target] >> area & 1 == counts:
                        won = reach[place] & unmatched & ~int64(taken[target, area])
                        unmatched ^= won
                        hit |= won * counts
                        excused |= won * (1 - counts)
                        if not crowd[target]:
                            taken[target, area] |= won
            useful[detection] |= hit | excused != 0
            hits[detection, area] = hit
            ignored[detection, area] = excused | (0 if ranges[detection] >> area & 1 else unmatched)
