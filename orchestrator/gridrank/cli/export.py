"""`gridrank export`."""

import contextlib
import sys
from typing import Any

import click

from gridrank.cli.options import examples, store_option, suite_argument
from gridrank.errors import InputError, printable


@click.command(epilog=examples("export mlflow --experiment weather --url sqlite:///mlflow.db"))
@click.argument("tracker", type=click.Choice(["mlflow", "wandb", "visin"]))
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
def export(tracker: str, **options: Any) -> None:
    """Send the results to MLflow, W&B or Visin. Sending them again adds nothing.

    SUITE is a name, or `name@version`. The tracker's own environment variables apply.
    """
    from gridrank.api.export import export_results

    if tracker != "visin" and (options["push_suite"] or options["by_checkpoint"]):
        raise InputError("--push-suite and --by-checkpoint are for Visin. Leave them out.")

    with contextlib.redirect_stdout(sys.stderr):  # the clients print their own progress
        said = export_results(tracker, **options)
    click.echo(printable(said))
