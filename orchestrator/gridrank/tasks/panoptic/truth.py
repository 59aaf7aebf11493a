"""A ground truth in COCO's panoptic format: its frames, its classes and its segments."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridrank.digests import FileDigests, digest_value
from gridrank.errors import InputError, count, log, some
from gridrank.readers import id_maps, panoptic_json
from gridrank.readers.folders import files_under
from gridrank.readers.ids import IdIndex, id_text
from gridrank.readers.label_maps import LabelMapError
from gridrank.readers.limits import MIB
from gridrank.readers.panoptic_json import Annotation, Category, TrueSegment
from gridrank.tasks.classes import sort_classes
from gridrank.tasks.frames import naming_file
from gridrank.tasks.panoptic.options import PanopticOptions
from gridrank.tasks.panoptic.segments import MismatchError, check_ids, segments_in
from gridrank_kernels import Floats, Indices
from gridrank_kernels.panoptic.segments import Flags, Runs, Segments

_KEPT_BYTES = 128 * MIB
"""Of runs, so that a worker decodes a true frame once for all models. One of COCO's is 20 kB."""
_ACDC_ENDINGS = ("_gt_panoptic.png", "_gt_ref_panoptic.png")
_OR_TRUST = "To score it as panopticapi would, set the option `trust_segments_info: true`."


class Listed(NamedTuple):
    """A frame's `segments_info`. An area that is not stated is NaN."""

    ids: Indices
    classes: Indices
    is_crowd: Flags
    areas: Floats


