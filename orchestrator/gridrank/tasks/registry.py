"""Find a task family by name, among ours and those that other packages add."""

import os
import pkgutil
from collections.abc import Mapping
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import msgspec

from gridrank.errors import InputError, suggest
from gridrank.readers.label_lists import read_names
from gridrank.readers.trees import branches, is_tree
from gridrank.tasks.classes import sort_classes
from gridrank.tasks.family import TaskFamily
from gridrank.tasks.joined import Joined

ENTRY_POINT_GROUP = "gridrank.tasks"

_BUILT_IN = {
    "bbox": "gridrank.tasks.coco.bbox:Bbox",
    "segm": "gridrank.tasks.coco.segm:Segm",
    "boundary": "gridrank.tasks.coco.segm:Boundary",
    "keypoints": "gridrank.tasks.coco.keypoints:Keypoints",
    "semantic": "gridrank.tasks.semantic:Semantic",
    "panoptic": "gridrank.tasks.panoptic:Panoptic",
    "depth": "gridrank.tasks.depth:Depth",
    "classification": "gridrank.tasks.classification:Classification",
    "angular": "gridrank.tasks.angular:Angular",
    "beam": "gridrank.tasks.beam:Beam",
    "vector": "gridrank.tasks.vector:Vector",
    "qa": "gridrank.tasks.qa:Qa",
    "caption": "gridrank.tasks.caption:Caption",
}
_EMMA_IDS = {
    "E-LOC-AOA": "angular",
    "E-LOC-LOS": "classification",
    "E-ID-DRONE": "classification",
    "E-ID-FP": "classification",
    "E-ID-AMC": "classification",
    "E-CH-BEAM": "beam",
    "E-CH-CSI": "vector",
    "E-S2T-CAP": "caption",
    "E-S2T-QA": "qa",
}


def family_name(task: str) -> str:
    """The family that a task name or an EMMA task id stands for."""
    return _EMMA_IDS.get(task.upper().replace("_", "-"), task)


def family_class(task: str) -> type[TaskFamily]:
    name = family_name(task)
    target = _BUILT_IN.get(name)
    if target is None:
        added = {point.name: point.value for point in entry_points(group=ENTRY_POINT_GROUP)}
        if name not in added:
            raise InputError(
                f"There is no task {task!r}. {suggest(task, [*_BUILT_IN, *added], cutoff=0.75)}"
            )
        target = added[name]
    family: type[TaskFamily] = pkgutil.resolve_name(target)
    return family


def is_built_in(task: str) -> bool:
    return family_name(task) in _BUILT_IN


def with_classes_read(task: str, options: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Options in which a file of `classes` has become its names, so that keys hold no path."""
    if is_built_in(task) and "predicted_classes" in family_class(task).conversions:
        from gridrank.tasks.coco.options import with_names_read

        return with_names_read(options, folder)
    file = options.get("classes")
    if not isinstance(file, str | os.PathLike) or family_name(task) not in (
        "classification",
        "semantic",
    ):
        return dict(options)
    try:
        return {**options, "classes": read_names(folder / Path(file).expanduser())}
    except InputError as error:
        raise InputError(f"options.classes: {error}") from error


def open_task(task: str, ground_truth: Path, options: Mapping[str, Any] = {}) -> TaskFamily:
    """Check the options, and read the ground truth."""
    family = family_class(task)
    if is_tree(ground_truth):
        return _joined(task, ground_truth, options)
    known = family.Options.__struct_fields__
    for key in options:
        if key not in known:
            raise InputError(f"The task {task} has no option {key!r}. {suggest(key, known)}")
    try:
        plain = msgspec.to_builtins(options, str_keys=True)
        checked = msgspec.convert(plain, family.Options, str_keys=True)
    except msgspec.ValidationError as error:
        raise InputError(f"An option of the task {task} is wrong: {error}.") from error
    return family(family_name(task), ground_truth, checked)


def _joined(task: str, tree: Path, options: Mapping[str, Any]) -> TaskFamily:
    locations = {branch.condition: branch.location for branch in branches(tree)}
    parts = {name: open_task(task, path, options) for name, path in locations.items()}
    first, *_ = parts.values()
    classes = {key: name for part in parts.values() for key, name in part.classes.items()}
    is_lacking = any(len(part.classes) < len(classes) for part in parts.values())
    if is_lacking and first.name == "classification" and list(classes) == list(classes.values()):
        # Its classes are the labels that occur, and a condition may lack some.
        whole = {**options, "classes": sort_classes(classes)}
        parts = {name: open_task(task, path, whole) for name, path in locations.items()}
    return Joined(tree, parts, first.options)
