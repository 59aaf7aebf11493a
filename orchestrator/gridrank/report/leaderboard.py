"""The leaderboards of a store, in any format."""

from collections.abc import Sequence
from typing import Any

from gridrank.errors import InputError, suggest
from gridrank.rank.board import Board
from gridrank.report import tables
from gridrank.report.document import document, json_text
from gridrank.report.formats import FORMATS
from gridrank.report.html import as_html
from gridrank.report.terminal import terminal


class Leaderboard:
    """One board for each suite. Printing it gives the terminal table."""

    def __init__(self, boards: Sequence[Board]) -> None:
        self._boards = boards

    def to_dict(self) -> dict[str, Any]:
        """The document that `--emit json` writes."""
        return document(self._boards)

    def render(self, format: str = "text", *, colour: bool = False) -> bytes:
        """The bytes that `--emit FORMAT` writes."""
        if format not in FORMATS:
            raise InputError(f"There is no format {format!r}. {suggest(format, FORMATS)}")
        if format == "parquet":
            return tables.as_parquet(self._boards)
        writers = {
            "text": lambda boards: terminal(boards, colour=colour),
            "json": lambda boards: json_text(document(boards)),
            "csv": tables.as_csv,
            "md": tables.as_markdown,
            "latex": tables.as_latex,
            "html": as_html,
        }
        return writers[format](self._boards).encode()

    def __str__(self) -> str:
        return self.render().decode()
