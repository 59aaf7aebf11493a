"""Depth estimation: depth maps, scored a frame at a time."""

from gridrank.tasks.depth.family import Depth
from gridrank.tasks.depth.rows import values_of

__all__ = ["Depth", "values_of"]
