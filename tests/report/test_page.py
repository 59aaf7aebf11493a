"""What can be told about the report without a browser."""

import re

from gridrank.report.html import as_html
from report_support import boards_of, large_board
from support import gridrank


def test_a_run_writes_the_page_that_emit_gives(weather):
    page = gridrank("leaderboard", "--store", weather, "--emit", "html").stdout
    assert page == (weather / "leaderboards" / "report.html").read_text(encoding="utf-8")
    assert "default-src 'none'" in page
    assert "unsafe-" not in page
    assert re.findall(r"""(?:href|src)=["']([^"']*)""", page) == ["data:,"]


def test_a_small_board_makes_a_small_page(errors):
    assert len(as_html(boards_of(errors))) < 160_000


def test_class_scores_cannot_swell_the_page():
    assert len(as_html([large_board(500, conditions=20, classes=1203)])) < 2_500_000
