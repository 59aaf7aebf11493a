"""`gridrank suites`."""

import json
from collections.abc import Sequence
from pathlib import Path

import click

from gridrank.cli.options import PATH, Emit, examples
from gridrank.errors import InputError, count, log, printable


@click.group(epilog=examples("suites freeze grid.yaml -o weather.json"))
def suites() -> None:
    """Pin a suite to a file that others can use, or check one."""


@suites.command(epilog=examples("suites manifest day=day.txt night=night.txt"))
@click.argument("lists", nargs=-1, required=True, metavar="NAME=FILE...")
def manifest(lists: Sequence[str]) -> None:
    """Print the digest and sample counts of split lists, for a suite file."""
    from gridrank.api.suites import describe_splits

    paths: dict[str, Path] = {}
    for argument in lists:
        name, _, file = argument.partition("=")
        if not name or not file or name in paths:
            raise InputError(f"{argument!r}: write NAME=FILE, and name each condition once.")
        paths[name] = Path(file).expanduser()
    click.echo(json.dumps(describe_splits(paths), indent=2))


@suites.command(epilog=examples("suites freeze grid.yaml weather -o weather.json"))
@click.argument("grid", type=PATH, metavar="GRID.yaml")
@click.argument("arguments", nargs=-1, metavar="[SUITE] [OVERRIDES]")
@click.option("-o", "--output", type=PATH, help="Write this JSON or YAML file, not to stdout.")
@click.option(
    "--version",
    type=click.IntRange(1, 100_000),
    help="By default 1, or the next if a pinned suite has changed.",
)
def freeze(grid: Path, arguments: Sequence[str], output: Path | None, version: int | None) -> None:
    """Pin a grid's inline suite: its samples, labels, conditions and metrics."""
    import yaml

    from gridrank.api.suites import freeze_suite

    overrides = [argument for argument in arguments if "=" in argument]
    document = freeze_suite(grid, [name for name in arguments if name not in overrides], overrides)
    document["version"] = version or document["version"]
    if output and output.suffix.lower() in (".yaml", ".yml"):
        text = yaml.safe_dump(document, sort_keys=False, allow_unicode=True)
    else:
        text = json.dumps(document, indent=2, ensure_ascii=False) + "\n"
    Emit("json", output).write(text)
    if output:
        log.info(f"Wrote {document['slug']}@{document['version']}. Use it as `file: {output}`.")


@suites.command(epilog=examples("suites check weather.json"))
@click.argument("files", nargs=-1, required=True, type=PATH, metavar="FILE...")
def check(files: Sequence[Path]) -> None:
    """Validate suite files, and print each one's protocol digest."""
    from gridrank.suites.digests import protocol_digest
    from gridrank.suites.format import read_suite

    for suite in map(read_suite, files):
        protocol = suite.protocol
        size = f"{count(len(protocol.conditions), 'condition')}, headline {protocol.headline.key}"
        digest = protocol_digest(protocol)
        click.echo(printable(f"{suite.reference} is valid: {size}, digest {digest}"))
