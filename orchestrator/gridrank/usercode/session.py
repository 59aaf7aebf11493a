"""Predictors from the caller's script or notebook, which workers get by value.

Each is named as an attribute of `__main__`, and a worker puts it there, so that a `_target_` is
looked up in the same way wherever its code came from.
"""

import functools
import inspect
import os
import pickle
import re
import sys
import uuid
from collections.abc import Collection, Sequence
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import msgspec

from gridrank.errors import InputError, log, some, suggest
from gridrank.usercode.finder import TARGET
from gridrank.usercode.importable import MAIN, attribute, is_importable, place_of

FINGERPRINT = "code_fingerprint"
"""Its key in a bundle's provenance."""
_BUILT_IN = "gridrank.predictors"
_PREFIX = f"{MAIN}."


def is_by_value(target: str) -> bool:
    return target.startswith(_PREFIX)


class Packed(msgspec.Struct, frozen=True):
    """Classes and functions as they were when a call of `gridrank.run` began."""

    targets: list[str]
    data: bytes
    imports: list[str]
    import_path: list[str]
    fingerprint: str
    call: str
    """Different for each call."""

    def install(self) -> None:
        """Only for a process of our own, as its `__main__` is set aside."""
        main = sys.modules[MAIN] = ModuleType(MAIN)
        for target, code in sorted(_unpacked(self.data).items()):
            holder: Any = main
            *outer, last = target.split(".")[1:]
            for part in outer:
                if not hasattr(holder, part):
                    setattr(holder, part, SimpleNamespace())
                holder = getattr(holder, part)
            setattr(holder, last, code)

    def warn_once(self, message: str) -> None:
        """One call may plan several times."""
        _warn(self.call, message)


@functools.cache
def _unpacked(data: bytes) -> dict[str, Any]:
    return dict(pickle.loads(data))


@functools.lru_cache(64)
def _warn(_call: str, message: str) -> None:
    log.warning(message)


class Session:
    """The classes and functions that one grid was given as objects, or names in `__main__`."""

    def __init__(self, folder: Path) -> None:
        self.executor = "local"
        self._folder, self._call = folder, uuid.uuid4().hex
        self._given: dict[str, Any] = {}
        self._packed: dict[tuple[str, ...], Packed] = {}

    def name_of(self, code: Any, key: str) -> str:
        """The `_target_` that stands for a class or a function. `key` is its place in the grid."""
        of_object = inspect.ismethod(code) and not inspect.isclass(code.__self__)
        if of_object or not (callable(code) and hasattr(code, "__qualname__")):
            raise InputError(
                f"{key} is {some([code])}. Give a class or a function, with its settings beside "
                f"{TARGET}: each worker builds it for each checkpoint."
            )
        module, name = place_of(code)
        if is_importable(code, self._folder):
            return f"{_BUILT_IN if module.startswith(f'{_BUILT_IN}.') else module}.{name}"
        words = re.findall(r"\w+", f"{module}.{name}".replace("<locals>", ""))
        target = _PREFIX + ".".join(words[module == MAIN :])
        if self._given.setdefault(target, code) != code:
            raise self._namesakes(target)
        return target

    def imported_name(self, target: str) -> str:
        """The real name of what the script has only imported. Any other target stays as it is."""
        code = self._in_main(target) if is_by_value(target) and target not in self._given else None
        if (inspect.isclass(code) or inspect.isfunction(code)) and is_importable(
            code, self._folder
        ):
            return self.name_of(code, TARGET)
        return target

    def refuse_namesakes(self, written: Collection[str]) -> None:
        """`written` are the targets that the grid gave as text."""
        for target in self._given.keys() & set(written):
            if self._in_main(target) not in (None, self._given[target]):
                raise self._namesakes(target)

    def pack(self, targets: Sequence[str]) -> Packed:
        """Each is packed once, so that all of a call's suites get the same."""
        key = tuple(sorted(set(targets)))
        if key not in self._packed:
            objects = {target: self._find(target) for target in key}
            if self.executor != "local":
                raise InputError(
                    f"{key[0]} is defined in this script or notebook, so it runs only with "
                    f"executor=local. For {self.executor}, move it into a module, such as "
                    f"my_project.py in {self._folder}, and import it from there."
                )
            from gridrank.usercode.packing import pack  # only the caller's process needs this

            data, imports, fingerprint = pack(objects, self._folder)
            path = [os.path.abspath(entry) for entry in sys.path]
            self._packed[key] = Packed(list(key), data, imports, path, fingerprint, self._call)
        return self._packed[key]

    def _find(self, target: str) -> Any:
        if callable(found := self._given.get(target) or self._in_main(target)):
            return found
        main = sys.modules[MAIN]
        if getattr(getattr(main, "main", None), "__module__", "") == "gridrank.cli":
            advice = "From the command line, name it in a module, as in my_project.Detector."
        else:
            classes = [name for name, value in vars(main).items() if inspect.isclass(value)]
            advice = suggest(target.removeprefix(_PREFIX), classes)
        raise InputError(f"{TARGET} is {target!r}, which the calling script lacks. {advice}")

    @staticmethod
    def _in_main(target: str) -> Any:
        return attribute(MAIN, target.removeprefix(_PREFIX))

    @staticmethod
    def _namesakes(target: str) -> InputError:
        return InputError(
            f"Two different predictors are both named {target}, and their rows could not be told "
            "apart. Give each a name of its own, or use one with different settings."
        )
