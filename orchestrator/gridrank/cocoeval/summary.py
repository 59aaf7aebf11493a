"""The result of one evaluation, as numbers, as a document and as text."""

from dataclasses import dataclass, field
from typing import Any

from gridrank.cocoeval.spelling import json_line, text_table
from gridrank_kernels.coco.protocol import SummaryRow

UNDEFINED = -1.0
"""What the COCO documents hold in place of a number that is undefined."""

_TITLES = {"AP": "Average Precision", "AR": "Average Recall"}


@dataclass(frozen=True)
class ClassScore:
    category_id: int
    name: str
    ap: float | None


@dataclass(frozen=True)
class ImageScores:
    """The statistics of some images, by key and in the plan's order. None is undefined."""

    metrics: dict[str, float | None]
    n_images: int
    n_detections: int
    per_class: list[ClassScore] | None

    @property
    def stats(self) -> list[float]:
        """The array that pycocotools calls `stats`."""
        return [UNDEFINED if value is None else value for value in self.metrics.values()]


@dataclass(frozen=True)
class SliceScores(ImageScores):
    axis: str
    value: str


@dataclass(frozen=True)
class Summary(ImageScores):
    """The scores of all images. `slices` is None unless there was a manifest or an axis."""

    slices: list[SliceScores] | None
    label: str | None
    iou_type: str
    parity_mode: str
    max_dets: list[int]
    use_cats: bool
    plan: list[SummaryRow] = field(repr=False)
    rules: str = "coco"

    def to_json(self) -> str:
        """The eval document: version 1, or version 2 with slices."""
        settings = {
            "iou_type": self.iou_type,
            "parity_mode": self.parity_mode,
            "max_dets": self.max_dets,
            "use_cats": self.use_cats,
        } | ({} if self.rules == "coco" else {"rules": self.rules})
        if self.slices is None:
            return json_line({"version": "1"} | settings | self._lines(self) | _classes(self))
        overall = self._lines(self) | _counts(self) | _classes(self)
        slices = [
            {"axis": s.axis, "value": s.value} | _counts(s) | self._lines(s) | _classes(s)
            for s in self.slices
        ]
        head = {"version": "2", "label": self.label}
        return json_line(head | settings | {"overall": overall, "slices": slices})

    def to_text(self) -> str:
        """The lines that pycocotools prints, then a table each for slices and classes."""
        text = "".join(
            f" {_TITLES[row.measure]:<18} ({row.measure}) @[ "
            f"IoU={threshold_label(row.threshold):<9} | area={row.area:>6} | "
            f"maxDets={row.cap:>3}{self._classes_label(row)} ] = {value:.3f}\n"
            for row, value in zip(self.plan, self.stats, strict=True)
        )
        if self.slices:
            keys = [row.key for row in self.plan if row.measure == "AP"]
            text += "\n" + text_table(
                ["axis", "value", "images", *keys],
                [[s.axis, s.value, s.n_images, *(s.metrics[k] for k in keys)] for s in self.slices],
            )
        if self.per_class:
            rows = [(score.category_id, score.name, score.ap) for score in self.per_class]
            text += "\n" + text_table(["id", "category", "ap"], rows)
        return text

    def _classes_label(self, row: SummaryRow) -> str:
        return "" if self.rules == "coco" else f" | classes={row.frequency or 'all':>8}"

    def _lines(self, scores: ImageScores) -> dict[str, Any]:
        lines = [
            {
                "metric": row.measure,
                "iou_threshold": row.threshold,
                "iou_threshold_label": threshold_label(row.threshold),
                "area": row.area,
                "max_dets": row.cap,
                "value": value,
            }
            | ({"frequency": row.frequency} if row.frequency else {})
            for row, value in zip(self.plan, scores.stats, strict=True)
        ]
        return {"lines": lines, "stats": scores.stats}


def threshold_label(threshold: float | None) -> str:
    return "0.50:0.95" if threshold is None else f"{threshold:.2f}"


def _counts(scores: ImageScores) -> dict[str, Any]:
    return {"n_images": scores.n_images, "n_detections": scores.n_detections}


def _classes(scores: ImageScores) -> dict[str, Any]:
    return {} if scores.per_class is None else {"per_class": list(map(vars, scores.per_class))}
