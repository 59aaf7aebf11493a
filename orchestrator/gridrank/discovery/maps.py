"""Tell label maps from photos, and say which classes they seem to have."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gridrank.discovery.candidate import Candidate
from gridrank.discovery.project import Project
from gridrank.readers.label_maps import LabelMapError, open_png

CITYSCAPES_NAME = re.compile(r"_(gtFine|gtCoarse|gt)_label(Train)?Ids\.png$")
_ENDING = re.compile(r"[-_][A-Za-z]+\.\w+$")
_FRAMES_SEEN = 20
_EQUAL_NEIGHBOURS = 0.6
"""A label map has at least this share of pixels that equal the next one. A photo has few."""
_MOST_COLOURS = 64
_GREY_PIXELS = 0.2
"""A mask with soft edges has at most this share that is neither nearly black nor nearly white."""


def options_of(files: Sequence[Path], may_be_noisy: bool = False) -> dict[str, Any] | None:
    """The options that some of the frames suggest, or None if they look like photos.

    A weak model's maps are as noisy as a photo.
    """
    from PIL import Image

    frames = []
    for file in files[:: len(files) // _FRAMES_SEEN + 1]:
        try:
            with file.open("rb") as stream, Image.open(stream) as image:
                frames.append(np.atleast_3d(np.asarray(image))[..., :3][::2, ::2].astype(np.int64))
        except Exception:  # whatever is wrong with it, a run will name
            continue
    if not frames:
        return None
    is_lossy = files[0].suffix.lower() in (".jpg", ".jpeg")
    is_flat = np.mean([(f[:, 1:] == f[:, :-1]).mean() for f in frames]) >= _EQUAL_NEIGHBOURS
    is_flat |= may_be_noisy
    if all((np.ptp(frame, axis=2) < 16).all() or frame.shape[2] < 3 for frame in frames):
        return _of_grey(
            np.concatenate([frame[..., 0].ravel() for frame in frames]), bool(is_flat), is_lossy
        )
    codes = (frame @ [1 << 16, 1 << 8, 1] for frame in frames if frame.shape[2] == 3)
    colours = [f"#{code:06x}" for code in sorted({c for frame in codes for c in np.unique(frame)})]
    fits = is_flat and not is_lossy and len(colours) <= _MOST_COLOURS
    return {"classes": len(colours), "colors": colours} if fits else None


def has_depth(words: Sequence[str], files: Sequence[Path]) -> bool:
    """Whether the last file, or its folder, is called depth, and it is a 16-bit PNG."""
    if "depth" not in words and "depth" not in files[-1].name.lower():
        return False
    try:
        with files[-1].open("rb") as stream:
            return open_png(stream).mode == "I;16"
    except (LabelMapError, OSError):
        return False


def _of_grey(pixels: Any, is_flat: bool, is_lossy: bool) -> dict[str, Any] | None:
    values = np.unique(pixels).tolist()
    is_soft = is_lossy or (len(values) > 2 and 200 < values[-2] < values[-1] <= 255)
    if is_soft and ((pixels >= 32) & (pixels <= 223)).mean() <= _GREY_PIXELS:
        return {"classes": 2, "threshold": 128}
    options: dict[str, Any] = {"classes": max([1, *(v for v in values if v != 255)]) + 1}
    if 255 in values:
        options |= {"label_map": {255: 1}} if values == [0, 255] else {"ignore_label": 255}
    return options if is_flat and not is_lossy else None


def published(project: Project, folder: Path, names: list[str]) -> Candidate | None:
    if any(map(CITYSCAPES_NAME.search, names)):  # a split has a folder for each city or drive
        split = folder if folder.name in ("train", "val", "test") else folder.parent
        found = Candidate(split, "Cityscapes label maps", ("semantic",), {"format": "cityscapes"})
        found.is_last_resort = split.name != "val"  # the test split's labels are blank
        return found
    if names[0].startswith("ADE_"):
        return Candidate(folder, "ADE20K label maps", ("semantic",), {"format": "ade20k"})
    if not folder.name.startswith("SegmentationClass"):
        return None
    found = Candidate(folder, "Pascal VOC label maps", ("semantic",), {"format": "voc"})
    if (listed := folder.parent / "ImageSets/Segmentation/val.txt").is_file():
        found.settings["splits"] = {"val": project.relative(listed)}
    return found


def guessed(location: Path, names: list[str], options: dict[str, Any]) -> Candidate:
    """A glob leaves an ending such as `_mask` out of the ids, so that the images are found."""
    endings = {match and match[0] for match in map(_ENDING.search, names)}
    if len(names) > 1 and len(endings) == 1 and (ending := endings.pop()):
        location /= f"*{ending}"
    check = (
        "The options are read off a few frames. If a value marks unlabelled pixels, make it the "
        "`ignore_label`."
    )
    found = Candidate(location, "label maps", ("semantic",), {"options": options}, [check])
    found.class_count = options["classes"]
    return found
