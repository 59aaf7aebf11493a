"""What a worker is asked to do, and what it answers."""

from pathlib import Path
from typing import Literal

import msgspec

from gridrank.config.schema import Stage
from gridrank.errors import InputError, file_problem
from gridrank.store.layout import RunLayout


class Request(msgspec.Struct):
    """A step, with as much of the plan as its supervisor needs."""

    run_folder: str
    step: int
    evaluation_key: str
    stage: Stage
    sample_count: int
    stall_seconds: float | None

    @property
    def run(self) -> RunLayout:
        return RunLayout(Path(self.run_folder))


class Outcome(msgspec.Struct, tag=True):
    """`refused` is bad input, which a retry cannot mend. `lost` lacks an earlier step's work.

    `unstarted` found its worker gone, which says nothing about the step.
    """

    kind: Literal["done", "refused", "raised", "died", "stalled", "lost", "unstarted"]
    error: str = ""
    warnings: list[str] = []

    @classmethod
    def of(cls, error: BaseException) -> "Outcome":
        if isinstance(error, InputError):
            kind: Literal["refused", "raised"] = "refused"
            text = str(error)
        else:
            kind, text = "raised", file_problem(error) if isinstance(error, OSError) else ""
            text = text or f"{type(error).__name__}: {error}".removesuffix(": ")
        return cls(kind, text.encode(errors="backslashreplace").decode())
