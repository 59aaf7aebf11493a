"""Check masks in each of COCO's forms, and bring them to compressed run lengths."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from gridrank.readers import coco_json, limits
from gridrank.tasks.coco import arrays
from gridrank.tasks.family import RowError
from gridrank_kernels import Indices
from gridrank_kernels.coco.columns import Encoded, Polygons, starts_of

_FURTHEST_POINT = 1e6
_LONGEST_OUTLINE = 1e7
_MEAN_STEP = 1000
_COUNTS = re.compile("[0-o]+")

MALFORMED = (
    "a mask's run lengths are malformed, or do not add up to its image's height x width. "
    "Encode it with pycocotools.mask.encode, at the image's size."
)


def size_problem(found: Sequence[float], expected: Sequence[int]) -> str:
    return (
        f"a mask is {' x '.join(f'{side:.0f}' for side in found)} (height x width), and its image "
        f"is {expected[0]} x {expected[1]}. Give masks at the size that the ground truth states."
    )


def split(
    masks: Sequence[coco_json.Segmentation], sizes: Indices
) -> tuple[list[str], Polygons, list[int]]:
    """Run lengths ("" for other masks), polygons, and which masks had a ring too short to keep.

    A `RowError` names the mask. Compressed run lengths still have to pass `masks.measure`.
    """
    counts, rings, owners, short = [""] * len(masks), [], [], []
    for index, mask in enumerate(masks):
        if isinstance(mask, coco_json.Rle):
            counts[index] = _compressed(mask, sizes[index].tolist(), index)
            continue
        for ring in mask or ():
            if len(ring) % 2:
                problem = f"a polygon has {len(ring)} numbers. Give an x and a y for each point."
                raise RowError(problem, [index])
            if len(ring) < 6:
                short.append(index)
            else:
                rings.append(ring)
                owners.append(index)
    starts = starts_of(arrays.lengths(rings))
    polygons = Polygons(starts, arrays.flatten(rings), np.array(owners, np.int64))
    _check_extent(polygons)
    return counts, polygons, list(dict.fromkeys(short))


def to_counts(
    masks: Sequence[coco_json.Segmentation], sizes: Indices
) -> tuple[list[str], list[int]]:
    """As `split`, with the polygons filled. Only a mask that is None stays ""."""
    counts, polygons, short = split(masks, sizes)
    rings: dict[int, list[Any]] = {i: [] for i, mask in enumerate(masks) if isinstance(mask, list)}
    for ring, index in enumerate(polygons.owners.tolist()):
        rings[index].append(polygons.coordinates[polygons.starts[ring] : polygons.starts[ring + 1]])
    for index, outlines in rings.items():
        height, width = sizes[index].tolist()
        if outlines:
            filled = _codec().merge(_codec().frPyObjects(outlines, height, width))
            counts[index] = filled["counts"].decode()
        else:
            counts[index] = _compress([height * width], [height, width])
    return counts, short


def encode_pixels(mask: np.ndarray[Any, np.dtype[np.bool_]]) -> str:
    return str(_codec().encode(np.asfortranarray(mask).view(np.uint8))["counts"].decode())


def join(counts: Sequence[str]) -> Encoded:
    text = np.frombuffer("".join(counts).encode(), np.uint8)
    return Encoded(starts_of(arrays.lengths(counts)), text)


def too_large(sizes: Indices) -> Indices:
    """The images on which masks cannot be scored: their size is not given, or is over the limit."""
    pixels = sizes.prod(axis=1)
    return np.flatnonzero((pixels == 0) | (pixels > limits.IMAGE_PIXELS))


def _codec() -> Any:
    from pycocotools import mask

    return mask


def _compressed(mask: coco_json.Rle, size: list[int], index: int) -> str:
    if list(mask.size) != size:
        raise RowError(size_problem(mask.size, size), [index])
    if isinstance(mask.counts, str):
        if not _COUNTS.fullmatch(mask.counts):
            raise RowError(MALFORMED, [index])
        return mask.counts
    if sum(mask.counts) != size[0] * size[1] or min(mask.counts) < 0:
        raise RowError(MALFORMED, [index])
    return _compress(mask.counts, size)


def _compress(runs: list[int], size: list[int]) -> str:
    return str(_codec().frPyObjects({"size": size, "counts": runs}, *size)["counts"].decode())


def _check_extent(polygons: Polygons) -> None:
    """Refuse polygons so long that filling them would take too much time and memory."""
    starts, points, owners = polygons
    if len(points) == 0:
        return
    reach = np.maximum.reduceat(np.abs(points), starts[:-1])
    if len(bad := np.flatnonzero(~(reach <= _FURTHEST_POINT))):
        problem = f"a polygon reaches {reach[bad[0]]:g}. Give points in pixels of the image."
        raise RowError(problem, owners[bad])
    steps = np.abs(points - np.roll(points, 2))
    steps[starts[:-1]] = steps[starts[:-1] + 1] = 0  # from one ring to the next
    outlines = np.add.reduceat(steps, starts[:-1])
    if outlines.max() > _LONGEST_OUTLINE:
        problem = f"a polygon's outline is over {_LONGEST_OUTLINE:,.0f} pixels. Simplify it."
        raise RowError(problem, [owners[outlines.argmax()]])
    if outlines.sum() > (limit := _LONGEST_OUTLINE + _MEAN_STEP * len(points)):
        problem = f"the polygons' outlines add up to over {limit:,.0f} pixels. Give them as RLE."
        raise RowError(problem, [owners[outlines.argmax()]])
