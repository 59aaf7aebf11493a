"""The end of every run: rank the store, and write the boards and the report into it."""

import uuid
from pathlib import Path

from msgspec.structs import replace

from gridrank import atomic
from gridrank.errors import log
from gridrank.plan.outdated import changed_while_running
from gridrank.plan.plan import Plan
from gridrank.rank.board import Board
from gridrank.rank.ranking import rank_store
from gridrank.report.leaderboard import Leaderboard
from gridrank.store.folder import Store
from gridrank.store.journal import Journal


def fan_in(folder: Path) -> list[Board]:
    store = Store.existing(folder)
    layout, latest = store.layout, uuid.uuid4().bytes
    for parent in (layout.leaderboards, layout.latest_fan_in.parent):
        atomic.make_folder(parent)
    atomic.write(layout.latest_fan_in, latest)
    while True:
        boards = _write_boards(store)
        # One that started after us may have finished first, and we have then written over it.
        if latest == (latest := layout.latest_fan_in.read_bytes()):
            store.remove_litter()
            return boards


def _write_boards(store: Store) -> list[Board]:
    boards, layout = rank_store(store), store.layout
    for board in boards:
        atomic.write(layout.leaderboard(board.suite.reference), Leaderboard([board]).render("json"))
    atomic.write(layout.report, Leaderboard(boards).render("html"))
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
