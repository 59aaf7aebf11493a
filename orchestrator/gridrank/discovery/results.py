"""Pair the prediction files of a project with the suites that can read them."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from gridrank.bundles.predictions import read_predictions
from gridrank.discovery.label_files import LabelFiles
from gridrank.discovery.patterns import model_patterns
from gridrank.discovery.project import Project
from gridrank.discovery.suites import FoundSuite
from gridrank.errors import InputError
from gridrank.readers import formats
from gridrank.readers.label_lists import read_names
from gridrank.readers.trees import CONDITION
from gridrank.tasks.coco.family import Coco
from gridrank.tasks.family import TaskFamily

_TABLES = "a table of predictions"
_FIELD_OF_TASK = {"bbox": "bbox", "segm": "segmentation", "keypoints": "keypoints"}


@dataclass
class FoundResults:
    description: str
    count: int
    patterns: list[str]
    suites: list[FoundSuite]
    options: dict[str, Any] = field(default_factory=dict)
    checks: list[str] = field(default_factory=list)


class ResultFinder:
    def __init__(self, project: Project, files: LabelFiles, suites: list[FoundSuite]) -> None:
        self._project, self._suites = project, suites
        self.results: list[FoundResults] = []
        self.problems: list[str] = []
        labels = {source for suite in suites for source in suite.sources}
        for description, paths in files.predictions.items():
            groups = defaultdict(list)
            for path in (path for path in paths if path not in labels):
                groups[tuple(suite.name for suite in self._named_by(path))].append(path)
            for group in groups.values():
                is_certain = description != _TABLES or files.is_output(group[0])
                self._pair(description, group, is_certain)

    def _named_by(self, path: Path) -> list[FoundSuite]:
        """Ids such as 1, 2, 3 fit any suite, so a path that names some is for those."""
        words = set(self._project.words(path))
        shared = [len(words.intersection(self._own_words(suite))) for suite in self._suites]
        return [s for s, number in zip(self._suites, shared, strict=True) if number == max(shared)]

    def _own_words(self, suite: FoundSuite) -> list[str]:
        plain = ("json", "csv", "parquet", "labels", "jsonl")
        return [word for word in self._project.words(suite.sources[0]) if word not in plain]

    def _pair(self, description: str, paths: list[Path], is_certain: bool) -> None:
        """One file is tried for all that were written alike. Any table may be something else."""
        alike, fitting = defaultdict(list), defaultdict(list)
        for path in paths:
            alike[path if description == _TABLES else _style(path)].append(path)
        for group in alike.values():
            errors: list[str] = []
            fits = self._fits(self._named_by(group[0]), group, errors)
            if fits := fits or self._fits(self._suites, group, errors):
                # How the files were written is the same for every suite, and one may show more.
                settings = max((tuple(options.items()) for _, options in fits), key=len)
                fitting[tuple(suite.name for suite, _ in fits), settings] += group
            elif is_certain:
                problem = f"{self._project.relative(group[0])} fits no ground truth."
                self.problems.append(" ".join([problem, *errors[:1]]))
        for (names, settings), group in fitting.items():
            suites = [suite for suite in self._suites if suite.name in names]
            self._add(description, group, suites, dict(settings))

    def _fits(
        self, suites: list[FoundSuite], paths: list[Path], errors: list[str]
    ) -> list[tuple[FoundSuite, dict[str, Any]]]:
        # Boxes would be scored as masks, and any results on the labels for poses.
        is_coco = formats.identify(paths[0]) is formats.COCO_RESULTS
        fields = _fields(paths[0]) if is_coco else list(_FIELD_OF_TASK.values())
        suites = [s for s in suites if _FIELD_OF_TASK.get(s.task.name, "") in ("", *fields)]
        poses = [s.sources for s in self._suites if s.task.name == "keypoints"]
        suites = [s for s in suites if not (s.is_spare and s.sources in poses)] or suites
        tried = ((suite, self._fit(suite, paths, errors)) for suite in suites)
        return [(suite, options) for suite, options in tried if options is not None]

    def _add(
        self, description: str, paths: list[Path], suites: list[FoundSuite], options: dict[str, Any]
    ) -> None:
        if conditions := _conditions(suites[0]):
            named = (_with_condition(path, conditions) for path in paths)
            patterns = list(dict.fromkeys(map(self._project.relative, named)))
        else:
            patterns = model_patterns(self._project, paths)
        found = FoundResults(
            description, len(patterns if conditions else paths), patterns, suites, options
        )
        if len({len(suite.task.ids) for suite in suites}) > 1:
            found.checks.append("Their ids fit several suites. Keep those that they were made for.")
        if "predicted_classes" in options:
            found.checks.append("With this order of the classes, the boxes fit the labels best.")
        self.results.append(found)

    def _fit(
        self, suite: FoundSuite, paths: list[Path], errors: list[str]
    ) -> dict[str, Any] | None:
        """The options with which the suite reads these files, or None if it cannot."""
        path = paths[0]
        if conditions := _conditions(suite):  # the suite's task is that of its first condition
            ours = [p for p in paths if _with_condition(p, conditions[:1]) != p]
            if not ours or any(_with_condition(p, conditions) == p for p in paths):
                return None
            path = ours[0]
        is_yolo = isinstance(suite.task, Coco) and formats.identify(path) is formats.YOLO_RESULTS
        for options in [{}, {"score_column": "second"}][: 1 + is_yolo]:
            try:
                task = suite.opened(suite.task.name, **options) if options else suite.task
                next(read_predictions(path, task, np.arange(len(task.ids))))
            except InputError as error:
                errors.append(str(error))
            else:
                return options | (self._class_order(suite, task, path, options) if is_yolo else {})
        return None

    def _class_order(
        self, suite: FoundSuite, task: TaskFamily, path: Path, options: dict[str, Any]
    ) -> dict[str, Any]:
        """Class numbers may go by a list of names that lies in the project."""
        best, chosen = None, {}
        for file, names in self._name_lists(task):
            best = _headline(task, path) if best is None else best
            try:
                other = suite.opened(task.name, **options, predicted_classes=names)
                score = _headline(other, path)
            except InputError:
                continue
            if score > best:
                best, chosen = score, {"predicted_classes": self._project.relative(file)}
        return chosen

    def _name_lists(self, task: TaskFamily) -> Iterator[tuple[Path, Any]]:
        for file in self._project.files(".names", "classes.txt"):
            try:
                names = read_names(file)
            except InputError:
                continue
            if list(names) != list(task.classes.values()):
                yield file, names


def _style(path: Path) -> tuple[object, ...]:
    return len(path.parts), path.suffix, *(_fields(path) if path.is_file() else ())


def _fields(path: Path) -> list[str]:
    text = formats.first_text(path)
    return [name for name in _FIELD_OF_TASK.values() if f'"{name}"' in text]


def _headline(task: TaskFamily, path: Path) -> float:
    tally = task.tally(read_predictions(path, task, np.arange(len(task.ids))))
    key, everything = task.metric_list[0].key, np.ones((1, len(task.ids)), np.bool_)
    return float(task.metrics(tally, everything, [key])[key][0])


def _conditions(suite: FoundSuite) -> list[str]:
    """Those of a tree of ground truths, each of which needs its own predictions."""
    tree = Path(suite.settings["ground_truth"]).parts
    if CONDITION not in tree:
        return []
    level = tree.index(CONDITION) - len(tree)
    first = suite.task.ground_truth.parts[level]
    return list(dict.fromkeys([first, *(source.parts[level] for source in suite.sources)]))


def _with_condition(path: Path, conditions: list[str]) -> Path:
    parts = (os.path.splitext(part) for part in path.parts)
    return Path(*(CONDITION + end if stem in conditions else stem + end for stem, end in parts))
