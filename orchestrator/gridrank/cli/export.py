"""`gridrank export`."""

import contextlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from gridrank.cli.options import store_option, suite_argument
from gridrank.errors import InputError, printable

_TRACKERS = {"mlflow": "MLflow", "wandb": "W&B", "visin": "Visin"}
_PROJECT = "gridrank"


@click.command()
@click.argument("tracker", type=click.Choice(list(_TRACKERS)))
@suite_argument
@store_option
@click.option(
    "--project",
    "--experiment",
    metavar="NAME",
    help="The MLflow experiment, W&B [entity/]project or Visin project.",
)
@click.option("--url", "--tracking-uri", metavar="URL", help="The tracker's address.")
@click.option("--push-suite", is_flag=True, help="Visin: publish the suite first.")
@click.option(
    "--by-checkpoint",
    is_flag=True,
    help="Visin: identify a row by its weights alone, without the predictor's settings.",
)
def export(
    tracker: str,
    suite: str | None,
    store: Path,
    project: str | None,
    url: str | None,
    **visin_options: bool,
) -> None:
    """Send the ranked results to a tracker. Sending them again adds nothing.

    SUITE is `slug` or `slug@version`. The tracker's own environment variables apply.
    """
    from gridrank.rank.ranking import rank_store
    from gridrank.report.trackers import send
    from gridrank.report.trackers.rows import Row
    from gridrank.report.trackers.to_mlflow import MlflowTracker
    from gridrank.report.trackers.to_visin import VisinTracker
    from gridrank.report.trackers.to_wandb import WandbTracker
    from gridrank.store.folder import Store

    if tracker != "visin" and any(visin_options.values()):
        raise InputError("--push-suite and --by-checkpoint are for Visin. Leave them out.")

    def connect(rows: Sequence[Row]) -> send.Tracker:
        if tracker == "visin":
            return VisinTracker(rows, project, url, **visin_options)
        if tracker == "wandb":
            return WandbTracker(project or os.environ.get("WANDB_PROJECT") or _PROJECT, url)
        return MlflowTracker(project or os.environ.get("MLFLOW_EXPERIMENT_NAME") or _PROJECT, url)

    boards = rank_store(Store.existing(store), suite)
    with contextlib.redirect_stdout(sys.stderr):  # the clients print their own progress
        outcome = send.export(boards, _TRACKERS[tracker], connect)
    click.echo(printable(outcome))
