"""Match a frame's predicted segments to its true ones."""

import numpy as np

from gridrank_kernels import Floats, Indices
from gridrank_kernels.jit import helper, jit
from gridrank_kernels.panoptic.segments import VOID, Flags, Ints, Matches, Segments


def match(truth: Segments, is_crowd: Flags, predicted: Segments) -> Matches:
    """Every predicted pixel must be of a segment, or void."""
    if truth.runs.lengths.sum() != predicted.runs.lengths.sum():
        raise ValueError("the truth and the prediction must have the same number of pixels")
    true, said, pixels = _overlaps(
        *truth.runs, len(truth.classes), *predicted.runs, len(predicted.classes)
    )
    sides = truth.classes, truth.areas, is_crowd, predicted.classes, predicted.areas
    return Matches(*_judge(true, said, pixels, *sides))


@jit
def _overlaps(
    true: Ints, true_lengths: Ints, true_count: int, said: Ints, said_lengths: Ints, said_count: int
) -> tuple[Indices, Indices, Indices]:
    """Each pair of a true and a predicted value that share pixels, and how many they share.

    The pieces of each true segment are chained, since a table of all pairs may be huge.
    """
    most = len(true) + len(said)
    last = np.full(true_count + 2, -1)
    earlier, others = np.empty(most, np.int64), np.empty(most, np.int64)
    sizes = np.empty(most, np.int64)
    pieces, other, left = 0, -1, 0
    for run in range(len(true)):
        wanted = true_lengths[run]
        while wanted:
            if left == 0:
                other += 1
                left = said_lengths[other]
            size = min(wanted, left)
            earlier[pieces], others[pieces], sizes[pieces] = last[true[run]], said[other], size
            last[true[run]] = pieces
            pieces, wanted, left = pieces + 1, wanted - size, left - size

    ours, theirs = np.empty(pieces, np.int64), np.empty(pieces, np.int64)
    pixels = np.empty(pieces, np.int64)
    places, pairs = np.full(said_count + 1, -1), 0
    for value in range(len(last)):
        first, piece = pairs, last[value]
        while piece >= 0:
            if places[others[piece]] < first:
                places[others[piece]] = pairs
                ours[pairs], theirs[pairs], pixels[pairs] = value, others[piece], 0
                pairs += 1
            pixels[places[others[piece]]] += sizes[piece]
            piece = earlier[piece]
    return ours[:pairs], theirs[:pairs], pixels[:pairs]


@jit
def _judge(
    true_values: Indices,
    said_values: Indices,
    pixels: Indices,
    true_classes: Indices,
    true_areas: Floats,
    is_crowd: Flags,
    said_classes: Indices,
    said_areas: Floats,
) -> tuple[Indices, Indices, Floats, Flags, Flags, Flags]:
    """The fields of `Matches`. The pairs are sorted by true value, so void is first."""
    trues, saids = np.empty(len(pixels), np.int64), np.empty(len(pixels), np.int64)
    ious, is_match, found = np.empty(len(pixels)), np.empty(len(pixels), np.bool_), 0
    on_void, on_crowd = np.zeros(len(said_classes)), np.zeros(len(said_classes))
    is_missed, is_false = ~is_crowd, np.ones(len(said_classes), np.bool_)
    for pair in range(len(pixels)):
        true, said, shared = true_values[pair] - 1, said_values[pair] - 1, pixels[pair]
        if said_values[pair] == VOID or true == len(true_classes):
            continue
        if true_values[pair] == VOID:
            on_void[said] = shared
        elif is_crowd[true]:
            # Of a class's crowds, panopticapi heeds only the last in the list.
            if true_classes[true] == said_classes[said] and _is_last(true, true_classes, is_crowd):
                on_crowd[said] = shared
        else:
            iou = shared / (true_areas[true] + said_areas[said] - shared - on_void[said])
            if not 0.5 < iou < np.inf:  # only a wrongly stated area gives no union
                continue
            trues[found], saids[found], ious[found] = true, said, iou
            is_match[found] = true_classes[true] == said_classes[said]
            if is_match[found]:
                is_missed[true] = is_false[said] = False
            found += 1
    for said in range(len(said_classes)):
        is_false[said] &= 2 * (on_void[said] + on_crowd[said]) <= said_areas[said]
    return trues[:found], saids[:found], ious[:found], is_match[:found], is_missed, is_false


@helper
def _is_last(crowd: int, classes: Indices, is_crowd: Flags) -> bool:
    is_last = True
    for later in range(crowd + 1, len(classes)):
        is_last &= not (is_crowd[later] and classes[later] == classes[crowd])
    return is_last
