"""Read predicted boxes from a table that has a row for each detection."""

import re
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from gridrank.errors import InputError, some
from gridrank.readers.tables import Table, first_in_header, read_table
from gridrank_kernels import Floats

_SCORE = ("score", "confidence", "conf", "probability", "prob")
_IMAGE_ID = ("imageid", "imgid", "sceneid")
_FILE = ("filename", "imagename", "imagepath", "imagefile", "filepath", "image", "file", "path")
_CLASS = (
    *("categoryid", "classid", "labelid", "categoryname", "classname", "labelname"),
    *("category", "class", "cls", "label", "name"),
)
# Corners come first: beside them, `width` and `height` are the image's.
_BOXES: dict[Literal["xyxy", "cxcywh", "xywh"] | None, tuple[str, ...]] = {
    "xyxy": (
        "xmin ymin xmax ymax",
        "x1 y1 x2 y2",
        "x0 y0 x1 y1",
        "left top right bottom",
        "xtl ytl xbr ybr",
    ),
    "cxcywh": ("cx cy w h", "xc yc w h", "xcenter ycenter w h", "centerx centery w h"),
    "xywh": ("xmin ymin w h", "left top w h", "x1 y1 w h"),
    None: ("x y w h",),
}


class DetectionTable(NamedTuple):
    table: Table
    image_ids: list[str] | None
    file_names: list[str] | None
    class_ids: list[int] | None
    class_names: list[str] | None
    scores: Floats
    boxes: Floats
    box_format: Literal["xyxy", "cxcywh", "xywh"] | None
    """None if the columns' names leave open whether x and y are a corner or the centre."""


def read_detection_table(path: Path) -> DetectionTable:
    score = first_in_header(path, _SCORE)
    table = read_table(path, [score])
    columns: dict[str, list[str]] = {}
    for name in table.columns:
        columns.setdefault(_plain(name), []).append(name)

    def named(*choices: str) -> list[str]:
        found = [columns[choice] for choice in choices if choice in columns]
        for alike in (names for names in found if len(names) > 1):
            raise InputError(f"{path}: the columns {some(alike)} mean the same. Keep one.")
        return [names[0] for names in found]

    layouts = ((kind, named(*text.split())) for kind in _BOXES for text in _BOXES[kind])
    box_format, box = next((pair for pair in layouts if len(pair[1]) == 4), (None, []))
    ids, files, classes = named(*_IMAGE_ID)[:1], named(*_FILE)[:1], named(*_CLASS)
    lacking = {
        "the image. Name it image_id or file_name": ids or files,
        "the class. Name it category_id or class": classes,
        "the box. Name four xmin, ymin, xmax, ymax, or left, top, w, h, or cx, cy, w, h": box,
    }
    for what in (what for what, found in lacking.items() if not found):
        raise InputError(f"{path}: none of the columns {some(table.columns, 12)} gives {what}.")
    table = _detections(table, [score, *box, *classes])
    class_ids, class_names = _classes(table, classes)
    return DetectionTable(
        table,
        table.texts(ids[0]) if ids else None,
        table.texts(files[0]) if files else None,
        class_ids,
        class_names,
        _numbers(table, score),
        np.column_stack([_numbers(table, name) for name in box]),
        box_format,
    )


def _plain(name: str) -> str:
    key = re.sub(r"^b?box|[\W_]", "", name.casefold()).replace("centre", "center")
    return {"width": "w", "height": "h"}.get(key, key)


def _detections(table: Table, needed: list[str]) -> Table:
    """Without the rows that only name an image in which nothing was found."""
    kept = list(map(any, zip(*map(table.texts, needed), strict=True)))
    if all(kept):
        return table
    rows = np.flatnonzero(kept).tolist()
    columns = {name: [cells[row] for row in rows] for name, cells in table.columns.items()}
    return Table(table.path, columns, [table.lines[row] for row in rows])


def _classes(table: Table, columns: list[str]) -> tuple[list[int] | None, list[str] | None]:
    """A column of whole numbers has ids, and any other names."""
    ids = names = None
    for column in reversed(columns):
        cells = table.texts(column)
        if "" in cells:
            raise table.error(cells.index(""), f"{column} is empty. Give each detection a class.")
        whole = {cell: re.fullmatch(r"\+?(-?\d{1,15})([.,]0+)?", cell) for cell in set(cells)}
        numbers = {cell: int(match[1]) for cell, match in whole.items() if match}
        if len(numbers) == len(whole):
            ids = [numbers[cell] for cell in cells]
        elif numbers and _plain(column).endswith("id"):
            row = next(row for row, cell in enumerate(cells) if cell not in numbers)
            raise table.error(row, f"{column} is {some([cells[row]])}. Give a whole number.")
        else:
            names = cells
    return ids, names


def _numbers(table: Table, name: str) -> Floats:
    try:
        values = np.array(table.texts(name), np.float64)
    except ValueError:  # decimal commas and gaps take the slow way
        values = np.array(table.numbers(name), np.float64)
    for row in np.flatnonzero(~np.isfinite(values)).tolist():
        found = some([cell]) if (cell := table.texts(name)[row]) else "empty"
        raise table.error(row, f"{name} is {found}. Give a finite number.")
    return values
