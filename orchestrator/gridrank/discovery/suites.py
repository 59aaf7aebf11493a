"""Make a suite of each ground truth that can be read, with its images and conditions."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from gridrank.discovery.candidate import Candidate
from gridrank.discovery.label_files import CLASS_FOLDERS, LabelFiles
from gridrank.discovery.patterns import as_trees
from gridrank.discovery.project import Project
from gridrank.errors import InputError, count, some
from gridrank.readers import formats
from gridrank.readers.trees import CONDITION, SEVERITY, Branch, branches, is_tree
from gridrank.tasks.coco.family import Coco
from gridrank.tasks.family import TaskFamily
from gridrank.tasks.registry import open_task, with_classes_read

_PLAIN_WORDS = {"data", "dataset", "datasets", "annotations", "labels", "condition", "severity"}
_PLAIN_WORDS |= {"json", "yaml", "yml", "csv", "tsv", "jsonl", "parquet", "gz", "gt", "gtfine"}
_USUAL_AXES = ("weather", "condition", "timeofday", "time_of_day", "domain", "scene", "set")


@dataclass
class FoundSuite:
    name: str
    description: str
    task: TaskFamily
    """For a tree, that of its first folder."""
    settings: dict[str, Any]
    """Its keys in the grid."""
    sources: list[Path]
    root: Path
    checks: list[str] = field(default_factory=list)
    is_spare: bool = False
    """Whether it is a further task on the same labels, which is kept only if a model needs it."""

    @property
    def has_inputs(self) -> bool:
        task = self.task
        is_a_table = task.fields is not None and task.file_names is None
        return bool("images" in self.settings or task.images or task.embedded or is_a_table)

    @cached_property
    def branches(self) -> list[Branch]:
        """Those of its folders that each need their own file of predictions."""
        images = self.settings.get("images", "")
        has_copies = SEVERITY in images or "clean_images" in self.settings
        tree = self.root / (images if has_copies else self.settings["ground_truth"])
        return branches(tree) if is_tree(tree) else []

    def opened(self, task: str, **options: Any) -> TaskFamily:
        return _open(task, self.task.ground_truth, self.settings, self.root, **options)


class SuiteFinder:
    def __init__(self, project: Project, files: LabelFiles) -> None:
        self._project, self._files = project, files
        self.suites: list[FoundSuite] = []
        self.problems: list[str] = []
        self._image_folders: set[Path] = set()
        wanted = [c for c in files.ground_truths if not _is_for_training(project, c.path)]
        self._add_all([c for c in wanted if not c.is_last_resort])
        if not self.suites:
            self._add_all([c for c in files.ground_truths if c.is_last_resort or c not in wanted])
        self._name_apart()

    def _add_all(self, found: list[Candidate]) -> None:
        by_kind: dict[str, dict[Path, Candidate]] = defaultdict(dict)
        for candidate in found:
            by_kind[candidate.description][candidate.path] = candidate
        # Class folders come last, as they may be another ground truth's images.
        for description, candidates in sorted(by_kind.items(), key=lambda kind: _turn(kind[0])):
            paths = [path for path in candidates if not self._is_taken(path, description)]
            for tree, members in as_trees(paths).items():
                self._add(tree, [candidates[member] for member in members])

    def _is_taken(self, path: Path, description: str) -> bool:
        if description == formats.YOLO_LABELS.description:
            described = (s for s in self.suites if formats.YOLO_YAML.description in s.description)
            roots = [
                root for s in described for root in (s.sources[0].parent, s.task.images) if root
            ]
            photos = Path(*("images" if part == "labels" else part for part in path.parts))
            return any(path.is_relative_to(root) or photos.is_relative_to(root) for root in roots)
        return description == CLASS_FOLDERS and any(
            folder.is_relative_to(path) or path.is_relative_to(folder)
            for folder in self._image_folders
        )

    def _add(self, tree: Path, members: list[Candidate]) -> None:
        first = max(members, key=lambda member: member.class_count)
        # The folders of ImageNet-C are many and large, and `run` will compare them.
        opened = [first] if SEVERITY in tree.parts else members
        tasks = [self._read(replace(member, settings=first.settings)) for member in opened]
        if not all(tasks) or not _belong_together([task for task in tasks if task]):
            for member in members if len(members) > 1 else ():
                self._add(member.path, [member])
            return
        task = tasks[0]
        assert task is not None
        settings = {"task": task.name, "ground_truth": self._project.relative(tree)}
        settings |= first.settings
        classes = f" of {len(task.classes):,} class{'es' * (len(task.classes) != 1)}"
        size = count(len(task.ids), "sample") + classes * bool(task.classes)
        place = f", in the first of {len(members)} folders" * (len(members) > 1)
        sources = [member.path for member in members]
        suite = FoundSuite(
            "", f"{first.description}: {size}{place}", task, settings, sources, self._project.root
        )
        suite.checks += first.checks
        self._find_images(suite, tree)
        _choose_axis(suite)
        self.suites.append(suite)
        others = first.tasks[first.tasks.index(task.name) + 1 :] if isinstance(task, Coco) else ()
        for name in others:
            with suppress(InputError):
                spare = replace(suite, task=suite.opened(name), is_spare=True)
                self.suites.append(replace(spare, settings=suite.settings | {"task": name}))

    def _read(self, candidate: Candidate) -> TaskFamily | None:
        errors = []
        for name in candidate.tasks:
            try:
                return _open(name, candidate.path, candidate.settings, self._project.root)
            except InputError as error:
                errors.append(str(error))
        usual = candidate.tasks.index("bbox") if "bbox" in candidate.tasks else 0
        if candidate.is_certain and errors[usual] not in self.problems:
            self.problems.append(errors[usual])
        return None

    def _find_images(self, suite: FoundSuite, tree: Path) -> None:
        task = suite.task
        self._image_folders.update(filter(None, [task.images]))
        if task.images or task.embedded or not (task.file_names or task.label_files):
            return
        places = list(self._places(task))
        self._image_folders.update(places)
        if CONDITION in tree.parts:
            level = tree.parts.index(CONDITION)
            condition = task.ground_truth.parts[level]
            named = (
                Path(*(CONDITION if p == condition else p for p in place.parts)) for place in places
            )
            places = [place for place in named if CONDITION in place.parts] or places
        trees = as_trees(places) if CONDITION not in tree.parts else {p: [p] for p in places}
        copies = [place for place, members in trees.items() if len(members) > 1]
        single = [place for place in trees if place not in copies]
        if copies and single:
            suite.settings["clean_images"] = self._project.relative(single.pop(0))
        if chosen := next(iter(copies + single), None):
            suite.settings["images"] = self._project.relative(chosen)
        if others := [self._project.relative(p) for p in copies + single if p != chosen]:
            suite.checks.append(f"Files of the same names are also in {some(others, 3)}.")

    def _places(self, task: TaskFamily) -> Iterator[Path]:
        """The folders that have an image for the first sample, the nearest to its labels first."""
        name = PurePosixPath((task.file_names or [f"{task.ids[0]}.png"])[0].replace("\\", "/"))
        frame = PurePosixPath(task.frame_name(name.name)).stem
        found = []
        for path, folder in self._project.folders.items():
            stems = (os.path.splitext(task.frame_name(n))[0] for n in folder.images if frame in n)
            if path not in self._files.maps and not self._files.is_output(path) and frame in stems:
                depth = len(name.parent.parts)
                is_below = depth and path.parts[-depth:] == name.parent.parts
                found.append(path.parents[depth - 1] if is_below else path)
        return iter(
            sorted(found, key=lambda path: -len(os.path.commonpath([path, task.ground_truth])))
        )

    def _name_apart(self) -> None:
        names: set[str] = set()
        for suite in self.suites:
            words = re.findall("[a-z0-9]+", suite.settings["ground_truth"].lower())
            kept = [word for word in words if word not in _PLAIN_WORDS][-3:]
            kept = kept or re.findall("[a-z0-9]+", self._project.root.name.lower())[-3:]
            kept += [suite.task.name] * (suite.is_spare or not kept)
            name = base = "-".join(dict.fromkeys(kept))[-56:].strip("-")
            while name in names:
                name = f"{base}-{len(names) + 1}" if name == base else f"{name}0"
            suite.name = name
            names.add(name)


def _open(
    task: str, path: Path, settings: dict[str, Any], root: Path, **options: Any
) -> TaskFamily:
    stated = {"format": settings["format"]} if "format" in settings else {}
    given = settings.get("options", {}) | stated | options
    return open_task(task, path, with_classes_read(task, given, root))


def _turn(description: str) -> int:
    later = {formats.YOLO_LABELS.description: 1, CLASS_FOLDERS: 2}
    return later.get(description, 0)


def _is_for_training(project: Project, path: Path) -> bool:
    return bool({"train", "training"}.intersection(project.words(path)))


def _belong_together(tasks: list[TaskFamily]) -> bool:
    """Two data sets side by side are no conditions of one."""
    first = tasks[0]
    if first.name == "classification":
        names = {*first.classes.values()}
        return all(2 * len(names.intersection(t.classes.values())) > len(names) for t in tasks)
    return all((t.name, t.classes) == (first.name, first.classes) for t in tasks)


def _choose_axis(suite: FoundSuite) -> None:
    table = suite.task.axis_columns()
    if table is None or "{" in suite.settings["ground_truth"] + suite.settings.get("images", ""):
        return
    for name in (name for name in _USUAL_AXES if name in table.column_names):
        if not table[name].null_count and 1 < len(table[name].unique()) <= 32:
            suite.settings["condition_axis"] = name
            return
