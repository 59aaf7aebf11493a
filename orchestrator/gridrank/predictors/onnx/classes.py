"""Read a classifier's or a segmenter's scores as the suite's classes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gridrank.errors import InputError, log, some
from gridrank.models.predictor import SuiteInfo
from gridrank.predictors.activation import ROUNDING, Returns
from gridrank.predictors.class_scores import ClassOrder, classifier_relabelling
from gridrank.predictors.labels import Labels
from gridrank.predictors.onnx import arrays
from gridrank.predictors.onnx.session import Array
from gridrank.predictors.outputs import Size, nearest

_SOFTMAX_TOLERANCE = 2e-3
"""How far from one a sum may be. An export may compute in 16 bits."""
_SAMPLES_BEFORE_DOUBT = 8


class ClassScores:
    """`matched` has the class id of each label. Without it, the labels are the suite's in order."""

    def __init__(
        self,
        suite: SuiteInfo,
        matched: Mapping[int, str] | None,
        labels: Labels,
        returns: Returns | None,
        order: ClassOrder | None,
    ) -> None:
        self._suite, self._matched, self._returns, self._order = suite, matched, returns, order
        self._listed = len(labels) if isinstance(labels, list) else None
        self._positions = {key: index for index, key in enumerate(suite.classes)}
        self._doubts, self._is_settled = 0, returns is not None

    def classified(self, scores: Array) -> dict[str, Any]:
        if np.squeeze(scores).ndim > 1 or scores.dtype.kind != "f":
            raise _odd(scores, "scores of the shape (classes)")
        return {"probabilities": self._shares(self._logits(scores.ravel(), None))}

    def segmented(self, scores: Array, size: Size, probabilities: bool) -> dict[str, Any]:
        if scores.dtype.kind in "iub" and (scores.ndim == 2 or scores.shape[:-2] == (1,)):
            if probabilities:
                raise InputError("The model gives labels alone. Drop `predictor.probabilities`.")
            return {"labels": self._relabelled(scores.reshape(scores.shape[-2:]), size)}
        if scores.ndim != 3 or scores.dtype.kind != "f":
            raise _odd(scores, "scores of the shape (classes, height, width), or whole labels")
        shares = self._shares(self._logits(scores, size))
        labels = np.array(list(map(int, self._suite.classes)))[shares.argmax(0)]
        return {"labels": labels} | ({"probabilities": shares} if probabilities else {})

    def _logits(self, scores: Array, size: Size | None) -> Array:
        """As `TorchModule` makes them, whether or not the graph ends in a softmax or a sigmoid."""

        def fitted(planes: Array) -> Array:
            return arrays.resized(planes, size) if size else planes

        arrays.check_numbers(scores)
        if self._returns in (None, "probabilities") and _is_softmax(scores):
            return fitted(_log(scores))
        self._doubt(scores)
        if self._returns == "log_probabilities" and len(scores) == 1:
            shares = fitted(np.exp(scores))
        elif self._returns == "probabilities":
            shares = fitted(scores)
        else:  # one logit stands for the second of two classes
            return fitted(scores if len(scores) > 1 else np.concatenate([0 * scores, scores]))
        return _log(shares if len(shares) > 1 else np.concatenate([1 - shares, shares]))

    def _doubt(self, scores: Array) -> None:
        if self._is_settled:
            return
        self._doubts += 1
        self._is_settled = bool(scores.min() < 0 or scores.max() > 1 + ROUNDING)
        if not self._is_settled and len(scores) == 1:  # as logits, all would be the second class
            raise InputError(
                "The model's only output lies between 0 and 1, and its graph does not show whether "
                "that is a probability. Set `predictor.returns` to probabilities or to logits."
            )
        if not self._is_settled and self._doubts == _SAMPLES_BEFORE_DOUBT:
            log.warning(
                "The model's first scores all lie between 0 and 1, and its graph does not end in "
                "a sigmoid. They are taken as logits. Set `predictor.returns` to probabilities or "
                "to logits."
            )

    def _shares(self, logits: Array) -> Array:
        """Softmax over the labels that the suite has, summed by class."""
        from scipy.special import softmax

        matched = self._labels_of(len(logits))
        summed = np.zeros((len(self._positions), *logits.shape[1:]), np.float32)
        for key, share in zip(matched.values(), softmax(logits[list(matched)], 0), strict=True):
            summed[self._positions[key]] += share
        return summed

    def _labels_of(self, outputs: int) -> Mapping[int, str]:
        classes = self._suite.classes
        if self._matched is None and self._suite.model_output == "class_scores":
            found = classifier_relabelling(outputs, classes, self._order)
            self._matched = found.matched if found else dict(enumerate(classes))
        if self._matched is None and outputs != len(classes):
            raise InputError(
                f"The model scores {outputs} classes, and the suite has {len(classes)}. "
                "Name the model's in `predictor.labels`."
            )
        matched = self._matched or dict(enumerate(classes))
        if outputs <= max(matched):
            raise InputError(
                f"The model has {outputs} outputs, and `predictor.labels` needs "
                f"{max(matched) + 1}. List one name for each output."
            )
        if self._listed not in (None, outputs):
            log.warning(f"The model has {outputs} outputs, and {self._listed} names in `labels`.")
            self._listed = None
        return matched

    def _relabelled(self, numbers: Array, size: Size) -> Array:
        """The graph has taken the argmax, so a label that the suite lacks has no runner-up."""
        matched = self._matched or dict(enumerate(self._suite.classes))
        present, places = np.unique(numbers.astype(int), return_inverse=True)
        if lacking := [number for number in present.tolist() if number not in matched]:
            raise InputError(
                f"The model gives the label {some(lacking)}, which is no class of the suite. Map "
                "it in `predictor.labels`, or export the model with its scores."
            )
        ids = np.array([int(matched[number]) for number in present.tolist()])
        return nearest(ids[places.reshape(numbers.shape)], size)


def _is_softmax(scores: Array) -> bool:
    is_possible = len(scores) > 1 and scores.min() >= 0
    return bool(is_possible and np.abs(scores.sum(0) - 1).max() < _SOFTMAX_TOLERANCE)


def _log(shares: Array) -> Array:
    return np.asarray(np.log(shares.clip(1e-30)))


def _odd(scores: Array, wanted: str) -> InputError:
    return InputError(
        f"For one sample the model gives {scores.dtype} of the shape {scores.shape}. Export it "
        f"with {wanted}, as its first output or as `out` or `logits`."
    )
