"""Find what may be ground truth or predictions in a project, from a glance at its files."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from gridrank.discovery.project import Folder, Project
from gridrank.readers import formats
from gridrank.readers.shards import find_shards, split_patterns

_OUTPUT_WORD = re.compile(r"pred.*|results?|outputs?|out|runs?|submissions?|infer.*|answers?")
_LABEL_WORD = re.compile(r"gt.*|labels?|masks?|annot.*|ann|truth|groundtruth|seg.*")
_IMAGE_WORD = re.compile(r".*images?|.*imgs?|rgb|photos?|vis.*")
_NOT_FOR_SCORING = {"segmentationobject", "instance", "instances", "panoptic", "captions"}
_DOCUMENTS = (".json", ".json.gz", ".jsonl", ".yaml", ".yml", ".csv", ".tsv", ".xml")
_DOCUMENTS_PER_FOLDER = 500
"""A folder with more has a file for each image."""
_CITYSCAPES = re.compile(r"_(gtFine|gtCoarse|gt)_label(Train)?Ids\.png$")
_DETECTION_TASKS = ("keypoints", "bbox", "segm")
_TABLE_TASKS = ("classification", "angular", "beam", "vector", "qa", "caption")
_MAP_SUFFIXES = (".png", ".tif", ".tiff")
_FRAMES_SEEN = 20


@dataclass
class Candidate:
    """Perhaps a ground truth. The first of its `tasks` that can read it is taken."""

    path: Path
    description: str
    tasks: tuple[str, ...]
    settings: dict[str, Any] = field(default_factory=dict)
    checks: list[str] = field(default_factory=list)
    is_certain: bool = True
    """If not, it is passed over in silence when it cannot be read."""
    class_count: int = 0
    """If it is a guess. Of a tree's folders, the one that shows most classes speaks for all."""


class LabelFiles:
    def __init__(self, project: Project) -> None:
        self._project = project
        self.ground_truths: list[Candidate] = []
        self.predictions: dict[str, list[Path]] = defaultdict(list)
        """By their description."""
        self.unread: list[tuple[Path, str]] = []
        self.maps: set[Path] = set()
        """The folders of label maps, which hold no input images."""
        for folder in project.folders.values():
            self._look_at_folder(folder)
            self._look_at_documents(folder)
            self._look_at_maps(folder)
        self.ground_truths += self._class_folders()

    def is_output(self, path: Path) -> bool:
        return any(map(_OUTPUT_WORD.fullmatch, self._project.words(path)))

    def _role(self, folder: Path) -> str | None:
        """What a folder of pictures holds, by the last telling word of its path."""
        for word in reversed(self._project.words(folder)):
            if _IMAGE_WORD.fullmatch(word):
                return None
            if _OUTPUT_WORD.fullmatch(word) or _LABEL_WORD.fullmatch(word):
                return "predictions" if self.is_output(folder) else "labels"
        return None

    def _take(self, path: Path, found: formats.Format) -> None:
        if found.role == "predictions":
            self.predictions[found.description].append(path)
        elif found.role == "ground truth":
            self.ground_truths.append(
                candidate := Candidate(path, found.description, _DETECTION_TASKS)
            )
            lists = [p for p in self._project.files(".names") if p.parent in (path, path.parent)]
            if found is formats.YOLO_LABELS and len(lists) > 1:
                usual = min(lists, key=lambda file: file.name != "obj.names")  # Darknet's
                candidate.settings["options"] = {"classes": self._project.relative(usual)}
                candidate.checks.append(
                    "Several files list names. Is `classes` that of the labels?"
                )
        elif found not in (formats.VOC_FILE, formats.YOLO_FILE):
            self.unread.append((path, found.description))

    def _look_at_folder(self, folder: Folder) -> None:
        """For formats with a file for each image. A data set's own folder stands for those."""
        labels = [name for name in folder.files if name.lower().endswith((".txt", ".xml"))]
        if len(labels) * 2 > len(folder.files) - len(folder.images) or self._is_crowded(folder):
            holds_a_set = "data.yaml" in folder.files or {"labels", "Annotations"} & {
                *folder.folders
            }
            if not holds_a_set and (found := formats.identify(folder.path)):
                self._take(folder.path, found)

    def _look_at_documents(self, folder: Folder) -> None:
        if self._is_crowded(folder):
            return
        shards = [folder.path / name for name in folder.files if name.endswith(".parquet")]
        tables = [shard for shard in shards if self.is_output(shard) or not find_shards(shard)]
        for pattern in split_patterns([shard for shard in shards if shard not in tables]):
            self.ground_truths.append(Candidate(pattern, "Hugging Face shards", _TABLE_TASKS))
        for path in (folder.path / n for n in folder.files if n.lower().endswith(_DOCUMENTS)):
            if found := formats.identify(path):
                self._take(path, found)
            elif path.suffix.lower() in (".csv", ".tsv", ".jsonl"):
                tables.append(path)
        for path in tables:
            if not self.is_output(path):
                self.ground_truths.append(
                    Candidate(path, "a table", _TABLE_TASKS, is_certain=False)
                )
            self.predictions["a table of predictions"].append(path)

    def _look_at_maps(self, folder: Folder) -> None:
        names = [name for name in folder.images if name.lower().endswith(_MAP_SUFFIXES)]
        if not names or len(names) < len(folder.images):
            return
        words, role = self._project.words(folder.path), self._role(folder.path)
        is_published = any(map(_CITYSCAPES.search, names))
        values = _map_values([folder.path / name for name in names]) if role else None
        if not is_published and values is None:
            return
        self.maps.add(folder.path)
        if role == "predictions":
            self.predictions["a folder of label maps"].append(folder.path)
        elif not _NOT_FOR_SCORING.intersection(words):
            found = _published_maps(folder.path, names[0], is_published)
            found = found or _plain_maps(folder.path, values or [])
            if found not in self.ground_truths:
                self.ground_truths.append(found)

    def _class_folders(self) -> Iterator[Candidate]:
        folders = self._project.folders
        for folder in folders.values():
            visited = [
                folders[path] for n in folder.folders if (path := folder.path / n) in folders
            ]
            are_classes = all(
                f.images and not f.folders and f.path not in self.maps for f in visited
            )
            if len(visited) > 1 and are_classes and not self.is_output(folder.path):
                yield Candidate(folder.path, "a folder for each class", ("classification",))

    @staticmethod
    def _is_crowded(folder: Folder) -> bool:
        return sum(name.endswith(".json") for name in folder.files) > _DOCUMENTS_PER_FOLDER


