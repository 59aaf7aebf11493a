"""Instance segmentation, scored on masks or on their boundaries."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from gridrank.readers import coco_json
from gridrank.tasks.coco import rows as table_rows
from gridrank.tasks.coco import segmentations
from gridrank.tasks.coco.family import Coco
from gridrank.tasks.coco.matching import Candidates
from gridrank.tasks.coco.options import BoundaryOptions
from gridrank.tasks.coco.rows import BOXES, LABELS, MASK_SIZE, MASKS, SCORES, Rows
from gridrank.tasks.family import RowError
from gridrank_kernels import Indices
from gridrank_kernels.coco.columns import Encoded, area_ranges

_BOX_AS_MASK = (
    "without a segmentation had the box scored as the mask, as in pycocotools. "
    "The parity mode corrected refuses this."
)
_SIZED_BY_BOX = (
    "fell in another area range for being sized by the box and not the mask, as in pycocotools. "
    "The parity mode corrected uses the mask's area."
)


class Segm(Coco):
    iou_type = "segm"
    annotation = coco_json.MaskAnnotation
    rows_per_group = 128
    schema = pa.schema([MASKS, MASK_SIZE, BOXES, SCORES, LABELS])
    optional_columns = frozenset({MASK_SIZE.name, BOXES.name})

    def check(self, samples: Indices, table: pa.Table) -> None:
        super().check(samples, table)
        stated, sizes = table_rows.mask_sizes(table), self.truth.sizes[samples]
        if stated is not None and len(bad := np.flatnonzero((stated != sizes).any(axis=1))):
            raise RowError(segmentations.size_problem(stated[bad[0]], sizes[bad[0]]), bad)

    def check_labels(self, samples: Indices) -> None:
        from gridrank.tasks.coco.shapes import check_masks

        check_masks(self.truth)

    def check_encoded(self, samples: Indices, table: pa.Table) -> None:
        self._measured(samples, table_rows.from_table(table))

    def compare(self, samples: Indices, rows: Rows) -> Candidates:
        from gridrank_kernels.coco.masks import boundary_iou, mask_iou

        masks, pixels, from_boxes = self._measured(samples, rows)
        areas, quirks = pixels.astype(np.float64), {_BOX_AS_MASK: from_boxes}
        if self.strict and len(rows.boxes):
            by_mask, areas = areas, rows.box_areas(areas)
            quirks[_SIZED_BY_BOX] = int((area_ranges(by_mask) != area_ranges(areas)).sum())
        iou = boundary_iou if self.iou_type == "boundary" else mask_iou
        return Candidates(areas, partial(iou, masks, pixels, self.shapes), quirks)

    def _measured(self, samples: Indices, rows: Rows) -> tuple[Encoded, Indices, int]:
        """Masks that are safe to decode, their areas, and how many were made from boxes."""
        from gridrank_kernels.coco.masks import measure

        masks, sizes = rows.masks or segmentations.join([]), self.truth.sizes[samples]
        if len(absent := np.flatnonzero(np.diff(masks.starts) == 0)):
            masks = self._with_boxes(masks, absent, rows, rows.each(sizes))
        areas = measure(masks, rows.each(sizes.prod(axis=1)))
        if len(bad := np.flatnonzero(areas < 0)):
            raise rows.error(segmentations.MALFORMED, bad)
        return masks, areas, len(absent)

    def _with_boxes(self, masks: Encoded, absent: Indices, rows: Rows, sizes: Indices) -> Encoded:
        boxed = rows.each(rows.boxed)
        if len(bad := absent[~(boxed[absent] & self.strict)]):
            first = bad[0] - rows.starts[np.searchsorted(rows.starts, bad[0], "right") - 1]
            problem = f"detection {first} (from 0) has no segmentation. Give each one."
            raise rows.error(problem, bad)
        boxes = rows.boxes[np.cumsum(boxed)[absent] - 1].tolist()
        outlines = [[[x, y, x, y + h, x + w, y + h, x + w, y]] for x, y, w, h in boxes]
        try:
            filled, _ = segmentations.to_counts(outlines, sizes[absent])
        except RowError as error:
            raise rows.error(str(error), absent[error.rows]) from error
        counts = table_rows.mask_texts(masks)
        for index, mask in zip(absent.tolist(), filled, strict=True):
            counts[index] = mask
        return segmentations.join(counts)


class Boundary(Segm):
    Options = BoundaryOptions
    iou_type = "boundary"
    options: BoundaryOptions

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"boundary_ratio": self.options.boundary_ratio}
