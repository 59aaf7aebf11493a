"""`gridrank compare`."""

import math
from typing import Any

import click

from gridrank.cli import next_step
from gridrank.cli.options import Emit, emit_option, examples, store_option, study_options
from gridrank.errors import GridrankError, InputError, count


@click.command(
    epilog=examples(
        "compare defogger night_vision",
        "compare sensitive/seed_0 all_weather/seed_0 --fail-on-regression --margin 0.01",
    )
)
@click.argument("reference", metavar="A")
@click.argument("candidate", metavar="B")
@click.option("--suite", help="A name, or `name@version`.  [default: each that has either model]")
@store_option
@emit_option(["text", "json"])
@click.option("--metric", help="Compare this metric of the suite, not its headline.")
@click.option(
    "--fail-on-regression",
    "gated",
    is_flag=True,
    help="Exit with 1 if B is shown to be worse, overall or on a condition, or cannot be checked.",
)
@click.option(
    "--margin",
    type=float,
    help="The loss that the gate allows, in the metric's unit.  [default: 0]",
)
@study_options
def compare(
    reference: str, candidate: str, emits: list[Emit], gated: bool, margin: Any, **options: Any
) -> None:
    """Compare a candidate B with a reference A, or gate a release.

    Each is a model, by its label or the start of its modelKey, or a group of seeds, by its label
    or its tags.
    """
    if margin is not None and not gated:
        raise InputError("--margin belongs to the gate. Add --fail-on-regression.")
    if margin is not None and not 0 <= margin < math.inf:
        raise InputError(f"--margin is {margin:g}. Give the loss to allow, as 0 or more.")

    from gridrank.api.compare import compare_sides
    from gridrank.report.comparison import comparison_json, comparison_text

    margin = (margin or 0.0) if gated else None
    comparisons, verdict = compare_sides((reference, candidate), margin, **options)
    for emit in emits:
        if emit.format == "json":
            emit.write(comparison_json(comparisons, verdict))
        else:
            emit.write(comparison_text(comparisons, verdict, emit.colour))
    if not any(comparison.changes for comparison in comparisons):
        raise GridrankError(f"No suite ranks both {reference!r} and {candidate!r}.")
    if verdict and verdict.objections:
        raise GridrankError(f"The gate failed with {count(len(verdict.objections), 'objection')}.")
    next_step.after_compare(comparisons, options["store"], emits)
