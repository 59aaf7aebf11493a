"""What the COCO families say of a model's detections, before any threshold is chosen."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from gridrank.tasks.coco.outlines import Corners, of_detection
from gridrank.tasks.coco.rows import Rows
from gridrank.tasks.diagnosis import Diagnosis, Objection
from gridrank_kernels import Indices
from gridrank_kernels.coco.columns import Truth

if TYPE_CHECKING:
    from gridrank_kernels.coco.verdicts import Verdicts

CONFIDENT = 0.5


@dataclass(frozen=True, kw_only=True)
class DetectionDiagnosis(Diagnosis):
    objects: Truth
    verdicts: "Verdicts"
    objection_boxes: Sequence[Corners]
    """Where each of the `objections` is."""


def objections_in(
    verdicts: "Verdicts", rows: Rows, objects: Truth, names: Sequence[str], heights: Indices
) -> list[tuple[Objection, Corners]]:
    """A batch's confident detections on nothing, or on an unfound object of another class."""
    from gridrank_kernels.coco.verdicts import BACKGROUND, CLASSIFICATION, HIT

    sure = verdicts.only(verdicts.scores >= CONFIDENT)
    found, said = set(sure.targets[sure.kinds == HIT].tolist()), []
    wrong = sure.only((sure.kinds == BACKGROUND) | (sure.kinds == CLASSIFICATION))
    columns = wrong.places, wrong.images, wrong.classes, wrong.targets
    for place, image, label, target in zip(*(column.tolist() for column in columns), strict=True):
        if target not in found:
            name = "object" if objects.pooled else names[label]
            labelled = "labelled" if target < 0 else names[objects.classes[target]]
            box = of_detection(rows, place, int(heights[image])).box
            said.append(((image, f"{name}, not {labelled}"), box))
    return said
