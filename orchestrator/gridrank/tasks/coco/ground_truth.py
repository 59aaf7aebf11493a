"""Bring detection ground truth, in any format, into checked columns."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np

from gridrank.digests import digest_array, digest_value
from gridrank.errors import InputError, count, log, some
from gridrank.readers import coco_json, limits
from gridrank.readers.coco_json import Annotation, MaskAnnotation, PoseAnnotation
from gridrank.readers.detection_sets import DetectionSet
from gridrank.readers.ids import IdIndex, id_text, is_whole_number
from gridrank.tasks.coco import arrays, lvis, segmentations, truth_warnings
from gridrank.tasks.coco.options import CocoOptions
from gridrank.tasks.coco.truth_formats import read_labels
from gridrank.tasks.family import RowError
from gridrank_kernels import Floats, Indices
from gridrank_kernels.coco.columns import Encoded, Federation, Flags, Polygons, starts_of
from gridrank_kernels.coco.protocol import POSE_SHARE_OF_BOX

_NO_CROWDS = "a crowd is scored as one object, as in LVIS. The parity mode corrected honours it."
_NO_AREA = (
    "with an area of 0, as LVIS does. To measure them, set the option object_area to mask or box."
)


class GroundTruth:
    """Images and categories in id order, and objects in the order (image, category, file).

    NaN stands for what the file leaves out: a box, an `ignore` field, or an area that has to be
    measured from the mask.
    """

    masks: Encoded | None = None
    polygons: Polygons | None = None
    points: Floats | None = None
    federation: Federation | None = None
    """Set if LVIS's rules apply."""

    def __init__(self, path: Path, kind: type[Annotation], options: CocoOptions) -> None:
        self.path = path
        labels = read_labels(path, options, kind)
        self.about = replace(labels, images=[], categories=[], annotations=[], with_masks=None)
        """What the format says beside its records."""
        images = self._read_images(labels.images)
        self._read_categories(labels.categories)
        self.is_lvis = kind is not PoseAnnotation and lvis.has_lvis_fields(images)
        if options.rules == "lvis" or (options.rules == "auto" and self.is_lvis):
            self.federation = lvis.read_federation(
                path, images, labels.categories, self.category_ids
            )
        # LVIS's own code knows of no crowds, and passes over an object without an area.
        has_quirks = self.federation is not None and options.parity_mode != "corrected"
        objects = self._place(labels.annotations, has_quirks and not options.object_area)
        self.has_root = self._has_root(labels.categories)
        self.class_ids = self.category_ids[int(self.has_root) :]
        """The categories but for Roboflow's root."""
        self.is_crowdpose = labels.images[0].crowd_index is not None
        with self.naming_objects():
            self.areas = self._finite(objects, "area")
            self.crowd: Flags = np.nan_to_num(self._finite(objects, "iscrowd")) != 0
            if has_quirks and self.crowd.any() and not options.crowds_as_objects:
                log.warning(f"{self.name(np.flatnonzero(self.crowd))}: {_NO_CROWDS}")
            self.crowd &= not (options.crowds_as_objects or has_quirks)
            self.ignore = self._finite(objects, "ignore")
            self.boxes = self._read_boxes(objects, needed=kind is not MaskAnnotation)
            self.unlabelled, self.difficult = np.zeros((2, len(objects)), np.bool_)
            if labels.format == "voc":
                self.difficult[:] = arrays.column(objects, "difficult")
            if kind is MaskAnnotation:
                self._read_masks(objects)
            elif kind is PoseAnnotation:
                self._read_points(objects)
            self._settle_areas(labels, kind, options.object_area or None)
        if not self.is_lvis and (absent := arrays.column(objects, "iscrowd").count(None)):
            log.warning(f"{path}: iscrowd is taken as 0 for {count(absent, 'annotation')} without.")
        truth_warnings.warn_of_crowds(self, labels)
        truth_warnings.warn_of_zero_areas(self)

    def digest(self) -> str:
        """Stored keys rest on this order and these types, with NaN for what is absent."""
        columns: list[tuple[Any, str]] = [(self.category_ids, "<i8"), (self.starts, "<i8")]
        columns += [(self.classes, "<i4"), (self.areas, "<f8"), (self.boxes, "<f8")]
        columns += [(self.crowd, "?"), (self.ignore, "<f8"), (self.unlabelled, "?")]
        if (masks := self.masks) is not None and (rings := self.polygons) is not None:
            columns += [(self.sizes, "<i8"), (masks.starts, "<i8"), (masks.text, "u1")]
            columns += [(rings.starts, "<i8"), (rings.coordinates, "<f8"), (rings.owners, "<i8")]
        if self.points is not None:
            columns.append((self.points, "<f8"))
        if self.difficult.any():
            columns.append((self.difficult, "?"))
        if federation := self.federation:
            columns += [(part, "<i8") for part in (*federation.absent, *federation.incomplete)]
            columns.append((federation.frequencies, "u1"))
        return digest_value(self.ids, [digest_array(*column) for column in columns])

    def name(self, objects: Sequence[int] | Indices) -> str:
        """Name these objects for a message, by their file and their place in it."""
        first = int(self._in_file[objects[0]])
        place = self._annotation_ids[first]
        if self.about.format == "coco":
            place = f"{self.path}, annotations[{first}] (id {place!r})"
        return f"{place}" + f" and {len(objects) - 1} more" * (len(objects) > 1)

    @contextmanager
    def naming_objects(self) -> Iterator[None]:
        try:
            yield
        except RowError as error:
            raise InputError(f"{self.name(error.rows)}: {error}") from error

    def need_sizes(self, images: Indices, purpose: str) -> None:
        if len(unfit := images[segmentations.too_large(self.sizes[images])]):
            height, width = self.sizes[unfit[0]]
            found = f"is {height} x {width}" if height * width else "has no height and width"
            raise InputError(
                f"{self.path}: image {self.ids[unfit[0]]!r} {found}. For {purpose}, give each "
                f"image its true size, of at most {limits.IMAGE_PIXELS:,} pixels."
            )

    def _read_images(self, images: list[coco_json.ImageInfo]) -> list[coco_json.ImageInfo]:
        by_id: dict[str, coco_json.ImageInfo] = {}
        for index, image in enumerate(images):
            text = id_text(image.id)
            if text is None or by_id.setdefault(text, image) != image:
                problem = "cannot be an id" if text is None else "belongs to another image too"
                raise InputError(
                    f"{self.path}, images[{index}]: {some([image.id])} {problem}. "
                    "Give each image its own whole number or string."
                )
        if not by_id:
            raise InputError(f"{self.path}: there are no images. List them under images.")
        self.ids = sorted(by_id)
        if all(map(is_whole_number, self.ids)):
            self.ids.sort(key=lambda text: Decimal(text.replace(",", ".")))
        ordered = [by_id[text] for text in self.ids]
        names = arrays.column(ordered, "file_name")
        self.file_names: list[str] | None = names if all(names) else None
        self.sizes = np.array([(i.height or 0, i.width or 0) for i in ordered], np.int64)
        return ordered

    def _read_categories(self, categories: list[coco_json.Category]) -> None:
        names: dict[int, str] = {}
        for index, category in enumerate(categories):
            name = str(category.id if category.name is None else category.name)
            if names.setdefault(category.id, name) != name:
                raise InputError(
                    f"{self.path}, categories[{index}]: the id {category.id} belongs to both "
                    f"{some([names[category.id], name])}. Give each category its own."
                )
        if not names:
            raise InputError(f"{self.path}: there are no categories. List them under categories.")
        self.categories = dict(sorted(names.items()))
        self.category_ids = np.array(list(self.categories), np.int64)

    def _has_root(self, categories: list[coco_json.Category]) -> bool:
        """Roboflow's first category is no class: it is only the supercategory of the others."""
        first, name = next(iter(self.categories.items()))
        below = {(c.id == first, c.supercategory == name) for c in categories}
        return below == {(True, False), (False, True)} and not (self.classes == 0).any()

    def _place(self, annotations: list[Any], needs_area: bool) -> list[Any]:
        """Set each object's image and class, and return the objects in scoring order."""
        image_ids = arrays.column(annotations, "image_id")
        category_ids = arrays.column(annotations, "category_id")
        images = arrays.positions(image_ids, IdIndex(self.ids))
        classes = arrays.lookup(np.array(category_ids, np.int64), self.category_ids)
        joins = ("images", images, image_ids), ("categories", classes, category_ids)
        for kind, found, ids in joins:
            if len(lost := np.flatnonzero(found < 0)):
                log.warning(
                    f"{self.path}: left out {count(len(lost), 'annotation')} whose id is not "
                    f"among the {kind}: {some(dict.fromkeys(ids[i] for i in lost))}."
                )
        self._annotation_ids = arrays.column(annotations, "id")
        stated = [value for value in self._annotation_ids if value is not None]
        if repeats := len(stated) - len(set(stated)):
            log.warning(
                f"{self.path}: {count(repeats, 'annotation')} with a repeated id. All are scored, "
                "though pycocotools would keep one for each id."
            )
        if needs_area and (empty := np.array(arrays.column(annotations, "area"), float) <= 0).any():
            log.warning(f"{self.path}: left out {count(int(empty.sum()), 'annotation')} {_NO_AREA}")
            images[empty] = -1
        order = np.lexsort((classes, images))
        self._in_file = order[np.minimum(images, classes)[order] >= 0]
        self.images = images[self._in_file]
        self.classes = classes[self._in_file].astype(np.int32)
        self.starts = starts_of(np.bincount(self.images, minlength=len(self.ids)))
        return [annotations[i] for i in self._in_file.tolist()]

    def _finite(self, objects: list[Any], field: str) -> Floats:
        values = arrays.column(objects, field)
        if values.count(None) == len(values):
            return np.full(len(values), np.nan)
        found = np.array(values, np.float64)
        unusable = np.flatnonzero(~np.isfinite(found)).tolist()
        if bad := [index for index in unusable if values[index] is not None]:
            raise RowError(f"{field} is {values[bad[0]]}. Give a finite number.", bad)
        return found

    def _read_boxes(self, objects: list[Any], needed: bool) -> Floats:
        stated = arrays.column(objects, "bbox")
        lengths = arrays.lengths(stated)
        if len(bad := np.flatnonzero((lengths != 4) & ((lengths > 0) | needed))):
            raise RowError(f"bbox is {some([stated[bad[0]]])}. Give [x, y, width, height].", bad)
        boxes = np.full((len(objects), 4), np.nan)
        boxes[lengths == 4] = arrays.flatten(list(filter(None, stated))).reshape(-1, 4)
        if len(bad := np.flatnonzero((lengths == 4) & ~np.isfinite(boxes).all(axis=1))):
            raise RowError(f"bbox is {stated[bad[0]]}. Give finite numbers.", bad)
        if needed and len(bad := np.flatnonzero((boxes[:, 2:] < 0).any(axis=1))):
            log.warning(
                f"{self.name(bad)}: bbox is {stated[bad[0]]}, of negative size, which "
                "no detection can match. A box is [x, y, width, height]."
            )
        return boxes

    def _read_masks(self, objects: list[Any]) -> None:
        masks = arrays.column(objects, "segmentation")
        if objects and not any(masks):
            raise InputError(f"{self.path}: no annotation has a segmentation. Score it as bbox.")
        self.need_sizes(np.arange(len(self.ids)), "masks")
        self._split(masks)
        if bare := [index for index, mask in enumerate(masks) if not mask]:
            log.warning(f"{self.name(bare)}: no segmentation, so none can match it.")

    def _split(self, masks: list[coco_json.Segmentation]) -> None:
        counts, self.polygons, short = segmentations.split(masks, self.sizes[self.images])
        self.masks = segmentations.join(counts)
        if short:
            log.warning(f"{self.name(short)}: left out a polygon of under 3 points.")

    def _read_points(self, objects: list[Any]) -> None:
        listed = arrays.column(objects, "keypoints")
        lengths = arrays.lengths(listed)
        if not objects:
            return
        if not lengths.any():
            yolo = " Poses need `kpt_shape` in a data.yaml." * (self.about.format == "yolo")
            raise InputError(
                f"{self.path}: no annotation has keypoints. Score it as bbox or segm.{yolo}"
            )
        width = int(np.bincount(lengths[lengths > 0]).argmax())
        if len(bad := np.flatnonzero((lengths > 0) & ((lengths != width) | (lengths % 3 > 0)))):
            raise RowError(
                f"keypoints has {lengths[bad[0]]} numbers. Give every annotation the same number "
                "of keypoints, each as x, y and visibility.",
                bad,
            )
        self.points = np.zeros((len(objects), width // 3, 3))
        values = arrays.flatten(list(filter(None, listed)))
        self.points[lengths > 0] = values.reshape(-1, width // 3, 3)
        if len(bad := np.flatnonzero(~np.isfinite(self.points).all(axis=(1, 2)))):
            raise RowError("keypoints holds NaN. Give 0, 0, 0 for a point without a label.", bad)
        stated = self._finite(objects, "num_keypoints")
        self.unlabelled = np.where(np.isnan(stated), (self.points[..., 2] > 0).sum(1), stated) == 0

    def _settle_areas(self, labels: DetectionSet, kind: type[Annotation], rule: str | None) -> None:
        """Measure the objects by `rule`, or else those whose area the file leaves open."""
        boxed = np.nan_to_num(self.boxes[:, 2:].prod(axis=1))
        poses = kind is PoseAnnotation
        if rule:
            self.areas[:] = np.nan
        elif poses:  # OKS divides by the area, so with 0 only an exact pose would match
            self.areas[(self.areas == 0) & (boxed > 0) & ~self.unlabelled & ~self.crowd] = np.nan
        if not (missing := np.isnan(self.areas)).any():
            return
        if rule is None and poses and (self.is_crowdpose or labels.format == "yolo"):
            rule = "crowdpose"
        elif rule is None and labels.format != "coco":
            rule = "mask" if kind is MaskAnnotation else "box"
        elif rule is None:
            other = " For CrowdPose's 0.53 of the box, set the option object_area to crowdpose."
            log.warning(
                f"{self.name(np.flatnonzero(missing))}: no area"
                f"{', or an area of 0' * poses}. "
                f"That of the mask is used, or else that of the box.{other * poses}"
            )
        if rule in ("box", "crowdpose"):
            if len(bad := np.flatnonzero(missing & np.isnan(self.boxes[:, 0]))):
                raise RowError("there is no bbox to take the area from. Measure the mask.", bad)
            self.areas[missing] = boxed[missing] * (1 if rule == "box" else POSE_SHARE_OF_BOX)
            return
        # A mask's area stays NaN here, since it takes a kernel to measure.
        annotations = labels.with_masks() if labels.with_masks else labels.annotations
        missing_masks = missing & (self.sizes[self.images].prod(axis=1) > 0)
        masks = [
            annotations[index].segmentation if wanted else None
            for index, wanted in zip(self._in_file.tolist(), missing_masks, strict=True)
        ]
        from_box = missing & np.array([not mask for mask in masks])
        self.areas[from_box] = boxed[from_box]
        if self.masks is None and any(masks):
            self.need_sizes(self.images[missing & ~from_box], "areas from masks")
            self._split(masks)
