"""Read a COCO results file into rows."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from gridrank.errors import PredictionSchemaError, count, log, some
from gridrank.readers import coco_json, limits
from gridrank.readers.coco_json import BoxResult, MaskResult, PoseResult
from gridrank.readers.ids import IdIndex, id_text
from gridrank.tasks.coco import arrays, segmentations
from gridrank.tasks.coco.ground_truth import GroundTruth
from gridrank.tasks.coco.names import ClassNames, join_images
from gridrank.tasks.coco.options import CocoOptions
from gridrank.tasks.coco.rows import NO_BOXES, Rows, take_masks
from gridrank.tasks.family import RowError
from gridrank_kernels import Floats, Indices
from gridrank_kernels.coco.columns import Encoded, spans, starts_of

SCAN_FROM_BYTES = 2 * limits.MIB
"""Smaller files do not repay compiling the scanner. On large ones it halves a grid's time."""

_WRAPPERS = ("annotations", "results", "predictions", "detections")

AS_IDS: dict[str, Any] = {"category_map": None, "predicted_classes": msgspec.UNSET}
"""The options for labels that are the ground truth's category ids already."""

_Named = tuple[list[tuple[Any, str | None]], Indices]
"""The distinct pairs of an id and a name, and each result's place among them."""
_Listed = dict[str | None, dict[str, Any]]
"""By id, the `images` or `categories` that a file lists beside its results."""


class Wanted(NamedTuple):
    """Results for this ground truth, with so many `keypoints`, or `masks`, or else boxes."""

    truth: GroundTruth
    image_index: IdIndex
    options: CocoOptions
    keypoints: int
    masks: bool


@dataclass(frozen=True)
class Results:
    """One entry per result, in the file's order and in its own box format."""

    images: Indices
    labels: Indices
    scores: Floats
    boxes: Floats | None = None
    points: Floats | None = None
    masks: Encoded | None = None
    settled: Mapping[str, Any] = field(default_factory=dict)
    """The options that the file itself settles, which replace the suite's."""
    by_name: bool = False
    """Whether the names in a COCO file changed what its ids alone would give."""

    def rows(self, samples: Indices, at_once: int) -> Iterator[tuple[Indices, Rows]]:
        counts = np.bincount(self.images, minlength=samples.max(initial=0) + 1)
        first, by_image = starts_of(counts), np.argsort(self.images, kind="stable")
        for start in range(0, len(samples), at_once):
            batch = samples[start : start + at_once]
            chosen = by_image[spans(first[batch], counts[batch])]
            rows = Rows(
                starts=starts_of(counts[batch]),
                labels=self.labels[chosen],
                scores=self.scores[chosen],
                boxed=np.full(len(batch), self.boxes is not None),
                boxes=NO_BOXES if self.boxes is None else self.boxes.take(chosen, axis=0),
                points=None if self.points is None else self.points.take(chosen, axis=0),
                masks=None if self.masks is None else take_masks(self.masks, chosen),
            )
            yield batch, rows


def read_results(path: Path, wanted: Wanted, data: bytes = b"") -> Results:
    """`data` is read in place of the file, if it is given."""
    try:
        results = _read(data or coco_json.read_utf8(path), path, wanted)
        fields = {"score": results.scores, "bbox": results.boxes, "keypoints": results.points}
        for name, values in fields.items():
            if values is not None and not np.isfinite(values).all():
                bad = np.unique(np.nonzero(~np.isfinite(values))[0])
                found = some([values[bad[0]].tolist()])
                raise RowError(
                    f"{name} is {found}, which is not finite. Has the model diverged?", bad
                )
    except RowError as error:
        raise PredictionSchemaError(f"{path}, {_name(error.rows)}: {error}") from error
    return results


def first_result(path: Path) -> bytes | None:
    """A list of only the first result, if the file is a plain list. The rest is not read."""
    with suppress(OSError, ValueError, RecursionError), path.open("rb") as file:
        opening, rest = file.read(limits.MIB).decode(errors="replace").split("[", 1)
        if not opening.strip():
            return json.dumps([json.JSONDecoder().raw_decode(rest.lstrip())[0]]).encode()
    return None


