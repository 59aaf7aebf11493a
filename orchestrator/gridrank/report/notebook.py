"""What a notebook or a prompt shows of a leaderboard, which must stay small."""

import html
from collections.abc import Sequence

from gridrank.errors import printable
from gridrank.rank.board import Board
from gridrank.report import tables
from gridrank.report.terminal import terminal
from gridrank.report.wording import Column

_MOST_BOARDS, _MOST_ROWS, _MOST_CHARACTERS = 4, 10, 1000


def brief_text(boards: Sequence[Board]) -> str:
    shown = terminal(boards[:_MOST_BOARDS], most=_MOST_ROWS).rstrip()
    return "\n".join([shown, *_more(len(boards) - _MOST_BOARDS, "suites")])


def brief_html(boards: Sequence[Board]) -> str:
    parts = []
    for heading, columns, notes in tables.sections(boards[:_MOST_BOARDS], _escaped):
        shown = [column._replace(cells=column.cells[:_MOST_ROWS]) for column in columns]
        parts += [f"<p><b>{heading}</b></p>", html_table(shown, _escaped)]
        if notes := [*_more(len(columns[0].cells) - _MOST_ROWS, "rows"), *notes]:
            parts.append(f"<p><small>{'<br>'.join(notes)}</small></p>")
    parts += [f"<p>{line}</p>" for line in _more(len(boards) - _MOST_BOARDS, "suites")]
    # Jupyter would read a name between dollar signs as mathematics.
    return "\n".join(['<div class="tex2jax_ignore mathjax_ignore">', *parts, "</div>"])


def html_table(columns: Sequence[Column], escape: tables.Escape) -> str:
    sides = ["right" if column.numeric else "left" for column in columns]
    head, *body = tables.rows(columns, escape)
    lines = "".join(_row("td", row, sides) for row in body)
    return f"<table><thead>{_row('th', head, sides)}</thead><tbody>{lines}</tbody></table>"


def _row(tag: str, cells: Sequence[str], sides: Sequence[str]) -> str:
    pairs = zip(cells, sides, strict=True)
    inner = "".join(f'<{tag} style="text-align:{side}">{cell}</{tag}>' for cell, side in pairs)
    return f"<tr>{inner}</tr>"


def _more(number: int, what: str) -> list[str]:
    return [f"and {number:,} more {what}: see print() or to_pandas()"] if number > 0 else []


def _escaped(text: str) -> str:
    cut = text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}..."
    return html.escape(printable(cut))
