"""`gridrank leaderboard`."""

from pathlib import Path
from typing import Any

import click

from gridrank.cli.options import Emit, emit_option, store_option, suite_argument
from gridrank.report.formats import FORMATS


@click.command()
@suite_argument
@store_option
@emit_option(FORMATS)
@click.option("--metric", help="Rank by this metric of the suite, not by its headline.")
@click.option(
    "--rank-by",
    type=click.Choice(["overall", "worst"]),
    default="overall",
    help="Rank by the overall score, or by the weakest condition's.",
)
@click.option("--all", "show_all", is_flag=True, help="Also show replaced models and past trials.")
def leaderboard(suite: str | None, store: Path, emits: list[Emit], **options: Any) -> None:
    """Rank what is stored. SUITE is `slug` or `slug@version`."""
    from gridrank.api.leaderboard import leaderboard as rank

    ranked = rank(store, suite, **options)
    for emit in emits:
        emit.write(ranked.render(emit.format, colour=emit.colour))
