"""The leaderboards as one self-contained page."""

import html
from collections.abc import Sequence

from gridrank.ranking.board import Board
from gridrank.report.terminal import terminal


def as_html(boards: Sequence[Board]) -> str:
    return f"<!doctype html><meta charset=utf-8><pre>{html.escape(terminal(boards, most=50))}</pre>"
