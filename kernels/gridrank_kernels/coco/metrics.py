"""The COCO statistics of any subsets of images."""

from collections.abc import Sequence

import numpy as np

from gridrank_kernels import Floats, Indices, Subsets
from gridrank_kernels.coco.columns import CocoTally, Flags
from gridrank_kernels.coco.curves import Curves
from gridrank_kernels.coco.lanes import many_subsets
from gridrank_kernels.coco.protocol import SummaryRow

MANY_SUBSETS = 16
_CLASS_AP = "class AP"


def metrics(tally: CocoTally, subsets: Subsets, rows: Sequence[SummaryRow]) -> Floats:
    """Shape (rows, subsets), bit-equal to pycocotools on each subset's images.

    One row on `MANY_SUBSETS` or more is resampling, and is traded down to within 1e-6 for speed.
    """
    if len(rows) == 1 and len(subsets) >= MANY_SUBSETS:
        return many_subsets(tally, subsets, rows[0])[np.newaxis]
    values = np.full((len(rows), len(subsets)), np.nan)
    kept = tally.derived[_CLASS_AP] = {}  # `class_ap` is usually asked about the same subsets next
    for column, members in enumerate(map(np.array, subsets)):
        for cap in {row.cap for row in rows}:
            capped = {index: row for index, row in enumerate(rows) if row.cap == cap}
            with_precision = any(row.measure == "AP" for row in capped.values())
            curves = Curves(tally, members, cap, with_precision)
            for area in {row.area for row in capped.values()}:
                classes, precision, recall = curves.in_area(area)
                if area == "all" and with_precision:
                    kept[_key(members, cap)] = _by_class(tally, classes, precision)
                for index, row in capped.items():
                    if (
                        row.area == area
                        and (ours := tally.classes_of(row.frequency)[classes]).any()
                    ):
                        cells = precision if row.measure == "AP" else recall
                        cells = cells if ours.all() else cells.compress(ours, axis=-1)
                        # NumPy's pairwise sum, over the cells in this order, gives the bits.
                        values[index, column] = cells[row.thresholds].ravel().mean()
    return values


def class_ap(tally: CocoTally, subsets: Subsets, cap: int) -> Floats:
    """AP over all thresholds and areas, with shape (subsets, classes)."""
    values = np.empty((len(subsets), len(tally.match_starts) - 1))
    kept = tally.derived.get(_CLASS_AP, {})
    for class_values, members in zip(values, map(np.array, subsets), strict=True):
        if (found := kept.get(_key(members, cap))) is None:
            classes, precision, _ = Curves(tally, members, cap, True).in_area("all")
            found = _by_class(tally, classes, precision)
        class_values[:] = found
    return values


def _key(members: Flags, cap: int) -> tuple[bytes, int]:
    return np.packbits(members).tobytes(), cap


def _by_class(tally: CocoTally, classes: Indices, precision: Floats) -> Floats:
    values = np.full(len(tally.match_starts) - 1, np.nan)
    if len(classes):
        values[classes] = precision.reshape(-1, len(classes)).T.copy().mean(axis=1)
    return values
