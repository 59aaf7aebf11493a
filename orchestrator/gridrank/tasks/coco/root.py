"""Find out whether a model whose labels are positions counts Roboflow's root category.

Detectron2 does, and Ultralytics does not. The root has no objects, so a model that counts it does
not learn the first position, and a model that does not count it lacks the last.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from gridrank.errors import PredictionSchemaError
from gridrank.tasks.coco import arrays, class_order
from gridrank.tasks.coco.ground_truth import GroundTruth
from gridrank.tasks.coco.rows import Rows
from gridrank.tasks.family import RowError
from gridrank_kernels import Indices
from gridrank_kernels.coco.columns import Similarity

_MOST_PAIRS = 12
_ENOUGH_HITS = 6


class RootEvidence:
    """Watches detections whose labels were read as if the model counted the root."""

    def __init__(
        self, truth: GroundTruth, first: int, compare: Callable[[Indices, Rows], Similarity]
    ) -> None:
        """`first` is the label of the first position."""
        self._truth, self._first, self._compare = truth, first, compare
        self._labels: set[int] = set()
        self._hits = {True: 0, False: 0}
        """With and without the root, the best detections that lie on an object of their class."""

    def watch(self, samples: Indices, rows: Rows) -> None:
        truth, ids = self._truth, self._truth.category_ids
        self._labels.update(np.unique(rows.labels).tolist())
        if ids[-1] in self._labels or not len(rows.labels):
            return
        pairs = class_order.leading_pairs(samples, rows, truth, images=len(truth.ids))
        without = replace(rows, labels=ids[arrays.lookup(rows.labels, ids) + 1])
        with suppress(RowError):  # a malformed mask is named when it is scored
            similarity = self._compare(samples, rows)
            for counted, read in ((True, rows), (False, without)):
                seen = class_order.confusion(pairs, similarity, read, truth)
                self._hits[counted] += sum(
                    seen[label, true] for label, true in seen if label == true
                )

    def is_counted(self, is_whole: bool) -> bool | None:
        """None if it is open. `is_whole` says that all the model's detections were watched."""
        root, last = self._truth.category_ids[[0, -1]].tolist()
        if last in self._labels:
            return True
        clear = next((way for way, n in self._hits.items() if n > 3 * self._hits[not way]), None)
        are_many = max(self._hits.values()) >= _ENOUGH_HITS
        if root in self._labels:  # which may be a stray one of a low score
            return None if clear and are_many else False
        return clear if are_many or is_whole else None

    def verdict(self, source: object, is_whole: bool) -> bool:
        """Refuse what is open. Without detections, either reading will do."""
        if (counted := self.is_counted(is_whole)) is not None or not self._labels:
            return counted is not False
        truth = self._truth
        fix = "Give its class names by label in predicted_classes, in place of category_map."
        if len(truth.class_ids) <= _MOST_PAIRS:
            does, does_not = (
                dict(enumerate(ids.tolist(), self._first))
                for ids in (truth.category_ids, truth.class_ids)
            )
            fix = f"Declare category_map: {does} if it does, and {does_not} if it does not."
        raise PredictionSchemaError(
            f"{source}: the detections do not show whether the model counts the root category "
            f"{truth.categories[int(truth.category_ids[0])]!r} of {truth.path} as a class. {fix}"
        )
