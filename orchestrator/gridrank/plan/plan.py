"""The plan: suites, cells and steps, which are all that a worker needs to know."""

from collections.abc import Iterator
from typing import Any, ClassVar, Generic, TypeVar

import msgspec

from gridrank.config.schema import ExecutorConfig, Resources, Stage
from gridrank.models.checkpoints import Checkpoint, LocalCheckpoint
from gridrank.models.predictor import PredictorSpec
from gridrank.plan.places import Place
from gridrank.samples.files import PackedFiles, SampleFile
from gridrank.samples.views import View
from gridrank.store.schema import (
    BoardEntry,
    Condition,
    Listing,
    Model,
    RankBy,
    Scoring,
    SuiteRecord,
)
from gridrank_kernels import Indices

Rows = range | Indices
"""Positions in a bundle, in order."""


class _Linked(msgspec.Struct, eq=False):
    """A part of the plan is equal only to itself, so that it can be in a set or a key of a dict."""


class ViewPlan(msgspec.Struct, frozen=True):
    view: View
    key: str
    core_key: str
    sample_count: int


class _SuiteBase(_Linked, kw_only=True):
    """A suite joined to its data on disk."""

    record: SuiteRecord
    entry: BoardEntry
    """Its entry for the journal, without listings."""
    views: dict[str, ViewPlan]
    files: dict[int, SampleFile]
    """By the sample's position. There are none unless a checkpoint runs on the suite."""
    resources: dict[Stage, Resources]
    shown: dict[str, Any]
    """Its config without secrets, for provenance."""
    classes_key: str = ""
    rows_key: str | None = None
    axis_columns: dict[str, str] = {}
    """The digest of each column of the ground truth that serves as an axis."""
    copies: dict[str, PackedFiles] = {}
    """The files of each view that has its own, as a folder of ImageNet-C does."""

    def files_of(self, view: str) -> dict[int, SampleFile]:
        return self.copies[view].unpacked() if view in self.copies else self.files

    def all_files(self) -> Iterator[SampleFile]:
        yield from self.files.values()
        for packed in self.copies.values():
            yield from packed.unpacked().values()


class ScoredSuite(_SuiteBase):
    """A suite that gridrank scores."""

    ground_truth: str
    ground_truth_digest: str | None
    """Of its bytes, if it is one file."""

    @property
    def scoring(self) -> Scoring:
        assert self.record.scoring is not None
        return self.record.scoring


class EvaluatorSuite(_SuiteBase):
    """A suite that the user's own evaluator scores, as a command that returns scores."""

    conditions: list[Condition]


SuitePlan = ScoredSuite | EvaluatorSuite


class Setup(_Linked):
    """How a grid runs its checkpoints. Only `predictor` may change a result."""

    predictor: PredictorSpec
    batch_size: int
    device: str
    shard_size: int | None
    shown: dict[str, Any]
    """The predictor's config without secrets."""
    settings: dict[str, Any]
    """The part of `shown` that tells one row from another."""

    @property
    def needs_whole_views(self) -> bool:
        """A command is given all samples at once, and may depend on that, unless it is sharded."""
        return self.predictor.is_command and not self.shard_size


class PredictionFile(msgspec.Struct, frozen=True):
    """Existing predictions, for all of a view or for one condition's samples."""

    path: str
    digest: str
    condition: str | None = None
    reading_key: str | None = None
    column: str | None = None
    """If the file is a table with a column for each model."""


class _CellBase(_Linked):
    """One model on one suite."""

    listing: Listing

    @property
    def key(self) -> str:
        return self.listing.evaluation_key

    @property
    def model(self) -> Model:
        return self.listing.model


class _RunCell(_CellBase):
    setup: Setup
    checkpoint: Checkpoint

    @property
    def place(self) -> Place:
        return place_of(self.setup, self.checkpoint)


def place_of(setup: Setup, checkpoint: Checkpoint) -> Place:
    is_local = isinstance(checkpoint, LocalCheckpoint)
    return Place(setup.predictor.folder, checkpoint.path if is_local else None)


class Overlap(_Linked):
    """The samples that two views give a model alike, as rows of each view's bundle."""

    ours: Indices
    theirs: Indices


class Lender(msgspec.Struct, frozen=True):
    """Another bundle of the same model, finished or not, whose rows need no predicting again."""

    key: str
    overlap: Overlap


