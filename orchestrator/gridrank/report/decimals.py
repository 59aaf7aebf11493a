"""One precision for all the scores of a board, so that they line up."""

import math

from gridrank.rank.board import Board

_SPARE = 3


def decimals_for(board: Board) -> int:
    """How many decimals to show: as in the terminal, or more where all would be 0.000."""
    sizes = sorted(abs(entry.value) for entry in board.entries if entry.value)
    usual = sizes[len(sizes) // 2] if sizes else 1.0
    return 2 if usual >= 10 else min(12, max(3, 1 - math.floor(math.log10(usual))))


def shortened(value: float, decimals: int) -> float:
    """With a few spare decimals to sort and subtract by, unless that changes what is shown."""
    short = round(value, decimals + _SPARE)
    return short if round(short, decimals) == round(value, decimals) else value
