"""Copy torch tensors to a device and back, waiting for a GPU as seldom as possible."""

import copy
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

Tensor = Any

_MOST_PINNED_BYTES = 1 << 27
"""For a batch's outputs. torch keeps pinned memory for good, and beside a copy of this size one
more wait costs nothing."""


def stacked_on(device: Any, tensors: Sequence[Tensor]) -> Tensor:
    """A new tensor on the device. To a GPU it is copied while the host goes on."""
    torch, first = sys.modules["torch"], tensors[0]
    if device.type != "cuda" or not first.is_cpu or len({t.dtype for t in tensors}) > 1:
        return torch.stack(tensors).to(device)
    # torch does not hand this memory out again until the copy has ended.
    pinned = torch.empty((len(tensors), *first.shape), dtype=first.dtype, pin_memory=True)
    return torch.stack(tensors, out=pinned).to(device, non_blocking=True)


class Download:
    """Copies tensors to the host. What `start` returns must not be read before `wait`."""

    def __init__(self, copy_all: bool = False) -> None:
        """With `copy_all`, so are those that are on the host already."""
        self._copy_all = copy_all
        self._gpus: set[Any] = set()
        self._room = _MOST_PINNED_BYTES

    def start(self, tensor: Tensor) -> Tensor:
        if not getattr(tensor, "is_cuda", False) or tensor.nbytes > self._room:
            on_host = tensor.detach().cpu()
            return on_host.clone() if self._copy_all and tensor.is_cpu else on_host
        self._room -= tensor.nbytes
        self._gpus.add(tensor.device)
        return tensor.detach().to("cpu", non_blocking=True)  # torch pins the target

    def wait(self) -> None:
        while self._gpus:
            sys.modules["torch"].cuda.current_stream(self._gpus.pop()).synchronize()


def map_tensors(function: Callable[[Tensor], Any], value: Any) -> Any:
    """A copy of nested lists, tuples and mappings, with each tensor put through `function`."""
    if hasattr(value, "detach"):
        return function(value)
    if isinstance(value, Mapping):
        # Of the same class, since transformers' outputs are also read by attribute.
        mapped = copy.copy(value) if isinstance(value, dict) else {}
        for key, item in value.items():
            mapped[key] = map_tensors(function, item)
        return mapped
    if isinstance(value, list | tuple):
        items = [map_tensors(function, item) for item in value]
        return getattr(value, "_make", type(value))(items)
    return value
