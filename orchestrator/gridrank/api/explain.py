"""Say why a model is weak in a condition."""

import os

from gridrank.api.stores import grid_file, store_folder
from gridrank.errors import InputError, some
from gridrank.explanations.images import SuiteImages
from gridrank.explanations.inquiry import Question, explain_row, explain_versus
from gridrank.explanations.lookup import find_rows
from gridrank.report.explanation.result import ExplainResult
from gridrank.report.writeup import Gallery
from gridrank.store.folder import Store

_LISTED, _SHOWN = 100, 10


def explain(
    model: str,
    suite: str | None = None,
    *,
    store: str | os.PathLike[str] = "results",
    condition: str | None = None,
    against: str | None = None,
    versus: str | None = None,
    axis: str | None = None,
    threshold: float | None = None,
    samples: int | None = None,
) -> ExplainResult:
    """Explain a model's score in a `condition`, from its stored predictions.

    By default that is its weakest, `against` the baseline or else its strongest. With `versus`,
    that other model is set against it instead. `axis` cuts the samples anew. `threshold` is the
    lowest score of a detection that counts, and `samples` is how many of the worst to give.
    """
    names = [model] if versus is None else [model, versus]
    for name in (name for name in names if not isinstance(name, str)):
        raise InputError(f"Cannot explain {some([name])}. Give the label of a model.")
    if samples is not None and samples < 0:
        raise InputError(f"samples is {samples}. Give how many to list, as 0 or more.")
    listed, shown = (_LISTED, _SHOWN) if samples is None else (samples, samples)
    rows = find_rows(Store.existing(store_folder(store)), names, suite)
    images = SuiteImages(rows[0], grid_file(store))
    question = Question(condition, against, axis, threshold, listed)
    if versus is None:
        explanation = explain_row(rows[0], question, images)
    else:
        explanation = explain_versus(rows[0], rows[1], question)

    def draw() -> list[Gallery]:
        from gridrank.report.explanation.galleries import galleries

        return galleries(explanation, rows, images, shown)

    return ExplainResult(explanation, shown, draw)
