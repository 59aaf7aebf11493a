"""Pair the prediction files of a project with the suites that they were made for."""

import os
import re
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from gridrank.bundles.predictions import read_predictions
from gridrank.discovery.found_suite import FoundSuite
from gridrank.discovery.label_files import LABEL_MAPS, PANOPTIC_RESULTS, TABLES, LabelFiles
from gridrank.discovery.patterns import model_patterns
from gridrank.discovery.project import Project
from gridrank.discovery.trials import CLEARLY_BETTER, Fit, Options, try_on
from gridrank.errors import InputError
from gridrank.models.sources import MODEL, find_sources
from gridrank.readers import formats
from gridrank.readers.limits import MIB
from gridrank.readers.trees import CONDITION, SEVERITY, Branch
from gridrank.readers.typed_tables import ID_NAMES, read_typed_table
from gridrank.tasks.coco.family import Coco

_FIELD_OF_TASK = {"bbox": "bbox", "segm": "segmentation", "keypoints": "keypoints"}
_BYTES_TRIED = 256 * MIB
"""Beyond this, a file is taken to be like the last one of its kind."""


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
        self._project, self._files, self._suites = project, files, suites
        self._room = _BYTES_TRIED
        self.results: list[FoundResults] = []
        self.problems: list[str] = []
        labels = {source for suite in suites for source in suite.sources}
        for description, paths in files.predictions.items():
            if description == TABLES:
                paths = [path for path in paths if _has_samples(path) and not self._columns(path)]
            if description == LABEL_MAPS:
                paths = list(dict.fromkeys(map(self._model_folder, paths)))
            self._pair(description, [path for path in paths if path not in labels])

    def _columns(self, path: Path) -> bool:
        """Take a table of labels in which further columns hold models' answers."""
        suite = next((suite for suite in self._suites if suite.sources == [path]), None)
        if suite is None or suite.task.name != "classification":
            return False
        table, axes = f"{self._project.relative(path)}#", [suite.settings.get("condition_axis", "")]
        sources = find_sources(f"{table}*", suite.root, "predictions", False, suite_columns=axes)
        samples, columns = np.arange(len(suite.task.ids)), []
        for source in sources:
            with suppress(InputError):
                next(read_predictions(path, suite.task, samples, source.column))
                columns.append(str(source.column))
        patterns = [table + name for name in (["*"] if len(columns) == len(sources) else columns)]
        if columns:
            self.results.append(
                FoundResults("a column of answers", len(columns), patterns, [suite])
            )
        return bool(columns)

    def _model_folder(self, folder: Path) -> Path:
        """Label maps may lie in a folder for each city or drive, as their labels do."""
        inner = set[str]()
        for suite in (suite for suite in self._suites if suite.task.label_files):
            with suppress(InputError):
                task = suite.opened(suite.labels_for(None) or suite.task.ground_truth)
                inner.update(part for sample in task.ids for part in sample.split("/")[:-1])
                inner.update(["val"] if suite.branches and folder.name in inner else [])
        while folder.name in inner and folder.parent != self._project.root:
            folder = folder.parent
        return folder

    def _pair(self, description: str, paths: list[Path]) -> None:
        fits: dict[Path, list[Fit]] = {}
        by_kind: dict[object, list[Path]] = defaultdict(list)
        for path in paths:
            alike = by_kind[path.suffix, *_fields(path), *self._named_by(path, self._suites)]
            self._room -= path.stat().st_size if path.is_file() else MIB
            fits[path] = (
                fits[alike[-1]] if alike and self._room < 0 else self._fits(description, path)
            )
            alike.append(path)
        groups = defaultdict(list)
        for alike in by_kind.values():
            # A model that finds nothing shows neither its suite nor its numbering.
            clearest = max(alike, key=lambda path: max((f.score for f in fits[path]), default=-1))
            for path in alike:
                ours, theirs = fits[path], fits[clearest]
                is_unclear = ours and not any(fit.score for fit in ours)
                can_follow = {fit.suite for fit in theirs} <= {fit.suite for fit in ours}
                by_options = defaultdict(list)
                for fit in theirs if is_unclear and can_follow else ours:
                    by_options[tuple(fit.options.items())].append(fit.suite)
                for options, suites in by_options.items():
                    groups[options, tuple(suites)].append(path)
        for (options, its_suites), group in groups.items():
            self._add(description, group, list(its_suites), dict(options))

    def _fits(self, description: str, path: Path) -> list[Fit]:
        suites = [suite for suite in self._suites if _is_for_task(description, path, suite)]
        poses = [suite.sources for suite in self._suites if suite.task.name == "keypoints"]
        suites = [s for s in suites if not (s.is_spare and s.sources in poses)] or suites
        suites = [suite for suite in suites if suite.has_copies and _branch(path, suite)] or suites
        fits, errors = [], []
        for suite in suites:
            try:
                fits.append(self._try(suite, path))
            except InputError as error:
                errors.append(str(error))
        if not fits and (description != TABLES or self._files.is_output(path)):
            problem = f"{self._project.relative(path)} fits no ground truth."
            self.problems.append(" ".join([problem, *errors[:1]]))
        named = self._named_by(path, [fit.suite for fit in fits])
        fits = [fit for fit in fits if fit.suite in named]
        # Ids such as 1, 2, 3 fit any split, and only the right one's labels fit the predictions.
        best: dict[str, float] = defaultdict(float)
        for fit in fits:
            best[fit.suite.task.name] = max(best[fit.suite.task.name], fit.score)
        fits = [fit for fit in fits if CLEARLY_BETTER * fit.score >= best[fit.suite.task.name]]
        # Names of classes serve every suite, while a numbering depends on the suite's own ids.
        with_names = next((fit.options for fit in fits if "predicted_classes" in fit.options), None)
        return [fit._replace(options=with_names or fit.options) for fit in fits]

    def _try(self, suite: FoundSuite, path: Path) -> Fit:
        if (labels := suite.labels_for(_branch(path, suite))) is None:
            raise InputError(f"{suite.name} needs a file for each condition, named after it.")
        return try_on(self._project, suite, labels, path)

    def _named_by(self, path: Path, suites: list[FoundSuite]) -> list[FoundSuite]:
        """If the path names a split, those of the suites that are of that split."""
        split = self._project.splits(path)
        return [s for s in suites if split & self._project.splits(s.ground_truth)] or suites

    def _add(
        self, description: str, paths: list[Path], suites: list[FoundSuite], options: Options
    ) -> None:
        template_of = _templates(paths, suites[0])
        templates = list(template_of.values())
        graded = [template for template in templates if SEVERITY in str(template)]
        by_condition = list(dict.fromkeys(map(self._project.relative, graded or templates)))
        whole = [path for path in paths if path not in template_of]
        patterns = by_condition + list(map(_named_by_folder, model_patterns(self._project, whole)))
        found = FoundResults(description, len(by_condition) + len(whole), patterns, suites, options)
        if len({suite.ground_truth for suite in suites}) > 1:
            found.checks.append("They fit several suites. Keep those that they were made for.")
        if by_condition and suites[0].subsets:
            found.checks.append("Files that are named for conditions are taken for one model.")
        if options:
            found.checks.append("With these options, they fit the labels best.")
        self.results.append(found)


