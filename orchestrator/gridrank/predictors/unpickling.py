"""Read what `torch.save` or safetensors wrote, without importing or calling anything it names."""

import argparse
import functools
import pickle
import warnings
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from gridrank.errors import InputError, import_extra, some

_SUFFIXES = (".safetensors", ".pt", ".pth", ".ckpt", ".bin")


class StandIn:
    """Takes the place of an object of any class, and only keeps what it was to be made from."""

    name = ""
    """The class or function that the file names."""
    arguments: tuple[Any, ...]
    state: Any
    entries: dict[Any, Any]
    elements: list[Any]

    def __new__(cls, /, *arguments: Any, **_: Any) -> "StandIn":
        self = super().__new__(cls)
        self.arguments, self.state, self.entries, self.elements = arguments, None, {}, []
        return self

    def __call__(self, /, *arguments: Any) -> "StandIn":
        return type(self)(*arguments)

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.entries[key] = value

    def append(self, value: Any) -> None:
        self.elements.append(value)

    @property
    def attributes(self) -> dict[Any, Any]:
        return self.state if isinstance(self.state, dict) else {}


def read_checkpoint(checkpoint: Path) -> Any:
    """Tensors and plain data as they were saved, with a `StandIn` for each other object."""
    if checkpoint.is_dir():
        files = sorted(path for path in checkpoint.iterdir() if path.suffix in _SUFFIXES)
        if len(files := [f for f in files if f.suffix == ".safetensors"] or files) != 1:
            held = some([file.name for file in files]) or "no file of weights"
            raise InputError(f"{checkpoint}: holds {held}. Name one file as the checkpoint.")
        checkpoint = files[0]
    try:
        if checkpoint.suffix == ".safetensors":
            return import_extra("safetensors.torch", "torch").load_file(checkpoint)
        return _load(checkpoint)
    except InputError:
        raise
    except MemoryError as error:
        raise InputError(
            f"{checkpoint}: needs more memory than there is. If it is a small file, it is damaged."
        ) from error
    except Exception as error:  # a damaged file can fail in any way
        raise InputError(
            f"{checkpoint}: not a state dict that torch can read ({type(error).__name__}). "
            "Check that it is whole, and was written by torch.save or safetensors."
        ) from error


def entries_of(value: Any) -> Mapping[Any, Any] | None:
    """What a mapping, a namespace, a config or a pickled module holds by name."""
    if isinstance(value, argparse.Namespace):
        return vars(value)
    if not isinstance(value, StandIn):
        return value if isinstance(value, Mapping) else None
    attributes = value.attributes
    if value.name.startswith("omegaconf."):
        return content if isinstance(content := attributes.get("_content"), dict) else None
    parts = [attributes.get(name) for name in ("_parameters", "_buffers", "_modules")]
    if all(isinstance(part, dict) for part in parts):
        return {name: item for part in parts for name, item in (part or {}).items()}
    return value.entries or attributes or None


def _load(path: Path) -> Any:
    """torch's own safe reader comes first. It also refuses TorchScript, which is code."""
    import torch

    try:
        with torch.serialization.safe_globals(_plain_data()), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Detected pickle protocol|.*TorchScript archive")
            return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        reader: Any = SimpleNamespace(
            __name__=__name__,
            Unpickler=_Unpickler,
            load=lambda file, **settings: _Unpickler(file, **settings).load(),
        )
        return torch.load(path, map_location="cpu", pickle_module=reader, weights_only=False)


def _plain_data() -> list[Any]:
    """The harmless types that scripts save beside weights, such as arguments and best scores."""
    makers = [np.float64().__reduce__()[0], np.empty(0).__reduce__()[0]]
    types = [type(np.dtype(code)) for code in "?bBhHiIlLefd"]
    return [argparse.Namespace, np.ndarray, np.dtype, *makers, *types]


class _Unpickler(pickle._Unpickler):  # the one in C lets a damaged file ask for any memory
    def find_class(self, module: str, name: str) -> Any:
        import torch

        if isinstance(dtype := vars(torch).get(name), torch.dtype) and module == "torch":
            return dtype
        dotted = f"{module}.{name}"
        if dotted == "torch.storage.UntypedStorage":  # torch reads only this from a storage's class
            return SimpleNamespace(dtype=torch.uint8)
        makers = {
            "collections.OrderedDict": OrderedDict,
            "_codecs.encode": lambda text, _: text.encode("latin1"),
            "torch._utils._rebuild_tensor": torch._utils._rebuild_tensor,
            "torch._utils._rebuild_tensor_v2": torch._utils._rebuild_tensor_v2,
            "torch._utils._rebuild_tensor_v3": torch._utils._rebuild_tensor_v3,
            "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
            "torch._utils._rebuild_parameter_with_state": lambda tensor, *_: tensor,
            "torch._tensor._rebuild_from_type_v2": lambda make, _, given, __: make(*given),
        }
        if maker := makers.get(dotted):
            return functools.partial(maker)  # a copy, since a pickle can set attributes on it
        return type("StandIn", (StandIn,), {"name": dotted})

    def load(self) -> Any:
        from_torch = self.persistent_load

        def storages_only(saved: Any) -> Any:
            """The old format also names each module's class, whose source torch would look at."""
            return from_torch(saved) if saved[0] in ("storage", b"storage") else saved[1]

        self.persistent_load = storages_only  # type: ignore[method-assign, assignment]
        return super().load()
