"""Detection, scored on boxes."""

from functools import partial

import pyarrow as pa

from gridrank.tasks.coco.family import Coco
from gridrank.tasks.coco.matching import Candidates
from gridrank.tasks.coco.rows import BOXES, LABELS, SCORES, Rows
from gridrank_kernels import Indices


class Bbox(Coco):
    iou_type = "bbox"
    schema = pa.schema([BOXES, SCORES, LABELS])

    def compare(self, samples: Indices, rows: Rows) -> Candidates:
        from gridrank_kernels.coco.boxes import box_iou, with_difficult

        truth = self.truth
        iou = partial(box_iou, rows.boxes, truth.boxes, truth.crowd)
        if not truth.difficult.any():
            return Candidates(rows.box_areas(), iou)
        return Candidates(
            rows.box_areas(), lambda p: with_difficult(iou(p), truth.difficult, p), overlap=iou
        )
