"""`gridrank status`, `logs` and `cancel`."""

from pathlib import Path

import click

from gridrank.cli.options import Emit, emit_option, store_option, suite_argument
from gridrank.errors import count, log, printable

_CHUNK_CHARACTERS = 1 << 16


@click.command()
@suite_argument
@store_option
@emit_option(["text", "json"])
@click.option("--follow", is_flag=True, help="Show progress until nothing is running or queued.")
def status(suite: str | None, store: Path, emits: list[Emit], follow: bool) -> None:
    """Show which cells are done, running, queued, failed or lost, and what runs have used."""
    from gridrank.api.status import following, store_status
    from gridrank.report.follow import show_until_last
    from gridrank.report.status import status_json, status_text

    found = show_until_last(following(store, suite)) if follow else store_status(store, suite)
    for warning in found.unanswered:
        log.warning(warning)
    for emit in emits:
        as_json = emit.format == "json"
        emit.write(status_json(found) if as_json else status_text(found, emit.colour))


@click.command()
@click.argument("model")
@suite_argument
@store_option
def logs(model: str, suite: str | None, store: Path) -> None:
    """Print the logs of a model's cells. MODEL is its label in `status`."""
    from gridrank.api.status import cell_logs

    paths = cell_logs(store, model, suite)
    for path in paths:
        last = f"==> {path}\n"
        click.echo(printable(last), nl=False)
        with path.open(errors="replace") as file:
            while chunk := file.read(_CHUNK_CHARACTERS):
                click.echo(printable(last := chunk), nl=False)
        click.echo(nl=not last.endswith("\n"))
    if not paths:
        log.info(f"{model} has printed nothing, or its logs were cleaned away.")


@click.command()
@store_option
def cancel(store: Path) -> None:
    """End your running and queued work on a store. What is finished is kept."""
    from gridrank.api.status import cancel_runs

    cancelled = cancel_runs(store)
    click.echo(f"Cancelled {count(cancelled, 'run')}." if cancelled else "Nothing is running.")
