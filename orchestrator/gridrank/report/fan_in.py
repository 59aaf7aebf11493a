"""The end of every run: rank the store, and write the boards and the report into it."""

from gridrank.files import atomic
from gridrank.ranking.board import Board
from gridrank.ranking.rank import rank_store
from gridrank.report.leaderboard import Leaderboard
from gridrank.store.folder import Store


def fan_in(store: Store) -> list[Board]:
    boards, layout = rank_store(store), store.layout
    atomic.make_folder(layout.leaderboards)
    for board in boards:
        atomic.write(layout.leaderboard(board.suite.reference), Leaderboard([board]).render("json"))
    atomic.write(layout.report, Leaderboard(boards).render("html"))
    store.remove_litter()
    return boards
