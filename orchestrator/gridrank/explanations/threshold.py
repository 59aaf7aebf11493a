"""The one score at which both sides' detections are counted."""

import math

from gridrank.errors import InputError
from gridrank.explanations.explanation import Threshold
from gridrank.explanations.sides import Side
from gridrank.tasks.coco.family import Coco
from gridrank.tasks.registry import family_class


def choose_threshold(side: Side, against: Side | None, given: float | None) -> Threshold | None:
    """The given one, else the suite's, else that of the best F1. None for other tasks."""
    suite = side.examiner.row.suite
    if not issubclass(family_class(suite.scoring.task), Coco):
        if given is not None:
            raise InputError(
                f"A threshold is for detections, and the task of {suite.board.suite.reference} is "
                f"{suite.scoring.task}. Leave it out."
            )
        return None
    if given is not None and not math.isfinite(given):
        raise InputError(f"The threshold is {given}. Give the lowest score to count, such as 0.5.")
    given = suite.scoring.options.get("score_threshold") if given is None else given
    if given is not None:
        return Threshold(float(given), None)
    from gridrank.explanations.detections import scores_of  # loads numba
    from gridrank_kernels.coco.threshold import best_threshold

    chosen_on = against or side
    if not len((scores := scores_of(chosen_on)).hits):  # every threshold is then as bad
        chosen_on, scores = side, scores_of(side)
    is_versus = against is not None and against.examiner is not side.examiner
    name = chosen_on.examiner.row.entry.label if is_versus else chosen_on.name
    return Threshold(best_threshold(scores), name)
