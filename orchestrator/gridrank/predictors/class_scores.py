"""Turn a bare module's scores, which have neither names nor a stated scale, into probabilities."""

from collections.abc import Callable, Mapping
from typing import Literal

from gridrank.errors import InputError, log, some
from gridrank.predictors import outputs
from gridrank.predictors.activation import Returns, what_it_returns
from gridrank.predictors.labels import IMAGENET_SIZE, are_wordnet_ids, imagenet_ids, match_labels
from gridrank.predictors.outputs import Relabelling, Size, as_logits
from gridrank.transfers import Tensor

ClassOrder = Literal["number", "text"]


class Scale:
    """Makes logits of a module's scores, which are by class on their first axis."""

    def __init__(self, returns: Returns | None, tolerance: float) -> None:
        """`tolerance` is how far from one the sum of a softmax may be."""
        self._returns, self._tolerance = returns, tolerance
        self._is_watched = returns is not None
        self._look_like_sigmoids: list[Tensor] = []
        self._has_looked = False

    def watch(self, call: Callable[[], Tensor]) -> None:
        """Once, in a call of its own: watching turns off some of torch's faster code."""
        if not self._is_watched:
            self._returns, self._is_watched = what_it_returns(call), True

    def logits(self, scores: Tensor, size: Size | None = None) -> Tensor:
        """With `size`, they are planes, and are resized to it."""
        import torch

        def fitted(planes: Tensor) -> Tensor:
            return outputs.resized(planes, size) if size else planes

        scores, returns = scores.float(), self._returns
        if returns is None and not self._has_looked:
            self._look_like_sigmoids.append(_is_in_unit(scores) & ~self._is_softmax(scores))
        if len(scores) == 1:
            if returns in (None, "logits"):
                return fitted(outputs.with_its_rival(scores))
            share = fitted(scores if returns == "probabilities" else scores.exp())
            return as_logits(torch.cat([1 - share, share]))
        if returns == "probabilities":
            # A softmax is resized as its logits would be, and sigmoids as they are.
            is_softmax = self._is_softmax(scores)
            scores = fitted(torch.where(is_softmax, as_logits(scores), scores))
            return torch.where(is_softmax, scores, as_logits(scores))
        # To ask a GPU for the lowest score would be to wait for it.
        if returns is not None or (scores.is_cpu and scores.min() < 0):
            return fitted(scores)
        return fitted(torch.where(self._is_softmax(scores), as_logits(scores), scores))

    def warn_if_unsettled(self) -> None:
        """After the first batch. No result depends on what is found here."""
        if self._look_like_sigmoids and all(self._look_like_sigmoids):
            log.warning(
                "The module's first scores all lie between 0 and 1, and its last operations do not "
                "show a sigmoid. They are taken as logits. Set `predictor.returns` to "
                "probabilities or to logits."
            )
        self._look_like_sigmoids, self._has_looked = [], True

    def _is_softmax(self, scores: Tensor) -> Tensor:
        sums_to_one = (scores.sum(0) - 1).abs().max() < self._tolerance
        return (scores.min() >= 0) & sums_to_one & (len(scores) > 1)


def _is_in_unit(scores: Tensor) -> Tensor:
    return (scores.min() >= 0) & (scores.max() <= 1)


def classifier_relabelling(
    count: int, classes: Mapping[str, str], order: ClassOrder | None
) -> Relabelling | None:
    """For a classifier without `labels` that has `count` outputs. None takes them as they are."""
    ids, advice = list(classes), "Name the module's in `predictor.labels`."
    if count == len(ids):
        by_order = {"text": sorted(ids), "number": ids, None: ids}[order]
        if order == "number" and all(map(str.isdecimal, ids)):
            by_order = sorted(ids, key=int)
        return None if by_order == ids else Relabelling(dict(enumerate(by_order)), classes)
    if count == IMAGENET_SIZE and (are_wordnet_ids(ids) or are_wordnet_ids(classes.values())):
        if known := imagenet_ids():
            named = {key: key for key in ids} if are_wordnet_ids(ids) else classes
            return Relabelling(match_labels(dict(enumerate(known)), named, None), classes)
        advice = "Install timm, which lists ImageNet's ids, or list them in `predictor.labels`."
    numbers = {int(key): key for key in ids if key.isdecimal()}
    if len(numbers) == len(ids) and max(numbers) < count and order != "text":
        # Numbers that fill their range are most likely a data set's own, as CIFAR's are.
        is_scattered = max(numbers) >= max(2 * len(numbers), 10) or max(numbers) >= count / 2
        is_run = min(numbers) <= 1 and max(numbers) - min(numbers) < len(numbers)
        if order == "number" or (count == IMAGENET_SIZE and is_scattered and not is_run):
            return Relabelling(numbers, classes)
        advice = (
            f"If {some(ids)} are the numbers of its outputs, set `predictor.class_order: number`. "
            "If not, name its classes in `predictor.labels`."
        )
    raise InputError(f"The module scores {count} classes, and the suite has {len(ids)}. {advice}")
