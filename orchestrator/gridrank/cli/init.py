"""`gridrank init`."""

import logging
import shlex
from pathlib import Path

import click

from gridrank.causes import Repeats
from gridrank.cli.options import PATH, examples
from gridrank.errors import InputError, printable


@click.command(epilog=examples("init my_project"))
@click.argument("folder", type=PATH, default=".", metavar="[DIR]")
@click.option("--name", default="grid.yaml", show_default=True, help="The file to write in DIR.")
def init(folder: Path, name: str) -> None:
    """Write a first grid from the files in a project."""
    from gridrank.api.init import write_first_grid

    if Path(name).name != name or not name.endswith((".yaml", ".yml")):
        raise InputError(f"--name is {name!r}. Give a file's name without a folder, as my.yaml.")
    draft = write_first_grid(grid := folder / name)
    findings = list(draft.findings())
    width = min(48, max(len(path) for _, path, _ in findings))
    for kind, path, description in findings:
        click.echo(printable(f"{kind:<8} {path:<{width}}  {description}"))
    warnings = Repeats(logging.WARNING)
    for problem in draft.problems:
        warnings.add("Left out", problem)
    steps = [f"fill in {', '.join(draft.to_fill)}"] if draft.to_fill else []
    steps += ["look at the lines marked CHECK"] * ("# CHECK:" in draft.text)
    steps.append(f"run `gridrank run {shlex.quote(str(grid))}`")
    click.echo(printable(f"\nWrote {grid}. Next, {', and then '.join(steps)}."))
