"""`gridrank explain`."""

from typing import Any

import click

from gridrank.cli import next_step
from gridrank.cli.options import Emit, emit_option, examples, store_or_grid_option, suite_argument
from gridrank.report.formats import EXPLANATION_FORMATS


@click.command(
    epilog=examples(
        "explain all_weather/seed_0",
        "explain all_weather/seed_0 --condition night --emit html=why.html",
    )
)
@click.argument("model")
@suite_argument
@store_or_grid_option
@click.option("--condition", help="The condition to explain.  [default: the weakest]")
@click.option(
    "--against", help="The one to compare it with.  [default: the baseline, or the strongest]"
)
@click.option("--versus", metavar="MODEL", help="Show what this other model breaks.")
@click.option(
    "--axis", help="Cut the samples by brightness, contrast, sharpness or a slice's axis."
)
@click.option(
    "--threshold",
    type=float,
    help="The lowest score of a detection that counts.  [default: the best F1 of the reference]",
)
@click.option(
    "--samples", type=int, help="How many of the worst to give.  [default: 10; JSON: 100]"
)
@emit_option(EXPLANATION_FORMATS)
def explain(emits: list[Emit], **question: Any) -> None:
    """Say why a model is weak in a condition.

    It reads the stored predictions, and runs no model. MODEL is a label of the board, or the start
    of a modelKey. SUITE is needed if the model is on several.
    """
    from gridrank.api.explain import explain as find_out

    result = find_out(**question)
    contents = [result.render(emit.format, colour=emit.colour) for emit in emits]
    for emit, content in zip(emits, contents, strict=True):
        emit.write(content)
    if not any(emit.format == "html" for emit in emits):
        next_step.say_next("add `--emit html=why.html` for a page with the worst samples", emits)
