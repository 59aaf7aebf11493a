"""A row's diagnosis on some samples of one view, in the positions of the whole suite."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridrank.errors import without_warnings
from gridrank.explanations.row import StoredRow
from gridrank.tasks.coco.diagnosis import CONFIDENT, DetectionDiagnosis
from gridrank.tasks.coco.family import Coco
from gridrank.tasks.coco.outlines import Corners
from gridrank.tasks.diagnosis import Confusions, Diagnosis, Objection
from gridrank.tasks.joined import own_part
from gridrank_kernels import Indices

_ANYWHERE = (0, 0, 1, 1)
_VIEWS_KEPT = 10
"""Enough for two conditions of five severities. A COCO-sized view takes 25 MB."""


@dataclass(frozen=True)
class Findings:
    """The diagnosis may be of more samples, and of a task that is a part of the suite's."""

    view: str
    samples: Indices
    diagnosis: Diagnosis
    start: int
    """Where that part's samples start."""

    @property
    def positions(self) -> Indices:
        """The samples' places in the diagnosis."""
        return self.samples - self.start

    def of(self, columns: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        return {name: np.asarray(values)[self.positions] for name, values in columns.items()}

    def confusions(self) -> Confusions | None:
        if (found := self.diagnosis.confusions) is None:
            return None
        ours = np.isin(found.samples, self.positions)
        samples, truth, predicted, counts = (np.asarray(column)[ours] for column in found[:4])
        return Confusions(samples + self.start, truth, predicted, counts, found.unit)


class Examiner:
    """Diagnoses a row's views, and keeps the last few."""

    def __init__(self, row: StoredRow) -> None:
        self.row = row
        self._kept: dict[str, Findings] = {}
        self._expected: dict[str, Indices] = {}

    def expect(self, view: str, samples: Indices) -> None:
        """Say that these will be asked for, so that the view is read once for all of them."""
        self._expected[view] = np.union1d(self._expected.get(view, samples), samples)

    def findings(self, view: str, samples: Indices) -> Findings:
        self.expect(view, samples)
        kept = self._kept.pop(view, None)
        if kept is None or not np.isin(samples, kept.samples).all():
            kept = self._diagnosed(view, self._expected[view])
        self._kept[view] = kept
        if len(self._kept) > _VIEWS_KEPT:
            del self._kept[next(iter(self._kept))]
        return replace(kept, samples=samples)

    def objections(self, view: str, samples: Indices) -> list[tuple[Objection, Corners]]:
        """Each with where it is in its sample."""
        kept = self._kept.get(view)
        if kept is None or not np.isin(samples, kept.samples).all():
            kept = self._diagnosed(view, samples, only_confident=True)
        diagnosis, wanted = kept.diagnosis, set(samples.tolist())
        said = [(sample + kept.start, text) for sample, text in diagnosis.objections]
        boxes: Sequence[Corners] = [_ANYWHERE] * len(said)
        if isinstance(diagnosis, DetectionDiagnosis):
            boxes = diagnosis.objection_boxes
        return [pair for pair in zip(said, boxes, strict=True) if pair[0][0] in wanted]

    def _diagnosed(self, view: str, samples: Indices, only_confident: bool = False) -> Findings:
        part, start = own_part(self.row.suite.task, samples)
        batches = ((found - start, table) for found, table in self.row.batches(view, samples))
        with without_warnings():  # the run gave them
            if only_confident and isinstance(part, Coco):
                return Findings(view, samples, part.diagnose(batches, CONFIDENT), start)
            return Findings(view, samples, part.diagnose(batches), start)