def _map_values(files: list[Path]) -> list[int] | None:
    """The values in some frames, or None if they look like photos, whose neighbours differ."""
    from PIL import Image

    values: set[int] = set()
    for file in files[:: len(files) // _FRAMES_SEEN + 1]:
        try:
            with Image.open(file) as image:
                pixels = np.asarray(image)
        except Exception:  # whatever is wrong with it, a run will name
            continue
        if (pixels[:, 1:] == pixels[:, :-1]).mean() < 0.6:
            return None
        values.update(np.unique(pixels).tolist() if pixels.ndim == 2 else ())
    return sorted(map(int, values))


def _published_maps(folder: Path, name: str, is_cityscapes: bool) -> Candidate | None:
    if is_cityscapes:  # a split has a folder for each city or drive
        is_split = re.fullmatch("train|val|test", folder.name)
        path = folder if is_split else folder.parent
        return Candidate(path, "Cityscapes label maps", ("semantic",), {"format": "cityscapes"})
    if name.startswith("ADE_"):
        return Candidate(folder, "ADE20K label maps", ("semantic",), {"format": "ade20k"})
    if folder.name.startswith("SegmentationClass"):
        return Candidate(folder, "Pascal VOC label maps", ("semantic",), {"format": "voc"})
    return None


def _plain_maps(folder: Path, values: list[int]) -> Candidate:
    options: dict[str, Any] = {"classes": max([1, *(v for v in values if v != 255)]) + 1}
    if 255 in values and len(values) > 2:
        options["ignore_label"] = 255
    check = (
        "`classes` and `ignore_label` are read off a few frames. If a value marks unlabelled "
        "pixels, make it the `ignore_label`."
    )
    return Candidate(
        folder,
        "label maps",
        ("semantic",),
        {"options": options},
        [check],
        class_count=options["classes"],
    )
