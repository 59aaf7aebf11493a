"""The records of store format 1. A field may be added with a default; none may change."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

import msgspec
import numpy as np
from msgspec import field

from gridrank.digests import digest_value
from gridrank.samples.views import CLEAN
from gridrank.statistics.spread import Spread
from gridrank.store.patterns import Order
from gridrank.suites.format import Suite
from gridrank.suites.scores import Evidence, MetricValues, Scores
from gridrank.suites.verdict import Verdict
from gridrank.suites.visin import VisinScores, from_visin, to_visin
from gridrank_kernels import Indices

Tags = dict[str, str]
RECIPE = "recipe"
"""The tag that holds the name of a model's entry in the grid."""
LABEL = "model"
"""A study may name this as if it were a tag, to mean a model's label."""
RankBy = Literal["overall", "worst"]


class Record(msgspec.Struct, frozen=True, omit_defaults=True):
    pass


class Condition(Record, frozen=True):
    """`samples` are positions among the task's ids. Its score is the mean over `views`."""

    name: str
    samples: list[int]
    sample_count: int
    views: list[str] = field(default_factory=lambda: [CLEAN])


def samples_of(conditions: Iterable[Condition]) -> Indices:
    """The samples that are in any of these conditions, in order."""
    samples = [np.array(condition.samples, dtype=np.int64) for condition in conditions]
    return np.flatnonzero(np.bincount(np.concatenate([np.empty(0, np.int64), *samples])))


class Scoring(Record, frozen=True):
    """All that decides a score, beside the bundle and the suite. It is in the suite key."""

    task: str
    options: dict[str, Any]
    kernel_version: int
    labels_digest: str = field(name="labels")
    conditions: list[Condition]
    evidence: Evidence
    resamples: int
    resampling_scheme: int
    slices: dict[str, dict[str, list[int]]] = {}
    groups: list[str] | None = None
    class_names: list[str] = []

    def views(self) -> dict[str, list[Condition]]:
        """Each view's name, with the conditions that are scored on it."""
        views: dict[str, list[Condition]] = {}
        for condition in self.conditions:
            for view in condition.views:
                views.setdefault(view, []).append(condition)
        return views


class SuiteRecord(Record, frozen=True):
    """A suite and how we score it. `scoring` is None if an outside evaluator does."""

    suite: Suite
    scoring: Scoring | None = None


class Finding(Record, frozen=True):
    """One place where a pattern found a model, and the tags that it has there."""

    origin: str
    tags: Tags
    pattern: str | None = None


class Model(Record, frozen=True):
    """A leaderboard row. Only `key` identifies it."""

    key: str
    names: list[str]
    """Possible labels, shortest first. The board shows the first that is unique."""
    origins: list[str] = field(name="claims")
    """The paths where it was found. It leaves the board once they all hold something else."""
    checkpoint_key: str | None = None
    settings: dict[str, Any] = {}
    tags: Tags = {}
    twins: list[Finding] = []
    """Where the same bytes were found with other tags. The row stands for those too."""
    short_names: list[str] = []
    """Names that start from the bare file name. Commands accept them, and no board shows them."""
    pattern: str | None = None
    """What found it, with its key in the grid and the grid's folder."""
    path: str | None = None
    """Relative to its grid."""

    @property
    def label(self) -> str:
        return self.names[0]

    @property
    def findings(self) -> list[Finding]:
        return [Finding(next(iter(self.origins), ""), self.tags, self.pattern), *self.twins]

    @property
    def twin_tags(self) -> list[Tags]:
        return [twin.tags for twin in self.twins]

    def as_found_now(self, content_by_origin: Mapping[str, str]) -> "Model":
        """Without the tags of a place that holds something else by now."""
        held = (f for f in self.findings if content_by_origin.get(f.origin) in (None, self.content))
        first, *twins = list(held) or self.findings
        return msgspec.structs.replace(self, tags=first.tags, pattern=first.pattern, twins=twins)

    @property
    def content(self) -> str:
        """The key of what its origins held: a checkpoint, or else the model's own files."""
        return self.checkpoint_key or self.key

    def origins_left(self, content_by_origin: Mapping[str, str]) -> list[str]:
        """Those of its origins where no other model has replaced it."""
        return [name for name in self.origins if content_by_origin.get(name) == self.content]


DependencyKind = Literal["code", "file", "sample", "opened", "checkpoint", "column", "library"]
"""`sample` is a file that is named for a sample, and `opened` is a sample's own file."""
# In place of a digest: a file was not there, changed while in use, or is the predictor's output.
ABSENT, UNSTEADY, WRITTEN = "", "unsteady", "written"


class Dependency(msgspec.Struct, frozen=True, array_like=True, order=True):
    """Something that a predictor read. `plan.places` says how files are named."""

    kind: DependencyKind
    name: str
    digest: str
    absolute: str = ""
    """The whole path, for a file outside the grid's folder."""


