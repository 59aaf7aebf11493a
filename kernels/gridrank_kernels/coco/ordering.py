"""The one sort that matching and accumulation need."""

import numpy as np
from numpy.typing import NDArray

from gridrank_kernels import Floats, Indices
from gridrank_kernels.jit import jit


def by_group_and_score(groups: Indices, scores: Floats) -> Indices:
    """The order by rising group, then falling score. Ties keep their given order.

    Sorting plain integers is many times faster than a stable sort on two keys. So each item
    becomes one integer of its group, the leading bits of its score, and its position.
    """
    position_bits = len(groups).bit_length()
    score_bits = 63 - position_bits - int(groups.max(initial=0)).bit_length()
    if score_bits < 1:
        return np.lexsort((-scores, groups))
    scores = scores + 0.0  # turns -0 into 0
    keys = _pack(groups, scores.view(np.int64), score_bits, position_bits)
    keys.sort()
    order, unsettled = _unpack(keys, scores, position_bits)
    if len(unsettled):
        items = order[unsettled]
        order[unsettled] = items[np.lexsort((-scores[items], keys[unsettled] >> position_bits))]
    return order


@jit
def _pack(groups: Indices, scores: NDArray[np.int64], score_bits: int, shift: int) -> Indices:
    keys = np.empty(len(groups), np.int64)
    for i in range(len(groups)):
        rising = scores[i] ^ ((scores[i] >> 63) & 0x7FFF_FFFF_FFFF_FFFF)
        falling = (1 << (score_bits - 1)) - 1 - (rising >> (64 - score_bits))
        keys[i] = (groups[i] << score_bits | falling) << shift | i
    return keys


@jit
def _unpack(keys: Indices, scores: Floats, shift: int) -> tuple[Indices, Indices]:
    """The order, and the places in it where the bits left out of a score would have mattered."""
    order = np.empty(len(keys), np.int64)
    unsettled = np.empty(len(keys), np.int64)
    for i in range(len(keys)):
        order[i] = keys[i] & ((1 << shift) - 1)
    count = start = 0
    wrong = False
    for i in range(1, len(keys) + 1):
        if i < len(keys) and keys[i] >> shift == keys[start] >> shift:
            wrong |= scores[order[i]] > scores[order[i - 1]]
            continue
        if wrong:
            for place in range(start, i):
                unsettled[count] = place
                count += 1
        start, wrong = i, False
    return order, unsettled[:count]
