"""Rank what a store holds."""

import os
from pathlib import Path

from gridrank.rank.board import RankBy
from gridrank.rank.ranking import rank_store
from gridrank.report.leaderboard import Leaderboard
from gridrank.store.folder import Store


def leaderboard(
    store: str | os.PathLike[str],
    suite: str | None = None,
    *,
    metric: str | None = None,
    rank_by: RankBy = "overall",
    show_all: bool = False,
) -> Leaderboard:
    """Rank what a store holds: on one suite, named `slug` or `slug@version`, or on each."""
    opened = Store.existing(Path(store))
    return Leaderboard(rank_store(opened, suite, metric=metric, rank_by=rank_by, show_all=show_all))
