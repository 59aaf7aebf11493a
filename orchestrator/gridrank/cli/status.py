"""`gridrank status`, `logs` and `cancel`."""

from pathlib import Path

import click

from gridrank.cli import next_step
from gridrank.cli.options import Emit, emit_option, examples, store_option, suite_argument
from gridrank.errors import count, log, printable

_CHUNK_CHARACTERS = 1 << 16


@click.command(epilog=examples("status --follow"))
@suite_argument
@store_option
@emit_option(["text", "json"])
@click.option("--follow", is_flag=True, help="Show progress until nothing is running or queued.")
def status(suite: str | None, store: Path, emits: list[Emit], follow: bool) -> None:
    """Show what is done, running or failed.

    A cell is one model on one suite. The time and GPU-hours of runs are shown too.
    """
    from gridrank.api.status import following, store_status
    from gridrank.report.follow import show_until_last
    from gridrank.report.status import status_json, status_text

    found = show_until_last(following(store, suite)) if follow else store_status(store, suite)
    for warning in found.unanswered:
        log.warning(warning)
    for emit in emits:
        as_json = emit.format == "json"
        emit.write(status_json(found) if as_json else status_text(found, emit.colour))
    next_step.after_status(found, store, emits)


@click.command(epilog=examples("logs all_weather/seed_0"))
@click.argument("model")
@suite_argument
@store_option
def logs(model: str, suite: str | None, store: Path) -> None:
    """Print what a model's jobs wrote. MODEL is its label in `status`."""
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


@click.command(epilog=examples("cancel --store grid.yaml"))
@store_option
def cancel(store: Path) -> None:
    """End your running and queued work. What is finished is kept."""
    from gridrank.api.status import cancel_runs

    cancelled = cancel_runs(store)
    click.echo(f"Cancelled {count(cancelled, 'run')}." if cancelled else "Nothing is running.")
    if cancelled:
        next_step.say_next("run the grid again when you want to go on")
