"""Find what may be ground truth or predictions in a project, from a glance at its files."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from gridrank.discovery import maps
from gridrank.discovery.candidate import Candidate
from gridrank.discovery.project import Folder, Project
from gridrank.errors import InputError
from gridrank.readers import formats
from gridrank.readers.embedded import EmbeddedFile
from gridrank.readers.shards import find_shards, read_shards, split_patterns

TABLES = "a table of predictions"
CLASS_FOLDERS = "a folder for each class"
_OUTPUT_WORD = re.compile(r"pred.*|results?|outputs?|out|runs?|submissions?|infer.*|answers?")
_LABEL_WORD = re.compile(r"gt.*|labels?|masks?|annot.*|ann|truth|groundtruth|seg.*")
_IMAGE_WORD = re.compile(r".*images?|.*imgs?|rgb|photos?|vis.*")
_NOT_FOR_SCORING = {"segmentationobject", "instance", "instances", "panoptic", "captions"}
_DOCUMENTS = (".json", ".json.gz", ".jsonl", ".yaml", ".yml", ".csv", ".tsv", ".xml")
_DOCUMENTS_PER_FOLDER = 500
"""A folder with more has a file for each image."""
_DETECTION_TASKS = ("keypoints", "bbox", "segm")
_TABLE_TASKS = ("classification", "angular", "beam", "vector", "qa", "caption")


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
            candidate = Candidate(path, found.description, _DETECTION_TASKS)
            self.ground_truths.append(candidate)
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
            holds_a_set = {"data.yaml", "labels", "Annotations"}.intersection(
                folder.files + folder.folders
            )
            if not holds_a_set and (found := formats.identify(folder.path)):
                self._take(folder.path, found)

    def _look_at_documents(self, folder: Folder) -> None:
        if self._is_crowded(folder):
            return
        shards = [folder.path / name for name in folder.files if name.endswith(".parquet")]
        tables = [shard for shard in shards if self.is_output(shard) or not find_shards(shard)]
        for pattern in split_patterns([shard for shard in shards if shard not in tables]):
            self.ground_truths.append(_in_shards(pattern))
        for path in (folder.path / n for n in folder.files if n.lower().endswith(_DOCUMENTS)):
            if found := formats.identify(path):
                self._take(path, found)
            elif path.suffix.lower() in (".csv", ".tsv", ".jsonl"):
                tables.append(path)
        for path in tables:
            table = Candidate(path, "a table", _TABLE_TASKS, is_certain=False)
            table.is_last_resort = self.is_output(path)
            self.ground_truths.append(table)
            self.predictions[TABLES].append(path)

    def _look_at_maps(self, folder: Folder) -> None:
        names = [name for name in folder.images if name.lower().endswith(maps.SUFFIXES)]
        if not names or len(names) < len(folder.images):
            return
        role, published = self._role(folder.path), maps.published(folder.path, names)
        values = maps.values_in([folder.path / name for name in names]) if role else None
        if values is None and not any(map(maps.CITYSCAPES_NAME.search, names)):
            return
        self.maps.add(folder.path)
        if role == "predictions":
            self.predictions["a folder of label maps"].append(folder.path)
        elif not _NOT_FOR_SCORING.intersection(self._project.words(folder.path)):
            found = published or maps.guessed(folder.path, values or [])
            self.ground_truths += [found] * (found not in self.ground_truths)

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
                yield Candidate(folder.path, CLASS_FOLDERS, ("classification",))

    @staticmethod
    def _is_crowded(folder: Folder) -> bool:
        return sum(name.endswith(".json") for name in folder.files) > _DOCUMENTS_PER_FOLDER


def _in_shards(pattern: Path) -> Candidate:
    """Their columns show the task."""
    tasks: tuple[str, ...] = _TABLE_TASKS
    with suppress(InputError):  # the task says what is wrong
        shards = read_shards(pattern, find_shards(pattern))
        columns = list(shards.images.values())
        for images in columns[::-1] if len(columns) > 1 else ():
            if values := maps.values_in(list(map(EmbeddedFile.of, images))):
                return maps.guessed(pattern, values)
        tasks = ("bbox",) if "objects" in shards.table.column_names else tasks
    return Candidate(pattern, "Hugging Face shards", tasks)
