"""An explanation as a reader gets it, in the terminal, in the gallery and in the report."""

from collections.abc import Mapping

import msgspec


class FigureTable(msgspec.Struct, frozen=True):
    """Every cell is finished text. The first `text_columns` are names, and the others numbers."""

    title: str
    columns: list[str]
    rows: list[list[str]]
    note: str = ""
    text_columns: int = 1


class Panel(msgspec.Struct, frozen=True):
    label: str
    image: str
    """A `data:` address."""
    width: int
    height: int


class Picture(msgspec.Struct, frozen=True):
    """One sample, with its panels side by side."""

    caption: str
    panels: list[Panel]


class Gallery(msgspec.Struct, frozen=True):
    title: str
    pictures: list[Picture]
    note: str = ""
    """What the colours mean, or why a picture is missing."""


class Writeup(msgspec.Struct, frozen=True):
    title: str
    sentences: list[str]
    tables: list[FigureTable]
    galleries: list[Gallery] = []


Writeups = Mapping[str, Mapping[str, Writeup]]
"""By a model's evaluation key, and then by condition."""
