"""Panoptic segmentation: every pixel's segment, and every segment's class."""

from gridrank.tasks.panoptic.family import Panoptic

__all__ = ["Panoptic"]
