"""One COCO evaluation at a time, outside any grid, and means over the documents it writes."""

from gridrank.coco.aggregation import Aggregate, aggregate
from gridrank.coco.evaluation import evaluate
from gridrank.coco.summary import Summary

__all__ = ["Aggregate", "Summary", "aggregate", "evaluate"]
