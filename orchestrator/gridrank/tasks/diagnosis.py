"""What a task family says of each sample, from which `explain` tells why a model fails."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.typing import NDArray

from gridrank_kernels import Floats, Indices


class Confusions(NamedTuple):
    """How often each sample has one class in the truth and one in the prediction, right or wrong.

    Classes are positions in `TaskFamily.classes`, and a prediction of no class is -1.
    """

    samples: Indices
    truth: Indices
    predicted: Indices
    counts: Indices
    unit: str = "samples"
    """What is counted, in the plural."""


@dataclass(frozen=True)
class Diagnosis:
    """Each array has a value for every one of `TaskFamily.ids`. Those not asked for go unread."""

    loss: Floats
    """Higher is worse. It puts the samples in order."""
    scores: Mapping[str, NDArray[Any]]
    """Numbers or texts, shown beside each sample."""
    confusions: Confusions | None = None
    objections: Sequence[tuple[int, str]] = ()
    """Samples whose label the model confidently contradicts, each with what it says instead."""
