"""Pose estimation, scored by object keypoint similarity."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gridrank.errors import InputError, log, some
from gridrank.readers import coco_json
from gridrank.tasks.coco.family import Coco
from gridrank.tasks.coco.matching import Candidates
from gridrank.tasks.coco.options import KeypointOptions
from gridrank.tasks.coco.rows import BOXES, LABELS, SCORES, Rows, keypoints_field
from gridrank_kernels import Floats, Indices
from gridrank_kernels.coco import protocol
from gridrank_kernels.coco.columns import Pairs


class Keypoints(Coco):
    Options = KeypointOptions
    iou_type = "keypoints"
    annotation = coco_json.PoseAnnotation
    optional_columns = frozenset({BOXES.name})
    options: KeypointOptions

    def __init__(self, name: str, ground_truth: Path, options: Any) -> None:
        super().__init__(name, ground_truth, options)
        self._sigmas = self._choose_sigmas()
        self.keypoints = self._sigmas.shape[1]
        self.schema = pa.schema([keypoints_field(self.keypoints), BOXES, SCORES, LABELS])

    def choose_summary(self, caps: list[int]) -> tuple[list[int], list[protocol.SummaryRow]]:
        caps = sorted(set(caps)) or [20]
        return caps, protocol.keypoint_rows(caps[-1])

    def settings(self) -> dict[str, Any]:
        sigmas = self._sigmas.tolist()
        shared = (self._sigmas == self._sigmas[0]).all()
        by_category = dict(zip(map(str, self.truth.categories), sigmas, strict=True))
        return super().settings() | {"sigmas": sigmas[0] if shared else by_category}

    def compare(self, samples: Indices, rows: Rows) -> Candidates:
        from gridrank_kernels.coco.keypoints import Poses, extent_areas, keypoint_similarity

        truth, shape = self.truth, (-1, self.keypoints, 3)
        points = np.reshape(() if rows.points is None else rows.points, shape)
        objects = np.reshape(() if truth.points is None else truth.points, shape)
        areas = rows.box_areas(extent_areas(points))
        if self.strict and not self.options.use_cats:
            return Candidates(areas, _nothing_matches)
        poses = Poses(objects, truth.boxes, self.areas, truth.classes, self._sigmas)
        return Candidates(areas, partial(keypoint_similarity, points, poses))

    def warn_of_quirks(self) -> None:
        super().warn_of_quirks()
        if self.strict and not self.options.use_cats:
            log.warning(
                "without categories no keypoints match, as in pycocotools, so every score is 0. "
                "The parity mode corrected matches across categories."
            )

    def _choose_sigmas(self) -> Floats:
        """One row per category. A category that the option leaves out has COCO's for people."""
        option = self.options.sigmas or self._usual_sigmas()
        categories = self.truth.categories
        by_category = option if isinstance(option, dict) else dict.fromkeys(categories, option)
        if unknown := sorted(by_category.keys() - categories.keys()):
            raise InputError(
                f"sigmas names the category {some(unknown)}, not in {self.ground_truth}."
            )
        sigmas = [by_category.get(category, protocol.PERSON_SIGMAS) for category in categories]
        keypoints = len(sigmas[0]) if self.truth.points is None else self.truth.points.shape[1]
        if wrong := [len(row) for row in sigmas if len(row) != keypoints]:
            raise InputError(
                f"{self.ground_truth}: objects have {keypoints} keypoints, and there are "
                f"{wrong[0]} sigmas. Give one for each keypoint in the option sigmas (--sigmas)."
            )
        return np.array(sigmas)

    def _usual_sigmas(self) -> list[float]:
        truth = self.truth
        keypoints = 0 if truth.points is None else truth.points.shape[1]
        if truth.about.sigmas:
            return truth.about.sigmas
        if truth.is_crowdpose and keypoints == len(protocol.CROWDPOSE_SIGMAS):
            return list(protocol.CROWDPOSE_SIGMAS)
        if truth.about.format == "yolo" and keypoints not in (0, len(protocol.PERSON_SIGMAS)):
            log.warning(
                f"{self.ground_truth}: has no `kpt_oks_sigmas`, so each sigma is 1/{keypoints}, as "
                "in Ultralytics. To choose them, set the option sigmas (--sigmas)."
            )
            return [1 / keypoints] * keypoints
        return list(protocol.PERSON_SIGMAS)


def _nothing_matches(pairs: Pairs) -> Floats:
    return np.zeros((pairs.stop - pairs.first).sum())
