"""A predictor: the code and settings that run a checkpoint."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from gridrank.errors import InputError, suggest
from gridrank.usercode.check import Call
from gridrank.usercode.modules import TARGET, Code, find_code

BUILT_IN = "gridrank.predictors."
COMMAND = f"{BUILT_IN}Command"

# These stand in for the code of our own predictors, so that an upgrade keeps users' GPU work.
# Raise one only when its predictions change.
BUILT_IN_VERSIONS = {
    COMMAND: 1,
    f"{BUILT_IN}TorchModule": 1,
    f"{BUILT_IN}TransformersClassifier": 1,
    f"{BUILT_IN}TransformersDetector": 1,
}
_PLACEHOLDER = re.compile(r"\{\w+\}")


@dataclass(frozen=True)
class SuiteInfo:
    """What a built-in predictor is told of the suite: its task, and each class's id and name."""

    task: str
    classes: Mapping[str, str]


class PredictorSpec(msgspec.Struct, frozen=True):
    """A grid's `predictor`, with the code behind it. `folder` is the grid's."""

    target: str
    settings: dict[str, Any]
    code: Code
    revision: Any
    folder: str

    @property
    def built_in(self) -> bool:
        return self.target in BUILT_IN_VERSIONS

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
        supplied = {"checkpoint": checkpoint, "device": device}
        supplied |= {"suite": suite} if self.built_in else {}
        return self.code.load(self.target)(**supplied, **self.settings)


def predictor_spec(config: Mapping[str, Any], folder: Path) -> PredictorSpec:
    settings = dict(config)
    target, revision = settings.pop(TARGET, None), settings.pop("revision", None)
    if not isinstance(target, str):
        raise InputError(f"predictor needs a {TARGET}, such as my_project.Detector.")
    if target.startswith(BUILT_IN) and target not in BUILT_IN_VERSIONS:
        raise InputError(f"There is no predictor {target!r}. {suggest(target, BUILT_IN_VERSIONS)}")
    for key in ("batch_size", "device"):
        if key in settings:
            raise InputError(f"predictor.{key}: move `{key}` to the top level of the grid.")
    if "checkpoint" in settings:
        raise InputError("predictor.checkpoint: list it under `checkpoints` in the grid instead.")
    scripts = command_files(settings.get("command"), folder) if target == COMMAND else {}
    code = find_code(config, folder, list(scripts.values()))
    return PredictorSpec(target, settings, code, revision, str(folder))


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
