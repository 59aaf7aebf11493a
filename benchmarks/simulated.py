"""Random test sets and models for `error_bars.py`, scored by the real kernels.

A test set is built from a generator and its size. `model(rng, skill)` returns a model's headline
on any subsets. `skill` has one value per sample: 0 is ordinary, and higher is better.
Its `METRIC` describes the headline, unless that is a share of which more is better.
"""

from functools import partial

import numpy as np

from gridrank.metric import Metric
from gridrank_kernels import classification, depth, semantic
from gridrank_kernels.coco import boxes, columns, matching, metrics, protocol, tally
from gridrank_kernels.panoptic import metrics as quality
from gridrank_kernels.panoptic.matching import match as match_segments
from gridrank_kernels.panoptic.segments import Outcomes, Runs, Segments


class Detection:
    """AP on scenes like COCO's: 80 classes with a long tail, and 7 objects to an image."""

    CLASSES, CLUTTER = 80, 15
    PRIOR = 1 / np.arange(1, CLASSES + 1) / (1 / np.arange(1, CLASSES + 1)).sum()
    HEADLINE = protocol.detection_rows([1, 10, 100], 100)[:1]

    def __init__(self, rng, size):
        counts = rng.geometric(1 / 7.4, size).clip(max=40)
        self.images = np.repeat(np.arange(size), counts)
        classes = rng.choice(self.CLASSES, len(self.images), p=self.PRIOR)
        self.classes = classes[np.lexsort((classes, self.images))].astype(np.int32)
        self.boxes = self._boxes(rng, len(classes))
        self.truth = columns.Truth(
            columns.starts_of(counts),
            self.classes,
            columns.area_ranges(self.boxes[:, 2:].prod(axis=1)),
            np.zeros(len(classes), bool),
            self.CLASSES,
            False,
        )

    def model(self, rng, skill):
        """A good and a loose guess at each object, and low-scoring clutter."""
        objects, clutter = len(self.images), len(skill) * self.CLUTTER
        reach = 0.09 * np.exp(-0.3 * skill[self.images, None]) * np.tile(self.boxes[:, 2:], 2)
        guesses = [self.boxes + times * reach * rng.normal(size=(objects, 4)) for times in (1, 2)]
        images = np.r_[self.images, self.images, np.repeat(np.arange(len(skill)), self.CLUTTER)]
        order = np.argsort(images, kind="stable")
        found = np.vstack([*guesses, self._boxes(rng, clutter)])[order]
        found[:, 2:] = found[:, 2:].clip(min=1)
        classes = np.r_[self.classes, self.classes, rng.choice(self.CLASSES, clutter, p=self.PRIOR)]
        scores = np.r_[rng.beta(4, 2, objects), rng.beta(1.5, 5, objects), rng.beta(1, 12, clutter)]
        detections = columns.Detections(
            np.arange(len(skill)),
            columns.starts_of(np.bincount(images)),
            classes[order].astype(np.int32),
            scores[order],
            columns.area_ranges(found[:, 2:].prod(axis=1)),
        )
        overlap = partial(boxes.box_iou, found, self.boxes, self.truth.crowd)
        kept = tally.tally(self.truth, [matching.match(self.truth, detections, overlap, 100)])
        return lambda subsets: metrics.metrics(kept, subsets, self.HEADLINE)[0]

    @staticmethod
    def _boxes(rng, count):
        sides = np.exp(rng.normal(4, 1, (count, 1)) + rng.normal(0, 0.3, (count, 2))).clip(4, 420)
        return np.c_[rng.random((count, 2)) * ((640, 480) - sides), sides]


class Segmentation:
    """mIoU on street scenes: 19 classes, from one in every frame to one in 50."""

    CLASSES = 19
    PRESENCE = np.geomspace(1, 0.02, CLASSES)
    PIXELS = np.geomspace(200_000, 4000, CLASSES)
    EASE = np.linspace(3.5, 0.5, CLASSES)

    def __init__(self, rng, size):
        present = rng.random((size, self.CLASSES)) < self.PRESENCE
        self.labelled = np.ceil(present * self.PIXELS * rng.lognormal(0, 1, present.shape))
        self.ease = self.EASE + rng.normal(0, 0.7, present.shape)

    def model(self, rng, skill):
        """A region's missed pixels go to one class, most often a common one."""
        logits = self.ease + skill[:, None] + rng.normal(0, 0.7, self.ease.shape)
        correct = np.floor(self.labelled / (1 + np.exp(-logits)))
        likely = self.PRESENCE**2 / (self.PRESENCE**2).sum()
        mistaken = rng.choice(self.CLASSES, correct.shape, p=likely)
        mistaken = (mistaken + (mistaken == np.arange(self.CLASSES))) % self.CLASSES
        predicted = correct.copy()
        np.add.at(predicted, (np.arange(len(skill))[:, None], mistaken), self.labelled - correct)
        kept = {"labels": np.stack([correct, self.labelled, predicted], axis=1).astype(np.int64)}
        everything = np.ones(self.CLASSES, bool)
        return lambda subsets: semantic.metrics(kept, subsets, ["mIoU"], everything)["mIoU"]


