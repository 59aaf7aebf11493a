"""`gridrank clean` and `gridrank merge`."""

from pathlib import Path

import click

from gridrank.cli import next_step
from gridrank.cli.options import PATH, examples, store_option
from gridrank.errors import count, hint, printable

_KINDS = {
    "replaced": ("bundle", "of replaced models and attempts"),
    "withdrawn": ("bundle", "of withdrawn models"),
    "beyond_best": ("bundle", "of models beyond the best {keep_best}"),
    "unused": ("bundle", "of no model"),
    "shards": ("file", "of shards that no cell is waiting for"),
    "runs": ("folder", "of ended runs, with their logs"),
    "temporary": ("temporary file", "of killed processes"),
}


@click.command(epilog=examples("clean", "clean --keep-best 3 --yes"))
@store_option
@click.option("--yes", is_flag=True, help="Remove it. Without this, it is only listed.")
@click.option(
    "--keep-best",
    type=click.IntRange(min=0),
    metavar="N",
    help="Also drop the bundles of models that are not among the best N on any board.",
)
def clean(store: Path, yes: bool, keep_best: int | None) -> None:
    """Free the space that no board needs. Scores are kept, and jobs may be running."""
    from rich.filesize import decimal

    from gridrank.api.clean import clean as clean_store
    from gridrank.causes import names_text

    found = clean_store(store, remove=yes, keep_best=keep_best)
    if not any(found.counts.values()):
        click.echo("Nothing to remove.")
        return
    for kind, number in found.counts.items():
        noun, whose = _KINDS[kind]
        what = f"{count(number, noun)} {whose.format(keep_best=keep_best)}"
        names = f": {names_text(found.beyond_best)}" if kind == "beyond_best" else ""
        if number:
            click.echo(printable(f"{decimal(found.bytes[kind]):>10}  {what}{names}"))
    total = decimal(sum(found.bytes.values()))
    command = "clean --yes" + ("" if keep_best is None else f" --keep-best {keep_best}")
    outcome = f"Freed {total}" if yes else f"{hint(command, store)} would free {total}"
    click.echo(printable(f"{outcome}. All scores are kept."))


@click.command(epilog=examples("merge ../colleague/results"))
@click.argument("other", type=PATH)
@store_option
def merge(other: Path, store: Path) -> None:
    """Add the results of another store to this one. OTHER is only read."""
    from gridrank.api.merge import merge as merge_stores
    from gridrank.causes import names_text

    done = merge_stores(store, other)
    changes = {"Added to": done.added, "Updated on": done.updated, "Replaced on": done.replaced}
    lines = [
        f"{verb} {suite}: {names_text(labels)}."
        for verb, by_suite in changes.items()
        for suite, labels in by_suite.items()
    ]
    if done.evaluations or done.bundles:
        copied = f"{count(done.evaluations, 'evaluation')} and {count(done.bundles, 'bundle')}"
        lines.append(f"Copied {copied} from {other} to {store}.")
    lines = lines or [f"{other} has no results that {store} lacks."]
    click.echo(printable("\n".join([*lines, *(f"Conflict: {said}" for said in done.conflicts)])))
    next_step.see_the_board(store)
