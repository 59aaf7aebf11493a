"""A predictor: the code and settings that run a checkpoint."""

import dataclasses
import fnmatch
import re
from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from gridrank.digests import digest_value
from gridrank.errors import InputError, suggest
from gridrank.models.declarations import OUR_KEYS, find_depends, idle_files, texts_of, without
from gridrank.readers.label_lists import read_labels
from gridrank.tasks.family import ModelOutput
from gridrank.tasks.registry import family_class
from gridrank.usercode.check import Call
from gridrank.usercode.finder import TARGET
from gridrank.usercode.modules import Code, find_code, targets_in
from gridrank.usercode.named import path_from
from gridrank.usercode.scripts import command_paths
from gridrank.usercode.session import Session, is_by_value

BUILT_IN = "gridrank.predictors."
COMMAND = f"{BUILT_IN}Command"
ONNX = f"{BUILT_IN}Onnx"
TORCH_MODULE = f"{BUILT_IN}TorchModule"
ULTRALYTICS = f"{BUILT_IN}Ultralytics"

# These stand in for the code of our own predictors, so that an upgrade keeps users' GPU work.
# Raise one only when its predictions change.
BUILT_IN_VERSIONS = {
    COMMAND: 1,
    ONNX: 1,
    TORCH_MODULE: 1,
    f"{BUILT_IN}TransformersClassifier": 1,
    f"{BUILT_IN}TransformersDepthEstimator": 1,
    f"{BUILT_IN}TransformersDetector": 1,
    f"{BUILT_IN}TransformersPanopticSegmenter": 1,
    f"{BUILT_IN}TransformersSegmenter": 1,
    ULTRALYTICS: 1,
}
_PLACEHOLDER = re.compile(r"\{\w+\}")


@dataclasses.dataclass(frozen=True)
class SuiteInfo:
    """What a built-in predictor is told of the suite: its task, and each class's id and name."""

    task: str
    classes: Mapping[str, str]
    for_bundle: bool = False
    """Whether the outputs go straight into a bundle, and so need hold no more than it keeps."""
    root: str | None = None
    """The id of Roboflow's root category. It is among `classes`, but no name stands for it."""
    stuff: Collection[str] = ()
    """The classes that have at most one segment in an image."""

    @cached_property
    def model_output(self) -> ModelOutput:
        return family_class(self.task).model_output

    @cached_property
    def pixel_columns(self) -> tuple[str, ...]:
        return family_class(self.task).pixel_columns

    @property
    def scores_whole_images(self) -> bool:
        """Whether outputs have places in the image, so that a model may not see just a crop."""
        return bool(self.pixel_columns) or self.model_output not in ("columns", "class_scores")


class PredictorSpec(msgspec.Struct, frozen=True):
    """A grid's `predictor`, with the code behind it. `folder` is the grid's."""

    target: str
    settings: dict[str, Any]
    code: Code
    revision: Any
    folder: str
    no_effect: list[str]
    depends: list[str]
    """The files that `depends` matches."""
    ignored: list[str]
    """Patterns for the files that are declared not to matter."""
    labels_file: str | None = None
    """The file from which a built-in's `labels` were read. `settings` has them as a list."""
    as_written: dict[str, Any] = {}
    """The settings that mention the suite or its task, before those were filled in."""

    @property
    def effective_settings(self) -> dict[str, Any]:
        """Those that may change a result, which a command's timeout cannot."""
        settings = without(self.settings, self.no_effect)
        return {k: v for k, v in settings.items() if not (self.is_command and k == "timeout")}

    def ignores(self, path: str) -> bool:
        """A pattern for a folder covers all that is in it."""
        return any(fnmatch.fnmatchcase(f"{path}/", f"{pattern}/*") for pattern in self.ignored)

    def described(self, shown: dict[str, Any]) -> dict[str, Any]:
        """A row's settings. A file of labels gains their digest, as its path may hold others."""
        if not self.labels_file or "labels" not in shown:
            return shown
        return shown | {"labels": f"{shown['labels']}#{digest_value(self.settings['labels'])[:8]}"}

    @property
    def built_in(self) -> bool:
        return self.target in BUILT_IN_VERSIONS

    @property
    def sees_paths(self) -> bool:
        """Whether the user's code is told where each sample's file is."""
        return self.is_command or not self.built_in or bool(self.settings.get("preprocess"))

    @property
    def is_command(self) -> bool:
        return self.target == COMMAND

    @property
    def returns_scores(self) -> bool:
        return self.is_command and self.settings.get("returns") == "scores"

    def call(self) -> Call:
        """What `build` will do, for checking beforehand."""
        supplied = ["checkpoint", "device", *["suite"] * self.built_in]
        return Call(self.code, self.target, self.settings, supplied, self.built_in)

    def build(self, checkpoint: Path, device: str, suite: SuiteInfo) -> Any:
        supplied: dict[str, Any] = {"checkpoint": checkpoint, "device": device}
        if self.built_in:
            supplied["suite"] = dataclasses.replace(suite, for_bundle=True)
        return self.code.load(self.target)(**supplied, **self.settings)


