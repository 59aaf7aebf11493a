"""Warn where nothing says in which order a module scores class folders that are numbers."""

import numpy as np

from gridrank.errors import log, some
from gridrank.models.predictor import TORCH_MODULE, PredictorSpec
from gridrank.tasks.family import TaskFamily
from gridrank.tasks.joined import own_part


def warn_of_class_order(predictor: PredictorSpec, task: TaskFamily, suite: str) -> None:
    """While planning, so that it is also said of predictions that are stored already."""
    is_stated = any(predictor.settings.get(name) for name in ("labels", "class_order"))
    if predictor.target != TORCH_MODULE or task.name != "classification" or is_stated:
        return
    ids, is_declared = list(task.classes), getattr(task.options, "classes", None)
    first, _ = own_part(task, np.zeros(1, np.int64))
    if ids != sorted(ids) and first.images == first.ground_truth and not is_declared:
        log.warning(
            f"The class folders of {suite} are numbers. If the module has one output for each, "
            f"they are taken in their order by value ({some(ids)}), while torchvision's "
            f"ImageFolder sorts them as text ({some(sorted(ids))}). If it was trained with that, "
            "set `predictor.class_order` to text, and otherwise to number."
        )
