"""Detection, scored on boxes."""

from functools import partial

import pyarrow as pa

from gridrank.tasks.coco.family import Candidates, Coco
from gridrank.tasks.coco.rows import BOXES, LABELS, SCORES, Rows
from gridrank_kernels import Indices


class Bbox(Coco):
    iou_type = "bbox"
    schema = pa.schema([BOXES, SCORES, LABELS])

    def compare(self, samples: Indices, rows: Rows) -> Candidates:
        from gridrank_kernels.coco.boxes import box_iou

        similarity = partial(box_iou, rows.boxes, self.truth.boxes, self.truth.crowd)
        return Candidates(rows.box_areas(), similarity)
