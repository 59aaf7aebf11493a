"""Classification by plain answers: one class for each sample, and no probabilities."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from gridrank.errors import some
from gridrank.readers.ids import id_text
from gridrank.readers.tables import column_key
from gridrank.tasks.family import RowError
from gridrank.tasks.top_classes import BEST

SCHEMA = pa.schema({BEST: pa.int32()})
METRICS = ("accuracy", "balanced_accuracy", "macro_f1")
"""The others need probabilities."""

_ANSWERS = (
    *("prediction", "predictions", "pred", "preds", "predicted", "answer", "y_pred"),
    *("predicted_label", "pred_label", "predicted_class", "pred_class"),
)
_LABELS = ("label", "class", "target", "category")
"""Alone, these are answers. Beside an answer, they are a copy of the ground truth."""
TRUTH_COLUMNS = (*_LABELS, "true_label", "true_class", "y_true", "truth", "ground_truth", "gt")
_BESIDE = (*TRUTH_COLUMNS, "correct", "confidence", "score", "probability", "prob", "file_name")


def is_beside(column: str) -> bool:
    """Whether a column is one that people save beside their predictions."""
    return column_key(column) in (*_ANSWERS, *_BESIDE)


def answer_column(columns: Sequence[str]) -> str | None:
    """None if the columns are not those of plain answers."""
    answers, labels = ([c for c in columns if column_key(c) in k] for k in (_ANSWERS, _LABELS))
    others = [column for column in columns if not is_beside(column)]
    if any(column.startswith("p_") for column in others) or not (answers or labels):
        return None
    if len(answers or labels) > 1 or (others and not answers):
        raise RowError(
            f"it is not clear which of the columns {some(columns, 8)} holds the model's answers. "
            "Call that one, and no other, prediction."
        )
    return (answers or labels)[0]


def from_column(
    answers: pa.ChunkedArray, position_of: Callable[[str], int | None], classes: Sequence[str]
) -> pa.Table:
    values = answers.to_pylist()
    texts = [str(value) if isinstance(value, bool) else id_text(value) for value in values]
    positions = {text: position_of(text.strip()) for text in set(texts) if text}
    found = [positions.get(text or "") for text in texts]
    if wrong := [row for row, position in enumerate(found) if position is None]:
        unknown = dict.fromkeys(str(values[row]) for row in wrong)
        raise RowError(
            f"the answer {some(unknown)} is not among the classes {some(classes)}. Answer with a "
            "class's id or name. If the model has more classes or numbers them, list them in its "
            "order in the option classes.",
            wrong,
        )
    return pa.table([np.array(found, np.int32)], schema=SCHEMA)
