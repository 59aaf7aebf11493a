"""Read YOLO's text files, which have a line of numbers for each object or detection."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from gridrank.errors import InputError, some
from gridrank.readers import limits
from gridrank.readers.text import read_text

NAMES_FILE = "classes.txt"
"""LabelImg keeps the class names in this file, among the labels."""
LARGEST_FRACTION = 2.0
"""Coordinates are fractions of the image. One may overshoot, but a larger one is in pixels."""
_LONGEST_PLAIN_SHAPE = 12


class Line(NamedTuple):
    place: str
    label: int
    numbers: list[float]

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.place}: {problem}")


def is_label_file(name: str) -> bool:
    name = PurePosixPath(name).name.lower()
    return name.endswith(".txt") and name != NAMES_FILE and not name.startswith("readme")


def read_lines(path: Path) -> Iterator[Line]:
    for number, text in enumerate(read_text(path, limits.CONFIG_BYTES).splitlines(), 1):
        if not (words := text.split()):
            continue
        place = f"{path}, line {number}"
        try:
            label, *numbers = map(float, words)
        except ValueError:
            label, numbers = math.nan, []
        if not math.isfinite(label + sum(numbers)):
            raise InputError(
                f"{place}: found {some([text.strip()])}. Write a class number and then finite "
                "numbers, with decimal points, and with spaces between them."
            )
        if not (label.is_integer() and 0 <= label < limits.CLASSES):
            raise InputError(f"{place}: the class is {words[0][:20]}. Give a whole number from 0.")
        yield Line(place, int(label), numbers)


def is_polygon(numbers: Sequence[float]) -> bool:
    return len(numbers) >= 6 and len(numbers) % 2 == 0


def may_be_poses(outlines: Sequence[Sequence[float]]) -> bool:
    """A pose's numbers can pass for a polygon's, but real polygons differ in length."""
    lengths = set(map(len, outlines))
    return len(outlines) > 2 and len(lengths) == 1 and min(lengths) > _LONGEST_PLAIN_SHAPE


def box_of(numbers: Sequence[float]) -> list[float]:
    """The corner and size of a polygon, or of a box that is given by its centre and size."""
    if len(numbers) == 4:
        x, y, width, height = numbers
        return [x - width / 2, y - height / 2, width, height]
    xs, ys = numbers[::2], numbers[1::2]
    return [min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)]


def in_pixels(fractions: Sequence[float], height: int, width: int) -> list[float]:
    """Values that alternate between x and y."""
    return [value * (height if place % 2 else width) for place, value in enumerate(fractions)]
