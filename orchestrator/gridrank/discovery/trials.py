"""Try a file of predictions on a suite: whether it can be read, how, and how well it fits."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gridrank.bundles.predictions import read_predictions
from gridrank.discovery.found_suite import FoundSuite
from gridrank.discovery.project import Project
from gridrank.errors import InputError
from gridrank.readers import formats
from gridrank.readers.label_lists import read_names
from gridrank.readers.splits import read_split
from gridrank.tasks.coco.family import Coco, rooted_part
from gridrank.tasks.family import TaskFamily
from gridrank_kernels import Indices

Options = dict[str, Any]
CLEARLY_BETTER = 1.5
"""How many times better a score must be, to settle a choice."""
_FRAMES_TRIED, _SAMPLES_TRIED = 16, 500


class Fit(NamedTuple):
    suite: FoundSuite
    options: Options
    score: float
    """On some of the samples. It is 0 if a lower one would be better."""


def try_on(project: Project, suite: FoundSuite, labels: Path, path: Path) -> Fit:
    """Raises `InputError` if the suite cannot read the file in any way."""
    fits, refusal = [], None
    for options in _readings(project, suite.opened(labels), path):
        try:
            task = suite.opened(labels, **options)
            fits.append(Fit(suite, options, _score(task, path, _tried_samples(suite, task))))
        except InputError as error:
            refusal = refusal or error
    if refusal and not fits:
        raise refusal
    best = max(fits, key=lambda fit: fit.score)
    return best if best.score > CLEARLY_BETTER * fits[0].score else fits[0]


def _readings(project: Project, task: TaskFamily, path: Path) -> Iterator[Options]:
    """The plainest comes first."""
    yield {}
    seen = formats.identify(path) if isinstance(task, Coco) else None
    if seen is formats.COCO_RESULTS:  # Ultralytics counts from 1, and most others from 0
        counts_from_zero = "0" in task.classes and not rooted_part(task)
        yield {"category_map": "one-based" if counts_from_zero else "zero-based"}
    if task.name == "semantic":
        yield from ({"prediction_map": name} for name in ("mask", "label-ids", "as-labels"))
    if seen is formats.YOLO_RESULTS:
        yield {"score_column": "second"}
        for file in project.files(".names", "classes.txt"):
            with suppress(InputError):
                if list(read_names(file)) != list(task.classes.values()):
                    yield {"predicted_classes": project.relative(file)}
                    yield {"score_column": "second", "predicted_classes": project.relative(file)}


def _tried_samples(suite: FoundSuite, task: TaskFamily) -> Indices:
    samples = np.arange(len(task.ids))
    for file in suite.settings.get("splits", {}).values():
        listed = map(task.index.find_id_or_file, read_split(suite.root / file))
        samples = np.unique([sample for sample in listed if sample is not None]).astype(np.int64)
    return samples[:: len(samples) // (_FRAMES_TRIED if task.label_files else _SAMPLES_TRIED) + 1]


def _score(task: TaskFamily, path: Path, samples: Indices) -> float:
    tally, headline = task.tally(read_predictions(path, task, samples)), task.metric_list[0]
    subset = np.isin(np.arange(len(task.ids)), samples)[None]
    score = task.metrics(tally, subset, [headline.key])[headline.key][0]
    return float(np.nan_to_num(score)) if headline.direction == "max" else 0.0
