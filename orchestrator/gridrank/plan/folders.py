"""Where a suite's inputs are, and the conditions that its folder tree gives."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import UNSET

from gridrank.config.schema import Grid, SuiteConfig
from gridrank.digests import FileDigests
from gridrank.errors import InputError, count, log, some, without_warnings
from gridrank.plan.copies import LabelledSamples
from gridrank.readers import templates, trees
from gridrank.readers.embedded import Embedded
from gridrank.readers.shards import find_shards
from gridrank.readers.trees import CONDITION, SEVERITY, Branch
from gridrank.samples.finder import locate
from gridrank.samples.views import CLEAN, View
from gridrank.tasks.family import TaskFamily
from gridrank.tasks.joined import Joined


class Supply(NamedTuple):
    """The inputs of some samples. `names` and `embedded` go with `samples`, one for one."""

    samples: Sequence[int]
    names: Sequence[str]
    location: Path | None
    embedded: Sequence[Embedded] | None = None

    @property
    def has_inputs(self) -> bool:
        return self.location is not None or self.embedded is not None

    @classmethod
    def of(cls, task: TaskFamily, images: Path | None, start: int = 0) -> "Supply":
        """`images` come before those that the ground truth holds."""
        samples, embedded = range(start, start + len(task.ids)), None if images else task.embedded
        return cls(samples, task.file_names or task.ids, images or task.images, embedded)

    def part(self, places: Sequence[int]) -> "Supply":
        samples, names = [self.samples[i] for i in places], [self.names[i] for i in places]
        return Supply(samples, names, self.location)


class Folders:
    """A tree's folders hold either different samples, or copies of the same ones."""

    def __init__(
        self,
        grid: Grid,
        config: SuiteConfig,
        open_task: Callable[[Path], TaskFamily],
        file_digests: FileDigests,
    ) -> None:
        self._open_task, self._file_digests = open_task, file_digests
        self._images = grid.path(config.images) if config.images else None
        is_tree = self._images and trees.is_tree(self._images)
        self._image_branches = trees.branches(self._images) if self._images and is_tree else []
        trees.warn_of_uneven_severities(self._images, self._image_branches)
        self.subsets: dict[str, list[int]] = {}
        """The conditions that are different samples."""
        self.copies: dict[View, Supply] = {}
        self.clean: list[Supply] = []
        """The inputs of every view that is no copy."""
        self.samples: Sequence[int] | None = None
        """Those that the copies are of, if that is not all."""
        ground_truth = grid.path(str(config.ground_truth))
        if trees.is_tree(ground_truth):
            self._read_tree(ground_truth)
        else:
            self.task = open_task(ground_truth)
            self._read_images()
        if config.clean_images and not self.copies:
            raise InputError(
                f"`clean_images` goes with copies of them: put {CONDITION} in `images`. "
                "Otherwise name the folder as `images`."
            )
        if config.clean_images:
            self.clean = [self._clean_supply(grid.path(config.clean_images))]

    def take_graded_files(self, file_conditions: Sequence[str]) -> None:
        """Prediction files by condition and severity stand for copies whose images we lack."""
        parts = [name.partition("/") for name in file_conditions]
        if not any(severity for _, _, severity in parts) or isinstance(self.task, Joined):
            return
        supply, self.clean = Supply.of(self.task, None), []
        for branch in trees.in_order(Branch(c, trees.severity_of(s), Path()) for c, _, s in parts):
            self._add_copy(branch, supply)

    def groups(self) -> list[str] | None:
        """Conditions that are not quite copies may still share files, which are drawn together."""
        names = self.task.file_names if isinstance(self.task, Joined) else None
        return names if names and len(set(names)) < len(names) else None

    def _clean_supply(self, location: Path) -> Supply:
        if not find_shards(location):
            return Supply.of(self.task, location)
        with without_warnings():
            part = self._open_task(location)
        if difference := LabelledSamples(part, self._file_digests).difference(
            LabelledSamples(self.task, self._file_digests)
        ):
            raise InputError(f"{location}: the copies are not of these samples: {difference}.")
        return Supply.of(part, None)

    def _read_images(self) -> None:
        """For one ground truth. Its samples may be in one folder each, or in all of them."""
        task, branches = self.task, self._image_branches
        if not branches:
            self.clean = [Supply.of(task, self._images)]
            return
        if task.images or task.embedded:
            self.clean = [Supply.of(task, None)]
        is_graded = any(branch.severity is not None for branch in branches)
        held = [self._held_in(branch) for branch in (branches[:1] if is_graded else branches)]
        times = Counter(sample for samples in held for sample in samples)
        if absent := [task.ids[i] for i in range(len(task.ids)) if i not in times]:
            log.warning(
                f"{branches[0].location if is_graded else self._images} has no file for "
                f"{count(len(absent), 'sample')}, left out and not scored: {some(absent)}."
            )
        if len(held) > 1 and max(times.values()) == 1:
            self.subsets = {b.condition: found for b, found in zip(branches, held, strict=True)}
            self.clean = [
                Supply.of(task, b.location).part(self.subsets[b.condition]) for b in branches
            ]
            return
        self.samples = sorted(times)
        for branch in branches:
            self._add_copy(branch, Supply.of(task, branch.location))

    def _held_in(self, branch: Branch) -> list[int]:
        names = self.task.file_names or self.task.ids
        found = locate(branch.location, dict(enumerate(names)), self.task)
        if not found:
            raise InputError(
                f"{branch.location}: holds no file of the ground truth, such as {some(names[:2])}. "
                f"Check `images`, or move that folder out of the tree."
            )
        others = {other.condition for other in self._image_branches} - {branch.condition}

        def is_elsewhere(name: str, file: Path) -> bool:
            """`dusk/1` ends as `day/1.png` does, and is not in that folder."""
            return bool(others.intersection(name.split("/")[:-1]) - set(file.parts[fixed:]))

        fixed = len(templates.split_fixed(str(self._images), Path())[0].parts)
        return sorted(i for i, file in found.items() if not is_elsewhere(names[i], file))

    def _read_tree(self, tree: Path) -> None:
        branches = trees.branches(tree)
        trees.warn_of_uneven_severities(tree, branches)
        first = next((branch for branch in branches if branch.condition == CLEAN), branches[0])
        supplies, original = {}, None
        for branch in dict.fromkeys([first, *branches]):
            with without_warnings():  # the task that is kept gives them
                part = self._open_task(branch.location)
            found = LabelledSamples(part, self._file_digests)
            if difference := found.difference(original := original or found):
                break
            supplies[branch] = Supply.of(part, None)
        else:
            self.task = self._open_task(first.location)
            self._take_copies(supplies)
            if varying := found.own_constants(original or found):
                log.warning(
                    f"{tree}: a predictor gets the {some(varying)} of {first.location} "
                    "in all folders."
                )
            return
        both = f"{branch.location} and {first.location}"
        if SEVERITY in str(tree) or SEVERITY in str(self._images):
            raise InputError(
                f"With {SEVERITY}, every folder holds the same samples, but {both} do not: "
                f"{difference}. Make them alike, or make each a suite."
            )
        if found.is_nearly(original):
            log.warning(
                f"{both} are nearly copies, but {difference}. They are scored as different "
                "samples. Is one incomplete?"
            )
        # Label maps are files of their own, which a glob gathers into one task.
        is_gathered = part.label_files and not find_shards(part.ground_truth)
        self.task = self._open_task(trees.as_glob(tree) if is_gathered else tree)
        self._take_subsets(branches)

    def _take_copies(self, supplies: dict[Branch, Supply]) -> None:
        if not self._image_branches:
            for branch, supply in supplies.items():
                self._add_copy(branch, self._in(self._images, supply))
            return
        by_name = {(b.condition, b.severity): supply for b, supply in supplies.items()}
        self._check_same_conditions(list(supplies))
        for branch in self._image_branches:
            supply = by_name.get((branch.condition, branch.severity), Supply.of(self.task, None))
            self._add_copy(branch, self._in(branch.location, supply))

    def _take_subsets(self, branches: list[Branch]) -> None:
        task = self.task
        if self._image_branches:
            self._check_same_conditions(branches)
        folders = {branch.condition: branch.location for branch in self._image_branches}
        for condition, _, location in branches:
            images = folders.get(condition, self._images)
            if isinstance(task, Joined):
                part, positions = task.parts[condition]
                supply = Supply.of(part, images, positions.start)
            else:
                with without_warnings():
                    files = set(self._open_task(location).label_files or ())
                places = [i for i, file in enumerate(task.label_files or ()) if file in files]
                supply = Supply.of(task, images).part(places)
            self.subsets[condition] = list(supply.samples)
            self.clean.append(supply)

    def _check_same_conditions(self, branches: list[Branch]) -> None:
        labelled, seen = (
            {b.condition for b in found} for found in (branches, self._image_branches)
        )
        if lacking := sorted(labelled - seen):
            raise InputError(
                f"{self._images}: has no folder for {some(lacking)}, only for "
                f"{some(sorted(seen))}. Name the folders as those of the ground truth are named."
            )

    def _add_copy(self, branch: Branch, supply: Supply) -> None:
        if branch.condition == CLEAN and branch.severity is None:
            self.clean = [supply]
        else:
            severity = UNSET if branch.severity is None else branch.severity
            self.copies[View(branch.condition, None, severity)] = supply

    @staticmethod
    def _in(images: Path | None, supply: Supply) -> Supply:
        return supply._replace(location=images, embedded=None) if images else supply

    def views_by_condition(self) -> dict[str, list[View]]:
        views = defaultdict(list)
        for view in self.copies:
            views[view.condition].append(view)
        return views
