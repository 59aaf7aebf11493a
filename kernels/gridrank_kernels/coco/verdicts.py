"""Say of each detection whether it is right at an IoU of 0.5, and if not, what its error is.

The types of error are those of TIDE (Bolya et al., 2020). The matches are the scorer's own.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gridrank_kernels import Floats, Indices
from gridrank_kernels.coco.columns import Bytes, Flags, Ints, Pairs, Similarity, Truth
from gridrank_kernels.coco.matching import Matches, in_parts
from gridrank_kernels.coco.protocol import IOU_THRESHOLDS
from gridrank_kernels.jit import in_place

KINDS = ("classification", "localization", "both", "duplicate", "background", "missed")
CLASSIFICATION, LOCALIZATION, BOTH, DUPLICATE, BACKGROUND, MISSED, HIT, IGNORED = range(8)
"""`MISSED` is said of an object, and the others of a detection."""

_MATCH = float(IOU_THRESHOLDS[0])
_NEAR = 0.1
"""A detection that overlaps every object less than this is on the background."""


class Verdicts(NamedTuple):
    """The detections that count, image by image, in the order that breaks ties of score."""

    places: Indices
    """Where each stood among its batch's detections."""
    images: Indices
    classes: Ints
    scores: Floats
    kinds: Bytes
    targets: Indices
    """The object that it found, or that its error is about. -1 for none."""
    overlaps: Floats
    """For a hit, its IoU."""

    def only(self, kept: Flags | Indices) -> "Verdicts":
        rows = np.flatnonzero(kept) if kept.dtype == np.bool_ else kept  # once for all columns
        return Verdicts._make(column.take(rows) for column in self)


def hits_and_ignored(matches: Matches) -> Verdicts:
    """The verdicts without the types of error: every wrong detection is `BACKGROUND`."""
    scored, places = matches.scored, matches.places
    kinds = np.where(scored.ranges & 1, BACKGROUND, IGNORED).astype(np.uint8)
    kinds[places[matches.ignored[:, 0] & 1 == 1]] = IGNORED
    is_hit = matches.hits[:, 0] & 1 == 1
    hits, targets, overlaps = places[is_hit], np.full(len(kinds), -1), np.zeros(len(kinds))
    kinds[hits], targets[hits], overlaps[hits] = HIT, matches.found[is_hit], matches.ious[is_hit]
    images = np.repeat(scored.images, np.diff(scored.starts))
    return Verdicts(
        matches.origins, images, scored.classes, scored.scores, kinds, targets, overlaps
    )


def judge(truth: Truth, matches: Matches, overlap: Similarity) -> Verdicts:
    """Each wrong detection is compared with all objects of its image, whatever their class."""
    verdicts = hits_and_ignored(matches)
    wrong = np.flatnonzero(verdicts.kinds == BACKGROUND)
    images = verdicts.images[wrong]
    first, stop = truth.starts[images], truth.starts[images + 1]
    objects = truth.scored_classes, truth.required
    for part in in_parts(stop - first):
        ious = overlap(Pairs(verdicts.places[wrong[part]], first[part], stop[part], _NEAR))
        classes = verdicts.classes[wrong[part]]
        outcome = verdicts.kinds, verdicts.targets
        _classify(wrong[part], classes, first[part], stop[part], ious, *objects, *outcome)
    return verdicts


def joined(batches: Sequence[Verdicts]) -> Verdicts:
    """In the order of the images. There is at least one batch."""
    whole = Verdicts._make(map(np.concatenate, zip(*batches, strict=True)))
    return whole.only(np.argsort(whole.images, kind="stable"))


@in_place
def _classify(
    wrong: Indices,
    classes: Ints,
    first: Indices,
    stop: Indices,
    ious: Floats,
    object_classes: Ints,
    required: Flags,
    kinds: Bytes,
    targets: Indices,
) -> None:
    pair = 0
    for i in range(len(wrong)):
        own_iou = other_iou = 0.0
        own = other = -1
        for target in range(first[i], stop[i]):
            iou = ious[pair]
            pair += 1
            if iou < _NEAR or not required[target]:
                continue
            if object_classes[target] == classes[i]:
                if iou > own_iou:
                    own_iou, own = iou, target
            elif iou > other_iou:
                other_iou, other = iou, target
        place = wrong[i]
        if _NEAR <= own_iou <= _MATCH:
            kinds[place], targets[place] = LOCALIZATION, own
        elif other_iou >= _MATCH:
            kinds[place], targets[place] = CLASSIFICATION, other
        elif own_iou > _MATCH:  # it did not match, so a better score has taken the object
            kinds[place], targets[place] = DUPLICATE, own
        elif other_iou > _NEAR:
            kinds[place], targets[place] = BOTH, other
