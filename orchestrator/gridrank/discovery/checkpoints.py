"""Find a project's checkpoints, and the built-in predictor for each where the file shows it."""

import json
import re
import zipfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from gridrank.discovery.patterns import model_patterns
from gridrank.discovery.project import Folder, Project
from gridrank.models.predictor import BUILT_IN
from gridrank.readers.formats import last_text
from gridrank.readers.limits import MIB

_WEIGHTS = (".pt", ".pth", ".ckpt", ".safetensors", ".pth.tar", ".onnx")
_DOWNLOADED = re.compile(r"(yolov?\d+[a-z]|rtdetr-[lx])(-\w+)?\.pt")
_NOT_WEIGHTS = ("optimizer", "scheduler", "rng_state", "scaler")


class Kind(NamedTuple):
    name: str
    description: str
    predictor: str | None
    tasks: tuple[str, ...] | None = None
    """None if the file does not show them."""
    check: str | None = None


@dataclass
class FoundCheckpoints:
    kind: Kind
    count: int
    patterns: list[str]


_UNKNOWN = Kind("checkpoints", "of your own model", None)
_PLAIN_ONNX = Kind(
    "onnx",
    "in ONNX",
    f"{BUILT_IN}Onnx",
    check="An ONNX file does not say how its images are prepared. Give the predictor the model's "
    "`size`, `crop` and `normalize`, or it gets pixels from 0 to 1.",
)
# By the name of the class that Ultralytics saves, with its own name for the task.
_ULTRALYTICS = {
    "PoseModel": ("pose", ("keypoints", "bbox")),
    "SegmentationModel": ("segment", ("segm", "bbox")),
    "ClassificationModel": ("classify", ("classification",)),
    "DetectionModel": ("detect", ("bbox",)),
}
_TRANSFORMERS = {
    "ObjectDetection": ("TransformersDetector", ("bbox",)),
    "ImageClassification": ("TransformersClassifier", ("classification",)),
    "Segmentation": ("TransformersSegmenter", ("semantic",)),
}


def find_checkpoints(project: Project) -> list[FoundCheckpoints]:
    by_kind = defaultdict(list)
    for folder in project.folders.values():
        if kind := _pretrained(folder):
            by_kind[kind].append(folder.path)
            continue
        for name in folder.files:
            if name.lower().endswith(_WEIGHTS) and not name.startswith(_NOT_WEIGHTS):
                by_kind[_of_file(folder.path / name)].append(folder.path / name)
    for kind, paths in by_kind.items():
        # Ultralytics leaves the weights that a training started from beside its `runs`.
        trained = [path for path in paths if not _DOWNLOADED.fullmatch(path.name)]
        by_kind[kind] = trained or paths
    return [
        FoundCheckpoints(kind, len(paths), model_patterns(project, paths))
        for kind, paths in by_kind.items()
    ]


def _pretrained(folder: Folder) -> Kind | None:
    """A folder that `save_pretrained` has written."""
    has_weights = any(name.endswith((".safetensors", ".bin")) for name in folder.files)
    try:
        config = json.loads((folder.path / "config.json").read_bytes()) if has_weights else {}
        architecture = str(config["architectures"][0])
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return None
    for ending, (predictor, tasks) in _TRANSFORMERS.items():
        if ending in architecture:
            return Kind("transformers", "of transformers", BUILT_IN + predictor, tasks)
    return _UNKNOWN


def _of_file(path: Path) -> Kind:
    """Nothing is unpickled: the names of the saved classes stand in the bytes."""
    is_onnx = path.suffix.lower() == ".onnx"
    try:
        text = last_text(path) if is_onnx else _start_of_pickle(path)
    except (OSError, zipfile.BadZipFile, NotImplementedError, RuntimeError):
        return _UNKNOWN
    for model, (task, tasks) in _ULTRALYTICS.items() if "ltralytics" in text else ():
        if is_onnx and f"task\x12{chr(len(task))}{task}" in text:
            return Kind("onnx", "that Ultralytics exported", f"{BUILT_IN}Onnx", tasks)
        if not is_onnx and f"ultralytics.nn.tasks\n{model}" in text:
            return Kind("yolo", "of Ultralytics", f"{BUILT_IN}Ultralytics", tasks)
    return _PLAIN_ONNX if is_onnx else _UNKNOWN


def _start_of_pickle(path: Path) -> str:
    with zipfile.ZipFile(path) as archive:
        for name in (name for name in archive.namelist() if name.endswith("data.pkl")):
            with archive.open(name) as member:
                return member.read(MIB).decode("latin-1")
    return ""
