"""What the COCO families say of a model's detections, before any threshold is chosen."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from gridrank.tasks.diagnosis import Diagnosis, Objection
from gridrank_kernels.coco.columns import Truth

if TYPE_CHECKING:
    from gridrank_kernels.coco.verdicts import Verdicts

CONFIDENT = 0.5


@dataclass(frozen=True, kw_only=True)
class DetectionDiagnosis(Diagnosis):
    objects: Truth
    verdicts: "Verdicts"


def objections_in(verdicts: "Verdicts", objects: Truth, names: Sequence[str]) -> list[Objection]:
    """Confident detections on nothing, or on an unfound object of another class."""
    from gridrank_kernels.coco.verdicts import BACKGROUND, CLASSIFICATION, HIT

    sure = verdicts.only(verdicts.scores >= CONFIDENT)
    found, said = set(sure.targets[sure.kinds == HIT].tolist()), []
    wrong = sure.only((sure.kinds == BACKGROUND) | (sure.kinds == CLASSIFICATION))
    for image, label, target in zip(wrong.images, wrong.classes, wrong.targets, strict=True):
        name = "object" if objects.pooled else names[label]
        if target < 0:
            said.append((int(image), f"{name}, not labelled"))
        elif target not in found:
            said.append((int(image), f"{name}, not {names[objects.classes[target]]}"))
    return said
