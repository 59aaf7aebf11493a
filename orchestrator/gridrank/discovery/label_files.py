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
from gridrank.readers.panoptic_json import folder_beside
from gridrank.readers.shards import find_shards, read_shards, split_patterns

TABLES = "a table of predictions"
LABEL_TABLE = "a table"
LABEL_MAPS = "a folder of label maps"
PANOPTIC_RESULTS = "a file of panoptic predictions"
CLASS_FOLDERS = "a folder for each class"
_OUTPUT_WORD = re.compile(
    r"pred.*|results?|outputs?|out|runs?|subs?|exp|experiments?|submissions?|infer.*|answers?"
)
_LABEL_WORD = re.compile(r"gt.*|labels?|masks?|annot.*|ann|truth|groundtruth|seg.*")
_IMAGE_WORD = re.compile(r".*images?|.*imgs?|rgb|photos?|vis.*|depth|disparity|overlays?")
_NOT_FOR_SCORING = {"segmentationobject", "instance", "instances", "panoptic"}
_NOT_CLASSES = ("images", "train", "val", "valid", "validation", "test")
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
        self.problems: list[str] = []
        self.not_photos: set[Path] = set()
        """The folders of label maps and of results, which hold no input images."""
        self._panoptic: list[Path] = []
        self._depth: list[Path] = []
        for folder in project.folders.values():
            self._look_at_folder(folder)
            self._look_at_documents(folder)
            self._look_at_maps(folder)
        self.ground_truths += self._class_folders()
        for candidate in (found for found in self.ground_truths if found.tasks == ("panoptic",)):
            # COCO's comes with its other labels, whether or not it is wanted.
            is_cocos = candidate.path.name.startswith("panoptic_")
            candidate.is_last_resort = is_cocos and PANOPTIC_RESULTS not in self.predictions
        if self._depth:
            self.problems.append(
                f"{project.relative(self._depth[0])} seems to hold depth maps, whose scale only "
                "you know. Write their suite with `task: depth`, as the manual's page on depth "
                "shows."
            )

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
        name = self._project.relative(path)
        if found.role == "predictions":
            self.predictions[found.description].append(path)
        elif found is formats.YOLO_LABELS and self.is_output(path):
            self.problems.append(f"{name} has no scores. Predict again with save_conf=True.")
        elif found.role == "ground truth":
            self.ground_truths.append(self._detection_labels(path, found))
        elif found not in (formats.VOC_FILE, formats.YOLO_FILE):
            self.problems.append(f"{name} is {found.description}. Export it as COCO or YOLO.")

    def _take_panoptic(self, path: Path) -> None:
        self._panoptic.append(folder_beside(path))
        if self.is_output(path):
            self.predictions[PANOPTIC_RESULTS].append(path)
        else:
            self.ground_truths.append(Candidate(path, "panoptic ground truth", ("panoptic",)))

    def _detection_labels(self, path: Path, found: formats.Format) -> Candidate:
        candidate = Candidate(path, found.description, _DETECTION_TASKS)
        lists = [p for p in self._project.files(".names") if p.parent in (path, path.parent)]
        if found is formats.YOLO_LABELS and len(lists) > 1:
            usual = min(lists, key=lambda file: file.name != "obj.names")  # Darknet's
            candidate.settings["options"] = {"classes": self._project.relative(usual)}
            candidate.checks.append("Several files list names. Is `classes` that of the labels?")
        for split in ("test", "val") if found is formats.VOC else ():
            if (path.parent / f"ImageSets/Main/{split}.txt").is_file():
                candidate.settings["options"] = {"split": split}
                candidate.checks = ["`split` names one of the lists in ImageSets/Main."]
        return candidate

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
            if path.name.startswith(("captions_", "image_info_")):  # COCO's others
                continue
            if formats.is_panoptic(path):
                self._take_panoptic(path)
            elif path.name.startswith("panoptic_"):
                continue
            elif found := formats.identify(path):
                self._take(path, found)
            elif path.suffix.lower() in (".csv", ".tsv", ".jsonl"):
                tables.append(path)
        for path in tables:
            table = Candidate(path, LABEL_TABLE, _TABLE_TASKS, is_certain=False)
            is_named = any(map(_LABEL_WORD.fullmatch, re.findall("[a-z]+", path.stem.lower())))
            table.is_last_resort = not is_named and (
                self.is_output(path) or not self._project.splits(path)
            )
            self.ground_truths.append(table)
            self.predictions[TABLES].append(path)

    def _look_at_maps(self, folder: Folder) -> None:
        if not (names := folder.images):
            return
        path, role = folder.path, self._role(folder.path)
        files = [path / name for name in names]
        if any(map(path.is_relative_to, self._panoptic)) or names[0].endswith("_panoptic.png"):
            self.not_photos.add(path)
            return
        if maps.has_depth(self._project.words(path), files):
            self.not_photos.add(path)
            self._depth.append(path)
            return
        options = maps.options_of(files, may_be_noisy=role == "predictions") if role else None
        is_published = any(map(maps.CITYSCAPES_NAME.search, names))
        if options or is_published or self.is_output(path):
            self.not_photos.add(path)
        if role == "predictions" and options:
            self.predictions[LABEL_MAPS].append(path)
        elif (options or is_published) and not _NOT_FOR_SCORING & {*self._project.words(path)}:
            found = maps.published(self._project, path, names)
            found = found or maps.guessed(path, names, options or {})
            self.ground_truths += [found] * (found not in self.ground_truths)

    def _class_folders(self) -> Iterator[Candidate]:
        folders = self._project.folders
        for folder in folders.values():
            below = (folder.path / name for name in folder.folders)
            visited = [folders[path] for path in below if path in folders]
            are_classes = all(f.images and not f.folders for f in visited) and len(visited) > 1
            is_a_pair = any(
                f.path in self.not_photos or f.path.name in _NOT_CLASSES for f in visited
            )
            if are_classes and not is_a_pair:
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
            if options := maps.options_of(list(map(EmbeddedFile.of, images))):
                return maps.guessed(pattern, [], options)
        tasks = ("bbox",) if "objects" in shards.table.column_names else tasks
    return Candidate(pattern, "Hugging Face shards", tasks)
