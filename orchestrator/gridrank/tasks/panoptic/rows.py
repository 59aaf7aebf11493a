"""A frame's prediction as a bundle holds it: COCO's PNG, with its segments in two lists."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from gridrank.errors import some
from gridrank.readers import id_maps
from gridrank.readers.label_maps import LabelMapError
from gridrank.tasks.panoptic.segments import check_ids, segments_in
from gridrank.tasks.panoptic.truth import Truth
from gridrank_kernels.panoptic.segments import VOID, Segments

Row = Mapping[str, Any]

SCHEMA = pa.schema(
    {
        "segmentation": pa.binary(),
        "segment_ids": pa.list_(pa.int64()),
        "category_ids": pa.list_(pa.int64()),
        "file_name": pa.string(),
    }
)
OPTIONAL_COLUMNS = frozenset({"file_name"})
"""That of a PNG which came from a file, so that a fault in its pixels is named by it."""


def table_of(rows: Sequence[Row]) -> pa.Table:
    return pa.Table.from_pylist(rows, pa.schema(field for field in SCHEMA if field.name in rows[0]))


def row_of(png: bytes, ids: Sequence[int], categories: Sequence[int | None]) -> dict[str, Any]:
    """A segment without a category becomes void."""
    if None in categories:
        listed = np.array(ids, np.int64)
        numbers = segments_in(png, listed, listed, compiled=True).runs
        is_kept = np.array([category is not None for category in categories])
        kept = np.append(VOID, np.where(is_kept, listed, VOID))
        png = id_maps.encode(kept[numbers.pixels(id_maps.size_of(png))])
        ids, categories = listed[is_kept].tolist(), [c for c in categories if c is not None]
    return {"segmentation": png, "segment_ids": ids, "category_ids": categories}


def check_row(row: Row, sample: int, truth: Truth) -> None:
    """All that needs no decoding."""
    check_size(id_maps.size_of(row["segmentation"]), sample, truth)
    ids, categories = row["segment_ids"], row["category_ids"]
    if len(ids) != len(categories):
        raise LabelMapError(
            f"has {len(ids)} segment_ids and {len(categories)} category_ids. Give one of each "
            "for every segment."
        )
    check_ids(ids)
    if unknown := set(categories).difference(truth.positions):
        raise LabelMapError(
            f"has the category_id {some(sorted(unknown))}, which {truth.path} lacks. "
            "A bundle holds the ground truth's own ids."
        )


def check_size(size: tuple[int, ...], sample: int, truth: Truth) -> None:
    if size != (wanted := truth.size(sample)):
        raise LabelMapError(
            f"is {size[1]}x{size[0]}, and {truth.files[sample]} is {wanted[1]}x{wanted[0]}. "
            "Resize predictions to the size of their labels, by nearest neighbour."
        )


def segments_of(row: Row, truth: Truth, *, compiled: bool = True) -> Segments:
    """Of a checked row."""
    classes = np.array([truth.positions[key] for key in row["category_ids"]], np.int64)
    ids = np.array(row["segment_ids"], np.int64)
    return segments_in(row["segmentation"], ids, classes, compiled=compiled)
