"""Colour tables, and palettes whose indices are not class ids."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridrank.errors import InputError, count
from gridrank.readers.label_maps import GREY, LabelMap, LabelMapError, Palette, distinct
from gridrank.tasks.semantic.files import readable
from gridrank.tasks.semantic.options import Colours, Target

BLACK, WHITE = 0, 0xFFFFFF
_HEX = re.compile(r"#([0-9a-f]{6})", re.I)
_TRIPLE = re.compile(r"[(\[]?(\d{1,3})[, ]+(\d{1,3})[, ]+(\d{1,3})[)\]]?")
_MOST_LISTED = 64
_PALETTES_COMPARED = 32


def declared_colours(colours: Colours, class_ids: list[str]) -> Iterator[tuple[int, Target]]:
    """Each colour with its class, from a list in the classes' order or a mapping either way."""
    pairs: Iterable[tuple[Any, Any]]
    if isinstance(colours, dict):
        pairs = ((k, v) if _parsed(k) is not None else (v, k) for k, v in colours.items())
    elif len(colours) == len(class_ids):
        pairs = zip(colours, class_ids, strict=True)
    else:
        raise InputError(
            f"The option colors lists {count(len(colours), 'colour')} for {len(class_ids)} "
            'classes. Give one for each, or a mapping such as {"255,0,0": car, "0,0,0": null}.'
        )
    seen = set()
    for written, target in pairs:
        if (colour := _parsed(written)) is None or isinstance(target, list):
            raise InputError(
                f"The option colors pairs {target!r} with {written!r}. Pair a class with a "
                'colour, written as "255,0,0" or "#ff0000", with the quotes.'
            )
        if colour in seen:
            raise InputError(f"The option colors has {spelt(colour)} twice. Give it one class.")
        seen.add(colour)
        yield colour, target


def _parsed(written: object) -> int | None:
    text = str(written).strip()
    if match := _HEX.fullmatch(text):
        return int(match[1], 16)
    levels = list(map(int, match.groups())) if (match := _TRIPLE.fullmatch(text)) else [256]
    return int.from_bytes(bytes(levels)) if max(levels) < 256 else None


def spelt(colour: int) -> str:
    return '"{},{},{}"'.format(*colour.to_bytes(3))


def colours_of(maps: Iterable[LabelMap]) -> set[int]:
    eight_bits = (each for each in maps if each.pixels.dtype != np.uint16)
    return {colour for each in eight_bits for colour in distinct(each.colours())}


def advice_to_declare(colours: Iterable[int]) -> str:
    """An option to paste. It does not guess the classes, as a wrong guess would still score."""
    found = sorted(colours)
    if len(found) > _MOST_LISTED:
        return (
            f"There are {len(found):,} colours or more, as in a photo, or in a mask that was "
            "blurred by resizing or by JPEG. Name the folder of the masks as they were exported."
        )
    entries = ", ".join(f"{spelt(colour)}: CLASS" for colour in found)
    return (
        f"Declare the colours in the suite's options, as `colors: {{{entries}}}`, with a class's "
        "id or name for each CLASS, or null to ignore that colour."
    )


def look_up(label_map: LabelMap, classes: Mapping[int, int]) -> tuple[NDArray[Any], NDArray[Any]]:
    """A small number for each pixel's colour, and each number's class."""
    known, pixels = np.array(sorted(classes), np.uint32), label_map.colours()
    positions = np.searchsorted(known, pixels).clip(max=len(known) - 1)
    if len(unknown := distinct(pixels[known[positions] != pixels])) > _MOST_LISTED:
        raise LabelMapError(f"has colours that are no class's. {advice_to_declare(unknown)}")
    if unknown:
        entries = ", ".join(f"{spelt(colour)}: CLASS" for colour in unknown)
        raise LabelMapError(
            f"has colours that are no class's. The option `colors` must name every colour. Add "
            f"`{entries}`, with a class's id or name for each CLASS, or null to ignore it."
        )
    table = np.array([classes[colour] for colour in known.tolist()], np.int32)
    return positions.astype(np.min_scalar_type(len(known))), table


def is_grey(palette: Palette) -> bool:
    return all(colour % GREY == 0 for colour in palette)


def grey_levels(palette: Palette) -> list[int]:
    """The levels of a palette of greys, unless each is just its own index."""
    levels = [colour // GREY for colour in palette]
    return levels if levels != list(range(len(levels))) else []


def is_black_and_white(palettes: Iterable[Palette]) -> bool:
    return all({*palette} <= {BLACK, WHITE} for palette in palettes)


def palette_conflict(palettes: Mapping[Path, Palette]) -> str | None:
    """Says which two files give one index different colours, if pixels of both have that index."""
    by_palette = {palette: file for file, palette in palettes.items() if palette}
    longest = max(by_palette, key=len, default=())
    if all(palette == longest[: len(palette)] for palette in by_palette):
        return None
    files = [*by_palette.values()][:_PALETTES_COMPARED] + [*palettes][:_PALETTES_COMPARED]
    first: dict[int, tuple[int, Path]] = {}
    for file, label_map in readable(dict.fromkeys(files)):
        for index, colour in label_map.used_palette().items():
            other, other_file = first.setdefault(index, (colour, file))
            if other != colour:
                return (
                    f"the palette index {index} is {spelt(other)} in {other_file} and "
                    f"{spelt(colour)} in {file}, so the indices seem not to be ids."
                )
    return None
