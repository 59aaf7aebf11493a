"""`gridrank leaderboard`."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from gridrank.cli.options import Emit, emit_option, store_option, study_options, suite_argument
from gridrank.errors import InputError
from gridrank.report.formats import FORMATS


def _where(_context: click.Context, _option: object, texts: Sequence[str]) -> dict[str, list[str]]:
    where: dict[str, list[str]] = {}
    for text in texts:
        name, _, values = text.partition("=")
        if not name or not values:
            raise InputError(f"--where is {text!r}. Write it as TAG=VALUE, such as recipe=wide.")
        where.setdefault(name.strip(), []).extend(next(csv.reader([values], skipinitialspace=True)))
    return where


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
@click.option(
    "--all",
    "show_all",
    is_flag=True,
    help="Also show past trials, and models that were replaced or not chosen.",
)
@click.option(
    "--where",
    multiple=True,
    callback=_where,
    metavar="TAG=VALUES",
    help="Only the models with this tag, such as recipe=wide or seed=0,1. May be repeated.",
)
@click.option("--reference", metavar="MODEL", help="Add mCE, against this model or group.")
@study_options
def leaderboard(suite: str | None, store: Path, emits: list[Emit], **options: Any) -> None:
    """Rank what is stored. SUITE is `slug` or `slug@version`."""
    from gridrank.api.leaderboard import leaderboard as rank

    ranked = rank(store, suite, **options)
    for emit in emits:
        emit.write(ranked.render(emit.format, colour=emit.colour))
