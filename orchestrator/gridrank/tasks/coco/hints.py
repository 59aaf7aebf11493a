"""Notice predictions that are valid but probably not what was meant. Nothing is ever guessed."""

from collections import Counter

import numpy as np

from gridrank.errors import PredictionSchemaError, count, log, some
from gridrank.tasks.coco import class_order
from gridrank.tasks.coco.conventions import to_xywh
from gridrank.tasks.coco.ground_truth import GroundTruth
from gridrank.tasks.coco.options import BoxFormat, CocoOptions
from gridrank.tasks.coco.rows import Rows
from gridrank_kernels import Floats, Indices
from gridrank_kernels.coco.columns import Ints

_ENOUGH_BOXES = 10
_MOST_PAIRS = 12
_NAME_THEM = "give the model's class names, in its own order, as predicted_classes"
_ANY_MAP = f"declare category_map (zero-based, one-based, or pairs of ids), or {_NAME_THEM}"
_LOOKS = {
    "normalized": (
        "every predicted coordinate lies between 0 and 1. "
        "If they are fractions of the image, declare box_units: normalized."
    ),
    "xyxy": (
        "every predicted box has a width above its x and a height above its y, as corners "
        "would. If the boxes are x1, y1, x2, y2, declare box_format: xyxy."
    ),
    "cxcywh": (
        "every predicted box has an x above half its width and a y above half its height, and "
        "many leave the image. If x and y are the centre, declare box_format: cxcywh."
    ),
}


