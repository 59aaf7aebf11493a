"""How high the best beam stands in a ranked list of beams."""

from collections.abc import Sequence

import numpy as np

from gridrank_kernels import Floats, Indices, Subsets
from gridrank_kernels.subsets import Tally, means

_CUTOFFS = {"top1_accuracy": 1, "top3_accuracy": 3, "top5_accuracy": 5}


def tally(best: Indices, ranked: Indices, lengths: Indices) -> Tally:
    """`ranked` joins the samples' lists of distinct beams, each `lengths` long, best first."""
    hits = np.flatnonzero(ranked == np.repeat(best, lengths))
    ends = np.cumsum(lengths)
    samples = np.searchsorted(ends, hits, side="right")
    rank = np.full(len(best), np.inf)
    rank[samples] = hits - (ends - lengths)[samples] + 1
    return {"rank": rank}


def metrics(tally: Tally, subsets: Subsets, keys: Sequence[str]) -> dict[str, Floats]:
    """A best beam that is not listed is a miss, with reciprocal rank 0."""
    rank = tally["rank"]
    with np.errstate(divide="ignore"):  # a sample that was never tallied has rank 0
        values = {key: rank <= _CUTOFFS[key] if key in _CUTOFFS else 1 / rank for key in keys}
    return {key: means(values[key], subsets) for key in keys}
