"""Running and ranking from Python."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from gridrank.ranking.board import RankBy
from gridrank.ranking.rank import rank_store
from gridrank.report.leaderboard import Leaderboard
from gridrank.store.folder import Store


def run(
    grid: str | os.PathLike[str] | Mapping[str, Any], overrides: Sequence[str] = ()
) -> float | None:
    """Plan, run and rank a grid, given as its file or as a mapping, with Hydra's overrides.

    Returns the best overall headline score among the grid's models on its first suite, or None if
    none ranks. If cells fail, the leaderboards are written and `CellsFailedError` is raised.
    """
    from gridrank.commands.run import run_grids
    from gridrank.config.compose import load_grid

    result = run_grids([load_grid(grid if isinstance(grid, Mapping) else Path(grid), overrides)])
    result.check()
    return result.headline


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
