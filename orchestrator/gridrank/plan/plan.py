"""The plan: all that a worker needs to know, as plain data."""

from pathlib import Path
from typing import Any

import msgspec

from gridrank.config.schema import Resources, Stage
from gridrank.models.predictor import Checkpoint, PredictorSpec
from gridrank.samples.loader import Input
from gridrank.samples.transforms import Transform
from gridrank.store.schema import BoardEntry, Condition, Declaration, SuiteRecord


class SuitePlan(msgspec.Struct):
    """A suite joined to its data on disk. `entry` is its journal entry, without declarations."""

    record: SuiteRecord
    entry: BoardEntry
    conditions: list[Condition]
    ground_truth: str | None
    views: dict[str, str]
    """For each view, a digest of what a predictor is given and must return."""
    sizes: dict[str, int]
    samples: str | None = None
    """A digest of the rows and columns that its bundles have."""
    classes: str = ""
    """A digest of the task and its class names, by which built-in predictors map their own."""
    truth_file: str | None = None
    """The digest of the ground truth's bytes, if it is one file."""
    inputs: dict[int, Input] = {}
    transforms: dict[str, Transform] = {}
    resources: dict[Stage, Resources] = {}
    shown: dict[str, Any] = {}


class PredictionFile(msgspec.Struct, frozen=True):
    """Existing predictions, for all of a view or for one condition's samples."""

    path: str
    digest: str
    condition: str | None = None


class Setup(msgspec.Struct, frozen=True):
    """How a grid runs its checkpoints. Only `predictor` may change a result."""

    predictor: PredictorSpec
    batch_size: int
    device: str
    shard_size: int | None
    shown: dict[str, Any]


class Cell(msgspec.Struct, omit_defaults=True):
    """One model on one suite. `suite` and `setup` are positions in the plan's lists."""

    suite: int
    declaration: Declaration
    setup: int | None = None
    checkpoint: Checkpoint | None = None
    files: dict[str, list[PredictionFile]] = {}
    missing: list[str] = []
    """Conditions for which there are no predictions."""
    borrowed: bool = False
    """Whether it is another grid's row, here only to be scored like the rest."""

    @property
    def key(self) -> str:
        return self.declaration.evaluation


class Step(msgspec.Struct, frozen=True, array_like=True):
    """A shard to predict, or a cell to score. Cells that share their predictions share the step."""

    stage: Stage
    cells: list[int]
    samples: int
    view: str | None = None
    start: int = 0


class Plan(msgspec.Struct):
    store: str
    suites: list[SuitePlan]
    setups: list[Setup]
    cells: list[Cell]
    steps: list[Step]
    retries: int
    stop_after: int

    def resources(self, step: Step) -> Resources:
        return self.suites[self.cells[step.cells[0]].suite].resources[step.stage]

    def pending(self) -> list[Cell]:
        """The cells that some step works on."""
        return [self.cells[i] for i in sorted({i for step in self.steps for i in step.cells})]

    @staticmethod
    def read(path: Path) -> "Plan":
        return msgspec.json.decode(path.read_bytes(), type=Plan)
