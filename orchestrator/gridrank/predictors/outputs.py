"""Turn what a torch model returns for one sample into what the suite's task takes."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridrank.errors import InputError, log
from gridrank.predictors.labels import Labels
from gridrank.samples.sample import Sample
from gridrank.transfers import Tensor, stacked_on

Size = tuple[int, int]
"""Height and width."""
LOWEST = "lowest value"
"""Goes with values that were rounded on the device, which would hide a NaN or a logit."""


class Relabelling:
    """Applies a map from the model's label numbers to the suite's class ids."""

    def __init__(
        self, matched: Mapping[int, str], classes: Mapping[str, str], labels: Labels = None
    ) -> None:
        self._listed = len(labels) if isinstance(labels, list) else None
        self.matched = matched
        position = {key: index for index, key in enumerate(classes)}
        self._positions = [position.get(key, 0) for key in matched.values()]
        self._classes = len(classes)
        self._indices: dict[Any, tuple[Tensor, list[tuple[Tensor, Tensor]]]] = {}

    def detections(self, found: Mapping[str, Tensor]) -> dict[str, Any]:
        """The detections with the suite's class ids, without those of labels that it lacks."""
        numbers = found["labels"].tolist()
        kept = [i for i, number in enumerate(numbers) if number in self.matched]
        ids = np.array([int(self.matched[numbers[i]]) for i in kept], dtype=np.int64)
        return {key: value[kept] for key, value in found.items()} | {"labels": ids}

    def probabilities(self, logits: Tensor) -> Tensor:
        """Softmax along the first axis over the labels that the suite has, summed by class."""
        if len(logits) <= max(self.matched):
            raise InputError(
                f"The model has {len(logits)} outputs, and `predictor.labels` needs "
                f"{max(self.matched) + 1}. List one name for each output."
            )
        if self._listed not in (None, len(logits)):
            log.warning(
                f"The model has {len(logits)} outputs, and `predictor.labels` lists {self._listed} "
                "names. A title or a missing name gives every later label the wrong number."
            )
            self._listed = None
        if logits.device not in self._indices:
            self._indices[logits.device] = self._indices_on(logits.device)
        numbers, rounds = self._indices[logits.device]
        shares = logits[numbers].float().softmax(0)
        summed = shares.new_zeros((self._classes, *shares.shape[1:]))
        for rows, positions in rounds:
            summed.index_add_(0, positions, shares if len(rounds) == 1 else shares[rows])
        return summed

    def _indices_on(self, device: Any) -> tuple[Tensor, list[tuple[Tensor, Tensor]]]:
        """The labels to keep, and rounds in which some of those are added to their classes.

        A round has at most one label of a class, since a GPU would add several in any order.
        """
        import torch

        def sent(values: list[int]) -> Tensor:
            return stacked_on(device, [torch.tensor(values)])[0]

        rounds, times = defaultdict(list), Counter[int]()
        for row, position in enumerate(self._positions):
            rounds[times[position]].append(row)
            times[position] += 1
        return sent(list(self.matched)), [
            (sent(rows), sent([self._positions[row] for row in rows])) for rows in rounds.values()
        ]


def as_logits(shares: Tensor) -> Tensor:
    """Logits whose softmax is in proportion to these probabilities."""
    return shares.clamp(min=1e-30).log()


def with_its_rival(logits: Tensor) -> Tensor:
    """One logit scores a class against another, whose logit is zero and comes first."""
    import torch

    return torch.cat([torch.zeros_like(logits), logits]) if len(logits) == 1 else logits


def check_lowest(found: dict[str, Any], what: str, sample: Sample, advice: str) -> None:
    if not (lowest := float(found.pop(LOWEST, 0))) >= 0:
        raise InputError(f"{what} for the sample {sample.id!r} holds {lowest:g}. {advice}")


def scaled_back(found: Mapping[str, Tensor], seen: Size, size: Size) -> dict[str, Any]:
    """Bring coordinates from the pixels of the input that the model has `seen` to the image's."""
    found = dict(found)
    if seen == size:
        return found
    x, y = size[1] / seen[1], size[0] / seen[0]
    if "boxes" in found:
        found["boxes"] = found["boxes"] * found["boxes"].new_tensor([x, y, x, y])
    if "keypoints" in found:
        points = found["keypoints"]
        found["keypoints"] = points * points.new_tensor([x, y, 1][: points.shape[-1]])
    return found


def nearest(values: NDArray[Any], size: Size) -> NDArray[Any]:
    """A map of ids, of the shape (height, width), at another size."""
    rows, columns = (
        ((np.arange(new) + 0.5) * old / new).astype(int)
        for old, new in zip(values.shape, size, strict=True)
    )
    return np.asarray(values[np.ix_(rows, columns)])


def resized(planes: Tensor, size: Size) -> Tensor:
    """`planes` has the shape (planes, height, width)."""
    from torch.nn import functional

    if tuple(planes.shape[1:]) == size:
        return planes
    return functional.interpolate(planes[None], size, mode="bilinear")[0]
