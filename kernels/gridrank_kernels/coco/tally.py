"""Join matched batches into the one order that every subset is scored in."""

from collections.abc import Sequence

import numpy as np

from gridrank_kernels import Indices
from gridrank_kernels.coco.columns import Ints, Tally, Truth, spans, starts_of
from gridrank_kernels.coco.matching import Matches
from gridrank_kernels.coco.ordering import by_group_and_score


def tally(truth: Truth, batches: Sequence[Matches]) -> Tally:
    """There is at least one batch, and no image is in two. Their order leaves no trace."""
    found = Matches._make(map(np.concatenate, zip(*batches, strict=True)))
    image_count = len(truth.starts) - 1
    class_count = 1 if truth.pooled else truth.class_count
    by_image, detection_counts = _by_image(found.images, image_count)
    classes = found.classes[by_image].astype(np.int64)
    order = by_image[by_group_and_score(classes, found.scores[by_image])]
    class_starts = starts_of(np.bincount(classes, minlength=class_count))

    matched = found.matched[order]
    places = np.flatnonzero(matched)
    matches, misses = order[places], order[~matched]
    match_starts = np.searchsorted(places, class_starts)
    outcomes = np.cumsum(found.matched, dtype=np.int32)[matches] - 1

    object_classes = np.zeros_like(truth.classes) if truth.pooled else truth.classes
    objects = np.argsort(object_classes, kind="stable")
    object_images = np.repeat(np.arange(image_count, dtype=np.int32), np.diff(truth.starts))
    return Tally(
        match_starts=match_starts,
        match_images=found.images[matches],
        match_ranks=found.ranks[matches],
        hits=found.hits.take(outcomes, axis=0),
        ignored=found.ignored.take(outcomes, axis=0),
        misses_before=places - np.arange(len(places)),
        miss_starts=class_starts - match_starts,
        miss_images=found.images[misses],
        miss_ranks=found.ranks[misses],
        miss_ranges=found.ranges[misses],
        object_starts=starts_of(np.bincount(object_classes, minlength=class_count)),
        object_images=object_images[objects],
        object_ranges=truth.ranges[objects],
        detection_counts=detection_counts,
    )


def _by_image(images: Ints, image_count: int) -> tuple[Indices, Indices]:
    """The stable order by image, and each image's count. An image's detections lie together."""
    heads = np.flatnonzero(np.diff(images, prepend=np.int32(-1)) != 0)
    first, counts = np.zeros((2, image_count), np.int64)
    first[images[heads]] = heads
    counts[images[heads]] = np.diff(heads, append=len(images))
    return spans(first, counts), counts
