"""Draw on an image at the size of a panel."""

import base64
import functools
import io
import math
import unicodedata
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import PIL.Image
from PIL import ImageDraw, ImageFont
from PIL.Image import Resampling

from gridrank.report.writeup import Panel
from gridrank.samples.sample import Image
from gridrank_kernels import Floats
from gridrank_kernels.coco.columns import Flags

Colour = tuple[int, int, int]
Box = tuple[float, float, float, float]
"""Left, top, right and bottom."""

LONG_SIDE = 480
BLANK: Colour = (52, 57, 66)
_FINE = 2
"""Pillow draws without smoothing, so lines are drawn this much larger and then reduced."""
_HALO = (0, 0, 0, 150)
_HALO_WIDTH = 1
_DASH = 5
_LONGEST_NAME = 24


class Scene(NamedTuple):
    """What is behind one side's drawing. `doubt` says why that may not be what the model saw."""

    label: str
    pixels: Image | None
    doubt: str

    @property
    def title(self) -> str:
        return f"{self.label} ({self.doubt})" if self.doubt else self.label


class Pen(NamedTuple):
    colour: Colour
    width: float
    is_dashed: bool = False


class Tag(NamedTuple):
    text: str
    colour: Colour
    font_size: int

    @property
    def extent(self) -> tuple[int, int]:
        return round(_font(self.font_size).getlength(self.text)) + 8, self.font_size + 5


class ClassNames:
    """Pillow's own font draws alike everywhere, and has only ASCII. Other names become ids."""

    def __init__(self, classes: Mapping[str, str]) -> None:
        self._classes, self._numbered = list(classes.items()), dict[int, str]()

    def __getitem__(self, position: int) -> str:
        if position < 0:
            return "no class"
        key, name = self._classes[position]
        plain = "".join(
            c for c in unicodedata.normalize("NFD", name) if not unicodedata.combining(c)
        )
        if plain.isascii() and plain.isprintable():
            return plain if len(plain) <= _LONGEST_NAME else f"{plain[: _LONGEST_NAME - 3]}..."
        number = f"#{key if key.isascii() and key.isdecimal() else position}"
        self._numbered[position] = f"{number} is {name}"
        return number

    def note(self) -> str:
        listed = ", ".join(text for _, text in sorted(self._numbered.items()))
        return listed and f"Of the classes, {listed}."


