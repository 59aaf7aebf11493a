"""Tell label maps from photos, and say which classes they seem to have."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gridrank.discovery.candidate import Candidate

SUFFIXES = (".png", ".tif", ".tiff")
CITYSCAPES_NAME = re.compile(r"_(gtFine|gtCoarse|gt)_label(Train)?Ids\.png$")
_FRAMES_SEEN = 20
_EQUAL_NEIGHBOURS = 0.6
"""A label map has at least this share of pixels that equal the next one. A photo has few."""


def values_in(files: Sequence[Path]) -> list[int] | None:
    """The values in some of the frames, or None if they look like photos."""
    from PIL import Image

    values: set[int] = set()
    for file in files[:: len(files) // _FRAMES_SEEN + 1]:
        try:
            with file.open("rb") as stream, Image.open(stream) as image:
                pixels = np.asarray(image)
        except Exception:  # whatever is wrong with it, a run will name
            continue
        if (pixels[:, 1:] == pixels[:, :-1]).mean() < _EQUAL_NEIGHBOURS:
            return None
        values.update(np.unique(pixels).tolist() if pixels.ndim == 2 else ())
    return sorted(int(value) for value in values if np.isfinite(value))


def published(folder: Path, names: list[str]) -> Candidate | None:
    if any(map(CITYSCAPES_NAME.search, names)):  # a split has a folder for each city or drive
        split = folder if folder.name in ("train", "val", "test") else folder.parent
        return Candidate(split, "Cityscapes label maps", ("semantic",), {"format": "cityscapes"})
    if names[0].startswith("ADE_"):
        return Candidate(folder, "ADE20K label maps", ("semantic",), {"format": "ade20k"})
    if folder.name.startswith("SegmentationClass"):
        found = Candidate(folder, "Pascal VOC label maps", ("semantic",), {"format": "voc"})
        found.checks.append("All frames are scored. For one split, give its list in `splits`.")
        return found
    return None


def guessed(location: Path, values: list[int]) -> Candidate:
    count = max([1, *(value for value in values if value != 255)]) + 1
    options: dict[str, Any] = {"classes": count}
    if values == [0, 255]:
        options["label_map"] = {255: 1}
    elif 255 in values:
        options["ignore_label"] = 255
    check = (
        "The options are read off a few frames. If a value marks unlabelled pixels, make it the "
        "`ignore_label`."
    )
    settings = {"options": options}
    return Candidate(location, "label maps", ("semantic",), settings, [check], class_count=count)