def join_labels(
    labels: Indices, named: _Named, wanted: Wanted, source: object
) -> tuple[Indices, bool]:
    """The labels, or category ids and True if their names contradict them."""
    options, (pairs, places) = wanted.options, named
    if options.predicted_classes or isinstance(options.category_map, dict):
        return labels, False  # the user has said what each label is
    if all(name in (None, str(label)) for label, name in pairs):
        return labels, False  # a tool that knows no names, such as SAHI, repeats the numbers
    if options.category_map:
        first = int(options.category_map == "one-based")
        ids = dict(enumerate(wanted.truth.class_ids.tolist(), first))
        pairs = [(ids.get(label), name) for label, name in pairs]
    found = ClassNames(wanted.truth).check_ids(pairs, source)
    return (labels, False) if found is None else (np.array(found, np.int64)[places], True)


def _scanned(data: bytes, path: Path, wanted: Wanted) -> Results | None:
    """Read the results with the compiled scanner. None if the file is unusual or wrong."""
    from gridrank_kernels.coco.scanning import scan

    truth, index, _, keypoints, masks = wanted
    found = scan(data, keypoints, masks)
    if found is None or (found.boxes is None and not keypoints and not masks):
        return None
    try:
        files, classes = map(_decoded, (found.file_names, found.category_names))
    except (ValueError, RecursionError):
        return None
    if files:
        images, by_file = _joined_images(files, truth, path)
    else:
        heads = np.flatnonzero(np.diff(found.image_ids, prepend=-1))
        images, by_file = arrays.positions(found.image_ids[heads].tolist(), index), False
        images = np.repeat(images, np.diff(heads, append=len(found.image_ids)))
    if (images < 0).any() or (masks and (found.mask_sizes != truth.sizes[images]).any()):
        return None
    labels, by_class = found.category_ids, False
    if classes:
        labels, by_class = join_labels(labels, classes, wanted, path)
    return Results(
        images,
        labels,
        np.ascontiguousarray(found.scores),
        None if found.boxes is None else np.ascontiguousarray(found.boxes),
        np.ascontiguousarray(found.points) if keypoints else None,
        found.masks if masks else None,
        AS_IDS if by_class else {},
        by_file or by_class,
    )


def _decoded(named: tuple[list[tuple[int, bytes]], Indices] | None) -> _Named | None:
    if named is None:
        return None
    return [(key, _as_name(json.loads(name or b"null"))) for key, name in named[0]], named[1]


def _read(data: bytes, path: Path, wanted: Wanted) -> Results:
    if len(data) >= SCAN_FROM_BYTES and (found := _scanned(data, path, wanted)):
        return found
    truth, index, _, keypoints, masks = wanted
    wrapper: dict[str, Any] = {}

    def unwrap(document: Any, path: Path) -> Any:
        wrapper.update(document if isinstance(document, dict) else {})
        return _unwrap(document, path)

    kind: Any = MaskResult if masks else PoseResult if keypoints else BoxResult
    results = coco_json.parse(data, path, list[kind], unwrap, PredictionSchemaError)
    ids, keys = arrays.column(results, "image_id"), arrays.column(results, "category_id")
    listed_images, listed_classes = _listed(wrapper, "images"), _listed(wrapper, "categories")
    files = _names(ids, arrays.column(results, "file_name"), listed_images, "file_name")
    images, by_file = arrays.positions(ids, index), False
    if files or (images < 0).any():
        files = files or arrays.distinct([(image_id, None) for image_id in ids])
        images, by_file = _joined_images(files, truth, path)
    _check_images(images, ids, truth)
    _warn_of_sizes(
        dict(zip(ids, images.tolist(), strict=True)) if listed_images else {},
        listed_images,
        wanted,
        path,
    )
    labels, by_class = np.array(keys, np.int64), False
    if classes := _names(keys, arrays.column(results, "category_name"), listed_classes, "name"):
        labels, by_class = join_labels(labels, classes, wanted, path)
    boxes = _boxes(results, needed=not (keypoints or masks))
    return Results(
        images,
        labels,
        np.array(arrays.column(results, "score"), np.float64),
        boxes,
        _points(results, keypoints) if keypoints else None,
        _masks(results, truth.sizes[images], boxes is not None, path) if masks else None,
        AS_IDS if by_class else {},
        by_file or by_class,
    )


def _listed(wrapper: Mapping[str, Any], part: str) -> _Listed:
    listed = wrapper.get(part)
    records = [r for r in listed if isinstance(r, dict)] if isinstance(listed, list) else []
    return {id_text(record.get("id")): record for record in records}


