"""Give back the predictions that a store holds."""

import os
from collections.abc import Sequence

from gridrank.api.stores import store_folder
from gridrank.errors import InputError, log, some
from gridrank.explanations.lookup import find_rows
from gridrank.report.exports.parts import chosen_parts
from gridrank.report.exports.predictions import Predictions
from gridrank.store.folder import Store


def predictions(
    model: str,
    suite: str | None = None,
    *,
    store: str | os.PathLike[str] = "results",
    condition: str | Sequence[str] | None = None,
    severity: str | float | None = None,
) -> Predictions:
    """A ranked model's predictions, in every condition or in the named ones.

    The model goes by its label or the start of its key. `suite` is needed if it is on several.
    """
    if not isinstance(model, str):
        raise InputError(f"Cannot look up {some([model])}. Give the label of a model.")
    [row] = find_rows(Store.existing(store_folder(store)), [model], suite)
    names = [condition] if isinstance(condition, str) else list(condition or ())
    parts = chosen_parts(row.suite.scoring, names, None if severity is None else str(severity))
    if row.entry.outdated:
        log.warning(f"{row.entry.label} is outdated: a run would not give these predictions now.")
    return Predictions(row, parts)
