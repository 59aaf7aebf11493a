"""Turn what a torch model returns for one sample into what the suite's task takes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gridrank.errors import InputError, log
from gridrank.predictors.labels import Labels

Tensor = Any


class Relabelling:
    """Applies a map from the model's label numbers to the suite's class ids."""

    def __init__(
        self, matched: Mapping[int, str], classes: Mapping[str, str], labels: Labels = None
    ) -> None:
        self._listed = len(labels) if isinstance(labels, list) else None
        self._matched = matched
        position = {key: index for index, key in enumerate(classes)}
        self._positions = [position.get(key, 0) for key in matched.values()]
        self._classes = len(classes)

    def detections(self, found: Mapping[str, Tensor]) -> dict[str, Any]:
        """The detections with the suite's class ids, without those of labels that it lacks."""
        numbers = found["labels"].tolist()
        kept = [i for i, number in enumerate(numbers) if number in self._matched]
        ids = np.array([int(self._matched[numbers[i]]) for i in kept], dtype=np.int64)
        return {key: value[kept] for key, value in found.items()} | {"labels": ids}

    def probabilities(self, logits: Tensor) -> Tensor:
        """Softmax along the first axis over the labels that the suite has, summed by class."""
        if len(logits) <= max(self._matched):
            raise InputError(
                f"The model has {len(logits)} outputs, and `predictor.labels` needs "
                f"{max(self._matched) + 1}. List one name for each output."
            )
        if self._listed not in (None, len(logits)):
            log.warning(
                f"The model has {len(logits)} outputs, and `predictor.labels` lists {self._listed} "
                "names. A title or a missing name gives every later label the wrong number."
            )
            self._listed = None
        # On the CPU, where the order of the sums is fixed.
        shares = logits[list(self._matched)].float().softmax(0).cpu()
        positions = shares.new_tensor(self._positions).long()
        return shares.new_zeros((self._classes, *shares.shape[1:])).index_add_(0, positions, shares)


def as_logits(scores: Tensor) -> Tensor:
    """Logits by class on the first axis, also from a softmax or from one logit for two classes."""
    import torch

    scores = scores.float()
    if len(scores) == 1:
        return torch.cat([torch.zeros_like(scores), scores])
    if scores.min() >= 0 and (scores.sum(0) - 1).abs().max() < 1e-4:
        return scores.clamp(min=1e-30).log()
    return scores


def to_image_size(
    found: Mapping[str, Tensor], seen: Tensor, size: tuple[int, int]
) -> dict[str, Any]:
    """Bring detections from the pixels of the input that the model has `seen` to the image's."""
    found = dict(found)
    height, width = seen.shape[-2:]
    if (height, width) == size:
        return found
    x, y = size[1] / width, size[0] / height
    if "boxes" in found:
        found["boxes"] = found["boxes"] * found["boxes"].new_tensor([x, y, x, y])
    if "keypoints" in found:
        points = found["keypoints"]
        found["keypoints"] = points * points.new_tensor([x, y, 1][: points.shape[-1]])
    if "masks" in found and len(found["masks"]):
        found["masks"] = resized(found["masks"].flatten(0, -3).float(), size)
    return found


def resized(planes: Tensor, size: tuple[int, int]) -> Tensor:
    """`planes` has the shape (planes, height, width)."""
    from torch.nn import functional

    if tuple(planes.shape[1:]) == size:
        return planes
    return functional.interpolate(planes[None], size, mode="bilinear")[0]
