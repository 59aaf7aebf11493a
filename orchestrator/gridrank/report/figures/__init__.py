"""The leaderboards as a figure for a paper. The same results always give the same bytes."""

from collections.abc import Sequence

from gridrank.errors import InputError, import_extra
from gridrank.rank.board import Board

_NOTHING_RANKED = "no model is ranked. `gridrank leaderboard` says why."
_WHY_EMPTY = {
    "heat": "a heat map needs a ranked model, and two conditions or more.",
    "curves": "training curves need two ranked steps of one run. A step comes from a tag such as "
    "`step`, or from a label such as `epoch_12`. With `select`, name the suite that chose.",
}


def as_figure(boards: Sequence[Board], format: str, figure: str = "all") -> bytes:
    """A panel for each board and kind of figure, leaving out those with nothing to draw."""
    import_extra("matplotlib", "figures")
    from gridrank.report.figures import curves, heat_map, ranking, sheet

    drawers = {"board": ranking.draw, "heat": heat_map.draw, "curves": curves.draw}
    groups = [group.label for board in boards for group in board.groups]
    with sheet.blank(groups) as page:
        for kind, draw in drawers.items():
            for board in boards if figure in ("all", kind) else ():
                draw(page, board)
        if page.is_blank:
            suites = ", ".join(board.suite.reference for board in boards)
            why = _WHY_EMPTY.get(figure, _NOTHING_RANKED)
            raise InputError(f"There is nothing to draw for {suites}: {why}")
        return page.saved(format)
