"""Find a model's maps with a number for each pixel, such as depth, and fit them to the image."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gridrank.errors import InputError, some
from gridrank.predictors.outputs import Size


def fitted(
    row: Any, columns: Sequence[str], size: Size, resized: Callable[[Any, Size], Any]
) -> dict[str, Any]:
    """One sample's tensors or arrays. A task's only map may come bare, or as `out`."""
    found = dict(row) if isinstance(row, Mapping) else {"out": row}
    for column in columns:
        name = name_among(found, column) or ("out" if len(columns) == 1 else column)
        if name not in found:
            given = f"only {some(row)}" if isinstance(row, Mapping) else "one map"
            raise InputError(f"The model returns {given}. Return a map under `{column}`.")
        shape = tuple(getattr(values := found.pop(name), "shape", ()))
        if len(shape) == 3 and 1 in (shape[0], shape[-1]):
            values = values[0] if shape[0] == 1 else values[..., 0]
        elif len(shape) != 2:
            raise InputError(
                f"For one sample the model's {column} has the shape {shape}. Return one number "
                "for each pixel, as (height, width) or (1, height, width)."
            )
        if "float" not in str(values.dtype):  # resizing would hide that
            raise InputError(f"The model's {column} holds {values.dtype}. Return floats.")
        found[column] = resized(values[None], size)[0]
    return found


def name_among(row: Mapping[str, Any], column: str) -> str | None:
    """transformers calls its depth `predicted_depth`."""
    return next((name for name in (f"predicted_{column}", column) if name in row), None)
