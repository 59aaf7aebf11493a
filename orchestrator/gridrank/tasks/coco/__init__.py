"""The COCO task families. Importing them and reading ground truth loads no compiler."""

from gridrank.tasks.coco.bbox import Bbox
from gridrank.tasks.coco.keypoints import Keypoints
from gridrank.tasks.coco.segm import Boundary, Segm

__all__ = ["Bbox", "Boundary", "Keypoints", "Segm"]
