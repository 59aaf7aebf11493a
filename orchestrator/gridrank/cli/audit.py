"""`gridrank submit` and `gridrank verify`."""

from collections.abc import Sequence
from pathlib import Path

import click

from gridrank.cli import next_step
from gridrank.cli.options import PATH, Emit, emit_option, examples, store_option
from gridrank.errors import GridrankError, count, hint, printable


@click.command(epilog=examples("submit team_a/submission.json --grid grid.yaml"))
@click.argument("manifest", type=PATH)
@click.argument("overrides", nargs=-1)
@click.option(
    "--grid",
    type=PATH,
    default="grid.yaml",
    show_default=True,
    help="Has the suites and the store.",
)
@emit_option(["text", "json"])
def submit(manifest: Path, overrides: Sequence[str], grid: Path, emits: list[Emit]) -> None:
    """Check and score somebody else's predictions."""
    from gridrank.api.submit import Submission
    from gridrank.config.compose import load_grid
    from gridrank.report.document import json_text
    from gridrank.report.wording import number

    rows = Submission(manifest).score(grid, overrides)
    lines = [
        f"{row.model} on {row.suite}: {row.run_manifest.verdict}"
        + (f", {row.metric} {number(row.value)}, rank {row.rank}" if row.rank else "")
        for row in rows
    ]
    for emit in emits:
        text = printable("\n".join(lines)) + "\n"
        document = {"submission_version": "1", "rows": rows}
        emit.write(json_text(document) if emit.format == "json" else text)
    if unranked := sum(row.rank is None for row in rows):
        board = hint("leaderboard", load_grid(grid, overrides).store)
        raise GridrankError(f"Not ranked on {count(unranked, 'suite')}. {board} has the fix.")
    next_step.see_the_board(grid, emits)


@click.command(epilog=examples("verify --store results"))
@store_option
def verify(store: Path) -> None:
    """Check that a store is whole, and that its scores reproduce."""
    from gridrank.api.verify import Audit

    audit, found = Audit(store), 0
    for problem in audit.drift():
        found += 1
        click.echo(printable(problem))
    if audit.unlisted:
        advice = (
            "A journal loses entries when one store is copied over another. To list those rows "
            f"again, join a whole copy of their store with {hint('merge OTHER', store)}, or run "
            "their grid, which finds their results. Delete the files that are then still named."
        )
        click.echo(printable(advice))
    if audit.without_bundles:
        rows = count(audit.without_bundles, "row")
        click.echo(f"Not scored again, as `gridrank clean` has dropped the bundles: {rows}.")
    rescored = count(audit.rescored, "evaluation")
    checked = f"{count(audit.files, 'file')} hashed and {rescored} scored again"
    if found:
        raise GridrankError(f"{count(found, 'problem')}, in {checked}.")
    click.echo(f"No drift: {checked}.")
