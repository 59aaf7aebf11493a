"""The fixed choices of the COCO protocol, and the rows of its summary."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

# These are not all the nearest doubles to their decimals, and the last bit decides ties.
IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALL_LEVELS = np.linspace(0.0, 1.0, 101)

AREAS = ("all", "small", "medium", "large")
AREA_BOUNDS = ((0.0, 1e10), (0.0, 32.0**2), (32.0**2, 96.0**2), (96.0**2, 1e10))
"""Both ends belong to a range."""

USUAL_CAP = 100
LVIS_CAP = 300
"""On all of an image's detections, whereas COCO's is on those of each class."""
FREQUENCIES = ("rare", "common", "frequent")
AT_THRESHOLD = ("precision", "recall", "f1")
"""The metrics that are counted at one score, whereas AP and AR take all scores."""
_PAIRED_SIGMAS = (0.25, 0.35, 0.79, 0.72, 0.62, 1.07, 0.87, 0.89)
PERSON_SIGMAS = tuple(tenfold / 10 for tenfold in (0.26, *np.repeat(_PAIRED_SIGMAS, 2).tolist()))
"""The nose, then left and right of: eye, ear, shoulder, elbow, wrist, hip, knee, ankle."""
CROWDPOSE_SIGMAS = (*PERSON_SIGMAS[5:], PERSON_SIGMAS[5], PERSON_SIGMAS[5])
"""The same from the shoulders on, and then the top of the head and the neck."""
POSE_SHARE_OF_BOX = 0.53
"""CrowdPose has no masks, and takes this share of a person's box for the area. So does YOLO."""


class SummaryRow(NamedTuple):
    """One statistic. A `threshold` of None means the mean over all ten."""

    key: str
    measure: Literal["AP", "AR"]
    threshold: float | None
    area: str
    cap: int
    frequency: str | None = None
    """If set, only the classes of this frequency count."""

    @property
    def thresholds(self) -> slice:
        """The part of `IOU_THRESHOLDS` that the row averages."""
        if self.threshold is None:
            return slice(0, len(IOU_THRESHOLDS))
        index = IOU_THRESHOLDS.tolist().index(self.threshold)
        return slice(index, index + 1)


def detection_rows(caps: Sequence[int], headline_cap: int) -> list[SummaryRow]:
    """The twelve rows for boxes and masks. `caps` are three or more, ascending."""
    top = caps[-1]
    return [
        SummaryRow("ap", "AP", None, "all", headline_cap),
        SummaryRow("ap50", "AP", 0.5, "all", top),
        SummaryRow("ap75", "AP", 0.75, "all", top),
        *(SummaryRow(f"ap_{area}", "AP", None, area, top) for area in AREAS[1:]),
        *(SummaryRow(f"ar_{cap}", "AR", None, "all", cap) for cap in caps[:3]),
        *(SummaryRow(f"ar_{area}", "AR", None, area, top) for area in AREAS[1:]),
    ]


def lvis_rows(cap: int) -> list[SummaryRow]:
    """The thirteen rows of LVIS, in its own order."""
    rows = detection_rows([cap] * 3, cap)
    by_frequency = [SummaryRow(f"ap_{name}", "AP", None, "all", cap, name) for name in FREQUENCIES]
    return [*rows[:6], *by_frequency, *rows[8:]]


def keypoint_rows(cap: int) -> list[SummaryRow]:
    """The ten rows for keypoints, which small objects do not have."""
    measures: tuple[Literal["AP", "AR"], ...] = ("AP", "AR")
    parts = [("", None, "all"), ("50", 0.5, "all"), ("75", 0.75, "all")]
    parts += [(f"_{area}", None, area) for area in AREAS[2:]]
    return [
        SummaryRow(measure.lower() + suffix, measure, threshold, area, cap)
        for measure in measures
        for suffix, threshold, area in parts
    ]
