"""`gridrank bundle`: work with prediction bundles outside a grid."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from gridrank.cli.options import PATH, examples
from gridrank.errors import InputError, count


@click.group(epilog=examples("bundle validate boxes.parquet --task bbox --ground-truth truth.json"))
def bundle() -> None:
    """Check a bundle, which is a Parquet file of predictions."""


@bundle.command(
    epilog=examples("bundle validate boxes.parquet --task bbox --ground-truth truth.json")
)
@click.argument("file", type=PATH)
@click.option(
    "--task", required=True, help="A task such as bbox, or an id of the EMMA signal benchmark."
)
@click.option("--ground-truth", required=True, type=PATH, help="The split's labels.")
@click.option(
    "--option",
    "assignments",
    multiple=True,
    metavar="KEY=VALUE",
    help="One of the task's options, with a YAML value: classes=[sky,road]. May be repeated.",
)
@click.option(
    "--options", "options_file", type=PATH, help="A YAML or JSON file of the task's options."
)
def validate(
    file: Path, task: str, ground_truth: Path, assignments: Sequence[str], options_file: Path | None
) -> None:
    """Check that FILE can be scored, and print its SHA-256."""
    from gridrank.bundles.validator import SubmissionValidator

    if file.suffix.lower() in (".csv", ".json", ".jsonl"):
        raise InputError(f"{file}: a bundle is Parquet. Convert it, as with pandas' to_parquet.")
    validator = SubmissionValidator(task, ground_truth, options=_options(assignments, options_file))
    digest = validator.validate(file).prediction_bundle_hash
    click.echo(f"valid: {count(validator.sample_count, 'row')}, sha256 {digest}")


def _options(assignments: Sequence[str], file: Path | None) -> dict[str, Any]:
    from gridrank.readers.documents import parse_yaml, read_document

    options = read_document(file) if file else {}
    if not isinstance(options, dict):
        raise InputError(f"{file}: expected a mapping of options, such as classes: 19.")
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"--option {assignment}: write it as KEY=VALUE.")
        options[key.strip()] = parse_yaml(value, f"--option {key}")
    return options
