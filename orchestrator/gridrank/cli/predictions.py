"""`gridrank predictions`."""

from typing import Any

import click

from gridrank.cli.options import Emit, emit_option, examples, store_option, suite_argument
from gridrank.errors import InputError
from gridrank.report.formats import PREDICTION_FORMATS, TABLE_FORMATS


@click.command(
    epilog=examples(
        "predictions all_weather/seed_0 --emit coco=boxes.json",
        "predictions all_weather/seed_0 --scores --emit csv=samples.csv",
    )
)
@click.argument("model")
@suite_argument
@store_option
@click.option("--condition", multiple=True, help="Only this condition. May be repeated.")
@click.option("--severity", help="Only this severity.")
@click.option("--scores", is_flag=True, help="Give each sample's scores, not its predictions.")
@click.option(
    "--threshold",
    type=float,
    help="With --scores: the least confidence of a detection that counts.",
)
@emit_option(PREDICTION_FORMATS, folders=["maps"])
def predictions(emits: list[Emit], scores: bool, threshold: float | None, **which: Any) -> None:
    """Write a model's predictions, or each sample's scores.

    MODEL is a label or the start of a modelKey. SUITE is needed if the model is on several.
    """
    folders = [emit.path for emit in emits if emit.format == "maps" and emit.path]
    if folders and (scores or threshold is not None):
        raise InputError(f"Scores are a table. Choose from {', '.join(TABLE_FORMATS)}.")

    from gridrank.api.predictions import predictions as find

    found, files = find(**which), [emit for emit in emits if emit.format != "maps"]
    contents = [found.render(emit.format, scores=scores, threshold=threshold) for emit in files]
    for folder in folders:
        found.save_maps(folder)
    for emit, content in zip(files, contents, strict=True):
        emit.write(content)
