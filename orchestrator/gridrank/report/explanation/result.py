"""An explanation as `gridrank.explain` returns it."""

from collections.abc import Callable
from typing import Any

import msgspec
from msgspec.structs import replace
from rich.console import RenderableType

from gridrank.errors import InputError
from gridrank.explanations.explanation import Explanation
from gridrank.report.document import json_text
from gridrank.report.explanation import write_up
from gridrank.report.formats import EXPLANATION_FORMATS
from gridrank.report.terminal import render, table, text
from gridrank.report.wording import Column
from gridrank.report.writeup import Gallery, Writeup

_VERSION = "1"


class ExplainResult:
    """Why a model is weak in a condition. Printing it gives the terminal's text."""

    def __init__(
        self, explanation: Explanation, shown_samples: int, draw: Callable[[], list[Gallery]]
    ) -> None:
        self._explanation, self._draw = explanation, draw
        self._writeup = write_up(explanation, shown_samples)

    @property
    def sentences(self) -> list[str]:
        return list(self._writeup.sentences)

    def to_dict(self) -> dict[str, Any]:
        """The document that `--emit json` writes."""
        detection = self._explanation.detection
        cause = detection and detection.cause
        lead = {"explain_version": _VERSION, "sentences": self.sentences, "cause": cause}
        document: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(self._explanation))
        return lead | document

    def render(self, format: str = "text", *, colour: bool = False) -> bytes:
        """The bytes that `--emit FORMAT` writes."""
        if format not in EXPLANATION_FORMATS:
            known = ", ".join(EXPLANATION_FORMATS)
            raise InputError(f"There is no format {format!r}. Choose from {known}.")
        if format == "html":
            from gridrank.report.explanation_page import as_html

            return as_html(replace(self._writeup, galleries=self._draw())).encode()
        if format == "json":
            return json_text(self.to_dict()).encode()
        return _as_text(self._writeup, colour).encode()

    def __repr__(self) -> str:
        return self.render().decode().rstrip()


def _as_text(writeup: Writeup, colour: bool) -> str:
    parts: list[RenderableType] = [text(writeup.title, "bold"), "", *map(text, writeup.sentences)]
    for figures in writeup.tables:
        columns = [
            Column(title, [row[place] for row in figures.rows], place >= figures.text_columns)
            for place, title in enumerate(figures.columns)
        ]
        parts += ["", text(figures.title, "bold"), table(columns)]
        parts += [text(figures.note, "dim")] if figures.note else []
    return render(parts, colour)
