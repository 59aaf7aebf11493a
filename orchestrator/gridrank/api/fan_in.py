"""The end of every run: rank the store, and write the boards and the report into it."""

import time
import uuid
from collections.abc import Collection, Sequence
from pathlib import Path

from msgspec.structs import replace

from gridrank import atomic
from gridrank.errors import log
from gridrank.executors.runs import Run
from gridrank.plan.outdated import changed_while_running
from gridrank.plan.plan import Plan
from gridrank.rank.board import Board
from gridrank.rank.ranking import rank_store
from gridrank.report.explanation.leaders import Leaders
from gridrank.report.html import as_html
from gridrank.report.leaderboard import Leaderboard
from gridrank.store.folder import Store
from gridrank.store.journal import Journal


def fan_in(folder: Path, plan: Plan | None = None, runs: Sequence[Run] = ()) -> list[Board]:
    """With the `plan` that has just been run, the leaders of its boards are also explained."""
    run_seconds = max((time.time() - run.record.started for run in runs), default=0)
    store = Store.existing(folder)
    layout, latest = store.layout, uuid.uuid4().bytes
    for parent in (layout.leaderboards, layout.latest_fan_in.parent):
        atomic.make_folder(parent)
    atomic.write(layout.latest_fan_in, latest)
    while True:
        boards = _write_boards(store, plan.boards if plan else (), run_seconds)
        # One that started after us may have finished first, and we have then written over it.
        if latest == (latest := layout.latest_fan_in.read_bytes()):
            store.remove_litter()
            return boards


def _write_boards(store: Store, explained: Collection[str], run_seconds: float) -> list[Board]:
    boards, layout = rank_store(store), store.layout
    for board in boards:
        atomic.write(layout.leaderboard(board.suite.reference), Leaderboard([board]).render("json"))
    leaders = Leaders(boards)
    leaders.explain_cheaply(explained, run_seconds)
    atomic.write(layout.report, as_html(boards, leaders.writeups()).encode())
    leaders.save()
    return boards


def mark_what_changed(plan: Plan, store: Store) -> None:
    """After a run, mark the rows that read a file which was edited while the run went on."""
    if marks := changed_while_running(plan, store):
        journal = Journal(store.layout)
        board = journal.boards[plan.suites[0].entry.slug, plan.suites[0].entry.version]
        journal.add(replace(board.latest.without_news(), outdated=marks))
    for reason in list(dict.fromkeys(marks.values()))[:5]:
        log.warning(
            f"Some rows are outdated already: {reason}. Run the grid again. If no result "
            'depends on that file, give it in `predictor.depends` as "!PATH".'
        )
