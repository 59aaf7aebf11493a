"""Match the detections of a batch of images to objects, under any similarity.

Most detections come near no object. Only those that do are ever put in order.
"""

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
from gridrank_kernels.coco.protocol import AREAS, IOU_THRESHOLDS, USUAL_CAP
from gridrank_kernels.jit import in_place, int64

_PAIRS_AT_ONCE = 1 << 18
_RANGES = len(AREAS)


class Matches(NamedTuple):
    """`places` are the detections of `scored` that match something, at some threshold."""

    scored: Detections
    """Those of a known class and within the cap, in the order that breaks their ties."""
    ranks: Ints
    """The place among those of the same image and class. For a miss it may be given as 0, if it
    is under both the cap and `USUAL_CAP`."""
    places: Indices
    hits: Outcomes
    ignored: Outcomes
    found: Indices
    """The object of each hit at the lowest threshold, when all areas count."""
    ious: Floats
    """The similarity to that object."""
    origins: Indices
    """Where each of `scored` stood among the given detections."""


def match(truth: Truth, found: Detections, similarity: Similarity, cap: int) -> Matches:
    """Greedy matching, best score first, at every threshold and in every area range."""
    ranked = np.diff(found.starts).max(initial=0) > min(cap, USUAL_CAP)
    origins, scored, ranks = _scored(truth, found, cap if ranked else None)
    places, targets, ious = _near(truth, scored, origins, similarity)
    rows = np.searchsorted(scored.starts, places, "right") - 1
    order = by_group_and_score(rows, scored.scores[places])
    places, rows = places[order], rows[order]

    hits, ignored = np.zeros((2, len(places), _RANGES), np.uint16)
    useful = np.zeros(len(places), np.bool_)
    taken = np.zeros((len(truth.crowd), _RANGES), np.uint16)
    targets, ious, won_pairs = targets[order], ious[order], np.zeros(len(places), np.int64)
    _assign(
        places, targets, ious, scored.ranges[places], truth.ranges, truth.crowd,
        taken, hits, ignored, useful, won_pairs,
    )  # fmt: skip
    chosen = np.flatnonzero(useful)
    if not ranked:
        scores = np.array(scored.scores)
        _rank(places[chosen], rows[chosen], scored.starts, scored.classes, scores, ranks)
    outcomes, won = (hits.take(chosen, 0), ignored.take(chosen, 0)), won_pairs[chosen]
    return Matches(scored, ranks, places[chosen], *outcomes, targets[won], ious[won], origins)


def in_parts(pair_counts: Indices) -> Iterator[slice]:
    """Crowded scenes have millions of pairs, whose similarities need not be held at once."""
    starts = starts_of(pair_counts)
    cuts = np.searchsorted(starts, np.arange(0, starts[-1], _PAIRS_AT_ONCE)).tolist()
    return itertools.starmap(slice, itertools.pairwise([*cuts, len(pair_counts)]))


def _scored(truth: Truth, found: Detections, cap: int | None) -> tuple[Indices, Detections, Ints]:
    """The detections that count, where they were, and their ranks if there is a cap to apply."""
    if cap is None and not truth.pooled and found.classes.min(initial=0) >= 0:
        return np.arange(len(found.scores)), found, np.zeros(len(found.scores), np.int32)
    rows = np.repeat(np.arange(len(found.images)), np.diff(found.starts))
    groups, kept = rows * truth.class_count + found.classes, np.flatnonzero(found.classes >= 0)
    if truth.pooled:
        kept = kept[np.argsort(groups[kept], kind="stable")]  # as in pycocotools, class breaks ties
        groups = rows
    ranks = np.zeros(len(kept), np.int32)
    if cap is not None:
        kept = kept[by_group_and_score(groups[kept], found.scores[kept])]
        places, heads = np.arange(len(kept)), np.diff(groups[kept], prepend=-1) != 0
        ranks[:] = places - np.maximum.accumulate(places * heads)
        kept, ranks = kept[ranks < cap], ranks[ranks < cap]
    starts = np.searchsorted(rows[kept], np.arange(len(found.starts)))
    classes = np.zeros(len(kept), np.int32) if truth.pooled else found.classes[kept]
    scored = Detections(found.images, starts, classes, found.scores[kept], found.ranges[kept])
    return kept, scored, ranks