def _names(ids: list[Any], own: list[Any], listed: _Listed, key: str) -> _Named | None:
    """Each result's id with its `own` name, or else with the `key` of that id's listed record."""
    if not listed and not any(own):
        return None
    pairs, places = arrays.distinct(list(zip(ids, map(_as_name, own), strict=True)))
    return [(i, name or _as_name(listed.get(id_text(i), {}).get(key))) for i, name in pairs], places


def _as_name(value: object) -> str | None:
    return value if isinstance(value, str) else None


def _joined_images(files: _Named, truth: GroundTruth, path: Path) -> tuple[Indices, bool]:
    found, by_name = join_images(files[0], truth, path)
    return np.array(found, np.int64)[files[1]], by_name


def _warn_of_sizes(images: dict[Any, int], listed: _Listed, wanted: Wanted, path: Path) -> None:
    for image_id, image in images.items() if wanted.options.box_units == "pixels" else ():
        record, true = listed.get(id_text(image_id), {}), wanted.truth.sizes[image].tolist()
        stated = [record.get("height"), record.get("width")]
        if stated != true and all(isinstance(side, int) and side for side in (*stated, *true)):
            log.warning(
                f"{path}: image {image_id!r} is {stated[0]} x {stated[1]} here, and {true[0]} x "
                f"{true[1]} in {wanted.truth.path}. Give results in the ground truth's pixels."
            )
            return


def _name(results: list[int]) -> str:
    return f"results[{results[0]}]" + f" and {len(results) - 1:,} more" * (len(results) > 1)


def _unwrap(document: Any, path: Path) -> Any:
    if isinstance(document, list):
        return document
    if isinstance(document, dict):
        if "image_id" in document:  # JSON Lines of one line
            return [document]
        lists = [name for name, value in document.items() if isinstance(value, list)]
        names = [name for name in lists if name.lower() in _WRAPPERS] or lists
        if len(names) == 1:
            return document[names[0]]
    is_object = isinstance(document, dict)
    found = f"an object with {some(document, 8)}" if is_object else some([document])
    raise PredictionSchemaError(
        f"{path}: found {found}. Give one list of results with image_id, category_id and score."
    )


def _check_images(images: Indices, ids: list[Any], truth: GroundTruth) -> None:
    if len(bad := np.flatnonzero(images < 0)):
        if ids[bad[0]] is None:
            raise RowError("there is no image_id, and no known file_name. Give one.", bad)
        unknown = dict.fromkeys(ids[i] for i in bad)
        raise RowError(
            f"unknown image_id {some(unknown)}. {truth.path} has {count(len(truth.ids), 'image')}, "
            f"with ids such as {some(truth.ids[:3])}. Were these results made for another split?",
            bad,
        )


def _boxes(results: list[Any], needed: bool) -> Floats | None:
    """The results' boxes. Beside masks or keypoints, they count only if every result has one."""
    boxes = arrays.column(results, "bbox")
    if not needed and not all(boxes):
        return None
    if len(bad := np.flatnonzero(arrays.lengths(boxes) != 4)):
        found = "there is no bbox" if boxes[bad[0]] is None else f"bbox is {some([boxes[bad[0]]])}"
        raise RowError(f"{found}. Give each result four numbers, or choose another IoU type.", bad)
    return arrays.flatten(boxes).reshape(-1, 4)


def _points(results: list[Any], keypoints: int) -> Floats:
    points = arrays.column(results, "keypoints")
    lengths = arrays.lengths(points)
    if len(bad := np.flatnonzero(lengths != 3 * keypoints)):
        raise RowError(
            f"keypoints has {count(lengths[bad[0]], 'number')}. Give {3 * keypoints}: x, y and a "
            f"confidence for each of the ground truth's {keypoints} keypoints.",
            bad,
        )
    return arrays.flatten(points).reshape(-1, 3 * keypoints)


def _masks(results: list[Any], sizes: Indices, boxed: bool, path: Path) -> Encoded:
    masks = arrays.column(results, "segmentation")
    if not boxed and (bad := [i for i, mask in enumerate(masks) if mask is None]):
        raise RowError("there is no segmentation. Give each result one.", bad)
    counts, short = segmentations.to_counts(masks, sizes)
    if short:
        log.warning(f"{path}, {_name(short)}: left out a polygon of under 3 points.")
    return segmentations.join(counts)
