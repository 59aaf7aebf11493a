"""Precision, recall and F1 at one score threshold, counted from the matches at an IoU of 0.5."""

import math
from collections.abc import Iterable
from typing import NamedTuple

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


class Scores(NamedTuple):
    """Those of some images' detections, in ascending order."""

    every: Floats
    hits: Floats
    objects: int

    @classmethod
    def of(cls, parts: Iterable[tuple[Truth, Verdicts, Flags]]) -> "Scores":
        """Each part says which of its images count."""
        scores, hits, objects = [], [], 0
        for truth, verdicts, members in parts:
            counted = members[verdicts.images] & (verdicts.kinds != IGNORED)
            scores.append(verdicts.scores[counted])
            hits.append(verdicts.scores[counted & (verdicts.kinds == HIT)])
            objects += int(np.count_nonzero(truth.required & members[truth.images]))
        return cls(np.sort(np.concatenate(scores)), np.sort(np.concatenate(hits)), objects)

    def f1(self, thresholds: Floats) -> Floats:
        """Searching by value keeps or drops tied scores together."""
        hits, kept = (len(s) - np.searchsorted(s, thresholds) for s in (self.hits, self.every))
        return ratio(2 * hits, kept + self.objects)

    def keeping(self, lowest: float) -> float:
        """A threshold in few decimals that keeps the scores from `lowest` up."""
        dropped = np.searchsorted(self.every, lowest)
        return _shortest(self.every[dropped - 1] if dropped else -math.inf, lowest)


def best_threshold(scores: Scores) -> float:
    """The highest threshold with the best F1."""
    if not len(scores.hits):
        return scores.keeping(scores.every[0]) if len(scores.every) else 0.0
    candidates = np.unique(scores.hits)[::-1]  # F1 peaks at a hit
    return scores.keeping(candidates[scores.f1(candidates).argmax()])


def equivalent_threshold(scores: Scores, reference: Scores, threshold: float) -> float:
    """The one that keeps as large a share of the hits as `threshold` does of the reference's."""
    kept = np.count_nonzero(reference.hits >= threshold)
    if not (kept and len(scores.hits)):
        return threshold
    return scores.keeping(scores.hits[-math.ceil(len(scores.hits) * kept / len(reference.hits))])


def _shortest(dropped: float, kept: float) -> float:
    """A number that a user can type, above the one score and not above the other."""
    for decimals in range(2, 16):
        nearest = round(float(kept), decimals)
        below = nearest if nearest <= kept else round(nearest - 10.0**-decimals, decimals)
        if dropped < below <= kept:
            return below
    return float(kept)