def predictor_spec(
    config: Mapping[str, Any],
    folder: Path,
    transforms: Collection[str],
    session: Session,
) -> PredictorSpec:
    """`transforms` are the targets of the grid's transforms."""
    settings = {name: value for name, value in config.items() if name not in (TARGET, *OUR_KEYS)}
    target = config.get(TARGET)
    if not isinstance(target, str):
        raise InputError(f"predictor needs a {TARGET}, such as my_project.Detector.")
    if target.startswith(BUILT_IN) and target not in BUILT_IN_VERSIONS:
        raise InputError(f"There is no predictor {target!r}. {suggest(target, BUILT_IN_VERSIONS)}")
    for key in ("batch_size", "device"):
        if key in settings:
            raise InputError(f"predictor.{key}: move `{key}` to the top level of the grid.")
    if "checkpoint" in settings:
        raise InputError("predictor.checkpoint: list it under `checkpoints` in the grid instead.")
    labels_file = _labels_file(target, settings, folder)
    if labels_file:
        settings["labels"] = _read_labels(labels_file)
    no_effect = texts_of(config, "no_effect")
    effective = without(settings, no_effect)
    command = settings.get("command") if target == COMMAND else None
    scripts = list(command_files(effective.get("command") if command else None, folder).values())
    revision, named = config.get("revision"), {TARGET: target, **settings}
    by_value = list(filter(is_by_value, targets_in(named)))
    packed = session.pack(by_value) if by_value else None
    code = _with_unseen(find_code(named, folder, scripts, transforms, packed), revision)
    if isinstance(command, list):
        code = replace(code, named=command_paths(list(map(str, command)), folder))
    depends, ignored = find_depends(texts_of(config, "depends"), folder)
    ignored += idle_files(settings, no_effect, [code.working_folder, str(folder)])
    return PredictorSpec(
        target, settings, code, revision, str(folder), no_effect, depends, ignored, labels_file
    )


def _with_unseen(code: Code, revision: Any) -> Code:
    """The revision stands for code that goes by value. Without one, each call's is new code."""
    if (packed := code.packed) is None:
        return code
    if revision is None:
        packed.warn_once(
            f"The code of {', '.join(packed.targets)} is in this script or notebook, where not all "
            "of it can be seen. So every run predicts again, and replaces the earlier result. To "
            "reuse predictions, give the predictor a `revision` and change that with the code, or "
            "move the code into a module."
        )
    unseen = packed.targets, revision, packed.call if revision is None else None
    digest, core_digest = (digest_value(seen, *unseen) for seen in (code.digest, code.core_digest))
    return replace(code, digest=digest, core_digest=core_digest)


def _labels_file(target: str, settings: Mapping[str, Any], folder: Path) -> str | None:
    """Your own predictor's `labels` are its own affair."""
    labels, takes_labels = settings.get("labels"), target in BUILT_IN_VERSIONS and target != COMMAND
    return path_from(folder, labels) if takes_labels and isinstance(labels, str) else None


def _read_labels(path: str) -> list[str]:
    try:
        return read_labels(Path(path))
    except InputError as error:
        raise InputError(f"predictor.labels: {error}") from error


def command_files(command: object, folder: Path) -> dict[str, Path]:
    """The arguments that name a file beside the grid, such as the script. They count as code."""
    found = {}
    for argument in map(str, command if isinstance(command, list) else []):
        plain = not _PLACEHOLDER.search(argument) and len(argument) < 200
        # An absolute path may as well be an interpreter or a container's image.
        is_code = not Path(argument).is_absolute() or argument.endswith((".py", ".sh"))
        if plain and is_code and (folder / argument).is_file():
            found[argument] = folder / argument
    return found
