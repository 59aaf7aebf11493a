"""Panoptic quality, by the rules of COCO's panopticapi.

A frame is held as runs of equal pixels, so the work grows with its outlines and not its area.
Only `segments` may be imported without loading numba.
"""
