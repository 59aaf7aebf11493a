"""Bring a map of segments to the image's size, and its labels to the suite's classes."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from gridrank.errors import InputError
from gridrank.predictors.outputs import Size, nearest

_VOID = 0


def merged(
    found: Mapping[str, Any], matched: Mapping[int, str], stuff: Collection[str]
) -> dict[str, Any]:
    """transformers' segments, numbered from 1, with one for each class of stuff.

    A pixel is void unless its segment is listed, with a label that the suite has.
    """
    given = np.asarray(found["segmentation"])
    pixels = np.full(given.shape, _VOID, np.int32)
    segments: list[dict[str, int]] = []
    stuff_ids: dict[str, int] = {}
    for segment in found["segments_info"]:
        if (key := matched.get(segment["label_id"])) is None:
            continue
        number = len(segments) + 1
        if key in stuff:
            number = stuff_ids.setdefault(key, number)
        if number > len(segments):
            segments.append({"id": number, "category_id": int(key)})
        pixels[given == segment["id"]] = number
    return {"segmentation": pixels, "segments_info": segments}


def fitted(found: Any, size: Size, matched: Mapping[int, str] | None) -> dict[str, Any]:
    """A module's segments. If its map and its list disagree, the task will say so."""
    found = found if isinstance(found, Mapping) else {}
    try:
        pixels = np.asarray(found["segmentation"])
        pixels = pixels.reshape(pixels.shape[-2], pixels.shape[-1])
        segments = list(map(dict, found["segments_info"]))
        ids = [int(segment["id"]) for segment in segments]
        labels = [int(s.get("category_id", s.get("label_id", ""))) for s in segments]
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(
            "The module must return a mapping for each image, with a `segmentation` of the shape "
            "(height, width), and `segments_info`, a list of mappings with `id` and `category_id`."
        ) from error
    resized = nearest(pixels, size)
    too_small = np.setdiff1d(pixels, resized) if resized.shape != pixels.shape else ()
    kept = []
    for segment, number, label in zip(segments, ids, labels, strict=True):
        if matched is not None and label not in matched:
            resized[resized == number] = _VOID
        elif number not in too_small:
            kept.append(segment | ({"category_id": int(matched[label])} if matched else {}))
    return {"segmentation": resized, "segments_info": kept}
