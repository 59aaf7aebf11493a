"""mCE and relative mCE (Hendrycks and Dietterich, 2019): errors in percent of a reference's."""

import statistics
from collections.abc import Sequence

from gridrank.errors import InputError, log, suggest
from gridrank.rank.board import Board, Entry
from gridrank.rank.find import find_group, find_row, is_in_folder

_Errors = dict[str, float]


def add_corruption_errors(board: Board, name: str) -> None:
    """A board that does not rank the reference gets none. A group's errors are its means."""
    try:
        label, references = _reference(board, name)
    except InputError as error:
        log.warning(f"No mCE: {error}")
        return
    known = [_errors(board, entry) for entry in references]
    if not known or not all(known):
        return
    board.mce_reference = label
    shared = (name for name in board.roles if all(name in errors for errors in known))
    theirs = {name: statistics.fmean(errors[name] for errors in known) for name in shared}
    for entry in board.entries:
        ours = _errors(board, entry)
        entry.mce = _percent(ours, theirs, board.counted, None)
        if board.baseline:
            entry.relative_mce = _percent(ours, theirs, board.counted, board.baseline)


def check_measured(boards: Sequence[Board], name: str) -> None:
    if any(board.mce_reference for board in boards):
        return
    if any(_reference(board, name)[1] for board in boards):
        raise InputError(
            "mCE needs a metric that is an error, or has a best possible value. "
            "Give the metric a `range` in its suite."
        )
    groups = [group.label for board in boards for group in board.groups]
    labels = dict.fromkeys(groups + [entry.label for board in boards for entry in board.entries])
    raise InputError(f"No ranked model or group is called {name!r}. {suggest(name, labels)}")


def _reference(board: Board, name: str) -> tuple[str, list[Entry]]:
    if isinstance(row := find_row(board, name), Entry):
        return row.label, [row]
    if group := find_group(board, name):
        return group.label, group.members
    match [row for row in board.rows if is_in_folder(row, name)]:
        case [Entry() as entry]:
            return entry.label, [entry]
    return name, []


def _errors(board: Board, entry: Entry) -> _Errors:
    """How far each condition's score is from the best possible. Severities are averaged already."""
    metric = board.metric
    if metric.direction == "min":
        best = metric.range[0] if metric.range else 0.0
    else:
        best = metric.range[1] if metric.range else float("inf")
    scores = entry.conditions.items() if abs(best) < float("inf") else ()
    return {name: metric.sign * (best - value) for name, value in scores if value is not None}


def _percent(
    ours: _Errors, theirs: _Errors, counted: Sequence[str], baseline: str | None
) -> float | None:
    """Undefined if a score is, or if the reference loses nothing in some condition."""
    if not all(name in ours and name in theirs for name in filter(None, [*counted, baseline])):
        return None
    our_start, their_start = (ours[baseline], theirs[baseline]) if baseline else (0.0, 0.0)
    losses = [(ours[name] - our_start, theirs[name] - their_start) for name in counted]
    if any(reference <= 1e-12 for _, reference in losses):
        return None
    return 100 * statistics.fmean(loss / reference for loss, reference in losses)
