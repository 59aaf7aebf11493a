"""An Ultralytics export, run by what its metadata says."""

import ast
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from gridrank.errors import InputError, log
from gridrank.models.onnx_file import OnnxFile
from gridrank.predictors.base import image_of, size_of
from gridrank.predictors.letterbox import RT_DETR_HEAD, Letterbox
from gridrank.predictors.onnx import arrays
from gridrank.predictors.onnx.session import Array, Outputs, Session
from gridrank.predictors.outputs import Size
from gridrank.samples.sample import Sample

_MOST_CANDIDATES = 30_000
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


class Export(msgspec.Struct):
    """The metadata. Early exports lack the fields that have a default."""

    task: str
    names: dict[int, str]
    imgsz: tuple[int, int]
    stride: int = 32
    head: str = ""
    kpt_shape: tuple[int, int] = (0, 0)
    args: dict[str, Any] = {}


class Thresholds(msgspec.Struct):
    conf: float
    iou: float
    max_det: int


def read_export(file: OnnxFile) -> Export:
    """Each value is the text of a Python literal."""
    try:
        values = {
            key: text if key in ("task", "head") else ast.literal_eval(text)
            for key, text in file.metadata.items()
            if key in Export.__struct_fields__
        }
        export = msgspec.convert(values, Export)
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{file.path}: has odd metadata ({error}). Export it again.") from error
    if not export.head and "detr" in file.metadata.get("description", "").lower():
        raise InputError(
            f"{file.path}: is an early export of RT-DETR, whose outputs have since changed. "
            "Export it again with a current Ultralytics."
        )
    if export.args.get("nms"):
        log.warning(
            "An export with nms=True has dropped its low scores, and all but one class of each "
            "box, so its AP is below its checkpoint's. Export it without `nms`."
        )
    return export


class Yolo:
    """Makes the inputs and reads the outputs of an export that finds objects."""

    def __init__(
        self, export: Export, session: Session, size: Size, thresholds: Thresholds, task: str
    ) -> None:
        self._export, self._size, self._thresholds, self._task = export, size, thresholds, task
        self._is_fixed, self._is_grey = session.size is not None, session.channels == 1

    def prepare(self, sample: Sample) -> Array:
        letterbox, pixels = self._letterbox(sample), image_of(sample)
        planes = pixels.transpose(2, 0, 1)
        if self._is_grey:
            planes = (pixels @ _LUMA).round().astype(np.uint8)[None]
        for size in letterbox.resizes:
            planes = arrays.resized_bytes(planes, size)
        return letterbox.filled(planes.transpose(1, 2, 0)) / np.float32(255)

    def read(self, outputs: Outputs, sample: Sample) -> dict[str, Any]:
        letterbox, (raw, *prototypes) = self._letterbox(sample), outputs.values()
        arrays.check_numbers(raw)
        points, values = self._export.kpt_shape
        rows = self._detections(raw, len(prototypes[0]) if prototypes else points * values)
        if self._export.head == RT_DETR_HEAD:
            rows[:, :4] = arrays.corners(rows) * np.tile(letterbox.canvas[::-1], 2)
        boxes = letterbox.boxes_back(rows[:, :4])
        found = {"boxes": boxes, "scores": rows[:, 4], "labels": rows[:, 5].astype(int)}
        if self._task == "keypoints":
            found["keypoints"] = letterbox.points_back(rows[:, 6:].reshape(-1, points, values))
        elif self._task != "bbox":
            found["masks"] = np.array(list(_masks(prototypes[0], rows, letterbox)), dtype=object)
        return found

    def _letterbox(self, sample: Sample) -> Letterbox:
        if self._export.head == RT_DETR_HEAD:
            return Letterbox.stretched(size_of(sample), self._size)
        if self._is_fixed:
            return Letterbox.within(size_of(sample), self._size)
        return Letterbox.rectangle(size_of(sample), max(self._size), self._export.stride)

    def _detections(self, raw: Array, further: int) -> Array:
        """Rows of a box, a score, a label and `further` values, which make a mask or a pose."""
        classes, limits = len(self._export.names), self._thresholds
        if raw.ndim == 2 and raw.shape[1] == 6 + further and self._has_chosen(raw, further):
            return np.array(raw[raw[:, 4] > limits.conf][: limits.max_det])
        if raw.ndim != 2 or len(raw) != 4 + classes + further:
            raise InputError(
                f"The model's output has the shape {raw.shape}, which does not fit the {classes} "
                "classes of its metadata. Export it again."
            )
        # A column is a place in the image. Each of its classes is a candidate of its own.
        labels, places = np.nonzero(raw[4 : 4 + classes] > limits.conf)
        scores = raw[4 + labels, places]
        order = arrays.best_first(scores)[:_MOST_CANDIDATES]
        boxes = arrays.corners(raw[:4, places[order]].T)
        kept = arrays.suppress(boxes, labels[order], limits.iou, limits.max_det)
        chosen = order[kept]
        rest = raw[4 + classes :, places[chosen]].T
        return np.column_stack([boxes[kept], scores[chosen], labels[chosen], rest])

    def _has_chosen(self, raw: Array, further: int) -> bool:
        """Whether the graph has picked its detections, and so has their labels in a column."""
        could_be_places = len(raw) == 4 + len(self._export.names) + further
        return not could_be_places or bool((raw[:, 5] % 1 == 0).all())


def _masks(prototypes: Array, rows: Array, letterbox: Letterbox) -> Iterator[dict[str, Any]]:
    """As RLE. A pixel is in a mask if all of the canvas's pixels around it are, as in `val()`."""
    from pycocotools.mask import encode

    ys, xs = (np.arange(side) for side in letterbox.canvas)
    for left, top, right, bottom, _, _, *weights in rows:
        logits = arrays.resized(np.tensordot(weights, prototypes, 1), letterbox.canvas)
        in_box = np.outer((top <= ys) & (ys < bottom), (left <= xs) & (xs < right))
        mask = arrays.resized(((logits > 0) & in_box)[letterbox.window], letterbox.image) >= 1
        yield encode(np.asfortranarray(mask, np.uint8))
