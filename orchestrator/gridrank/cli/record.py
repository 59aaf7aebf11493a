"""`gridrank record` and `gridrank withdraw`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gridrank.cli import next_step
from gridrank.cli.options import PATH, examples, store_option, suite_argument
from gridrank.errors import InputError, printable

if TYPE_CHECKING:
    from gridrank.suites.from_table import Ranking


def _ranking(maximize: str | None, minimize: str | None, counts: str | None) -> "Ranking | None":
    from gridrank.suites.from_table import Ranking

    if maximize and minimize:
        raise InputError("A suite ranks in one direction. Give --maximize or --minimize, not both.")
    if not (columns := maximize or minimize):
        if counts:
            raise InputError("--sample-count describes a new suite. Add --maximize or --minimize.")
        return None
    sizes = [size.strip() for size in counts.split(",")] if counts else []
    if not all(map(str.isdecimal, sizes)):
        raise InputError(f"--sample-count is {counts!r}. Write it like 500,200.")
    names = [name.strip() for name in columns.split(",")]
    return Ranking(names, "max" if maximize else "min", list(map(int, sizes)))


@click.command(epilog=examples("record scores.csv --suite road --maximize ap --tags recipe,seed"))
@click.argument("scores", type=PATH)
@click.option(
    "--suite", required=True, metavar="NAME|FILE", help="A suite's name, or a suite file."
)
@click.option("--maximize", metavar="COLUMNS", help="Make a new suite, ranked by these scores.")
@click.option("--minimize", metavar="COLUMNS", help="The same, for scores where lower is better.")
@click.option(
    "--sample-count", metavar="N,N", help="The test samples behind each of those columns."
)
@store_option
@click.option("--attest", is_flag=True, help="Vouch for the scores: their evidence is not checked.")
@click.option(
    "--supersede", is_flag=True, help="Withdraw each model's ranked attempt for this one."
)
@click.option(
    "--tags",
    multiple=True,
    is_flag=False,
    flag_value="*",
    metavar="[COLUMNS]",
    help="Take these columns as tags, such as recipe,seed. Alone, it takes every further column.",
)
def record(
    scores: Path,
    suite: str,
    store: Path,
    maximize: str | None,
    minimize: str | None,
    sample_count: str | None,
    **options: Any,
) -> None:
    """Add scores that were computed elsewhere.

    SCORES is a CSV with the columns model, condition, sample_count and one for each metric. It may
    instead have a row for each model and a column for each condition, or be a JSON document of the
    results server Visin.
    """
    from gridrank.api.fan_in import fan_in
    from gridrank.api.record import record_scores

    ranking = _ranking(maximize, minimize, sample_count)
    for label, verdict in record_scores(scores, suite, store, ranking=ranking, **options):
        warnings = [str(w) for w in verdict.warnings if not w.code.endswith("-evidence")]
        remark = f" (warning: {', '.join(warnings)})" if warnings else ""
        click.echo(printable(f"{label}: {verdict}{remark}"))
    fan_in(store)
    next_step.see_the_board(store)


@click.command(epilog=examples("withdraw 'plain/*'"))
@click.argument("model", required=False)
@suite_argument
@store_option
@click.option("--failed", is_flag=True, help="Only the rows whose latest attempt failed.")
def withdraw(model: str | None, suite: str | None, store: Path, failed: bool) -> None:
    """Take models off the boards.

    Nothing is deleted, and they come back when a grid or `record` names them again.
    MODEL is a label or a glob, such as 'run_a/*'. With --failed it may be left out.
    """
    from gridrank.api.withdraw import withdraw_models
    from gridrank.causes import names_text

    if model is None and not failed:
        raise InputError("Name a model or a glob, or give --failed.")
    suites_by_models: dict[str, list[str]] = {}
    for reference, labels in withdraw_models(store, model, suite, failed=failed).items():
        suites_by_models.setdefault(names_text(labels), []).append(reference)
    for models, suites in suites_by_models.items():
        click.echo(printable(f"Withdrew {models} from {', '.join(suites)}."))
    if not suites_by_models:
        click.echo("No such row has failed, so none was withdrawn.")
    next_step.see_the_board(store)
