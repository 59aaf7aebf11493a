"""Join a PNG's ids to the segments that are listed for it."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from gridrank.errors import some
from gridrank.readers import id_maps
from gridrank.readers.label_maps import GREY, LabelMapError
from gridrank_kernels import Floats, Indices
from gridrank_kernels.panoptic.segments import VOID, Runs, Segments


class MismatchError(LabelMapError):
    """The pixels and the list disagree."""


def check_ids(ids: Sequence[int]) -> None:
    if len(set(ids)) < len(ids):
        repeated = [key for key, times in Counter(ids).items() if times > 1]
        raise LabelMapError(
            f"lists the id {some(repeated)} more than once in segments_info. "
            "Give each segment an id of its own."
        )
    if VOID in ids:
        raise LabelMapError(
            "lists the id 0 in segments_info, and 0 is void. If it is a segment, number the "
            "segments from 1, in the pixels too. Otherwise drop it from the list."
        )
    if ids and not 0 < min(ids) <= max(ids) < id_maps.IDS:
        raise LabelMapError(
            f"lists ids from {min(ids)} to {max(ids)} in segments_info, and a PNG holds 1 to "
            f"{id_maps.IDS - 1:,}. Number the segments from 1, in the pixels too."
        )


def segments_in(
    png: bytes, ids: Indices, classes: Indices, *, compiled: bool, must_fit: bool = True
) -> Segments:
    """`ids` have passed `check_ids`. The areas are those of the pixels."""
    tried = []
    for runs in id_maps.readings(png, compiled=compiled):
        numbered, pixels = _numbered(runs, ids)
        found = Segments(numbered, classes, pixels[1:-1])
        if not pixels[-1] and found.areas.all():
            return found
        tried.append((pixels[-1], runs, found))
    _, runs, found = min(tried, key=lambda reading: reading[0])
    if must_fit:
        raise mismatch(runs, ids)
    return found


def fits(runs: Runs, ids: Indices) -> bool:
    return {*runs.values.tolist()} - {VOID} == {*ids.tolist()}


def mismatch(runs: Runs, ids: Indices) -> MismatchError:
    if fits(runs._replace(values=id_maps.with_red_and_blue_swapped(runs.values)), ids):
        return MismatchError(
            "has its ids with red and blue swapped, as OpenCV saves an RGB array. "
            "Save it with Pillow, or reverse the channels first."
        )
    if not (runs.values % GREY).any() and fits(runs._replace(values=runs.values // GREY), ids):
        return MismatchError(
            "has its ids in all three channels. Save it as a grey PNG, or with each id as "
            "R + 256 G + 256² B."
        )
    if unlisted := np.setdiff1d(runs.values, np.append(ids, VOID)).tolist():
        resized = " Resize a map of ids only by nearest neighbour." * (len(unlisted) > len(ids) > 0)
        return MismatchError(
            f"has pixels with the id {some(unlisted)}, which segments_info does not list. "
            f"List every segment, or set its pixels to 0, which is void.{resized}"
        )
    absent = np.setdiff1d(ids, runs.values).tolist()
    return MismatchError(
        f"has no pixel with the id {some(absent)}, which segments_info lists. "
        "Drop segments without pixels from the list."
    )


def _numbered(runs: Runs, ids: Indices) -> tuple[Runs, Floats]:
    """The runs as `Segments` has them, and the pixels with each of those numbers."""
    known = np.concatenate([[VOID], ids, [id_maps.IDS]]).astype(np.int32)
    order = known.argsort().astype(np.int32)
    numbers = order.take(known.take(order).searchsorted(runs.values))
    numbers[known.take(numbers) != runs.values] = len(ids) + 1
    pixels = np.asarray(np.bincount(numbers, runs.lengths, len(known)), np.float64)
    return Runs(numbers, runs.lengths), pixels
