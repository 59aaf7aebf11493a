"""Labels of two classes whose palettes are black and white."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from gridrank.errors import log
from gridrank.readers.label_maps import Palette
from gridrank.tasks.semantic.colours import BLACK, WHITE, is_black_and_white
from gridrank.tasks.semantic.files import readable
from gridrank.tasks.semantic.legend import Legend
from gridrank_kernels.semantic import NO_CLASS

_FRAMES_SAMPLED = 32


def are_classes(location: Path, palettes: Mapping[Path, Palette], legend: Legend) -> bool:
    """Whether black and white are the first and the second class, and the indices are not.

    With white first, a mask that Pillow has quantised is the very file that shows ids on a white
    background. The background is then taken to be the larger part.
    """
    options, kinds = legend.options, {*palettes.values()}
    is_declared = options.label_map or options.reduce_zero_label or options.colors == "ignore"
    firsts = {palette[0] for palette in kinds}
    if is_declared or not legend.is_binary or WHITE not in firsts or not is_black_and_white(kinds):
        return False
    if BLACK in firsts:
        return True
    sample = [*palettes][:: math.ceil(len(palettes) / _FRAMES_SAMPLED)]
    shares = [np.mean(label_map.levels() > 0) for _, label_map in readable(sample)]
    is_mask = bool(2 * sum(shares) < len(shares))
    first, second = legend.values.tolist()
    log.warning(
        f"{location}: its palettes have white at the index 0. Most pixels are "
        f"{'black' if is_mask else 'white'}, so that is read as the class {first}. If white is the "
        f"class {second}, set the option `threshold: 128`. If the indices are class ids, set "
        "`colors: ignore`."
    )
    return is_mask


def warn_if_white_may_be_ignored(
    location: Path, palettes: Mapping[Path, Palette], legend: Legend
) -> None:
    """For a folder in which only some files have a palette, and are read by its indices."""
    white = [file for file, palette in palettes.items() if WHITE in palette]
    is_open = legend.is_binary and legend.true[255] == NO_CLASS and not legend.options.colors
    if is_open and white and is_black_and_white(palettes.values()):
        log.warning(
            f"{location}: only some files, such as {white[0].name}, have a palette. Its white is "
            "read as a class, and not as the ignored 255. If that is wrong, save them as 8-bit "
            "grey. If it is right, set the option `colors: ignore`."
        )