class Classification:
    """Accuracy on two classes. `margin` is how far an ordinary sample is from the boundary."""

    def __init__(self, rng, size, margin):
        self.margins = margin + rng.normal(size=size)

    def model(self, rng, skill):
        first = 1 / (1 + np.exp(-(self.margins + skill + rng.normal(size=len(skill)))))
        probabilities = np.c_[first, 1 - first].astype(np.float32)
        kept = classification.tally(np.zeros(len(skill), np.int64), probabilities)
        return lambda subsets: classification.metrics(kept, subsets, ["accuracy"])["accuracy"]


class Depth:
    """abs_rel near 0.11. The images' errors are lognormal, with a skew of 1.7 and a long tail.

    One image in 50 has no valid pixel.
    """

    METRIC = Metric("abs_rel", "min")

    def __init__(self, rng, size):
        self.hardness = rng.normal(0, 0.4, size)
        self.pixels = (rng.random(size) > 0.02).astype(np.int64)

    def model(self, rng, skill):
        errors = 0.1 * np.exp(self.hardness - 0.4 * skill + rng.normal(0, 0.2, len(skill)))
        kept = {"pixels": self.pixels, "abs_rel": errors}
        return lambda subsets: depth.metrics(kept, subsets, ["abs_rel"])["abs_rel"]


class Panoptic:
    """PQ near 0.5 on street scenes: 8 things and 11 kinds of stuff, from common to 1 frame in 30.

    The whole test set is one strip of pixels, which the kernel matches in one go.
    """

    IS_THING = np.arange(19) >= 11
    PER_FRAME = np.r_[np.geomspace(1, 0.1, 11), np.geomspace(6, 0.03, 8)]
    EASE = np.r_[np.linspace(2.5, 0.3, 11), np.linspace(1.2, 0.3, 8)]
    PIXELS = 1000

    def __init__(self, rng, size):
        stuff = rng.random((size, 19)) < self.PER_FRAME
        things = rng.poisson(self.PER_FRAME * rng.gamma(2, 0.5, (size, 1)))
        counts = np.where(self.IS_THING, things, stuff)
        self.frames, self.classes = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), 19)
        self.ease = self.EASE[self.classes] + rng.normal(0, 0.8, len(self.classes))

    def model(self, rng, skill):
        """Each segment is found in part. A third of the rests become false segments."""
        count = len(self.classes)
        logits = self.ease + skill[self.frames] + rng.normal(0, 0.7, count)
        found = np.ceil((self.PIXELS - 1) / (1 + np.exp(-logits)))
        guesses = rng.choice(19, (count, 2), p=self.PER_FRAME / self.PER_FRAME.sum())
        guesses[:, 0] = np.where(rng.random(count) < 0.03, guesses[:, 0], self.classes)
        is_said = np.c_[np.ones(count, bool), (found < 800) & (rng.random(count) < 1 / 3)].ravel()
        truth = self._strip(np.full(count, self.PIXELS), np.ones(count, bool), self.classes)
        predicted = self._strip(np.c_[found, self.PIXELS - found].ravel(), is_said, guesses.ravel())
        matches = match_segments(truth, np.zeros(count, bool), predicted)
        classes, ious = Outcomes.of(truth, predicted, matches)
        owners = np.r_[
            self.frames[matches.true[matches.is_match]],
            self.frames[matches.is_missed],
            np.repeat(self.frames, 2)[is_said][matches.is_false],
        ]
        order, starts = np.argsort(owners), columns.starts_of(np.bincount(owners, None, len(skill)))
        kept = quality.PanopticTally(starts, classes[order], ious[order], self.IS_THING)
        return lambda subsets: quality.metrics(kept, subsets, ["pq"])["pq"]

    @staticmethod
    def _strip(lengths, is_segment, classes):
        runs = Runs((is_segment.cumsum() * is_segment).astype(np.int32), lengths.astype(np.int32))
        return Segments(runs, classes[is_segment], lengths[is_segment].astype(float))


TASKS = {
    "AP": Detection,
    "mIoU": Segmentation,
    "accuracy 0.75": partial(Classification, margin=1.0),
    "accuracy 0.97": partial(Classification, margin=2.85),
}
"""Those whose headline is a share, of which more is better."""
EVERY_TASK = TASKS | {"PQ": Panoptic, "abs_rel": Depth}
