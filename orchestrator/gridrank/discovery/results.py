"""Pair the prediction files of a project with the suites that can read them."""

import os
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from gridrank.bundles.predictions import read_predictions
from gridrank.discovery.conventions import Options, options_for
from gridrank.discovery.label_files import TABLES, LabelFiles
from gridrank.discovery.patterns import model_patterns
from gridrank.discovery.project import Project
from gridrank.discovery.suites import FoundSuite
from gridrank.errors import InputError
from gridrank.models.sources import find_sources
from gridrank.readers import formats
from gridrank.readers.trees import CONDITION, SEVERITY
from gridrank.readers.typed_tables import ID_NAMES, read_typed_table

_FIELD_OF_TASK = {"bbox": "bbox", "segm": "segmentation", "keypoints": "keypoints"}
_Fit = tuple[FoundSuite, Options]


@dataclass
class FoundResults:
    description: str
    count: int
    patterns: list[str]
    suites: list[FoundSuite]
    options: Options = field(default_factory=dict)
    checks: list[str] = field(default_factory=list)


class ResultFinder:
    def __init__(self, project: Project, files: LabelFiles, suites: list[FoundSuite]) -> None:
        self._project, self._suites = project, suites
        self.results: list[FoundResults] = []
        self.problems: list[str] = []
        labels = {source for suite in suites for source in suite.sources}
        for description, paths in files.predictions.items():
            groups = defaultdict(list)
            for path in paths:
                if description == TABLES and not _has_samples(path):
                    continue
                if description == TABLES and self._take_columns(path):
                    continue
                if path not in labels:
                    groups[tuple(suite.name for suite in self._named_by(path))].append(path)
            for group in groups.values():
                self._pair(description, group, description != TABLES or files.is_output(group[0]))

    def _take_columns(self, path: Path) -> bool:
        """Take a table of labels in which further columns hold models' answers."""
        suite = next((suite for suite in self._suites if suite.sources == [path]), None)
        if suite is None or suite.task.name != "classification":
            return False
        pattern, axes = (
            f"{self._project.relative(path)}#",
            [suite.settings.get("condition_axis", "")],
        )
        sources = find_sources(pattern + "*", self._project.root, "predictions", False, axes=axes)
        columns = []
        for source in sources:
            with suppress(InputError):
                next(
                    read_predictions(
                        path, suite.task, np.arange(len(suite.task.ids)), source.column
                    )
                )
                columns.append(str(source.column))
        patterns = [pattern + name for name in (["*"] if len(columns) == len(sources) else columns)]
        if columns:
            self.results.append(
                FoundResults("a column of answers", len(columns), patterns, [suite])
            )
        return bool(columns)

    def _named_by(self, path: Path) -> list[FoundSuite]:
        """Ids such as 1, 2, 3 fit any suite, so a path that names some is for those."""
        words = set(self._project.words(path)) - {"json", "csv", "parquet", "labels", "jsonl"}
        labels = (self._project.root / suite.settings["ground_truth"] for suite in self._suites)
        shared = [len(words.intersection(self._project.words(path))) for path in labels]
        return [s for s, number in zip(self._suites, shared, strict=True) if number == max(shared)]

    def _pair(self, description: str, paths: list[Path], is_certain: bool) -> None:
        """One file is tried for all that were written alike. Any table may be something else."""
        alike = defaultdict(list)
        fitting: dict[tuple[tuple[str, ...], str], tuple[list[_Fit], list[Path]]] = {}
        for path in paths:
            is_apart = description == TABLES and not any(s.branches for s in self._suites)
            alike[path if is_apart else (path.suffix, *_fields(path))].append(path)
        for group in alike.values():
            errors: list[str] = []
            fits = self._fits(self._named_by(group[0]), group, errors)
            if fits := fits or self._fits(self._suites, group, errors):
                kind = tuple(suite.name for suite, _ in fits), repr([found for _, found in fits])
                fitting.setdefault(kind, (fits, []))[1].extend(group)
            elif is_certain:
                problem = f"{self._project.relative(group[0])} fits no ground truth."
                self.problems.append(" ".join([problem, *errors[:1]]))
        for fits, group in fitting.values():
            # Names serve every suite, while a numbering from 0 or 1 depends on the suite's ids.
            named = next((found for _, found in fits if "predicted_classes" in found), None)
            by_options = defaultdict(list)
            for suite, options in fits:
                by_options[tuple((named or options).items())].append(suite)
            for settings, suites in by_options.items():
                self._add(description, group, suites, dict(settings))

    def _fits(self, suites: list[FoundSuite], paths: list[Path], errors: list[str]) -> list[_Fit]:
        # Boxes would be scored as masks, and any results on the labels for poses.
        is_coco = formats.identify(paths[0]) is formats.COCO_RESULTS
        fields = _fields(paths[0]) if is_coco else list(_FIELD_OF_TASK.values())
        suites = [s for s in suites if _FIELD_OF_TASK.get(s.task.name, "") in ("", *fields)]
        poses = [s.sources for s in self._suites if s.task.name == "keypoints"]
        fits = []
        for suite in [s for s in suites if not (s.is_spare and s.sources in poses)] or suites:
            try:
                fits.append((suite, options_for(self._project, suite, _tried(suite, paths))))
            except InputError as error:
                errors.append(str(error))
        return fits

    def _add(
        self, description: str, paths: list[Path], suites: list[FoundSuite], options: Options
    ) -> None:
        templates = [_with_condition(path, suites[0]) for path in paths]
        if is_by_condition := templates != paths:
            graded = [template for template in templates if SEVERITY in str(template)]
            patterns = list(dict.fromkeys(map(self._project.relative, graded or templates)))
        else:
            patterns = model_patterns(self._project, paths)
        count = len(patterns if is_by_condition else paths)
        found = FoundResults(description, count, patterns, suites, options)
        if len({len(suite.task.ids) for suite in suites}) > 1:
            found.checks.append("Their ids fit several suites. Keep those that they were made for.")
        if options.keys() & {"predicted_classes", "category_map"}:
            found.checks.append("With the classes numbered in this way, they fit the labels best.")
        self.results.append(found)


def _has_samples(table: Path) -> bool:
    """A log of training is a table too."""
    try:
        return read_typed_table(table, *ID_NAMES).find(*ID_NAMES) is not None
    except InputError:
        return False


def _fields(path: Path) -> list[str]:
    text = formats.first_text(path) if path.is_file() else ""
    return [name for name in _FIELD_OF_TASK.values() if f'"{name}"' in text]


def _tried(suite: FoundSuite, paths: list[Path]) -> Path:
    """The file to try. A suite of several folders has only read the first, and needs one each."""
    if not suite.branches:
        return paths[0]
    if any(_with_condition(path, suite) == path for path in paths):
        raise InputError(
            f"{suite.name} needs a file for each condition, with its name in the path."
        )
    first = suite.branches[0].condition
    return next((p for p in paths if first in (*p.parts, p.stem)), paths[0])


def _with_condition(path: Path, suite: FoundSuite) -> Path:
    conditions = (
        {"clean", *(branch.condition for branch in suite.branches)} if suite.branches else ()
    )
    severities = {str(branch.severity) for branch in suite.branches}
    parts: list[str] = []
    for part in path.parts:
        stem, end = (part, "") if part in severities else os.path.splitext(part)
        if parts[-1:] == [CONDITION] and stem in severities:
            stem = SEVERITY
        parts.append((CONDITION if stem in conditions else stem) + end)
    return Path(*parts)
