"""`gridrank suites` and `gridrank record`."""

import json
from collections.abc import Sequence
from pathlib import Path

import click

from gridrank.cli.options import PATH, Emit
from gridrank.errors import InputError, count, log, printable, some, suggest


@click.group()
def suites() -> None:
    """Digest split lists, pin a suite to a file, or validate one."""


@suites.command()
@click.argument("lists", nargs=-1, required=True, metavar="NAME=FILE...")
def manifest(lists: Sequence[str]) -> None:
    """Print the digest and sample counts of split lists, for a suite file."""
    from gridrank.readers.splits import read_split
    from gridrank.suites.digests import manifest_digest

    samples: dict[str, list[str]] = {}
    for argument in lists:
        name, _, file = argument.partition("=")
        if not name or not file or name in samples:
            raise InputError(f"{argument!r}: write NAME=FILE, and name each condition once.")
        samples[name] = read_split(Path(file).expanduser())
        if not samples[name]:
            log.warning(f"{file}: lists no sample, and a suite's conditions need at least one.")
    conditions = [{"name": name, "sampleCount": len(own)} for name, own in samples.items()]
    document = {"manifestSha256": manifest_digest(samples), "conditions": conditions}
    click.echo(json.dumps(document, indent=2))


@suites.command()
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
    import msgspec
    import yaml

    from gridrank.config.compose import load_grid
    from gridrank.plan.planner import suite_as_it_is

    loaded = load_grid(grid, [argument for argument in arguments if "=" in argument])
    known = loaded.config.suites
    names = [argument for argument in arguments if "=" not in argument] or list(known)
    if len(names) != 1:
        raise InputError(f"Name one suite to freeze, of {some(known)}.")
    if names[0] not in known:
        raise InputError(f"{grid} has no suite {names[0]!r}. {suggest(names[0], known)}")
    document = msgspec.to_builtins(suite_as_it_is(loaded, names[0]))
    document["version"] = version or document["version"]
    if output and output.suffix.lower() in (".yaml", ".yml"):
        text = yaml.safe_dump(json.loads(json.dumps(document)), sort_keys=False, allow_unicode=True)
    else:
        text = json.dumps(document, indent=2, ensure_ascii=False) + "\n"
    Emit("json", output).write(text)
    if output:
        log.info(f"Wrote {document['slug']}@{document['version']}. Use it as `file: {output}`.")


@suites.command()
@click.argument("files", nargs=-1, required=True, type=PATH, metavar="FILE...")
def check(files: Sequence[Path]) -> None:
    """Validate suite files, and print each one's protocol digest."""
    from gridrank.suites.digests import protocol_digest
    from gridrank.suites.format import read_suite

    for suite in map(read_suite, files):
        protocol = suite.protocol
        size = f"{count(len(protocol.conditions), 'condition')}, headline {protocol.headline.key}"
        click.echo(
            printable(f"{suite.reference} is valid: {size}, digest {protocol_digest(protocol)}")
        )
