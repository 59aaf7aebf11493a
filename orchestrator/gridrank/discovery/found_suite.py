"""A suite as `init` will write it, and its ground truth opened with further options."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from gridrank.readers.trees import CLEAN, SEVERITY, Branch, as_glob, branches, is_tree
from gridrank.tasks.family import TaskFamily
from gridrank.tasks.registry import open_task, with_classes_read


@dataclass(eq=False)
class FoundSuite:
    description: str
    task: TaskFamily
    """For a tree, that of its first folder."""
    settings: dict[str, Any]
    """Its keys in the grid."""
    sources: list[Path]
    root: Path
    checks: list[str] = field(default_factory=list)
    subsets: list[str] = field(default_factory=list)
    """The conditions into which an axis or the folders of images cut one ground truth."""
    name: str = ""
    is_spare: bool = False
    """Whether it is a further use of the same labels, which is kept only if a model needs it."""

    def __post_init__(self) -> None:
        self._opened: dict[str, TaskFamily] = {repr((self.task.ground_truth, {})): self.task}

    @property
    def ground_truth(self) -> Path:
        return self.root / str(self.settings["ground_truth"])

    @property
    def has_inputs(self) -> bool:
        task = self.task
        is_a_table = task.fields is not None and task.file_names is None
        return bool("images" in self.settings or task.images or task.embedded or is_a_table)

    @cached_property
    def has_copies(self) -> bool:
        paths = self.settings["ground_truth"] + self.settings.get("images", "")
        return SEVERITY in paths or "clean_images" in self.settings

    @cached_property
    def branches(self) -> list[Branch]:
        """Those of its folders that may each have their own file of predictions."""
        images = self.root / self.settings.get("images", "")
        tree = images if self.has_copies and is_tree(images) else self.ground_truth
        found = branches(tree) if is_tree(tree) else []
        return found + [Branch(CLEAN, None, self.task.ground_truth)] * self.has_copies

    def labels_for(self, branch: Branch | None) -> Path | None:
        """The ground truth for one branch's predictions, or for all. None if it has to be one's."""
        if self.has_copies:
            return self.task.ground_truth if branch else None
        if branch or not self.branches:
            return branch.location if branch else self.ground_truth
        return as_glob(self.ground_truth) if self.task.label_files else None

    def opened(self, labels: Path, **options: Any) -> TaskFamily:
        if (key := repr((labels, options))) not in self._opened:
            self._opened[key] = open_suite(labels, self.settings, self.root, **options)
        return self._opened[key]


def open_suite(labels: Path, settings: dict[str, Any], root: Path, **options: Any) -> TaskFamily:
    stated = {"format": settings["format"]} if "format" in settings else {}
    task, given = settings["task"], settings.get("options", {}) | stated | options
    return open_task(task, labels, with_classes_read(task, given, root))
