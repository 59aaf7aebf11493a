"""Make a suite of each ground truth that can be read."""

import os
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gridrank.discovery.axes import choose_axis
from gridrank.discovery.candidate import Candidate
from gridrank.discovery.found_suite import FoundSuite, open_suite
from gridrank.discovery.images import find_images
from gridrank.discovery.label_files import CLASS_FOLDERS, LABEL_TABLE, LabelFiles
from gridrank.discovery.patterns import as_trees
from gridrank.discovery.project import Project
from gridrank.errors import InputError, count
from gridrank.readers import formats
from gridrank.readers.trees import CLEAN, SEVERITY, is_tree
from gridrank.tasks.coco.family import Coco
from gridrank.tasks.family import TaskFamily

_PLAIN_WORDS = {"data", "dataset", "datasets", "annotations", "labels", "condition", "severity"}
_PLAIN_WORDS |= {"json", "yaml", "yml", "csv", "tsv", "jsonl", "parquet", "gz", "png"}
_PLAIN_WORDS |= {"gt", "gtfine"}
# These come last, as they may be part of another ground truth.
_TURNS = {formats.YOLO_LABELS.description: 1, CLASS_FOLDERS: 2}


class SuiteFinder:
    def __init__(self, project: Project, files: LabelFiles) -> None:
        self._project, self._files = project, files
        self.suites: list[FoundSuite] = []
        self.problems: list[str] = []
        self._image_folders: set[Path] = set()
        likely = [c for c in files.ground_truths if not c.is_last_resort]
        wanted = [c for c in likely if not {"train", "training"} & {*project.words(c.path)}]
        self._add_all(wanted)
        if not self.suites:
            self._add_all(
                [candidate for candidate in files.ground_truths if candidate not in wanted]
            )
        self._join_clean_folders()
        self._name_apart()

    def _add_all(self, found: list[Candidate]) -> None:
        by_kind: dict[str, dict[Path, Candidate]] = defaultdict(dict)
        for candidate in found:
            by_kind[candidate.description][candidate.path] = candidate
        for description in sorted(by_kind, key=lambda kind: _TURNS.get(kind, 0)):
            candidates = by_kind[description]
            if description == LABEL_TABLE:
                self._add_tables(list(candidates.values()))
                continue
            paths = [path for path in candidates if not self._is_taken(path, description)]
            for tree, members in as_trees(paths).items():
                self._add(tree, [candidates[member] for member in members])

    def _add_tables(self, tables: list[Candidate]) -> None:
        """Answers may be called `label` too. Of tables of the same samples, the first is taken."""
        seen = []
        for table in sorted(tables, key=lambda table: self._files.is_output(table.path)):
            task = self._read(table)
            if task and (samples := (task.ids, self._project.splits(table.path))) not in seen:
                seen.append(samples)
                self._add(table.path, [table])
            elif task:
                note = "Other tables have the same samples and columns. Is this one the labels?"
                self.suites[-1].checks = [note]

    def _is_taken(self, path: Path, description: str) -> bool:
        if description == CLASS_FOLDERS:
            folders = self._image_folders
            return any(f.is_relative_to(path) or path.is_relative_to(f) for f in folders)
        if description != formats.YOLO_LABELS.description:
            return False
        described = (s for s in self.suites if formats.YOLO_YAML.description in s.description)
        roots = [root for s in described for root in (s.sources[0].parent, s.task.images) if root]
        photos = Path(*("images" if part == "labels" else part for part in path.parts))
        return any(path.is_relative_to(root) or photos.is_relative_to(root) for root in roots)

    def _add(self, tree: Path, members: list[Candidate]) -> None:
        first = max(members, key=lambda member: member.class_count)
        # The folders of ImageNet-C are many and large, and `run` will compare them.
        opened = [first] if SEVERITY in tree.parts else members
        read = [self._read(replace(member, settings=first.settings)) for member in opened]
        if len(tasks := [task for task in read if task]) < len(read) or not _belong_together(tasks):
            for member in members if len(members) > 1 else ():
                self._add(member.path, [member])
            return
        task, sources = tasks[0], [member.path for member in members]
        settings = {"task": task.name, "ground_truth": self._project.relative(tree)}
        description = f"{first.description}: {_size(task, len(members))}"
        suite = FoundSuite(
            description, task, settings | first.settings, sources, self._project.root
        )
        suite.checks += first.checks
        if task.images:
            self._image_folders.add(task.images)
        elif not task.embedded and (task.file_names or task.label_files):
            self._image_folders.update(find_images(self._project, suite, self._files.not_photos))
        choose_axis(self._project, suite)
        self.suites.append(suite)
        if clean := suite.settings.get("clean_images"):  # for results on the clean images alone
            plain = {key: value for key, value in suite.settings.items() if key != "clean_images"}
            self.suites.append(replace(suite, settings=plain | {"images": clean}, is_spare=True))
        others = first.tasks[first.tasks.index(task.name) + 1 :] if isinstance(task, Coco) else ()
        for settings in (suite.settings | {"task": name} for name in others):
            with suppress(InputError):
                spare = open_suite(task.ground_truth, settings, suite.root)
                self.suites.append(replace(suite, task=spare, settings=settings, is_spare=True))

    def _read(self, candidate: Candidate) -> TaskFamily | None:
        errors = []
        for name in candidate.tasks:
            try:
                settings = candidate.settings | {"task": name}
                return open_suite(candidate.path, settings, self._project.root)
            except InputError as error:
                errors.append(str(error))
        usual = candidate.tasks.index("bbox") if "bbox" in candidate.tasks else 0
        if candidate.is_certain and errors[usual] not in self.problems:
            self.problems.append(errors[usual])
        return None

    def _join_clean_folders(self) -> None:
        """Class folders with the samples of a tree of copies are its baseline."""
        folders = [suite for suite in self.suites if suite.description.startswith(CLASS_FOLDERS)]
        for tree in (suite for suite in folders if suite.has_copies):
            if any(CLEAN in source.parts for source in tree.sources):
                continue
            for suite in folders:
                if not is_tree(suite.ground_truth) and _stems(suite.task) == _stems(tree.task):
                    tree.settings["clean_images"] = suite.settings["ground_truth"]
                    break

    def _name_apart(self) -> None:
        names: set[str] = set()
        for suite in self.suites:
            # Hydra cannot override a key that starts with a digit.
            words = re.findall("[a-z][a-z0-9]*", suite.settings["ground_truth"].lower())
            kept = [word for word in words if word not in _PLAIN_WORDS][-3:]
            kept = kept or re.findall("[a-z][a-z0-9]*", self._project.root.name.lower())[-3:]
            kept += [suite.task.name] * (suite.is_spare or not kept)
            base = "-".join(dict.fromkeys(kept))[:56].strip("-")
            numbered = (base, *(f"{base}-{number}" for number in range(2, len(names) + 2)))
            suite.name = next(name for name in numbered if name not in names)
            names.add(suite.name)


def _size(task: TaskFamily, folders: int) -> str:
    classes = f" of {len(task.classes):,} class{'es' * (len(task.classes) != 1)}"
    place = f", in the first of {folders} folders"
    return count(len(task.ids), "sample") + classes * bool(task.classes) + place * (folders > 1)


def _stems(task: TaskFamily) -> list[str]:
    return [os.path.splitext(sample)[0] for sample in task.ids]


def _belong_together(tasks: list[TaskFamily]) -> bool:
    """Two data sets side by side are no conditions of one."""
    first = tasks[0]
    if first.name == "classification":
        names = {*first.classes.values()}
        return all(2 * len(names.intersection(t.classes.values())) > len(names) for t in tasks)
    return all((t.name, t.classes) == (first.name, first.classes) for t in tasks)
