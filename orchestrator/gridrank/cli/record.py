"""`gridrank record` and `gridrank withdraw`."""

from pathlib import Path

import click

from gridrank.cli.options import PATH, store_option, suite_argument
from gridrank.errors import printable


@click.command()
@click.argument("scores", type=PATH)
@click.option("--suite", required=True, metavar="FILE", help="A suite file, or a stored suite.")
@store_option
@click.option("--attest", is_flag=True, help="Vouch for the scores: their evidence is not checked.")
@click.option(
    "--supersede", is_flag=True, help="Withdraw each model's ranked attempt for this one."
)
def record(scores: Path, suite: str, store: Path, attest: bool, supersede: bool) -> None:
    """Take finished scores, as CSV or as JSON in Visin's shape."""
    from gridrank.api.fan_in import fan_in
    from gridrank.api.record import record_scores

    for label, verdict in record_scores(scores, suite, store, attest=attest, supersede=supersede):
        warnings = [str(w) for w in verdict.warnings if not w.code.endswith("-evidence")]
        remark = f" (warning: {', '.join(warnings)})" if warnings else ""
        click.echo(printable(f"{label}: {verdict}{remark}"))
    fan_in(store)


@click.command()
@click.argument("model")
@suite_argument
@store_option
def withdraw(model: str, suite: str | None, store: Path) -> None:
    """Take a model off the boards, until a grid or record names it again. Nothing is deleted."""
    from gridrank.api.record import withdraw_model

    suites = withdraw_model(store, model, suite)
    click.echo(printable(f"Withdrew {model} from {', '.join(suites)}."))
