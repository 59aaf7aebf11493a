"""Read a classifier's or a segmenter's scores as the suite's classes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gridrank.errors import InputError, log, some
from gridrank.predictors.labels import Labels
from gridrank.predictors.onnx import arrays
from gridrank.predictors.onnx.session import Array
from gridrank.predictors.outputs import Size

_SOFTMAX_TOLERANCE = 2e-3
"""How far from one a sum may be. An export may compute in 16 bits."""
_TINY = 1e-30


class ClassScores:
    """`matched` has the class id of each label. Without it, the labels are the suite's in order."""

    def __init__(
        self,
        classes: Mapping[str, str],
        matched: Mapping[int, str] | None,
        labels: Labels,
        last_operator: str,
    ) -> None:
        self._ids, self._is_named, self._operator = list(classes), bool(matched), last_operator
        self._matched = matched or dict(enumerate(classes))
        self._listed = len(labels) if isinstance(labels, list) else None
        position = {key: index for index, key in enumerate(classes)}
        self._positions = [position[key] for key in self._matched.values()]

    def classified(self, scores: Array) -> dict[str, Any]:
        if np.squeeze(scores).ndim > 1 or scores.dtype.kind != "f":
            raise _odd(scores, "scores of the shape (classes)")
        return {"probabilities": self._shares(self._logits(scores.ravel()))}

    def segmented(self, scores: Array, size: Size, probabilities: bool) -> dict[str, Any]:
        if scores.dtype.kind in "iub" and (scores.ndim == 2 or scores.shape[:-2] == (1,)):
            if probabilities:
                raise InputError("The model gives labels alone. Drop `predictor.probabilities`.")
            return {"labels": self._relabelled(scores.reshape(scores.shape[-2:]), size)}
        if scores.ndim != 3 or scores.dtype.kind != "f":
            raise _odd(scores, "scores of the shape (classes, height, width), or whole labels")
        shares = self._shares(arrays.resized(self._logits(scores), size))
        labels = np.array(list(map(int, self._ids)))[shares.argmax(0)]
        return {"labels": labels} | ({"probabilities": shares} if probabilities else {})

    def _logits(self, scores: Array) -> Array:
        """Those of the labels that the suite has, whether or not the graph has applied a softmax."""
        arrays.check_numbers(scores)
        if self._operator in ("Sigmoid", "HardSigmoid"):
            scores = _log(scores) - _log(1 - scores)
        elif len(scores) > 1 and (self._operator == "Softmax" or _sums_to_one(scores)):
            scores = _log(scores)
        if len(scores) == 1:  # it stands for the second of two classes
            scores = np.concatenate([np.zeros_like(scores), scores])
        self._check_count(len(scores))
        return scores[list(self._matched)]

    def _shares(self, logits: Array) -> Array:
        from scipy.special import softmax

        summed = np.zeros((len(self._ids), *logits.shape[1:]), np.float32)
        for position, share in zip(self._positions, softmax(logits, axis=0), strict=True):
            summed[position] += share
        return summed

    def _check_count(self, outputs: int) -> None:
        if not self._is_named and outputs != len(self._ids):
            raise InputError(
                f"The model scores {outputs} classes, and the suite has {len(self._ids)}. "
                "Name the model's in `predictor.labels`."
            )
        if outputs <= max(self._matched):
            raise InputError(
                f"The model has {outputs} outputs, and `predictor.labels` needs "
                f"{max(self._matched) + 1}. List one name for each output."
            )
        if self._listed not in (None, outputs):
            log.warning(f"The model has {outputs} outputs, and {self._listed} names in `labels`.")
            self._listed = None

    def _relabelled(self, numbers: Array, size: Size) -> Array:
        """The graph has taken the argmax, so a label that the suite lacks has no runner-up."""
        present, places = np.unique(numbers.astype(int), return_inverse=True)
        if lacking := [number for number in present.tolist() if number not in self._matched]:
            raise InputError(
                f"The model gives the label {some(lacking)}, which is no class of the suite. Map "
                "it in `predictor.labels`, or export the model with its scores."
            )
        ids = np.array([int(self._matched[number]) for number in present.tolist()])
        rows, columns = (
            ((np.arange(new) + 0.5) * old / new).astype(int)
            for old, new in zip(numbers.shape, size, strict=True)
        )
        return ids[places.reshape(numbers.shape)[np.ix_(rows, columns)]]


def _sums_to_one(scores: Array) -> bool:
    return bool(scores.min() >= 0 and np.abs(scores.sum(0) - 1).max() < _SOFTMAX_TOLERANCE)


def _log(shares: Array) -> Array:
    return np.log(shares.clip(_TINY))


def _odd(scores: Array, wanted: str) -> InputError:
    return InputError(
        f"For one sample the model gives {scores.dtype} of the shape {scores.shape}. Export it "
        f"with {wanted}, as its first output or as `out` or `logits`."
    )
