"""PQ, SQ and RQ, pooled over a subset's frames and then averaged over the classes."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gridrank_kernels import Floats, Indices, Subsets
from gridrank_kernels.jit import in_place
from gridrank_kernels.panoptic.segments import Flags, Outcomes
from gridrank_kernels.subsets import blocks, mean_of_defined, ratio


class PanopticTally(NamedTuple):
    """All frames' `Outcomes`, one after another. A sample's are from its start to the next."""

    starts: Indices
    classes: Indices
    ious: Floats
    is_thing: Flags
    """For each class."""


def tally(frames: Mapping[int, Outcomes], sample_count: int, is_thing: Flags) -> PanopticTally:
    """`frames` are by sample, and may omit some."""
    nothing = Outcomes(np.empty(0, np.int64), np.empty(0))
    classes, ious = zip(
        nothing, *(frames.get(n, nothing) for n in range(sample_count)), strict=True
    )
    starts = np.cumsum(list(map(len, classes)), dtype=np.int64)
    return PanopticTally(starts, np.concatenate(classes), np.concatenate(ious), is_thing)


def metrics(tally: PanopticTally, subsets: Subsets, keys: Sequence[str]) -> dict[str, Floats]:
    """A key is `pq`, `sq` or `rq`, alone or with `_things` or `_stuff`."""
    groups = {"": np.ones_like(tally.is_thing), "things": tally.is_thing, "stuff": ~tally.is_thing}
    scores = {key: np.empty(len(subsets)) for key in keys}
    for block in blocks(len(subsets), 3 * len(tally.is_thing)):
        sums = _sums(tally, subsets[block])
        for key in keys:
            quality, _, group = key.partition("_")
            scores[key][block] = mean_of_defined(_quality(quality, *sums)[:, groups[group]])
    return scores


def class_pq(tally: PanopticTally, subsets: Subsets) -> Floats:
    """Shape (subsets, classes). NaN for a class without a segment that counts."""
    return _quality("pq", *_sums(tally, subsets))


def _quality(name: str, ious: Floats, matched: Floats, segments: Floats) -> Floats:
    if name == "sq":  # 0 for a class without a match
        return np.where(segments > 0, ious / np.maximum(matched, 1), np.nan)
    # A missed or false segment weighs half as much as a match.
    return ratio(ious if name == "pq" else matched, (matched + segments) / 2)


def _sums(tally: PanopticTally, subsets: Subsets) -> Floats:
    """The IoUs, the matches and all outcomes, with shape (3, subsets, classes)."""
    if subsets.shape[1:] != (len(tally.starts) - 1,):
        raise ValueError(f"subsets must have the shape (subsets, {len(tally.starts) - 1})")
    sums = np.zeros((len(subsets), len(tally.is_thing), 3))
    _add(tally.starts, tally.classes, tally.ious, np.array(subsets, np.bool_, order="C"), sums)
    return sums.transpose(2, 0, 1)


@in_place
def _add(starts: Indices, classes: Indices, ious: Floats, subsets: Subsets, sums: Floats) -> None:
    for row in range(len(subsets)):
        for sample in range(subsets.shape[1]):
            if subsets[row, sample]:
                for outcome in range(starts[sample], starts[sample + 1]):
                    sums[row, classes[outcome], 0] += ious[outcome]
                    sums[row, classes[outcome], 1] += ious[outcome] > 0
                    sums[row, classes[outcome], 2] += 1
