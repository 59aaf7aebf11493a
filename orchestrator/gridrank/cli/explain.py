"""`gridrank explain`."""

from typing import Any

import click

from gridrank.cli.options import Emit, emit_option, store_or_grid_option, suite_argument
from gridrank.report.formats import EXPLANATION_FORMATS


@click.command()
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
    """Say why a model is weak in a condition, from its stored predictions.

    MODEL is a label or the start of a modelKey. SUITE is needed if the model is on several.
    For the pictures, add --emit html=why.html.
    """
    from gridrank.api.explain import explain as find_out

    result = find_out(**question)
    contents = [result.render(emit.format, colour=emit.colour) for emit in emits]
    for emit, content in zip(emits, contents, strict=True):
        emit.write(content)