class Canvas:
    """Shapes are given in the pixels of the labels, whose height and width are `frame`."""

    def __init__(self, frame: Sequence[int], pixels: Image | None) -> None:
        self.size = width, height = panel_size(frame)
        self._scale = np.array([width / frame[1], height / frame[0]])
        self._image = PIL.Image.new("RGB", self.size, BLANK)
        if pixels is not None:
            # A tiny image keeps its pixels apart, so that noise and blur look as they are.
            is_tiny = 2 * max(pixels.shape[:2]) <= LONG_SIDE or pixels.shape[1::-1] == self.size
            how = Resampling.NEAREST if is_tiny else Resampling.LANCZOS
            self._image = PIL.Image.fromarray(pixels).resize(self.size, how)
        self._lines = PIL.Image.new("RGBA", (width * _FINE, height * _FINE))
        self._draw = ImageDraw.Draw(self._lines)
        self._tags: dict[Box, Tag] = {}

    @property
    def pixels(self) -> Image:
        return np.array(self._image)

    def on_panel(self, box: Box) -> Box:
        """As much of it as is on the panel."""
        corners = (np.reshape(box, (2, 2)) * self._scale).clip(0, np.array(self.size) - 1)
        left, top, right, bottom = corners.ravel().tolist()
        return left, top, right, bottom

    def box(self, box: Box, pen: Pen) -> None:
        left, top, right, bottom = (round(side * _FINE) for side in self.on_panel(box))
        self._outline(np.ones((bottom - top + 1, right - left + 1), np.bool_), left, top, pen)

    def mask(self, mask: Flags, pen: Pen) -> None:
        fine = PIL.Image.fromarray(mask * np.uint8(255)).resize(self._lines.size, Resampling.BOX)
        if bounds := fine.getbbox():  # what has any share of a pixel, so that none vanishes
            self._outline(np.asarray(fine.crop(bounds)) > 0, *bounds[:2], pen)

    def points(self, points: Floats, pen: Pen) -> None:
        span = np.ptp(points * self._scale, axis=0).max() if len(points) > 1 else LONG_SIDE
        radius = min(pen.width + 1, 1 + span / 30) * _FINE  # or a small pose is one blot
        for x, y in (points * self._scale * _FINE).tolist():
            if 0 <= x <= self._lines.width and 0 <= y <= self._lines.height:
                self._draw.circle((x, y), radius + _HALO_WIDTH * _FINE, _HALO)
                self._draw.circle((x, y), radius, pen.colour)
                if pen.is_dashed:
                    self._draw.circle((x, y), radius / 2, _HALO)

    def tag_beside(self, box: Box, tag: Tag, spare: list[Box], reach: int) -> None:
        """Up to `reach` rows from a box on the panel, with a line to it, and clear of `spare`."""
        (left, top, right, bottom), (width, height) = box, tag.extent
        rows = [y for n in range(reach) for y in (top - (n + 1) * height, bottom + n * height)]
        rows[2:2] = top, bottom - height
        place = self._place(tag, [(x, y) for y in rows for x in (left, right - width)], spare)
        if place and (place[3] < top - 1 or place[1] > bottom + 1):
            x = _FINE * (max(left, place[0]) + min(right, place[2])) / 2
            start, end = (place[3], top) if place[3] < top else (bottom, place[1])
            for colour, pen_width in ((_HALO, 3 * _FINE), (tag.colour, _FINE)):
                self._draw.line((x, start * _FINE, x, end * _FINE), colour, pen_width)

    def tag_at(self, x: float, y: float, tag: Tag) -> None:
        width, height = tag.extent
        steps = [(across, down) for across in (0.5, 0, 1) for down in (0.5, 0, 1, -0.5, 1.5)]
        self._place(tag, [(x - across * width, y - down * height) for across, down in steps], [])

    @property
    def share_under_tags(self) -> float:
        return sum(math.prod(tag.extent) for tag in self._tags.values()) / math.prod(self.size)

    def _place(self, tag: Tag, corners: list[tuple[float, float]], spare: list[Box]) -> Box | None:
        """At the first corner where there is room, if there is one."""
        width, height = tag.extent
        for x, y in corners:
            x = round(max(0, min(x, self.size[0] - width)))
            y = round(max(0, min(y, self.size[1] - height)))
            place = x, y, x + width, y + height
            if not any(_overlap(place, other) for other in (*self._tags, *spare)):
                self._tags[place] = tag
                return place
        return None

    def panel(self, label: str) -> Panel:
        image = self._image.copy()
        image.paste(lines := self._lines.reduce(_FINE), mask=lines)
        draw = ImageDraw.Draw(image)
        for (left, top, right, bottom), (text, colour, size) in self._tags.items():
            draw.rectangle((left, top, right - 1, bottom - 1), colour, outline=(20, 20, 20))
            ink = "black" if np.dot(colour, (0.3, 0.59, 0.11)) > 105 else "white"
            draw.text((left + 4, (top + bottom) / 2), text, ink, _font(size), "lm")
        return Panel(label, _address(image), *self.size)

    def _outline(self, inside: Flags, left: int, top: int, pen: Pen) -> None:
        """`inside` is a shape with its corner at `left` and `top`, in fine pixels."""
        from scipy.ndimage import maximum_filter, minimum_filter

        width = round(pen.width * _FINE)
        margin = width + _HALO_WIDTH * _FINE
        inside = np.pad(inside, margin)

        def band(width: int) -> Flags:
            edge: Flags = maximum_filter(inside, width + 1) & ~minimum_filter(inside, width + 1)
            return edge

        line, corner = band(width), (left - margin, top - margin)
        if pen.is_dashed:
            down, across = np.ogrid[: line.shape[0], : line.shape[1]]
            line &= (down // (_DASH * _FINE) + across // (_DASH * _FINE)) % 2 == 0
        self._draw.bitmap(corner, PIL.Image.fromarray(band(width + 2 * _FINE)), _HALO)
        self._draw.bitmap(corner, PIL.Image.fromarray(line), pen.colour)


def panel_size(frame: Sequence[int]) -> tuple[int, int]:
    """The width and height for an image of this height and width. A tiny one grows whole times."""
    scale = LONG_SIDE / max(frame)
    scale = round(scale) if scale >= 2 else scale
    return max(1, round(frame[1] * scale)), max(1, round(frame[0] * scale))


@functools.cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def _overlap(a: Box, b: Box) -> bool:
    """By more than rounding."""
    return min(a[2] - b[0], b[2] - a[0], a[3] - b[1], b[3] - a[1]) > 0.5


def _address(image: PIL.Image.Image) -> str:
    """PNG keeps every pixel, and is worth somewhat more bytes."""
    image.save(png := io.BytesIO(), "PNG")
    image.save(jpeg := io.BytesIO(), "JPEG", quality=82, subsampling=0, optimize=True)
    kind, data = ("png", png) if png.tell() <= 1.25 * jpeg.tell() else ("jpeg", jpeg)
    return f"data:image/{kind};base64,{base64.b64encode(data.getvalue()).decode()}"
