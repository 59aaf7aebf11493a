"""A plan on disk, of which a worker reads only its own steps and what they refer to.

The file is a row of pickles, since JSON would change settings such as `{0: 1}` and `.inf`. Each
suite, setup, cell and array is pickled once, and the others refer to it by its place in the file.
"""

import io
import os
import pickle
import struct
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from gridrank import atomic
from gridrank.config.schema import ExecutorConfig
from gridrank.errors import InputError
from gridrank.plan.plan import Cell, Overlap, Plan, Round, Setup, Step, SuitePlan

_SHARED = SuitePlan | Setup | Cell | Round | Overlap
_STEPS_TOGETHER = 128
_MARK = b"gridrank plan 2\n"
_ENDING = struct.Struct(f"<QQ{len(_MARK)}s")

_Span = tuple[int, int]
"""Where a pickle starts, and its length."""


class _Contents(NamedTuple):
    store: str
    executor: ExecutorConfig
    suites: list[_Span]
    step_groups: list[_Span]
    rest: _Span


def write_plan(path: Path, plan: Plan) -> None:
    writer, starts = _Writer(), range(0, len(plan.steps), _STEPS_TOGETHER)
    suites = list(map(writer.once, plan.suites))
    groups = [writer.add(plan.steps[start : start + _STEPS_TOGETHER]) for start in starts]
    rest = writer.add(replace(plan, steps=[]))
    contents = writer.add(_Contents(plan.store, plan.executor, suites, groups, rest))
    writer.stream.write(_ENDING.pack(*contents, _MARK))
    atomic.write_private(path, writer.stream.getvalue())


class PlanFile:
    def __init__(self, path: Path) -> None:
        # Kept open, so that a step can finish even if its run is ended meanwhile.
        self._descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)
        self._read: dict[_Span, Any] = {}
        size = os.fstat(self._descriptor).st_size
        ending = os.pread(self._descriptor, _ENDING.size, max(0, size - _ENDING.size))
        if not ending.endswith(_MARK):
            raise InputError(f"{path}: planned by another version of gridrank. Run the grid again.")
        start, length, _ = _ENDING.unpack(ending)
        self._contents: _Contents = self.at(start, length)
        self.store, self.executor = self._contents.store, self._contents.executor

    def step(self, number: int) -> Step:
        group, position = divmod(number, _STEPS_TOGETHER)
        step: Step = self.at(*self._contents.step_groups[group])[position]
        return step

    def suite_number(self, suite: SuitePlan) -> int:
        return [self._read.get(span) for span in self._contents.suites].index(suite)

    def part(self, step_numbers: Iterable[int]) -> Plan:
        """A plan with only these steps, and their cells."""
        steps = list(map(self.step, step_numbers))
        cells: list[Cell] = list(dict.fromkeys(cell for step in steps for cell in step.cells))
        return Plan(self.store, self.executor, cells=cells, steps=steps)

    def without_steps(self) -> Plan:
        plan: Plan = self.at(*self._contents.rest)
        return plan

    def at(self, start: int, length: int) -> Any:
        if (start, length) not in self._read:
            data = os.pread(self._descriptor, length, start)
            self._read[start, length] = _Unpickler(data, self).load()
        return self._read[start, length]


def _link(start: int, length: int) -> None:
    """Stands in a pickle for `PlanFile.at`."""


class _Writer:
    def __init__(self) -> None:
        self.stream = io.BytesIO()
        self._spans: dict[object, _Span] = {}

    def once(self, shared: Any) -> _Span:
        """Many models lack the same rows, so an array is known by its content."""
        is_array = isinstance(shared, np.ndarray)
        name = (shared.dtype, shared.shape, shared.tobytes()) if is_array else shared
        if name not in self._spans:
            self._spans[name] = self.add(shared)
        return self._spans[name]

    def add(self, value: object) -> _Span:
        _Pickler(data := io.BytesIO(), self, value).dump(value)
        return self.stream.tell(), self.stream.write(data.getbuffer())


class _Pickler(pickle.Pickler):
    def __init__(self, stream: io.BytesIO, writer: _Writer, root: object) -> None:
        super().__init__(stream, pickle.HIGHEST_PROTOCOL)
        self._writer, self._root = writer, root

    def reducer_override(self, value: object) -> Any:
        if value is not self._root and isinstance(value, _SHARED | np.ndarray):
            return _link, self._writer.once(value)
        return NotImplemented


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, file: PlanFile) -> None:
        super().__init__(io.BytesIO(data))
        self._file = file

    def find_class(self, module: str, name: str) -> Any:
        is_link = (module, name) == (__name__, _link.__name__)
        return self._file.at if is_link else super().find_class(module, name)