class CheckpointCell(_RunCell):
    """A checkpoint that is predicted, and then scored."""

    suite: ScoredSuite
    lenders: dict[str, list[Lender]] = {}
    """By view."""


class EvaluatorCell(_RunCell):
    """A checkpoint whose scores come from the user's own evaluator."""

    suite: EvaluatorSuite


class FileCell(_CellBase):
    """Predictions that the user already has."""

    suite: ScoredSuite
    files: dict[str, list[PredictionFile]]
    """By view."""
    missing_conditions: list[str]


class RescoredCell(_CellBase):
    """Another grid's row, whose stored bundles are scored again to rank with this grid's."""

    suite: ScoredSuite


ScoredCell = CheckpointCell | FileCell | RescoredCell
Cell = ScoredCell | EvaluatorCell
_Kind = TypeVar("_Kind", bound=Cell)


class Round(_Linked):
    """The part of a suite on which a race compares its cells next."""

    number: int
    samples: Indices
    """Their positions among the task's ids, in order."""
    views: list[str]


class Race(msgspec.Struct):
    """Cells of one suite, of which only the best `keep` need to finish."""

    cells: list[ScoredCell]
    rounds: list[Round]
    keep: int
    risk: float
    margin: float
    by: RankBy
    key: str
    """The same for every plan that has this race."""
    sample_count: int
    """Of the suite's counted conditions."""
    exempt: list[ScoredCell]
    """Those of its cells that finish however they do."""


class _StepBase(_Linked, Generic[_Kind]):
    """What a worker does in one go. It has several cells only if they share their predictions."""

    stage: ClassVar[Stage] = "predict"
    cells: list[_Kind]
    sample_count: int

    @property
    def cell(self) -> _Kind:
        return self.cells[0]

    @property
    def suite(self) -> SuitePlan:
        return self.cell.suite

    @property
    def samples_to_predict(self) -> int:
        return self.sample_count if self.stage == "predict" else 0

    @property
    def load(self) -> tuple[int | None, str]:
        """Its tile and its model. Steps with the same can run on one load of that model."""
        return None, self.cell.model.key

    @property
    def resources(self) -> Resources:
        return self.suite.resources[self.stage]


class PredictStep(_StepBase[CheckpointCell]):
    """Predict a shard: some rows of the first cell's bundle for a view."""

    view_name: str
    rows: Rows
    tile: int | None = None
    """The steps of one tile give the same samples to several models."""

    @property
    def load(self) -> tuple[int | None, str]:
        return self.tile, self.cell.model.key

    @property
    def view(self) -> View:
        return self.suite.views[self.view_name].view


class EvaluatorStep(_StepBase[EvaluatorCell]):
    """Run the user's own evaluator on a whole suite."""


class ScoreStep(_StepBase[ScoredCell]):
    """Score a cell, or with a `round`, only that round of it."""

    stage: ClassVar[Stage] = "score"
    round: Round | None = None


Step = PredictStep | EvaluatorStep | ScoreStep


class Plan(msgspec.Struct):
    store: str
    executor: ExecutorConfig
    boards: dict[str, BoardEntry] = {}
    """By `slug@version`, each board's entry for the journal, without the cells' listings."""
    suites: list[SuitePlan] = []
    setups: list[Setup] = []
    cells: list[Cell] = []
    steps: list[Step] = []
    waiting: list[Cell] = []
    """The cells that join `cells` only if `select` chooses their model."""
    races: list[Race] = []
    rounds: dict[Cell, Round] = {}
    """For the cells that are racing, the round to which the steps take them."""
    failed: set[str] = set()
    """The evaluation keys that have failed in an earlier run of this plan."""
    tried: set[tuple[str, int | None]] = set()
    """The evaluation keys that its runs have worked on, each with the number of its round."""
    follows: list[str] = []
    """The last jobs of the other runs that it has to wait for, as they hold some of its cells."""

    def pending(self) -> list[Cell]:
        """The cells that some step works on."""
        wanted = {cell for step in self.steps for cell in step.cells}
        return [cell for cell in self.cells if cell in wanted]

    def race_keys(self) -> dict[str, str]:
        """The key of each racing cell's race, by its evaluation key."""
        return {cell.key: race.key for race in self.races for cell in race.cells}
