"""`gridrank leaderboard`."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from gridrank.cli import next_step
from gridrank.cli.options import (
    Emit,
    _suite,
    emit_option,
    examples,
    store_or_grid_option,
    study_options,
)
from gridrank.errors import InputError, hint
from gridrank.report.formats import FIGURES, FORMATS, formats_taking

_SHAPING = ("paper", "overall_only", "percent", "paths", "figure", "classes", "explain", "pictures")
"""The options that go to `Leaderboard.render`."""


def _where(_context: click.Context, _option: object, texts: Sequence[str]) -> dict[str, list[str]]:
    where: dict[str, list[str]] = {}
    for text in texts:
        name, _, values = text.partition("=")
        if not name or not values:
            raise InputError(f"--where is {text!r}. Write it as TAG=VALUE, such as recipe=wide.")
        where.setdefault(name.strip(), []).extend(next(csv.reader([values], skipinitialspace=True)))
    return where


def _suites(context: click.Context, argument: object, texts: Sequence[str]) -> list[str]:
    return [text for text in texts if _suite(context, argument, text)]


def _options_of_each(emits: Sequence[Emit], given: dict[str, Any]) -> list[dict[str, Any]]:
    """An option goes to the formats that it bears on, and there must be one."""
    asked = (name for name, value in given.items() if value is not None and value is not False)
    takers = {name: formats_taking(name, given["paper"]) for name in asked}
    for name, formats in takers.items():
        flag = f"--{name.replace('_', '-')}"
        if name in ("overall_only", "percent") and not given["paper"]:
            raise InputError(f"{flag} shapes the table for the paper. Add --paper.")
        if not any(emit.format in formats for emit in emits):
            raise InputError(f"{flag} has no effect here. It needs --emit {'|'.join(formats)}.")
    return [{name: given[name] for name in takers if emit.format in takers[name]} for emit in emits]


@click.command(
    epilog=examples(
        "leaderboard --rank-by worst",
        "leaderboard weather --paper --percent --emit latex=table.tex",
    )
)
@click.argument("suite", nargs=-1, callback=_suites)
@store_or_grid_option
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
@click.option("--paper", is_flag=True, help="Write text, md, latex and csv as a paper's table.")
@click.option("--overall-only", is_flag=True, help="With --paper: no column for each condition.")
@click.option("--percent", is_flag=True, help="With --paper: write 0.221 as 22.1.")
@click.option("--paths", is_flag=True, help="Add each checkpoint's path to csv and parquet.")
@click.option(
    "--classes",
    is_flag=True,
    help="Add each class's scores to json, and make them the rows of csv and parquet.",
)
@click.option(
    "--figure", type=click.Choice(FIGURES), help="What svg, pdf and png draw.  [default: all]"
)
@click.option(
    "--explain",
    type=int,
    metavar="N",
    help="Explain the best N models in html.  [default: 3, if that is quick]",
)
@click.option("--pictures", is_flag=True, help="Add the worst images to those explanations.")
def leaderboard(suite: list[str], store: Path, emits: list[Emit], **options: Any) -> None:
    """Show the ranking, or write it as a table, figure or page.

    Nothing is run. Each SUITE is a suite's name, or `name@version`. The default is every suite.
    """
    from gridrank.api.leaderboard import leaderboard as rank

    shapes = _options_of_each(emits, {name: options.pop(name) for name in _SHAPING})
    ranked = rank(store, suite, **options)
    # A format that fails must not leave a new table beside an old figure.
    contents = [
        ranked.render(emit.format, colour=emit.colour, **shape)
        for emit, shape in zip(emits, shapes, strict=True)
    ]
    for emit, content in zip(emits, contents, strict=True):
        emit.write(content)
    next_step.say_next(f"see where two rows differ with {hint('compare A B', store)}", emits)