class Basis(Record, frozen=True):
    """What some predictions were made from. They hold for as long as none of it changes."""

    keys: list[str]
    """What `plan.keys.prediction_keys` gave when they were planned."""
    inline: list[Dependency] = []
    lists: list[str] = []
    """The digests of further dependencies, which are stored as lists of one kind each."""


class Cost(Record, frozen=True):
    """What making some predictions took. It is in no key, and in no leaderboard document."""

    device: str
    """The name of the GPU, or else the device as the predictor was given it."""
    gpus: float
    checkpoint_bytes: int
    samples: int
    seconds: float
    """Spent on reading and predicting those samples."""
    first_samples: int = 0
    first_seconds: float = 0.0
    """The part of these that was a newly loaded model's first batch, which warms the device up."""
    loads: int = 0
    load_seconds: float = 0.0
    """Spent on loading the model, that many times."""
    shared_samples: int = 0
    """How many of the steady samples had been prepared for an earlier model."""
    input_seconds: float = 0.0
    """The part of the steady seconds in which the model waited for the others."""

    @property
    def steady_samples(self) -> int:
        return self.samples - self.first_samples

    @property
    def steady_seconds(self) -> float:
        return self.seconds - self.first_seconds


class StoredBundle(Record, frozen=True):
    """The bundle that is stored under a prediction key."""

    sha256: str
    size: int
    provenance: dict[str, Any] = {}
    basis: Basis | None = None
    costs: list[Cost] = []
    """One for each device that worked on it."""
    borrowed_rows: int = 0
    """How many of its rows were taken from other predictions, and so are in no cost."""


class _Findings(Record, frozen=True, kw_only=True):
    """What an evaluation holds beside its scores."""

    verdict: Verdict
    bundles: dict[str, StoredBundle] = {}
    """By view. There are none if the scores came from an outside evaluator."""
    severities: dict[str, dict[str, MetricValues]] = {}
    """By condition, then severity."""
    slices: dict[str, dict[str, MetricValues]] = {}
    """By axis, then value."""
    class_measure: str | None = None
    by_class: dict[str, list[float | None]] = {}
    """For each condition and `overall`, in the order of `Scoring.class_names`."""
    spread: Spread | None = None
    warnings: list[str] = []
    provenance: dict[str, Any] = {}


class Evaluation(_Findings, frozen=True):
    """The result of a cell. `sent` keeps an outside evaluator's scores word for word."""

    scores: Scores
    sent: VisinScores | None = None

    @classmethod
    def of_sent(cls, sent: VisinScores, **findings: Any) -> "Evaluation":
        return cls(from_visin(sent), sent, **findings)

    def stored(self) -> "StoredEvaluation":
        return StoredEvaluation(self.sent or to_visin(self.scores), **_findings(self))


class StoredEvaluation(_Findings, frozen=True):
    """An evaluation as its file has it, with the scores in Visin's shape."""

    scores: VisinScores = field(name="attempt")

    def opened(self) -> Evaluation:
        sent = None if self.bundles else self.scores
        return Evaluation(from_visin(self.scores), sent, **_findings(self))


class ScoredBundles(Record, frozen=True):
    """The part of an evaluation's file that names its bundles, which is quick to read."""

    bundles: dict[str, StoredBundle] = {}


def _findings(evaluation: _Findings) -> dict[str, Any]:
    return {name: getattr(evaluation, name) for name in _Findings.__struct_fields__}


class ListedPredictor(Record, frozen=True):
    """The predictor for which a listing's predictions were last found to be current."""

    folder: str
    """The grid's, relative to the store."""
    code_digest: str
    revision_key: str
    evaluator_key: str | None = None
    """An evaluator's prediction key, which has a basis and no bundle."""


class Listing(Record, frozen=True):
    """Puts a model on a suite's board, with the key of an evaluation that may not exist yet."""

    model: Model
    suite_key: str
    evaluation_key: str = field(name="evaluation")
    prediction_keys: dict[str, str] = field(default_factory=dict, name="predictions")
    """By view."""
    images_key: str | None = field(default=None, name="images")
    rows_key: str | None = field(default=None, name="samples")
    supersedes: bool = False
    """Whether it takes the model's last ranked evaluation off the board."""
    predictor: ListedPredictor | None = None

    @property
    def predicted_under(self) -> dict[str, str]:
        """By view, the keys that have a basis."""
        evaluator_key = self.predictor and self.predictor.evaluator_key
        return {CLEAN: evaluator_key} if evaluator_key else self.prediction_keys

    @property
    def predictions_id(self) -> str:
        """The same for all listings of these predictions, however they are scored."""
        return digest_value(self.prediction_keys) if self.prediction_keys else self.evaluation_key


class Select(Record, frozen=True):
    """Of the models that differ only in the tags `over`, the best on `suite` stands for all."""

    suite: str
    over: list[str]
    by: RankBy = "overall"
    runs: list[Tags] = []
    """The runs from which a grid has asked for a model on this board."""

    def competes(self, tags: Tags) -> bool:
        return any(name in tags for name in self.over)


