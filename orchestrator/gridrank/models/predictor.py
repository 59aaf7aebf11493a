"""What a worker is told about a predictor and its checkpoint."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from gridrank.digests import digest_value
from gridrank.errors import InputError, suggest
from gridrank.usercode.modules import TARGET, Code, find_code

BUILT_IN = "gridrank.predictors."
COMMAND = f"{BUILT_IN}Command"

# These stand in for the code of our own predictors, so that an upgrade keeps users' GPU work.
# Raise one only when its predictions change.
_VERSIONS = {
    COMMAND: 1,
    f"{BUILT_IN}TorchModule": 1,
    f"{BUILT_IN}TransformersClassifier": 1,
    f"{BUILT_IN}TransformersDetector": 1,
}
_PLACEHOLDER = re.compile(r"\{\w+\}")


class Checkpoint(msgspec.Struct, frozen=True):
    """`key` is `sha256:...` or `hf:repo@commit:path`. One on the Hub has no path until fetched."""

    key: str
    path: str | None
    reference: str = ""


class PredictorSpec(msgspec.Struct, frozen=True):
    target: str
    settings: dict[str, Any]
    code: Code
    version: str
    """Changes when the predictions may, although the model stays the same."""
    folder: str

    @property
    def built_in(self) -> bool:
        return self.target in _VERSIONS

    @property
    def is_command(self) -> bool:
        return self.target == COMMAND

    @property
    def returns_scores(self) -> bool:
        return self.is_command and self.settings.get("returns") == "scores"

    def model_key(self, checkpoint_key: str) -> str:
        settings = dict(self.settings)
        if self.is_command:
            settings.pop("timeout", None)  # it decides whether a cell ends, not how
        return digest_value(checkpoint_key, self.target, settings)


def predictor_spec(config: Mapping[str, Any], folder: Path) -> PredictorSpec:
    settings = dict(config)
    target, revision = settings.pop(TARGET, None), settings.pop("revision", None)
    if not isinstance(target, str):
        raise InputError(f"predictor needs a {TARGET}, such as my_project.Detector.")
    if target.startswith(BUILT_IN) and target not in _VERSIONS:
        raise InputError(f"There is no predictor {target!r}. {suggest(target, _VERSIONS)}")
    for key in ("batch_size", "device"):
        if key in settings:
            raise InputError(f"predictor.{key}: move `{key}` to the top level of the grid.")
    if "checkpoint" in settings:
        raise InputError("predictor.checkpoint: list it under `checkpoints` in the grid instead.")
    scripts = command_files(settings.get("command"), folder) if target == COMMAND else {}
    code = find_code(config, folder, list(scripts.values()))
    version = digest_value(code.digest, _VERSIONS.get(target), revision)
    return PredictorSpec(target, settings, code, version, str(folder))


def command_files(command: object, folder: Path) -> dict[str, Path]:
    """The arguments that name a file beside the grid, such as the script. They count as code."""
    found = {}
    for argument in map(str, command if isinstance(command, list) else []):
        plain = not _PLACEHOLDER.search(argument) and len(argument) < 200
        # An absolute path may as well be an interpreter or a container's image.
        own = not Path(argument).is_absolute() or argument.endswith((".py", ".sh"))
        if plain and own and (folder / argument).is_file():
            found[argument] = folder / argument
    return found
