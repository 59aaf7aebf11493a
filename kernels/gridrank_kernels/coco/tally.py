"""Join matched batches into the one order that every subset is scored in."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gridrank_kernels import Floats, Indices
from gridrank_kernels.coco.columns import CocoTally, Ints, Outcomes, Truth, starts_of
from gridrank_kernels.coco.matching import Matches
from gridrank_kernels.coco.ordering import by_group_and_score
from gridrank_kernels.coco.threshold import image_counts, kept_at
from gridrank_kernels.coco.verdicts import hits_and_ignored, joined
from gridrank_kernels.jit import helper, in_place, int64

_BUCKETS_PER_MATCH = 4


class _Ladder(NamedTuple):
    """The matches in order, with buckets of equal width in score that shorten a search."""

    starts: Indices
    scores: Floats
    ties: Indices
    tops: Floats
    scales: Floats
    bucket_starts: Indices
    buckets: Ints
    """The first match in each bucket or after it."""


def tally(truth: Truth, batches: Sequence[Matches], threshold: float | None = None) -> CocoTally:
    """Join batches, in any order. There is at least one, and no image is in two."""
    image_count = len(truth.starts) - 1
    class_count = 1 if truth.pooled else truth.class_count
    matches = map(np.concatenate, zip(*map(_matched, batches), strict=True))
    classes, scores, ties, ranks, hits, ignored = matches
    order = np.argsort(ties)
    order = order[by_group_and_score(classes[order].astype(np.int64), scores[order])]
    starts = starts_of(np.bincount(classes, minlength=class_count))
    ladder = _ladder(starts, scores[order], ties[order])

    offsets = starts_of(np.array([len(batch.ranks) for batch in batches]))
    slots = np.empty(offsets[-1], np.int32)
    ranges = np.concatenate([batch.scored.ranges for batch in batches])
    first, counts = np.zeros((2, image_count), np.int64)
    for offset, (kept, _, places, *_) in zip(offsets, batches, strict=False):
        batch_scores = np.array(kept.scores)
        _slots(kept.images, kept.starts, kept.classes, batch_scores, ladder, slots[offset:])
        ranges[offset + places] = 0
        first[kept.images], counts[kept.images] = offset + kept.starts[:-1], np.diff(kept.starts)

    object_classes = truth.scored_classes
    objects = np.argsort(object_classes.astype(np.min_scalar_type(class_count)), kind="stable")
    return CocoTally(
        match_starts=starts,
        match_images=(ladder.ties >> 32).astype(np.int32),
        match_ranks=ranks[order],
        hits=hits.take(order, axis=0),
        ignored=ignored.take(order, axis=0),
        detection_firsts=first,
        detection_counts=counts,
        slots=slots,
        ranks=np.concatenate([batch.ranks for batch in batches]),
        miss_ranges=ranges,
        object_starts=starts_of(np.bincount(object_classes, minlength=class_count)),
        object_images=truth.images[objects],
        object_ranges=truth.ranges[objects],
        at_threshold=None if threshold is None else _counts_at(truth, batches, threshold),
    )


def _counts_at(truth: Truth, batches: Sequence[Matches], threshold: float) -> Indices:
    return image_counts(truth, joined([kept_at(hits_and_ignored(b), threshold) for b in batches]))


def _matched(batch: Matches) -> tuple[Ints, Floats, Indices, Ints, Outcomes, Outcomes]:
    """A batch's matches. Equal scores go by the third column: the image, then the place."""
    kept, places = batch.scored, batch.places
    images = kept.images[np.searchsorted(kept.starts, places, "right") - 1]
    outcomes = batch.ranks[places], batch.hits, batch.ignored
    return kept.classes[places], kept.scores[places], images << 32 | places, *outcomes


def _ladder(starts: Indices, scores: Floats, ties: Indices) -> _Ladder:
    bucket_starts = starts_of(np.diff(starts) * _BUCKETS_PER_MATCH + 2)
    tops, scales = np.zeros((2, len(starts) - 1))
    buckets = np.empty(bucket_starts[-1], np.int32)
    ladder = _Ladder(starts, scores, ties, tops, scales, bucket_starts, buckets)
    _fill_buckets(ladder)
    return ladder


@helper
def _bucket(ladder: _Ladder, label: int, score: float) -> int:
    """Never lower for a lower score. Scores are halved so that no difference overflows."""
    first, last = ladder.bucket_starts[label], ladder.bucket_starts[label + 1] - 2
    distance = (ladder.tops[label] - score / 2) * ladder.scales[label]
    return int(first + int(min(max(distance, 0.0), last - first)))


@in_place
def _fill_buckets(ladder: _Ladder) -> None:
    for label in range(len(ladder.tops)):
        first, stop = ladder.starts[label], ladder.starts[label + 1]
        if stop > first:
            ladder.tops[label] = ladder.scores[first] / 2
            width = max(ladder.tops[label] - ladder.scores[stop - 1] / 2, 1e-200)
            ladder.scales[label] = (stop - first - 0.5) * _BUCKETS_PER_MATCH / width
        for bucket in range(ladder.bucket_starts[label], ladder.bucket_starts[label + 1]):
            while first < stop and _bucket(ladder, label, ladder.scores[first]) < bucket:
                first += 1
            ladder.buckets[bucket] = first


@in_place
def _slots(
    images: Indices, starts: Indices, classes: Ints, scores: Floats, ladder: _Ladder, slots: Ints
) -> None:
    for row in range(len(images)):
        for place in range(starts[row], starts[row + 1]):
            slots[place] = _bucket(ladder, classes[place], scores[place])
        # In a loop of its own, a mispredicted search does not hold up the arithmetic above.
        for place in range(starts[row], starts[row + 1]):
            bucket, score, tie = np.uint32(slots[place]), scores[place], images[row] << 32 | place
            low, high = int64(ladder.buckets[bucket]), int64(ladder.buckets[bucket + 1])
            while low < high:
                middle = (low + high) >> 1
                other = ladder.scores[middle]
                ahead = (other > score) | ((other == score) & (ladder.ties[middle] < tie))
                low, high = (middle + 1, high) if ahead else (low, middle)
            slots[place] = low + classes[place]
