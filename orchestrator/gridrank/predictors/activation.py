"""Find out whether a module returns logits or probabilities, from the operations that it ends in.

A sample's values cannot tell, since a logit may well lie between 0 and 1. So one call is watched,
and each tensor gets the range that its operation allows for any input.
"""

import math
import sys
import weakref
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any, Literal

import numpy as np

from gridrank.transfers import Tensor

Returns = Literal["logits", "probabilities", "log_probabilities"]
Range = tuple[float, float]

ROUNDING = 1e-3
"""How far beyond 1 a probability may get, as in a weighted mean in 16 bits."""
ANY, _UNIT = (-math.inf, math.inf), (0.0, 1.0)
FIXED: dict[str, Range] = {
    **dict.fromkeys(["sigmoid", "special_expit", "hardsigmoid", "softmax"], _UNIT),
    **dict.fromkeys(["log_sigmoid", "log_softmax"], (-math.inf, 0.0)),
    "tanh": (-1.0, 1.0),
}
_LAYERS = {"linear", "conv1d", "conv2d", "conv3d", "conv_transpose2d", "matmul", "batch_norm"}
_KEEPING_RANGE = {
    *("view", "view_as", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze", "permute"),
    *("transpose", "t", "T", "movedim", "flip", "getitem", "narrow", "select", "expand", "repeat"),
    *("contiguous", "clone", "detach", "to", "type", "type_as", "float", "half", "double", "cpu"),
    *("mean", "amax", "interpolate", "dropout", "dropout2d", "pixel_shuffle"),
    *("avg_pool2d", "max_pool2d", "adaptive_avg_pool2d", "adaptive_max_pool2d"),
}
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "rsub": lambda a, b: b - a,
    "mul": np.multiply,
    "neg": np.negative,
    "exp": np.exp,
    "log": np.log,
    "div": lambda a, b: a / _without_zero(b),
    "rdiv": lambda a, b: b / _without_zero(a),
    "reciprocal": lambda a: 1 / _without_zero(a),
}


def what_it_returns(call: Callable[[], Tensor]) -> Returns | None:
    """None if the operations do not settle it, as in TorchScript."""
    import torch

    ranges = _Ranges(torch)

    class Watching(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
            result = func(*args, **(kwargs or {}))
            ranges.note(getattr(func, "__name__", ""), args, kwargs or {}, result)
            return result

    may_be_compiled = "torch._dynamo" in sys.modules
    with torch.compiler.set_stance("force_eager") if may_be_compiled else nullcontext(), Watching():
        scores = call()
    return returns_within(ranges.of(scores))


def returns_within(found: Range | None) -> Returns | None:
    if found is None:
        return None
    if _is_share(found):
        return "probabilities"
    if found == FIXED["log_softmax"]:
        return "log_probabilities"
    return "logits" if found == ANY else None


def after_layer(given: Range | None) -> Range | None:
    """After a softmax or a sigmoid, a layer may only add up classes or blur."""
    return None if given and _is_share(given) else ANY


def clamped(given: Range | None, low: Range | None, high: Range | None) -> Range | None:
    found = np.clip(given or ANY, (low or ANY)[0], (high or ANY)[1])
    return (float(found[0]), float(found[1])) if given or (low and high) else None


def _is_share(found: Range) -> bool:
    return found[0] >= 0 and found[1] <= 1 + ROUNDING


class _Ranges:
    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self._known: dict[int, tuple[weakref.ref[Tensor], Range]] = {}

    def of(self, value: Any) -> Range | None:
        if isinstance(value, int | float):
            return value, value
        alive, found = self._known.get(id(value), (None, None))
        return found if alive and alive() is value else None

    def note(self, name: str, args: Any, kwargs: Mapping[str, Any], result: Any) -> None:
        is_in_place = name == "__setitem__" or name.rstrip("_") == name[:-1] or "out" in kwargs
        found = self._after(name.strip("_"), args, kwargs) if args else None
        changed = args[0] if result is None and args else result
        if is_in_place and self._torch.is_tensor(changed):
            self._forget_views_of(changed)
        if self._torch.is_tensor(result):
            self._known.pop(id(result), None)
            if found and result.layout == self._torch.strided:
                self._known[id(result)] = weakref.ref(result), found

    def _forget_views_of(self, changed: Tensor) -> None:
        memory = changed.layout == self._torch.strided and changed.untyped_storage().data_ptr()
        for key, (alive, _) in list(self._known.items()):
            if (tensor := alive()) is None or tensor.untyped_storage().data_ptr() == memory:
                del self._known[key]

    def _after(self, name: str, args: Any, kwargs: Mapping[str, Any]) -> Range | None:
        first = self.of(args[0])
        if name in _KEEPING_RANGE:
            return first
        if name in _LAYERS:
            return after_layer(first)
        if name in ("cat", "concat", "stack"):
            parts = list(filter(None, map(self.of, args[0])))
            return parts[0] if len(parts) == len(args[0]) and len(set(parts)) == 1 else None
        if name in ("clamp", "clip"):
            limits = [*args[1:], None, None]
            low, high = (self.of(kwargs.get(k, limits[i])) for i, k in enumerate(["min", "max"]))
            return clamped(first, low, high)
        if name in _ARITHMETIC and not kwargs and len(args) <= 2:
            return computed(name, list(map(self.of, args)))
        return FIXED.get(name)


def computed(operation: str, operands: list[Range | None]) -> Range | None:
    """Each operation is monotonic in each operand, so its extremes are at theirs."""
    if None in operands:
        return None
    with np.errstate(all="ignore"):
        corners = _ARITHMETIC[operation](*np.meshgrid(*np.array(operands, dtype=np.float64)))
    if (corners == -math.inf).any() and (corners == math.inf).any():
        return ANY
    return None if np.isnan(corners).any() else (float(corners.min()), float(corners.max()))


def _without_zero(divisors: Any) -> Any:
    return divisors if divisors.min() > 0 or divisors.max() < 0 else divisors * math.nan
