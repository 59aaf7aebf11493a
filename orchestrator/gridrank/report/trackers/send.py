"""The steps of an export that every tracker shares."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Literal, Protocol

from gridrank.causes import names_text
from gridrank.errors import GridrankError, count, log, with_store
from gridrank.rank.board import Board
from gridrank.report.trackers.rows import ExportRow

Delivery = Literal["sent", "written for a later sync", "already there"]


class Tracker(Protocol):
    destination: str

    def send(self, row: ExportRow) -> Delivery:
        """Send one result. Sending it again must not make a second one."""


def send_all(
    boards: Sequence[Board], name: str, connect: Callable[[Sequence[ExportRow]], Tracker]
) -> str:
    """Send the ranked models, and say what happened."""
    rows = [ExportRow(board, entry) for board in boards for entry in board.entries]
    # A tracker keeps a result for good, and would show it as current.
    if outdated := [row.entry.label for row in rows if row.entry.outdated]:
        log.warning(f"Left out, as outdated: {names_text(outdated)}.")
    if not (rows := [row for row in rows if not row.entry.outdated]):
        said = "No model is ranked and current, so none is exported. See `gridrank leaderboard`."
        raise GridrankError(with_store(said, boards[0].store if boards else None))
    if unranked := sum(len(board.unranked) for board in boards):
        log.warning(f"Left out, as not ranked: {count(unranked, 'result')}.")
    outcomes: Counter[Delivery] = Counter()
    try:
        tracker = connect(rows)
        for row in rows:
            outcomes[tracker.send(row)] += 1
    except GridrankError:
        raise
    except Exception as error:  # the clients raise their own errors, and those of all they use
        cause = " ".join(without_credentials(str(error) or type(error).__name__).split())[:600]
        raise GridrankError(
            f"The export to {name} stopped after {outcomes.total()} of "
            f"{count(len(rows), 'result')}: {cause.rstrip('.')}. The store is unchanged. "
            "Mend the cause and export again; nothing will be duplicated."
        ) from error
    said = ", ".join(f"{number:,} {outcome}" for outcome, number in outcomes.items())
    return f"{count(len(rows), 'result')} for {without_credentials(tracker.destination)}: {said}."


def without_credentials(text: str) -> str:
    """The text without any password that an address holds before its host or in its query."""
    text = re.sub(r"(?<=://)[^/\s]+@", "", text)
    return re.sub(r"(?i)(password|pwd|token|secret|api_?key)=[^&;\s]+", r"\1=(hidden)", text)