class Truth:
    def __init__(self, path: Path, options: PanopticOptions) -> None:
        self.path, self._is_trusted = path, options.trust_segments_info
        document = panoptic_json.read(path, panoptic_json.Dataset, InputError)
        categories = sorted(document.categories, key=lambda category: category.id)
        self._check_categories(categories)
        self.categories = {c.id: str(c.id if c.name is None else c.name) for c in categories}
        self.positions = {key: position for position, key in enumerate(self.categories)}
        self.is_thing = np.array([category.isthing for category in categories], np.bool_)

        by_id = self._by_id("annotations", ((a.image_id, a) for a in document.annotations))
        if not by_id:
            raise InputError(f"{path}: has no annotations. Name a split that has labels.")
        self.ids = sort_classes(by_id)
        annotations = [by_id[image_id] for image_id in self.ids]
        self.listed = list(map(self._listed, annotations))
        self.png_names = panoptic_json.png_names(annotations, path, InputError)
        self.files = self._find_pngs(options)

        images = self._by_id("images", ((image.id, image.file_name) for image in document.images))
        index = IdIndex(self.ids)
        samples = {image_id: index.find(image_id) for image_id in images}
        names = {sample: images[image_id] for image_id, sample in samples.items()}
        # With its extension, a label's name would find the label itself among the images.
        stems = (name.removesuffix(".png") for name in self.png_names)
        self.image_names = [names.get(sample) or stem for sample, stem in enumerate(stems)]
        self.unlabelled = [image_id for image_id, sample in samples.items() if sample is None]
        if self.unlabelled:
            log.warning(
                f"{path}: has no annotation for {count(len(self.unlabelled), 'image')}, left out "
                f"and not scored: {some(self.unlabelled)}."
            )
        self._sizes: dict[int, id_maps.Size] = {}
        self._kept: dict[int, tuple[NDArray[Any], NDArray[Any], Floats]] = {}
        self._kept_bytes = 0

    def digest(self, file_digests: FileDigests) -> str:
        # This is asked again after a file was touched, and what was read meanwhile may be wrong.
        self._sizes, self._kept, self._kept_bytes = {}, {}, 0
        listed = [[column.tolist() for column in frame] for frame in self.listed]
        classes = list(self.categories.items()), self.is_thing.tolist()
        return digest_value(self.ids, classes, listed, file_digests(self.files))

    def size(self, sample: int) -> id_maps.Size:
        if sample not in self._sizes:
            with self._naming(sample), self.files[sample].open("rb") as file:
                self._sizes[sample] = id_maps.size_of(file.read(id_maps.HEADER_BYTES))
        return self._sizes[sample]

    def segments(self, sample: int) -> Segments:
        if kept := self._kept.get(sample):
            runs = Runs(kept[0].astype(np.int32), kept[1].astype(np.int32))
            return Segments(runs, self.listed[sample].classes, kept[2])
        found = self.read(sample, compiled=True)
        if self._kept_bytes < _KEPT_BYTES:
            values, lengths = (part.astype(np.min_scalar_type(part.max())) for part in found.runs)
            self._kept[sample] = values, lengths, found.areas
            self._kept_bytes += values.nbytes + lengths.nbytes
        return found

    def read(self, sample: int, *, compiled: bool) -> Segments:
        ids, classes, _, stated = self.listed[sample]
        with self._naming(sample):
            png, must_fit = self.files[sample].read_bytes(), not self._is_trusted
            found = segments_in(png, ids, classes, compiled=compiled, must_fit=must_fit)
            areas = np.where(np.isnan(stated), found.areas, stated)
            if must_fit and (differs := areas != found.areas).any():
                first = differs.argmax()
                raise MismatchError(
                    f"has {count(int(found.areas[first]), 'pixel')} with the id {ids[first]}, and "
                    f"segments_info gives the area {areas[first]:.12g}. If the PNGs were resized "
                    "or edited, correct the areas or remove them."
                )
        return found._replace(areas=areas)

    @contextmanager
    def _naming(self, sample: int) -> Iterator[None]:
        with naming_file(f"{self.path}, image_id {self.ids[sample]!r}: {self.files[sample]}"):
            try:
                yield
            except MismatchError as error:
                raise LabelMapError(f"{error} {_OR_TRUST}") from error

    def _check_categories(self, categories: list[Category]) -> None:
        if not categories:
            raise InputError(f"{self.path}: has no categories. List each class with its id.")
        times = Counter(category.id for category in categories)
        if repeated := [key for key in times if times[key] > 1]:
            raise InputError(f"{self.path}: repeats the category {some(repeated)}. List each once.")
        if unsorted := [category.id for category in categories if category.isthing is None]:
            raise InputError(
                f"{self.path}: the category {some(unsorted)} has no isthing. "
                "Give 1 for objects that can be counted, and 0 for stuff such as sky."
            )

    def _by_id(self, part: str, records: Iterable[tuple[object, Any]]) -> dict[str, Any]:
        found = {}
        for number, (image_id, record) in enumerate(records):
            if (text := id_text(image_id)) is None or text in found:
                raise InputError(
                    f"{self.path}, {part}[{number}]: the image's id {image_id!r} is "
                    f"{'repeated' if text else 'no id'}. List each image once, with its own id."
                )
            found[text] = record
        return found

    def _listed(self, annotation: Annotation[TrueSegment]) -> Listed:
        segments = annotation.segments_info
        with naming_file(f"{self.path}: the annotation of image_id {annotation.image_id!r}"):
            check_ids(ids := [segment.id for segment in segments])
            if unknown := {s.category_id for s in segments}.difference(self.positions):
                raise LabelMapError(
                    f"has the category_id {some(sorted(unknown))}, which is not among the "
                    "categories. Add it to those."
                )
        return Listed(
            np.array(ids, np.int64),
            np.array([self.positions[segment.category_id] for segment in segments], np.int64),
            np.array([bool(segment.iscrowd) for segment in segments], np.bool_),
            np.array([segment.area for segment in segments], np.float64),
        )

    def _find_pngs(self, options: PanopticOptions) -> list[Path]:
        names, folder = self.png_names, panoptic_json.folder_beside(self.path)
        if isinstance(options.png_folder, str):
            folder = self.path.parent / Path(options.png_folder).expanduser()
        elif not folder.is_dir() and names[0].endswith(_ACDC_ENDINGS):
            folder = self.path.parent  # ACDC's are in the folders of their sequences
        files = [folder / name for name in names]
        lost = [sample for sample, file in enumerate(files) if not file.is_file()]
        if lost and folder.is_dir():
            below = files_under(folder)
            paths = [path for name, path in below.items() if name.endswith(".png")]
            taken, by_name = set(files), {path.name: path for path in paths}
            times = Counter(path.name for path in paths)
            times.update(files[sample].name for sample in lost)
            for sample in lost:  # by its name alone, if no other file or frame has that
                found = by_name.get(files[sample].name)
                if found and times[found.name] == 2 and found not in taken:
                    files[sample] = found
            lost = [sample for sample in lost if files[sample] in taken]
        if lost:
            raise InputError(
                f"{self.path}: {folder} has no PNG {some([names[sample] for sample in lost])}, for "
                f"image_id {some([self.ids[sample] for sample in lost])}. Put the PNGs there, or "
                "give their folder as the option png_folder, from the folder of the JSON file."
            )
        return files
