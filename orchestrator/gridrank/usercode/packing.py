"""Pickle classes and functions by value, and see what they use."""

import dis
import hashlib
import inspect
import io
import pickle
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path, PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from gridrank.digests import digest_value
from gridrank.errors import InputError
from gridrank.usercode.importable import MAIN, can_import
from gridrank.usercode.ownership import is_users

_DEPTH = 6
_CLASS_TRIVIA = ("__module__", "__doc__", "__firstlineno__", "__slotnames__")


def pack(objects: Mapping[str, Any], folder: Path) -> tuple[bytes, list[str], str]:
    """The pickle, the modules that loading it imports, and a fingerprint of what can be seen.

    The fingerprint misses too much, such as the state of an object, to be part of a key.
    """
    pickler = _Pickler(folder)
    try:
        data = pickler.dumps(dict(objects))
    except Exception as error:
        culprit = _culprit(pickler.by_value, folder)
        raise InputError(
            f"{', '.join(objects)} cannot be sent to the workers, as {culprit} cannot be pickled "
            f"({error}). Create it in the predictor's __init__, or move both into a module."
        ) from error
    seen = sorted({_described(list(_uses(code))) for code in pickler.by_value})
    return data, sorted(pickler.imported), digest_value(seen)[:16]


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, folder: Path) -> None:
        self._buffer, self._folder, self._registered = io.BytesIO(), folder, ExitStack()
        self._met = {MAIN, *cloudpickle.list_registry_pickle_by_value()}
        self.by_value: list[type | FunctionType] = []
        self.imported: set[str] = set()
        super().__init__(self._buffer, pickle.HIGHEST_PROTOCOL)

    def dumps(self, value: object) -> bytes:
        with self._registered:
            self.dump(value)
        return self._buffer.getvalue()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModuleType):
            self._meet(value.__name__)
        elif isinstance(value, type | FunctionType):
            self._meet(value.__module__)
        reduced = super().reducer_override(value)
        if reduced is not NotImplemented:
            self.by_value.append(value)
        return reduced

    def _meet(self, name: str) -> None:
        """cloudpickle trusts that a module which is loaded here can be imported there."""
        if name in self._met or (module := sys.modules.get(name)) is None:
            return
        self._met.add(name)
        file = vars(module).get("__file__")
        # Compiled libraries make modules with no file, within a package that can be imported.
        ours = is_users(file, str(self._folder)) if file else "." not in name
        if ours and not can_import(name, self._folder):
            cloudpickle.register_pickle_by_value(module)
            self._registered.callback(cloudpickle.unregister_pickle_by_value, module)
        else:
            self.imported.add(name)


def _culprit(met: list[type | FunctionType], folder: Path) -> str:
    """The last to be met is the innermost."""
    for code in reversed(met):
        for name, value in _uses(code):
            try:
                if not (inspect.isroutine(value) or isinstance(value, type | property)):
                    _Pickler(folder).dumps(value)
            except Exception:
                if not name.startswith(("__", "_abc_")):
                    return f"`{name}`, which {code.__qualname__} uses,"
    return "something that it uses"


def _uses(code: type | FunctionType) -> Iterator[tuple[str, Any]]:
    if isinstance(code, type):
        yield from sorted((k, v) for k, v in vars(code).items() if k not in _CLASS_TRIVIA)
        return
    yield "__code__", (code.__qualname__, code.__code__, code.__defaults__, code.__kwdefaults__)
    for name in sorted(set(_global_names(code.__code__)) & code.__globals__.keys()):
        yield name, code.__globals__[name]
    for name, cell in zip(code.__code__.co_freevars, code.__closure__ or (), strict=True):
        with suppress(ValueError):  # it has no value yet
            yield name, cell.cell_contents


def _global_names(code: CodeType) -> Iterator[str]:
    yield from (op.argval for op in dis.get_instructions(code) if op.opname == "LOAD_GLOBAL")
    for inner in (constant for constant in code.co_consts if isinstance(constant, CodeType)):
        yield from _global_names(inner)


def _described(value: Any, depth: int = 0) -> str:
    """The same in every process for equal code and plain data. Line numbers are left out."""
    if value is None or isinstance(value, str | bytes | int | float | PurePath | np.generic):
        return repr(value)
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, CodeType):
        return _described((value.co_code, value.co_names, value.co_consts))
    if depth < _DEPTH and isinstance(value, list | tuple | dict | set | frozenset):
        items = value.items() if isinstance(value, dict) else value
        parts = [_described(item, depth + 1) for item in items]
        return f"[{','.join(sorted(parts) if isinstance(value, set | frozenset) else parts)}]"
    return type(value).__name__
