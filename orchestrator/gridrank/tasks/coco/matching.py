"""Match a batch's detections to the objects, for a score or for an explanation."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from gridrank.errors import PredictionSchemaError, some
from gridrank.tasks.coco import arrays, class_order
from gridrank.tasks.coco.ground_truth import GroundTruth
from gridrank.tasks.coco.hints import Hints
from gridrank.tasks.coco.rows import Rows, from_table
from gridrank.tasks.family import RowError
from gridrank_kernels import Floats, Indices
from gridrank_kernels.coco import columns
from gridrank_kernels.coco.columns import Detections, Ints, Similarity, Truth

if TYPE_CHECKING:
    from gridrank_kernels.coco.matching import Matches
    from gridrank_kernels.coco.verdicts import Verdicts

    _Matched = tuple[Matches, Mapping[str, int], class_order.Confusion]


class Candidates(NamedTuple):
    """A batch's detections against the objects. `quirks` counts detections by warning."""

    areas: Floats
    similarity: Similarity
    quirks: Mapping[str, int] = {}
    overlap: Similarity | None = None
    """The plain similarity, if a rule of matching has changed the other."""


@dataclass(frozen=True)
class Matcher:
    truth: GroundTruth
    objects: Truth
    compare: Callable[[Indices, Rows], Candidates]
    cap: int
    """The largest cap on detections."""
    strict: bool

    def judge(self, samples: Indices, rows: Rows, least_score: float) -> "Verdicts":
        """Better scores are matched first, so leaving out the low ones changes no other verdict."""
        from gridrank_kernels.coco.verdicts import judge

        if not (kept := rows.scores >= least_score).all():
            rows = rows.only(kept)
        matches, candidates = self._match(np.array(samples, np.int64), rows, self._classes_of(rows))
        verdicts = judge(self.objects, matches, candidates.overlap or candidates.similarity)
        return verdicts._replace(places=np.flatnonzero(kept)[verdicts.places])

    def _classes_of(self, rows: Rows) -> Ints:
        return arrays.lookup(rows.labels, self.truth.category_ids).astype(np.int32)

    def job(self, samples: Indices, table: pa.Table, hints: Hints) -> Callable[[], "_Matched"]:
        """Watches the batch now, and leaves the matching to any thread."""
        rows = from_table(table)
        classes = self._classes_of(rows)
        hints.watch(samples, rows, classes)
        return partial(self._match_and_check, np.array(samples, np.int64), rows, classes)

    def _match_and_check(self, samples: Indices, rows: Rows, classes: Ints) -> "_Matched":
        matches, candidates = self._match(samples, rows, classes)
        seen: class_order.Confusion = Counter()
        if self.objects.class_count > 1 and not self.objects.pooled:
            pairs = class_order.leading_pairs(samples, rows, self.truth)
            seen = class_order.confusion(pairs, candidates.similarity, rows, self.truth)
        return matches, candidates.quirks, seen

    def _match(self, samples: Indices, rows: Rows, classes: Ints) -> tuple["Matches", Candidates]:
        from gridrank_kernels.coco.matching import match

        try:
            candidates = self.compare(samples, rows)
        except RowError as error:
            ids = some([self.truth.ids[samples[row]] for row in error.rows])
            raise PredictionSchemaError(f"in the predictions for image {ids}, {error}") from error
        ranges = columns.area_ranges(candidates.areas)
        found = Detections(samples, rows.starts, classes, rows.scores, ranges)
        if federation := self.truth.federation:
            from gridrank_kernels.coco.federated import counted

            found = counted(self.objects, federation, found, self.cap)
            if self.strict:  # LVIS's own code passes over these
                found.classes[candidates.areas <= 0] = -1
        return match(self.objects, found, candidates.similarity, self.cap), candidates