class Hints:
    """Looks for likely mistakes in a bundle's batches, whose order does not matter."""

    def __init__(self, truth: GroundTruth, options: CocoOptions) -> None:
        self._truth, self._options = truth, options
        self._looks = set(_LOOKS) - {options.box_format, options.box_units}
        self._gains: Counter[str] = Counter()
        """By box format, what it would add to the summed IoU of matches, in thousandths."""
        self._shapes = self._outside = 0
        self._scores: set[float] = set()
        self._known = np.zeros(len(truth.category_ids), np.int64)
        self._unknown: Counter[int] = Counter()

    def watch(self, samples: Indices, rows: Rows, classes: Ints) -> None:
        if len(classes) == 0:
            return
        self._scores |= {rows.scores.min(), rows.scores.max()}
        counts = np.bincount(classes + 1, minlength=len(self._known) + 1)
        self._known += counts[1:]
        if counts[0]:
            labels, times = np.unique(rows.labels[classes < 0], return_counts=True)
            self._unknown.update(dict(zip(labels.tolist(), times.tolist(), strict=True)))
        if rows.points is not None:
            self._shapes += len(classes)
            self._looks &= _point_looks(rows.points) if self._looks else set()
        elif rows.masks is None and self._looks:
            self._shapes += len(classes)
            self._looks &= _box_looks(rows.boxes)
            if not self._looks:
                return
            limits = rows.each(self._truth.sizes[samples, ::-1]) + 1
            beyond = (rows.boxes[:, :2] + rows.boxes[:, 2:] > limits) & (limits > 1)
            self._outside += int(beyond.any(axis=1).sum())
            self._try_formats(samples, rows)

    def _try_formats(self, samples: Indices, rows: Rows) -> None:
        from gridrank_kernels.coco.boxes import box_iou

        truth = self._truth
        pairs = class_order.leading_pairs(samples, rows, truth)

        def overlap(box_format: BoxFormat) -> int:
            boxes = to_xywh(rows.boxes, box_format)
            boxes.flags.writeable = False  # as a bundle's are, so that one compiled loop serves
            ious = box_iou(boxes, truth.boxes, truth.crowd, pairs)
            return int(1000 * ious[ious >= 0.5].clip(max=1).sum())

        with np.errstate(all="ignore"):
            self._gains.update(xyxy=overlap("xyxy"), cxcywh=overlap("cxcywh"))
            self._gains.subtract(dict.fromkeys(("xyxy", "cxcywh"), overlap("xywh")))

    def report(self, seen: class_order.Confusion) -> None:
        """Warn, or refuse category ids that are plainly numbered another way."""
        self._report_categories(seen)
        detections = self._known.sum() + self._unknown.total()
        if detections > 1 and len(self._scores) == 1:
            log.warning(
                f"all {detections:,} scores are equal ({min(self._scores):g}), so AP depends on "
                "the order of images and detections. Give each detection its confidence."
            )
        looks = self._looks if self._shapes else set()
        # Boxes near the origin look like corners in any format, even once they were converted.
        looks = {look for look in looks if self._gains[look] >= 0}
        if self._gains["xyxy"] == 0 and self._outside * 20 <= self._shapes:
            looks -= {"xyxy"}
        if looks and len(self._truth.boxes):
            looks = looks - _box_looks(self._truth.boxes)
        if self._shapes < _ENOUGH_BOXES and not self._outside:
            looks &= {"normalized"}
        if self._outside * 20 < self._shapes:
            looks -= {"cxcywh"}
        if look := next((look for look in _LOOKS if look in looks), None):
            log.warning(_LOOKS[look])

    def _report_categories(self, seen: class_order.Confusion) -> None:
        ids = self._truth.category_ids
        known = set(ids.tolist())
        predicted = set(ids[self._known > 0].tolist()) | self._unknown.keys()
        both = f"Predicted ids: {_ranges(predicted)}. The ground truth's: {_ranges(known)}."
        order = class_order.other_order(seen)
        if not self._unknown:
            self._report_known(predicted, seen, order)
            return
        unknown = self._unknown.total()
        # A model with its own gaps in the ids strays rarely; one that counts positions, often.
        positional = unknown * 50 >= self._known.sum() and any(
            predicted <= set(range(first, first + len(ids))) for first in (0, 1)
        )
        if positional or _shifted(predicted, known):
            advice = self._advice(order) if order else _ANY_MAP
            raise PredictionSchemaError(
                f"the predicted category ids look shifted: {some(sorted(self._unknown))} is not in "
                f"{self._truth.path}. {both} Predict the ground truth's ids, or {advice}."
            )
        log.warning(
            f"left out {count(unknown, 'detection')} of the unknown category "
            f"{some(sorted(self._unknown))}. {both}"
        )
        self._report_known(set(), seen, order)

    def _report_known(
        self, predicted: set[int], seen: class_order.Confusion, order: dict[int, int]
    ) -> None:
        """Every id exists in the ground truth, but may stand for another class there."""
        truth = self._truth
        annotated = set(truth.category_ids[np.unique(truth.classes[~truth.crowd])].tolist())
        agreeing = sum(times for (label, true), times in seen.items() if label == true)
        if self._options.use_cats and not predicted <= annotated and 2 * agreeing < seen.total():
            for shift in (1, -1):
                shifted = {label: label + shift for label in sorted(predicted)}
                if {*shifted.values()} <= annotated and order.items() <= shifted.items():
                    log.warning(
                        f"the predicted category ids ({_ranges(predicted)}) look shifted by one "
                        f"from those that have annotations ({_ranges(annotated)}). "
                        f"If so, {self._advice(shifted)}."
                    )
                    return
        if moved := [(label, true) for label, true in order.items() if label != true]:
            names = truth.categories
            examples = [f"{names.get(label, label)!r} on {names[true]!r}" for label, true in moved]
            log.warning(
                f"the best detections lie on objects of other classes, one for one, such as "
                f"{' and '.join(examples[:2])}. If the model numbers its classes otherwise, "
                f"{self._advice(order, pairs=False)}."
            )

    def _advice(self, meant: dict[int, int], pairs: bool = True) -> str:
        """How to have these ids read as the ids that seem to be `meant`."""
        if self._options.predicted_classes:
            return "mend the order of predicted_classes"
        # A bundle does not say what it was made from, and YOLO's numbers are positions by default.
        advice, for_yolo = (self._map_for(meant, pairs, usual) for usual in (None, "zero-based"))
        if self._unknown or for_yolo == advice:
            return advice
        return f"{advice}. For YOLO text files, {for_yolo}"

    def _map_for(self, meant: dict[int, int], pairs: bool, usual: str | None) -> str:
        """`usual` is the map that applies if none is declared."""
        ids, declared = self._truth.class_ids.tolist(), self._options.category_map
        in_force, name_them = (
            declared or usual,
            _NAME_THEM + " in place of category_map" * bool(declared),
        )
        if isinstance(in_force, str) and self._truth.has_root:  # which may have had a position
            return name_them
        maps = {"zero-based": dict(enumerate(ids)), "one-based": dict(enumerate(ids, 1))}
        applied = maps[in_force] if isinstance(in_force, str) else in_force or {}
        written = {new: old for old, new in applied.items()}
        meant = {written.get(label, label): true for label, true in sorted(meant.items())}
        if not usual and all(label == true for label, true in meant.items()):
            return "remove category_map"
        for word, table in maps.items():
            if meant.items() <= table.items():
                return f"declare category_map: {word}"
        if pairs and len(meant) <= _MOST_PAIRS:
            return f"declare category_map: {meant}, or {_NAME_THEM}"
        return name_them


def _box_looks(boxes: Floats) -> set[str]:
    x, y, width, height = boxes.T
    looks = {
        "normalized": _fractions(boxes),
        "xyxy": (width >= x).all() and (height >= y).all(),
        "cxcywh": (x + 1 >= width / 2).all() and (y + 1 >= height / 2).all(),
    }
    return {look for look, seen in looks.items() if seen}


def _point_looks(points: Floats) -> set[str]:
    return {"normalized"} if _fractions(points[:, ::3]) and _fractions(points[:, 1::3]) else set()


def _fractions(values: Floats) -> bool:
    """True if the values look like fractions of the image, allowing for some overshoot."""
    return bool(values.max() <= 1.5 and values.min() >= -0.5)


def _shifted(predicted: set[int], known: set[int]) -> bool:
    return any({label + shift for label in predicted} <= known for shift in (-1, 1))


def _ranges(ids: set[int]) -> str:
    """Such as `1-11, 13, 15-25`."""
    firsts = sorted(label for label in ids if label - 1 not in ids)
    lasts = sorted(label for label in ids if label + 1 not in ids)
    parts = [f"{a}-{b}" if b > a else str(a) for a, b in zip(firsts, lasts, strict=True)]
    return ", ".join(parts if len(parts) <= 12 else [*parts[:11], "...", parts[-1]])
