"""`gridrank status`, `logs` and `cancel`."""

from pathlib import Path

import click

from gridrank.cli.options import Emit, emit_option, store_option, suite_argument
from gridrank.errors import count, log, printable


@click.command()
@suite_argument
@store_option
@emit_option(["text", "json"])
def status(suite: str | None, store: Path, emits: list[Emit]) -> None:
    """Show which cells are done, running, queued, failed or lost."""
    from gridrank.api.status import cell_statuses
    from gridrank.report.status import status_json, status_text

    statuses = cell_statuses(store, suite)
    for emit in emits:
        as_json = emit.format == "json"
        emit.write(status_json(statuses) if as_json else status_text(statuses, emit.colour))


@click.command()
@click.argument("model")
@suite_argument
@store_option
def logs(model: str, suite: str | None, store: Path) -> None:
    """Print the logs of a model's cells. MODEL is its label in `status`."""
    from gridrank.api.status import cell_logs

    paths = cell_logs(store, model, suite)
    for path in paths:
        click.echo(printable(f"==> {path}\n{path.read_text(errors='replace').rstrip()}"))
    if not paths:
        log.info(f"{model} has printed nothing.")


@click.command()
@store_option
def cancel(store: Path) -> None:
    """End your running and queued work on a store. What is finished is kept."""
    from gridrank.api.status import cancel_runs

    cancelled = cancel_runs(store)
    click.echo(f"Cancelled {count(cancelled, 'run')}." if cancelled else "Nothing is running.")
