"""Rank what a store holds."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from gridrank.api.stores import grid_file, store_folder
from gridrank.api.study import SelectArgument, TagNames, asked_study, asked_tags
from gridrank.rank.ranking import rank_store
from gridrank.report.leaderboard import Leaderboard
from gridrank.store.folder import Store
from gridrank.store.schema import RankBy


def leaderboard(
    store: str | os.PathLike[str],
    suite: str | Sequence[str] | None = None,
    *,
    metric: str | None = None,
    rank_by: RankBy = "overall",
    show_all: bool = False,
    where: Mapping[str, Any] | None = None,
    select: SelectArgument = None,
    replicates: TagNames = None,
    reference: str | None = None,
) -> Leaderboard:
    """Rank what a store holds: on a suite (`slug` or `slug@version`), on several, or on each.

    `where` keeps the models that have these tags, each with one value or any of several.
    `select`, `replicates` and `reference` are as in a grid, and take the place of the grid's.
    """
    boards = rank_store(
        Store.existing(store_folder(store)),
        suite,
        metric=metric,
        rank_by=rank_by,
        show_all=show_all,
        where=asked_tags(where),
        study=asked_study(select, replicates, reference),
    )
    return Leaderboard(boards, grid=grid_file(store))
