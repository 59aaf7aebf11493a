"""What a task family says of each sample, from which `explain` tells why a model fails."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.typing import NDArray

from gridrank_kernels import Floats, Indices

Objection = tuple[int, str]
"""A sample whose label the model confidently contradicts, and what it says instead."""


class Confusions(NamedTuple):
    """How often a sample has one class in the truth and one in the prediction, right or wrong.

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

    scores: Mapping[str, NDArray[Any]]
    """Numbers or texts, which are shown beside each sample."""
    loss: Floats | None = None
    """0 for a flawless sample, and higher for a worse one. Without it, the headline decides."""
    confusions: Confusions | None = None
    objections: Sequence[Objection] = ()
