"""The last line of a command, which says what to try next. It goes to stderr."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from gridrank.cli.options import Emit
from gridrank.errors import hint, log

if TYPE_CHECKING:
    from gridrank.rank.board import Board
    from gridrank.rank.compare import Comparison
    from gridrank.report.status import Status


def say_next(advice: str, emits: Sequence[Emit] | None = None) -> None:
    """A command that writes only files or documents is being run by a script, and says nothing."""
    if emits is None or Emit("text", None) in emits:
        log.info(f"Next, {advice}.")


def see_the_board(store: Path, emits: Sequence[Emit] | None = None) -> None:
    say_next(f"see the ranking with {hint('leaderboard', store)}", emits)


def after_run(boards: Sequence["Board"], store: Path) -> None:
    ranked = [board for board in boards if board.entries]
    if not ranked:
        return  # the board gives the fix for each model
    # The suite that chose the checkpoints is less telling than those that test them.
    board = min(ranked, key=lambda board: bool(board.selection and board.selection.chose_here))
    best = board.entries[0]
    if board.trial:
        say_next("run it without `limit`: the scores of a trial's first few samples say little")
    elif best.evaluation.bundles:
        command = hint(shlex.join(["explain", best.label, board.suite.reference]), store)
        weakness = f"is weak in {best.worst[0]}" if len(board.counted) > 1 else "goes wrong"
        say_next(f"see why the best model {weakness} with {command}")
    else:
        say_next(f"make a paper's table with {hint('leaderboard --paper --emit latex', store)}")


def after_compare(comparisons: Sequence["Comparison"], store: Path, emits: Sequence[Emit]) -> None:
    from gridrank.rank.sides import entries_of

    comparison = next(comparison for comparison in comparisons if comparison.changes)
    reference, candidate = (entries_of(side)[0] for side in comparison.sides.values())
    if reference is not candidate and reference.evaluation.bundles and candidate.evaluation.bundles:
        suite = comparison.board.suite.reference
        command = shlex.join(["explain", reference.label, suite, "--versus", candidate.label])
        say_next(f"see which samples the candidate breaks with {hint(command, store)}", emits)


def after_status(status: "Status", store: Path, emits: Sequence[Emit]) -> None:
    failed = next((cell for cell in status.cells if cell.state == "failed" and cell.log), None)
    if status.may_change:
        say_next(f"watch it with {hint('status --follow', store)}", emits)
    elif failed:
        command = hint(shlex.join(["logs", failed.model, failed.suite]), store)
        say_next(f"read the first failure's log with {command}", emits)
    elif any(cell.state in ("failed", "lost") or cell.outdated for cell in status.cells):
        say_next("run the grid again, which does only what is missing", emits)
    else:
        see_the_board(store, emits)
