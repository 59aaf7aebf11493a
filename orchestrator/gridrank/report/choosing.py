"""What the page and the figures say about `select`."""

import statistics

from gridrank.rank.board import Board
from gridrank.report.decimals import decimals_for


def what_chose(board: Board) -> str:
    """Such as `each run's best step on val@1`."""
    if not (selection := board.selection):
        return ""
    rule = selection.rule
    where = "this suite" if selection.chose_here else rule.suite
    how = ", by its weakest condition" if rule.by == "worst" else ""
    return f"each run's best {' and '.join(rule.over)} on {where}{how}"


def optimism_caution(board: Board) -> str:
    """A sentence if the board chose, and some run had a choice. Else nothing."""
    selection = board.selection
    if not (selection and selection.chose_here):
        return ""
    if not (choices := [choice for choice in selection.choices if len(choice.candidates) > 1]):
        return ""
    size, decimals = "", decimals_for(board)
    # The optimism is that of the score which chose, and the board may show another.
    if board.has_spreads and (known := [c.optimism for c in choices if c.optimism is not None]):
        mean = round(statistics.fmean(known), decimals)
        where = " in the weakest condition" if selection.rule.by == "worst" else ""
        size = f", by about {mean:.{decimals}f}{where}" if mean > 0 else ""
    return f"This suite chose, so the chosen models' scores on it are optimistic{size}."