class Study(Record, frozen=True):
    """How a board's rows are chosen, grouped and measured. It is in no key."""

    select: Select | None = None
    replicates: list[str] = []
    reference: str | None = None
    """The model or group against which mCE is measured."""
    patterns: Order = []
    """What a later one has found may displace a model of the same recipe."""

    @property
    def has_rules(self) -> bool:
        return bool(self.select or self.replicates or self.reference)

    @property
    def turns(self) -> dict[str | None, int]:
        """For each pattern, the place of the last grid that had it, counted from 1."""
        return {text: turn for turn, texts in enumerate(self.patterns, 1) for text in texts}

    def names_many_seeds(self, pattern: str) -> bool:
        return any(f"{{{name}}}" in pattern for name in self.replicates)

    @property
    def over(self) -> list[str]:
        return self.select.over if self.select else []

    @property
    def varied(self) -> list[str]:
        return [*self.over, *self.replicates]

    def tag_sets(self, model: Model) -> list[Tags]:
        label = {LABEL: model.label} if LABEL in self.varied else {}
        return [label | tags for tags in (model.tags, *model.twin_tags)]


class Stop(Record, frozen=True):
    """A race has shown that a model is not among the best, and has left it unfinished."""

    samples: int
    """How many it had been scored on, of the `sample_count` that count in the overall score."""
    sample_count: int
    value: float | None
    """Its headline on those: the overall one, or that of its weakest condition, as `by` says."""
    leaders: list[str]
    """The evaluation keys of the models that beat it, best first."""
    by: RankBy = "overall"
    margin: float = 0.0


class BoardEntry(Record, frozen=True, tag="board"):
    """A journal entry that lists models on a suite's board, or withdraws them."""

    slug: str
    version: int
    protocol_digest: str = field(name="digest")
    suite_key: str
    listings: list[Listing] = field(name="declarations")
    pinned: bool = False
    trial: bool = False
    standard: bool = False
    """If set, a row ranks from now on only if it was scored as this entry says, on these images."""
    images_key: str | None = field(default=None, name="images")
    ground_truth: str | None = None
    """Relative to the store."""
    withdrawn: list[str] = []
    """The keys of models that leave the board until they are listed again."""
    outdated: dict[str, str] = {}
    """By `predictions_id`, for every board: why they are outdated, or "" if they are no more."""
    earlier: list[Listing] = []
    """A merged store's listings that join no board, such as those of its other protocols."""
    ground_truths: dict[str, str] = {}
    """By suite key, where the ground truths of a merged store's suites are."""
    store: str | None = None
    """Where the store was when this was written."""
    moved: dict[str, str] = {}
    """If the store was moved away from its project: what each earlier path has become."""
    study: Study | None = None
    """None leaves the board's study as it is."""
    overwritten: dict[str, str] = {}
    """By origin, the new content that has replaced a row, and that `select` has not yet chosen."""
    stops: dict[str, Stop | None] = {}
    """By evaluation key. None takes a stop back."""

    @property
    def reference(self) -> str:
        return f"{self.slug}@{self.version}"

    @property
    def whole_slug(self) -> str:
        """As much of the slug as a suite and its trials share."""
        return (self.slug.rpartition("-limit-")[0] if self.trial else self.slug)[:48]

    def without_news(self) -> "BoardEntry":
        """What it says of the board itself, to which another entry can add."""
        news: dict[str, Any] = {"listings": [], "withdrawn": [], "outdated": {}, "earlier": []}
        news |= {"ground_truths": {}, "store": None, "moved": {}, "study": None, "overwritten": {}}
        return msgspec.structs.replace(self, stops={}, **news)


class Failure(Record, frozen=True, tag="failure"):
    """A journal entry for a cell that failed. `log` is relative to the store."""

    evaluation_key: str = field(name="evaluation")
    run: str
    stage: Literal["predict", "score"]
    error: str
    log: str | None = None


JournalEntry = BoardEntry | Failure


class RunRecord(Record, frozen=True):
    """A run's driver, and the evaluation keys of the cells that it works on."""

    id: str
    executor: str
    host: str
    pid: int
    started: float
    cells: list[str]
    samples: list[int] = []
    """How many samples it has to predict for each of those cells."""
    lenders: list[str] = []
    """The prediction keys from which those cells take rows."""
    standings: dict[str, str] = {}
    """The cells that it takes only through a round of a race, each with the key of its result."""
    later: dict[str, str] = {}
    """The cells that further runs will go on with, each with the key of its race, if any."""
    follows: bool = False
    """Whether it has no steps, and only waits for other runs to let go of those cells."""


class JobRecord(Record, frozen=True):
    """One submission to SLURM: each job id with the cells that it works on."""

    jobs: dict[str, list[str]]
    cluster: str | None = None
    uid: int | None = None
    """Whose jobs they are. A file's owner will not do: some file systems map it."""
