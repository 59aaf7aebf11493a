"""`gridrank status`, `logs` and `cancel`."""

from pathlib import Path

import click

from gridrank.cli.options import Emit, emit_option, store_option, suite_argument, use_colour
from gridrank.errors import count, log, printable


@click.command()
@suite_argument
@store_option
@emit_option(["text", "json"])
def status(suite: str | None, store: Path, emits: list[Emit]) -> None:
    """Show which cells are done, running, queued, failed or lost."""
    from gridrank.api.status import cell_statuses
    from gridrank.report.status import status_json, status_text
    from gridrank.store.folder import Store

    statuses = cell_statuses(Store.existing(store), suite)
    for emit in emits:
        colour = emit.path is None and use_colour()
        emit.write(
            status_json(statuses) if emit.format == "json" else status_text(statuses, colour)
        )


@click.command()
@click.argument("model")
@suite_argument
@store_option
def logs(model: str, suite: str | None, store: Path) -> None:
    """Print the logs of a model's cells. MODEL is its label in `status`."""
    from gridrank.api.status import cell_logs
    from gridrank.store.folder import Store

    paths = cell_logs(Store.existing(store), model, suite)
    for path in paths:
        click.echo(printable(f"==> {path}\n{path.read_text(errors='replace').rstrip()}"))
    if not paths:
        log.info(f"{model} has printed nothing.")


@click.command()
@store_option
def cancel(store: Path) -> None:
    """End your running and queued work on a store. What is finished is kept."""
    from gridrank.api.status import cancel_runs
    from gridrank.store.folder import Store

    cancelled = cancel_runs(Store.existing(store))
    click.echo(f"Cancelled {count(cancelled, 'run')}." if cancelled else "Nothing is running.")
