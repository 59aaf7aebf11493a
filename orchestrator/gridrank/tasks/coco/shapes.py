"""Decode the ground truth's masks, once for all the models that a worker scores."""

import numpy as np

from gridrank.tasks.coco.ground_truth import GroundTruth
from gridrank.tasks.coco.segmentations import MALFORMED
from gridrank.tasks.family import RowError
from gridrank_kernels.coco import masks, polygons


def check_masks(truth: GroundTruth) -> None:
    if (encoded := truth.masks) is None or not np.diff(encoded.starts).any():
        return
    measured = masks.measure(encoded, truth.sizes[truth.images].prod(axis=1))
    if len(bad := np.flatnonzero((measured < 0) & (np.diff(encoded.starts) > 0))):
        with truth.naming_objects():
            raise RowError(MALFORMED, bad)


def object_shapes(truth: GroundTruth, boundary_ratio: float) -> masks.Shapes:
    encoded, outlines, sizes = truth.masks, truth.polygons, truth.sizes[truth.images]
    if encoded is None or outlines is None:
        raise ValueError("the ground truth was read without its masks")
    check_masks(truth)
    # Each object is in one of the two forms, and empty in the other.
    run_starts, run_edges = masks.decode(encoded)
    starts, edges = polygons.fill(outlines, sizes)
    edges = np.insert(edges, np.repeat(starts[:-1], np.diff(run_starts)), run_edges)
    starts += run_starts
    heights = sizes[:, 0].copy()
    depths = np.rint(boundary_ratio * np.sqrt((sizes**2).sum(axis=1))).clip(1).astype(np.int64)
    areas = masks.edge_areas(starts, edges)
    return masks.Shapes(starts, edges, areas, truth.crowd, heights, depths)