def _near(
    truth: Truth, scored: Detections, origins: Indices, similarity: Similarity
) -> tuple[Indices, Indices, Floats]:
    """The pairs that reach the lowest threshold: their detections, objects and similarities."""
    spans = np.zeros((truth.class_count, 2), np.int64)
    columns = np.empty((3, len(origins) + 1), np.int64)
    detections = scored.images, scored.starts, scored.classes
    count = _pair_up(*detections, truth.starts, truth.scored_classes, spans, columns)
    places, first, stop = columns[:, :count]
    starts = starts_of(stop - first)
    reached, values = [np.empty(0, np.int64)], [np.empty(0)]
    for part in in_parts(stop - first):
        ious = similarity(Pairs(origins[places[part]], first[part], stop[part]))
        near = np.flatnonzero(ious >= IOU_THRESHOLDS[0])
        reached.append(near + starts[part.start])
        values.append(ious[near])
    pairs = np.concatenate(reached)
    owners = np.searchsorted(starts, pairs, "right") - 1
    return places[owners], first[owners] + pairs - starts[owners], np.concatenate(values)


@in_place
def _pair_up(
    images: Indices,
    starts: Indices,
    classes: Ints,
    object_starts: Indices,
    object_classes: Ints,
    spans: Indices,
    columns: Indices,
) -> int:
    """List the detections that have objects of their class, each with the span of those."""
    count = 0
    for row in range(len(images)):
        objects = range(object_starts[images[row]], object_starts[images[row] + 1])
        for target in objects:
            label = object_classes[target]
            spans[label, 0] = spans[label, 0] if spans[label, 1] else target
            spans[label, 1] = target + 1
        for place in range(starts[row], starts[row + 1]):
            first, stop = spans[classes[place], 0], spans[classes[place], 1]
            columns[0, count], columns[1, count], columns[2, count] = place, first, stop
            count += stop > 0
        for target in objects:
            spans[object_classes[target], 1] = 0
    return count


@in_place
def _assign(
    places: Indices,
    targets: Indices,
    ious: Floats,
    ranges: Bytes,
    object_ranges: Bytes,
    crowd: Flags,
    taken: Outcomes,
    hits: Outcomes,
    ignored: Outcomes,
    useful: Flags,
    won_pairs: Indices,
) -> None:
    """Settle all thresholds at once, as bits: the best free object that counts, else any.

    A detection's pairs lie together, and its outcome is written at the first of them.
    """
    stop = 0
    while stop < len(places):
        first = stop
        while stop < len(places) and places[stop] == places[first]:
            target, iou, pair = targets[stop], ious[stop], stop
            while pair > first and ious[pair - 1] <= iou:  # the later object wins a tie
                targets[pair], ious[pair] = targets[pair - 1], ious[pair - 1]
                pair -= 1
            targets[pair], ious[pair] = target, iou
            stop += 1
        for area in range(_RANGES):
            unmatched = (1 << len(IOU_THRESHOLDS)) - 1
            hit = excused = 0
            for counts in range(1, -1, -1):
                for pair in range(first, stop):
                    target = targets[pair]
                    if object_ranges[target] >> area & 1 == counts:
                        reach = 0
                        for level in range(len(IOU_THRESHOLDS)):
                            reach |= (ious[pair] >= IOU_THRESHOLDS[level]) << level
                        won = reach & unmatched & ~int64(taken[target, area])
                        unmatched ^= won
                        hit |= won * counts
                        excused |= won * (1 - counts)
                        if area == 0 and won & 1:
                            won_pairs[first] = pair
                        if not crowd[target]:
                            taken[target, area] |= won
            useful[first] |= hit | excused != 0
            hits[first, area] = hit
            ignored[first, area] = excused | (0 if ranges[first] >> area & 1 else unmatched)


@in_place
def _rank(
    places: Indices, rows: Indices, starts: Indices, classes: Ints, scores: Floats, ranks: Ints
) -> None:
    """Count the detections that are ahead of each of `places`. Rows are short."""
    for i in range(len(places)):
        place, rank = places[i], 0
        label, score = classes[place], scores[place]
        for other in range(np.uint64(starts[rows[i]]), np.uint64(place)):
            rank += (classes[other] == label) & (scores[other] >= score)
        for other in range(np.uint64(place + 1), np.uint64(starts[rows[i] + 1])):
            rank += (classes[other] == label) & (scores[other] > score)
        ranks[place] = rank
