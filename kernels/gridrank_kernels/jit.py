"""Compile loops with numba, and keep the machine code between processes.

Numba's own cache does not suit a grid. It misses edits to a function called from another file,
its index can name the wrong code when unlike nodes write at once, it fails where nothing is
writable, and loading from it imports the whole compiler. Here each compiled function is one
immutable file, named by everything that made it. Every use of numba's private parts is here.
"""

import hashlib
import os
import pickle
import stat
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.extending import register_jitable

_Function = TypeVar("_Function", bound=Callable[..., Any])

# No fast-math: results must be the same bits on every machine.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_loops: list[Any] = []

# Casts for use in loops, where the result is a machine integer like any other.
int32 = cast(Callable[[Any], int], np.int32)
int64 = cast(Callable[[Any], int], np.int64)


def jit(function: _Function, **options: bool) -> _Function:
    """Compile a loop that Python calls. It checks no bounds, and releases the GIL."""
    compiled = numba.njit(**_OPTIONS, **options)(function)
    compiled._cache = _Cache(function)
    _loops.append(compiled)
    return cast(_Function, compiled)


def load_compiled() -> None:
    """Load all code that was kept for the loops imported so far. This compiles nothing."""
    for loop in _loops:
        for signature in loop._cache.signatures(loop.targetctx):
            loop.compile(signature)


def in_place(function: _Function) -> _Function:
    """As `jit`, for a loop that allocates no array, and is so spared counting references."""
    return jit(function, _nrt=False)


def helper(function: _Function) -> _Function:
    """Compile a function that only other loops call. It may not allocate arrays."""
    register = register_jitable(**_OPTIONS, _nrt=False, forceinline=True)
    return cast(_Function, register(function))


class _Cache(NullCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        name = self._file_name(signature, context)
        for folder in _folders():
            if kept := _read(folder / name):
                rtsys.initialize(context)
                return CompileResult._rebuild(context, *kept[1])
        return None

    def signatures(self, context: Any) -> list[Any]:
        found = {}
        for folder in _folders():
            with suppress(OSError):
                for path in folder.glob(f"{self._stem(context)}-*.jit"):
                    if kept := _read(path):
                        found[path.name] = kept[0]
        return list(found.values())

    def save_overload(self, signature: Any, result: Any) -> None:
        name = self._file_name(signature, result.target_context)
        code = serialize.dumps((signature, result._reduce()))
        for folder in _folders():
            temporary = folder / f"{name}.{uuid.uuid4().hex}"
            with suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                try:
                    temporary.write_bytes(hashlib.sha256(code).digest() + code)
                    temporary.replace(folder / name)
                finally:
                    temporary.unlink(missing_ok=True)
                return

    def _file_name(self, signature: Any, context: Any) -> str:
        return f"{self._stem(context)}-{_digest(str(signature))}.jit"

    def _stem(self, context: Any) -> str:
        function = self._function
        made_by = (
            _sources_digest(Path(function.__code__.co_filename).parent),
            function.__module__,
            context.codegen().magic_tuple(),
            numba.__version__,
            numba.config.BOUNDSCHECK,
            sys.implementation.cache_tag,
        )
        return f"{function.__name__}-{_digest(repr(made_by))}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _read(path: Path) -> Any:
    """A signature and its code, or None if the file is missing or damaged."""
    with suppress(OSError):
        content = path.read_bytes()
        if hashlib.sha256(content[32:]).digest() == content[:32]:
            return pickle.loads(content[32:])
    return None


@cache
def _sources_digest(folder: Path) -> str:
    sources = [Path(__file__), *sorted(folder.glob("*.py"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def _folders() -> Iterator[Path]:
    """Where compiled code may be, best first. It is written to the first that allows it."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen) / "gridrank"
    else:
        yield Path(__file__).parent / "__pycache__"
        with suppress(RuntimeError):  # a container's user may have no home
            yield Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gridrank"
    with suppress(OSError):
        private = Path(tempfile.gettempdir()) / f"gridrank-{os.getuid()}"
        private.mkdir(mode=0o700, exist_ok=True)
        # Anybody could have made this folder, and what it holds gets run.
        found = private.lstat()
        if found.st_uid == os.getuid() and stat.S_IMODE(found.st_mode) == 0o700:
            yield private
