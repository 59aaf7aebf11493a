"""The leaderboards as one self-contained page."""

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from gridrank.rank.board import Board
from gridrank.report import tables
from gridrank.report.html.data import page_data
from gridrank.report.html.records import shown
from gridrank.report.writeup import Writeups

_FOLDER = Path(__file__).parent
_TOOLS = ("dom", "address", "suites", "filter", "files", "formats", "table", "copying", "printing")
_CHARTS = ("chart", "drawing")
_VIEWS = ("board", "unranked", "heat", "classes", "groups", "overview", "curves", "details")
_DIALOGS = ("views/explanation", "difference", "views/comparison", "dialog")
_SCRIPTS = (*_TOOLS, *_CHARTS, *(f"views/{name}" for name in _VIEWS), *_DIALOGS, "app")
"""They share one scope, in this order. `app.js` lays the views out on the page."""
_PLAIN_ROWS = 200
"""How much of each board is also written as plain HTML, for readers without JavaScript."""


def as_html(boards: Sequence[Board], writeups: Writeups | None = None) -> str:
    """A model without one of the `writeups` gets a short explanation, made by the page."""
    style, script = _read("report.css"), "\n".join(_read(f"{name}.js") for name in _SCRIPTS)
    encoded = msgspec.json.encode(page_data(boards, writeups or {}))
    # Without "<", no name can end the element that holds the data, or open a comment in it.
    data = encoded.replace(b"<", rb"\u003c").decode()
    plain = [
        (heading, tables.rows(columns, shown), notes)
        for board in boards
        for heading, columns, notes in tables.sections([_head(board)], shown)
    ]
    page: str = _template().render(
        title=", ".join(board.suite.reference for board in boards),
        policy=f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; "
        "img-src data:; base-uri 'none'; form-action 'none'",
        style=style,
        script=script,
        data=data,
        plain=plain,
        cut=any(max(len(b.entries), len(b.unranked)) > _PLAIN_ROWS for b in boards) and _PLAIN_ROWS,
    )
    return page


def _head(board: Board) -> Board:
    entries, unranked = board.entries[:_PLAIN_ROWS], board.unranked[:_PLAIN_ROWS]
    return replace(board, entries=entries, unranked=unranked, groups=board.groups[:_PLAIN_ROWS])


@cache
def _template() -> Any:
    from jinja2 import Template

    return Template(_read("report.html.j2"), autoescape=True, trim_blocks=True)


def _read(name: str) -> str:
    return (_FOLDER / name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
