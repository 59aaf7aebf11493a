"""Random test sets and models for `error_bars.py`, scored by the real kernels.

A test set is built from a generator and its size. `model(rng, skill)` returns a model's headline
on any subsets. `skill` has one value per sample: 0 is ordinary, and higher is better.
Its `METRIC` describes the headline, unless it is among `TASKS`.
"""

from functools import partial

import numpy as np

from gridrank.metric import Metric
from gridrank_kernels import classification, depth, semantic
from gridrank_kernels.coco import boxes, columns, matching, metrics, protocol, tally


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


TASKS = {
    "AP": Detection,
    "mIoU": Segmentation,
    "accuracy 0.75": partial(Classification, margin=1.0),
    "accuracy 0.97": partial(Classification, margin=2.85),
}
"""Those whose headline is a share, of which more is better."""
EVERY_TASK = TASKS | {"abs_rel": Depth}
