"""The notes that say what `select` chose, and what mCE is measured against."""

import statistics
from collections.abc import Callable

from gridrank.causes import names_text
from gridrank.rank.board import Board, Entry, Selection, Unranked
from gridrank.report import wording


def notes(board: Board) -> list[str]:
    """Those for the table of models."""
    lines = []
    if (selection := board.selection) and selection.choices:
        lines += [f"{wording.CHOSEN} chosen: {rule_text(selection)}.", narrowed(selection)]
        lines += [flattery(board), _ranks_among_all(board, selection)]
    return list(filter(None, lines)) + mce_notes(board)


def lost_choice(board: Board, row: object) -> bool:
    """True for a model that competed in a run, and was not chosen."""
    if not (board.selection and isinstance(row, Entry | Unranked)):
        return False
    chosen = isinstance(row, Entry) and row.chosen
    return not chosen and any(map(board.selection.rule.competes, board.study.tag_sets(row.model)))


def rule_text(selection: Selection) -> str:
    rule = selection.rule
    score = "weakest condition" if rule.by == "worst" else "overall score"
    return f"the best {' and '.join(rule.over)} of each run on {rule.suite}, by its {score}"


def narrowed(selection: Selection) -> str:
    """The runs whose true best may be among the candidates that could not compete."""
    runs = [
        f"{choice.label} (without {names_text(choice.unranked)})"
        for choice in selection.choices
        if choice.unranked and choice.winner
    ]
    return f"Chosen among fewer than all candidates: {names_text(runs)}." if runs else ""


def flattery(board: Board, write: Callable[[float], str] = wording.number) -> str:
    """The caution for the suite that chose, if it had a choice."""
    selection = board.selection
    if not (selection and (contests := selection.flattering)):
        return ""
    caution = f"{board.suite.reference} made the choice, so it flatters the best of many"
    if not (estimates := [c.optimism for c in contests if c.optimism is not None]):
        return f"{caution}."
    # The choice is always by the headline, whichever metric the board shows.
    amount = (write if board.has_spreads else wording.number)(statistics.fmean(estimates))
    score = board.suite.protocol.headline.key
    score = f"the weakest condition's {score}" if selection.rule.by == "worst" else score
    averaged = ", on average over the runs" if len(estimates) > 1 else ""
    if len(estimates) < len(contests):
        averaged = (
            f", from the {len(estimates)} of {len(contests)} runs for which it can be estimated"
        )
    return f"{caution}: the estimated optimism is {amount} in {score}{averaged}."


def mce_notes(board: Board) -> list[str]:
    if not board.mce_reference:
        return []
    lines = [f"mCE: errors in percent of those of {board.mce_reference}, so lower is better."]
    if board.baseline:
        lines.append(
            f"{wording.RELATIVE_MCE}: the same for the errors beyond those on {board.baseline}."
        )
    if all(entry.mce is None for entry in board.entries):
        lines.append("mCE is undefined: the reference has no errors, or no score, in a condition.")
    elif board.baseline and all(entry.relative_mce is None for entry in board.entries):
        lines.append(
            f"{wording.RELATIVE_MCE} is undefined: in some condition, the reference is no worse "
            f"than on {board.baseline}."
        )
    return lines


def _ranks_among_all(board: Board, selection: Selection) -> str:
    places = [
        (choice.winner.row.label, _ordinal(among[0]), among[1])
        for choice in selection.choices
        if choice.winner and (among := choice.rank_among_all)
    ]
    if not places:
        return ""
    shown = any(lost_choice(board, entry) for entry in board.entries)
    advice = "" if shown else "; --all shows the others"
    if len(places) == 1:
        label, place, total = places[0]
        return f"The chosen {label} ranks {place} of the {total:,} here{advice}."
    each = names_text(f"{label} {place} of {total:,}" for label, place, total in places)
    return f"Within their runs, the chosen rank here: {each}{advice}."


def _ordinal(number: int) -> str:
    endings = {} if 10 < number % 100 < 14 else {1: "st", 2: "nd", 3: "rd"}
    return f"{number:,}{endings.get(number % 10, 'th')}"