def _named_by_folder(pattern: str) -> str:
    """Where each run's folder has a file of one name, the folder alone makes the label."""
    before, *after = pattern.split("/*/")
    is_only_wildcard = len(after) == 1 and not re.search(r"[*{]", before + after[0])
    return f"{before}/{MODEL}/{after[0]}" if is_only_wildcard else pattern


def _has_samples(table: Path) -> bool:
    """A log of training is a table too."""
    try:
        return read_typed_table(table, *ID_NAMES).find(*ID_NAMES) is not None
    except InputError:
        return False


def _fields(path: Path) -> list[str]:
    text = formats.first_text(path) if path.is_file() else ""
    return [name for name in _FIELD_OF_TASK.values() if f'"{name}"' in text]


def _is_for_task(description: str, path: Path, suite: FoundSuite) -> bool:
    task = suite.task
    if description == formats.COCO_RESULTS.description:  # boxes would be scored as masks too
        return _FIELD_OF_TASK.get(task.name) in _fields(path)
    kinds = {"semantic": LABEL_MAPS, "panoptic": PANOPTIC_RESULTS}
    kind = None if isinstance(task, Coco) else kinds.get(task.name, TABLES)
    return kind == (description if description in (TABLES, *kinds.values()) else None)


def _branch(path: Path, suite: FoundSuite) -> Branch | None:
    """The one that the path names."""
    *folders, _ = path.relative_to(suite.root).parts
    return next(
        (b for b in suite.branches if b.condition in (*folders, path.name, path.stem)), None
    )


def _templates(paths: list[Path], suite: FoundSuite) -> dict[Path, Path]:
    """For each file that is of one condition, its path with `{condition}`."""
    templates = {path: _with_condition(path, suite) for path in paths}
    # One file that is named for a subset may be a model that was trained for it.
    times = Counter(templates.values())
    return {
        path: template
        for path, template in templates.items()
        if _branch(path, suite) or times[template] > 1
    }


def _with_condition(path: Path, suite: FoundSuite) -> Path:
    conditions = {*suite.subsets, *(branch.condition for branch in suite.branches)}
    severities = {str(branch.severity) for branch in suite.branches}
    parts: list[str] = []
    for part in path.relative_to(suite.root).parts:
        stem, end = (part, "") if part in severities else os.path.splitext(part)
        if parts[-1:] == [CONDITION] and stem in severities:
            stem = SEVERITY
        parts.append((CONDITION if stem in conditions else stem) + end)
    return suite.root.joinpath(*parts)
