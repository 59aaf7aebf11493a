"""The public names of `cocoeval`."""

from gridrank.cocoeval.aggregation import Aggregate, aggregate
from gridrank.cocoeval.evaluation import evaluate
from gridrank.cocoeval.summary import Summary

__all__ = ["Aggregate", "Summary", "aggregate", "evaluate"]
