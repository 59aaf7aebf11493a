"""Semantic segmentation: label maps, scored a frame at a time."""

from gridrank.tasks.semantic.family import Semantic

__all__ = ["Semantic"]
