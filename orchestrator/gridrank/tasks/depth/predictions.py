"""Turn a model's files, or a predictor's outputs, into rows of a bundle."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gridrank.errors import some
from gridrank.readers.label_maps import LabelMapError, checked_rows
from gridrank.readers.text import read_bytes
from gridrank.tasks.depth import files, rows
from gridrank.tasks.depth.options import DepthOptions
from gridrank.tasks.depth.rows import Row

_NAMES = ("predicted_depth", "depth")
"""In this order, since transformers' pipeline gives a picture as `depth`."""


def row_of_file(file: Path, options: DepthOptions) -> Row:
    """Whole numbers are saved as the ground truth's are, unless the options say otherwise."""
    if files.is_png(file):
        files.size_of(file)
        checked_rows(png := read_bytes(file))
        columns, is_whole = {"depth": png, "offset": 0.0}, True
    else:
        values = files.stored_values(file)
        columns, is_whole = rows.encoded(values), values.dtype.kind != "f"
    scale = options.prediction_scale or (options.scale if is_whole else 1.0)
    if scale is None:
        raise LabelMapError(_needs_scale())
    return columns | {"scale": scale, "kind": options.prediction_kind or "depth"}


def row_of_output(output: Mapping[str, Any], options: DepthOptions) -> Row:
    """The option outranks the output's own `kind`, which a tuned model's config may misstate."""
    name = next((name for name in _NAMES if name in output), None)
    if name is None:
        raise LabelMapError(f"has only the keys {some(output)}. Return the map under `depth`.")
    try:
        values = files.as_map(np.asarray(output[name]))
    except (ValueError, TypeError, RuntimeError) as error:
        raise LabelMapError(f"is no array ({error}). Return floats, as (height, width).") from error
    if values.dtype.kind != "f" and options.prediction_scale is None:
        raise LabelMapError(_needs_scale())
    kind = options.prediction_kind or str(output.get("kind", "depth"))
    return rows.encoded(values) | {"scale": options.prediction_scale or 1.0, "kind": kind}


def _needs_scale() -> str:
    return (
        "holds whole numbers, and nothing says how many make a metre. Give floats in metres, or "
        f"set the option prediction_scale: {files.USUAL_SCALES}."
    )
