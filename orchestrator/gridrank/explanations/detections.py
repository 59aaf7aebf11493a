"""A side's detections at one threshold: what became of each object and of each detection."""

from collections.abc import Iterable
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from gridrank.explanations.explanation import Shift
from gridrank.explanations.findings import Findings
from gridrank.explanations.sides import Side
from gridrank.tasks.coco.diagnosis import DetectionDiagnosis
from gridrank_kernels import Floats, Indices
from gridrank_kernels.coco import threshold as kernel
from gridrank_kernels.coco import verdicts as kind
from gridrank_kernels.coco.columns import Bytes, Flags, Ints, Truth
from gridrank_kernels.coco.costs import error_costs
from gridrank_kernels.coco.verdicts import Verdicts
from gridrank_kernels.subsets import ratio

_FAR_BETTER = 0.05
"""In F1."""


class Objects(NamedTuple):
    """Those that have to be found."""

    samples: Indices
    classes: Ints
    sizes: Bytes
    """A bit for each of COCO's area ranges."""
    overlaps: Floats
    """The IoU with which it was found, or 0."""
    answers: Ints
    """Its own class if it was found, else the one that it was taken for, or -1."""
    is_faint: Flags
    """Whether it is missed only because its detection scores under the threshold."""


class Events(NamedTuple):
    """The hits and the errors, missed objects among them."""

    samples: Indices
    kinds: Bytes
    classes: Ints
    """That of the object concerned. On the background, that of the detection."""
    sizes: Bytes
    said: Ints
    """The detection's class, or -1."""


_Columns = TypeVar("_Columns", Objects, Events)


def scores_of(side: Side) -> kernel.Scores:
    return kernel.Scores.of(map(_parts, side.findings()))


def shift_of(side: Side, reference: Side, threshold: float) -> Shift | None:
    """Set if the side's scores have moved as a whole, so that it does far better at another one."""
    scores = scores_of(side)
    equivalent = kernel.equivalent_threshold(scores, scores_of(reference), threshold)
    best = kernel.best_threshold(scores)
    before, after, at_best = scores.f1(np.array([threshold, equivalent, best])).tolist()
    if not after > before + _FAR_BETTER:  # false alarms alone would also move the best threshold
        return None
    return Shift(best, at_best) if at_best > after + _FAR_BETTER else Shift(equivalent, after)


def costs_of(findings: Findings) -> Floats:
    """The AP50, and then what each type of error costs."""
    base, costs = error_costs(*_parts(findings))
    return np.array([base, *costs])


def outcomes(findings: Findings, threshold: float) -> tuple[Objects, Events]:
    truth, verdicts, members = _parts(findings)
    images, classes = truth.images.astype(np.int64) + findings.start, truth.scored_classes
    kept = kernel.kept_at(verdicts, threshold)
    kept = kept.only(members[kept.images])
    hits = kept.only(kept.kinds == kind.HIT)
    mistaken = kept.only(kept.kinds == kind.CLASSIFICATION)
    mistaken = mistaken.only(np.argsort(mistaken.scores, kind="stable"))  # the best is written last

    overlaps, answers = np.zeros(len(images)), np.full(len(images), -1, np.int32)
    answers[mistaken.targets] = mistaken.classes
    answers[hits.targets], overlaps[hits.targets] = hits.classes, hits.overlaps
    required = truth.required & members[truth.images]
    is_missed, is_faint = required & (answers < 0), np.zeros(len(images), np.bool_)
    is_missed[kept.targets[kept.kinds == kind.LOCALIZATION]] = False
    is_faint[verdicts.targets[verdicts.kinds == kind.HIT]] = True
    every = images, classes, truth.ranges, overlaps, answers, is_faint & is_missed

    has_target = kept.targets >= 0
    about, sizes = kept.classes.copy(), np.zeros(len(has_target), np.uint8)
    about[has_target] = classes[kept.targets[has_target]]
    sizes[has_target] = truth.ranges[kept.targets[has_target]]
    detected = Events(kept.images + findings.start, kept.kinds, about, sizes, kept.classes)
    kinds = np.full(is_missed.sum(), kind.MISSED, np.uint8)
    missed = Events(
        images[is_missed], kinds, classes[is_missed], truth.ranges[is_missed], answers[is_missed]
    )
    return Objects._make(column[required] for column in every), stacked([detected, missed])


def stacked(parts: Iterable[_Columns]) -> _Columns:
    first, *others = parts
    return type(first)(*map(np.concatenate, zip(first, *others, strict=True)))


def scores_by_sample(
    findings: Findings, objects: Objects, events: Events
) -> dict[str, NDArray[Any]]:
    """For each of the findings' samples."""

    def summed(samples: Indices, weights: Floats | None = None) -> NDArray[Any]:
        return np.bincount(samples, weights, findings.samples.max() + 1)[findings.samples]

    counts = {name: summed(events.samples[events.kinds == n]) for n, name in enumerate(kind.KINDS)}
    found, wanted = summed(events.samples[events.kinds == kind.HIT]), summed(objects.samples)
    detections = summed(events.samples[events.kinds != kind.MISSED])
    return {
        "objects": wanted,
        "detections": detections,
        "found": found,
        **counts,
        **kernel.rates(np.stack([found, detections, wanted], axis=1)),
        "overlap": ratio(summed(objects.samples, objects.overlaps), found),
    }


def _parts(findings: Findings) -> tuple[Truth, Verdicts, Flags]:
    diagnosis = cast(DetectionDiagnosis, findings.diagnosis)
    members = np.zeros(len(diagnosis.objects.starts) - 1, np.bool_)
    members[findings.positions] = True
    return diagnosis.objects, diagnosis.verdicts, members
