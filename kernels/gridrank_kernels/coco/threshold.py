"""Precision, recall and F1 at one score threshold, counted from the matches at an IoU of 0.5."""

import math
from collections.abc import Iterable

import numpy as np

from gridrank_kernels import Floats, Indices
from gridrank_kernels.coco.columns import Flags, Truth
from gridrank_kernels.coco.verdicts import HIT, IGNORED, Verdicts
from gridrank_kernels.subsets import ratio


def kept_at(verdicts: Verdicts, threshold: float) -> Verdicts:
    return verdicts.only((verdicts.scores >= threshold) & (verdicts.kinds != IGNORED))


def image_counts(truth: Truth, kept: Verdicts) -> Indices:
    """Each image's hits, detections and objects, with shape (images, 3)."""
    columns = kept.images[kept.kinds == HIT], kept.images, truth.images[truth.required]
    return np.stack([np.bincount(c, minlength=len(truth.starts) - 1) for c in columns], axis=1)


def rates(counts: Floats | Indices) -> dict[str, Floats]:
    """From `image_counts` or sums of them. All classes are counted together."""
    hits, detections, objects = counts.T
    return {
        "precision": ratio(hits, detections),
        "recall": ratio(hits, objects),
        "f1": ratio(2 * hits, detections + objects),
    }


def best_threshold(parts: Iterable[tuple[Truth, Verdicts, Flags]]) -> float:
    """The highest threshold with the best F1 over some images of each part, in few decimals."""
    scores, hits, objects = [], [], 0
    for truth, verdicts, members in parts:
        counted = members[verdicts.images] & (verdicts.kinds != IGNORED)
        scores.append(verdicts.scores[counted])
        hits.append(verdicts.scores[counted & (verdicts.kinds == HIT)])
        objects += int(np.count_nonzero(truth.required & members[truth.images]))
    every, right = np.sort(np.concatenate(scores)), np.sort(np.concatenate(hits))
    if not len(right):
        return _shortest(-math.inf, every[0]) if len(every) else 0.0
    # F1 peaks at a hit. Searching by value keeps or drops tied scores together.
    candidates = np.unique(right)[::-1]
    dropped = np.searchsorted(every, candidates)
    f1 = (len(right) - np.searchsorted(right, candidates)) / (len(every) - dropped + objects)
    best = f1.argmax()
    return _shortest(every[dropped[best] - 1] if dropped[best] else -math.inf, candidates[best])


def _shortest(dropped: float, kept: float) -> float:
    """A number that a user can type, above the one score and not above the other."""
    for decimals in range(2, 16):
        nearest = round(float(kept), decimals)
        below = nearest if nearest <= kept else round(nearest - 10.0**-decimals, decimals)
        if dropped < below <= kept:
            return below
    return float(kept)
