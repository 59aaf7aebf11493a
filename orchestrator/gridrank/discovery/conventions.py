"""Find the options with which a suite reads a file of predictions as it was meant."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from gridrank.bundles.predictions import read_predictions
from gridrank.discovery.project import Project
from gridrank.discovery.suites import FoundSuite
from gridrank.errors import InputError
from gridrank.readers import formats
from gridrank.readers.label_lists import read_names
from gridrank.tasks.coco.family import Coco
from gridrank.tasks.family import TaskFamily

Options = dict[str, Any]
_CLEARLY_BETTER = 1.5
"""How many times better another numbering of the classes must score, to be taken."""


def options_for(project: Project, suite: FoundSuite, path: Path) -> Options:
    """Raises `InputError` if the suite cannot read the file at all."""
    seen = formats.identify(path) if isinstance(suite.task, Coco) else None
    task, options = suite.task, {}
    try:
        next(read_predictions(path, task, np.arange(len(task.ids))))
    except InputError:
        if seen is not formats.YOLO_RESULTS:
            raise
        options = {"score_column": "second"}
        task = suite.opened(task.name, **options)
        next(read_predictions(path, task, np.arange(len(task.ids))))
    scores = {}
    for number, other in enumerate(others := list(_other_numberings(project, task, seen))):
        with suppress(InputError):
            scores[number] = _headline(suite.opened(task.name, **options, **other), path)
    if not scores:
        return options
    as_it_is, best = 0.0, max(scores, key=scores.__getitem__)
    with suppress(InputError):  # ids that look shifted are refused
        as_it_is = _headline(task, path)
    return options | (others[best] if scores[best] > _CLEARLY_BETTER * as_it_is else {})


def _other_numberings(
    project: Project, task: TaskFamily, seen: formats.Format | None
) -> Iterator[Options]:
    if seen is formats.COCO_RESULTS:  # Ultralytics counts from 1, and most others from 0
        yield {"category_map": "one-based" if "0" in task.classes else "zero-based"}
    for file in project.files(".names", "classes.txt") if seen is formats.YOLO_RESULTS else ():
        with suppress(InputError):
            if list(read_names(file)) != list(task.classes.values()):
                yield {"predicted_classes": project.relative(file)}


def _headline(task: TaskFamily, path: Path) -> float:
    tally = task.tally(read_predictions(path, task, np.arange(len(task.ids))))
    key, everything = task.metric_list[0].key, np.ones((1, len(task.ids)), np.bool_)
    return float(task.metrics(tally, everything, [key])[key][0])
