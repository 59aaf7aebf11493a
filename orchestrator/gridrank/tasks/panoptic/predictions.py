"""A model's JSON file with its folder of PNGs."""

import os
from pathlib import Path

from gridrank.errors import InputError, PredictionSchemaError, some
from gridrank.readers import id_maps, panoptic_json
from gridrank.readers.ids import IdIndex, id_text
from gridrank.readers.text import suffix
from gridrank.tasks.frames import naming_file
from gridrank.tasks.panoptic import rows
from gridrank.tasks.panoptic.categories import Numbering
from gridrank.tasks.panoptic.segments import check_ids
from gridrank.tasks.panoptic.truth import Truth
from gridrank_kernels import Indices


def pngs_of(path: Path) -> list[Path]:
    """Those that the file names, whether they exist or not."""
    try:
        annotations = panoptic_json.read(path, panoptic_json.Pngs, InputError).annotations
        names, folder = panoptic_json.png_names(annotations, path, InputError), _folder_of(path)
    except (InputError, OSError):  # `PredictionFile` says why, and then this model fails alone
        return []
    return [folder / name for name in names]


def _folder_of(path: Path) -> Path:
    """Without a folder of its name, the PNGs are beside it, unless those may be another file's."""
    folder = panoptic_json.folder_beside(path)
    if folder.is_dir():
        return folder
    is_alone = sum(suffix(Path(name)) == ".json" for name in os.listdir(path.parent)) == 1
    return path.parent if is_alone else folder


class PredictionFile:
    def __init__(self, path: Path, truth: Truth, index: IdIndex, numbering: Numbering) -> None:
        results = panoptic_json.read(path, panoptic_json.Results, PredictionSchemaError)
        self._path, self._truth, self._folder = path, truth, _folder_of(path)
        self._numbering = numbering.in_file(results.categories or (), path)
        self._annotations = results.annotations
        self._names = panoptic_json.png_names(results.annotations, path, PredictionSchemaError)
        self._places = self._joined(index)
        self._check_names()

    def check_has(self, samples: Indices) -> None:
        if missing := [self._truth.ids[n] for n in samples.tolist() if n not in self._places]:
            raise PredictionSchemaError(
                f"{self._path}: has no annotation for image_id {some(missing)}. Predict every "
                "image. One in which nothing was found has a black PNG and no segments."
            )

    def row(self, sample: int) -> rows.Row:
        place = self._places[sample]
        name, segments = self._names[place], self._annotations[place].segments_info
        file, record = f"{self._folder}/{name}", self._record(sample)
        with naming_file(f"{record}: the annotation", PredictionSchemaError):
            check_ids(ids := [segment.id for segment in segments])
            categories = self._numbering.categories([segment.category_id for segment in segments])
        try:
            with open(file, "rb", buffering=0) as stream:
                png = stream.readall()
        except OSError as error:
            raise PredictionSchemaError(
                f"{record}: {file}: {error.strerror}. Put every PNG in the folder "
                f"{panoptic_json.folder_beside(self._path)}, under the name in its file_name."
            ) from error
        with naming_file(f"{record}: {file}", PredictionSchemaError):
            rows.check_size(id_maps.size_of(png), sample, self._truth)
            return rows.row_of(png, ids, categories) | {"file_name": name}

    def check_pixels(self, sample: int) -> None:
        row = self.row(sample)
        subject = f"{self._record(sample)}: {self._folder}/{row['file_name']}"
        with naming_file(subject, PredictionSchemaError):
            rows.segments_of(row, self._truth, compiled=False)

    def _record(self, sample: int) -> str:
        return f"{self._path}, image_id {self._truth.ids[sample]!r}"

    def _joined(self, index: IdIndex) -> dict[int, int]:
        """Each sample's place among the annotations."""
        places: dict[int, int] = {}
        unknown, unlabelled = [], IdIndex(self._truth.unlabelled)
        for place, annotation in enumerate(self._annotations):
            text = id_text(annotation.image_id) or ""
            sample = index.find(text)
            if sample is None and unlabelled.find(text) is not None:
                continue
            if sample is None and not text.isdecimal():  # a file's name in the place of the id
                sample = index.find_id_or_file(text)
            if sample is None:
                unknown.append(annotation.image_id)
            elif places.setdefault(sample, place) != place:
                raise PredictionSchemaError(
                    f"{self._record(sample)}: annotations[{places[sample]}] and "
                    f"annotations[{place}] are both for this image. Keep one."
                )
        if unknown:
            raise PredictionSchemaError(
                f"{self._path}: unknown image_id {some(unknown)}. {self._truth.path} has ids such "
                f"as {some(self._truth.ids[:3])}. Give its ids, and only images of its split."
            )
        return places

    def _check_names(self) -> None:
        """Ids that count a folder's files, as BDD100K's do, change with what is in the folder."""
        owners = {name: sample for sample, name in enumerate(self._truth.png_names)}
        for sample, place in self._places.items():
            if (owner := owners.get(self._names[place], sample)) != sample:
                raise PredictionSchemaError(
                    f"{self._record(sample)}: has the file_name {self._names[place]!r}, which in "
                    f"{self._truth.path} is that of image_id {self._truth.ids[owner]!r}. Give the "
                    "ground truth's ids, or if they are right, name the PNGs as it does."
                )
