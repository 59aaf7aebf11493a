"""The records of store format 1. A field may be added with a default; none may change."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

import msgspec
import numpy as np
from msgspec import field

from gridrank.digests import digest_value
from gridrank.statistics.spread import Spread
from gridrank.suites.format import Suite
from gridrank.suites.scores import Evidence, MetricValues, Scores
from gridrank.suites.verdict import Verdict
from gridrank.suites.visin import VisinScores, from_visin, to_visin
from gridrank_kernels import Indices

CLEAN = "clean"
"""The view of the samples as they are."""


class Record(msgspec.Struct, frozen=True, omit_defaults=True):
    pass


class Condition(Record, frozen=True):
    """`samples` are positions among the task's ids. The score is the mean over `views`.

    A view is one set of predictions: on the clean samples, or under one transform at one severity.
    """

    name: str
    samples: list[int]
    sample_count: int
    views: list[str] = field(default_factory=lambda: [CLEAN])


def samples_of(conditions: Iterable[Condition]) -> Indices:
    """The samples that any of them has, in order."""
    return np.unique(np.array([i for c in conditions for i in c.samples], dtype=np.int64))


class Scoring(Record, frozen=True):
    """All that decides a score, beside the bundle and the suite."""

    task: str
    options: dict[str, Any]
    kernel_version: int
    labels: str
    conditions: list[Condition]
    evidence: Evidence
    resamples: int
    resampling_scheme: int
    slices: dict[str, dict[str, list[int]]] = {}
    groups: list[str] | None = None
    class_names: list[str] = []

    def views(self) -> dict[str, list[Condition]]:
        """Each view, with the conditions that use it."""
        views: dict[str, list[Condition]] = {}
        for condition in self.conditions:
            for view in condition.views:
                views.setdefault(view, []).append(condition)
        return views


class SuiteRecord(Record, frozen=True):
    """A suite, with how we score it unless its scores come from elsewhere."""

    suite: Suite
    scoring: Scoring | None = None

    @property
    def key(self) -> str:
        """A suite's name and description decide no score, so they are left out."""
        return digest_value(self.suite.reference, self.suite.protocol, self.scoring)


class Model(Record, frozen=True):
    """A leaderboard row.

    `names` are ever longer labels, for when one clashes. `claims` are the places that it came
    from: it stays on the board while one of them holds its `content`. Neither is part of `key`.
    """

    key: str
    names: list[str]
    claims: list[str]
    checkpoint_key: str | None = None
    settings: dict[str, Any] = {}

    @property
    def label(self) -> str:
        return self.names[0]

    @property
    def content(self) -> str:
        return self.checkpoint_key or self.key

    def holding(self, claims: Mapping[str, str]) -> "Model":
        """The model with only those claims that are still its own."""
        held = [claim for claim in self.claims if claims.get(claim) == self.content]
        return msgspec.structs.replace(self, claims=held)


class StoredBundle(Record, frozen=True):
    """What a prediction key points to."""

    sha256: str
    size: int
    provenance: dict[str, Any] = {}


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


def _findings(evaluation: _Findings) -> dict[str, Any]:
    return {name: getattr(evaluation, name) for name in _Findings.__struct_fields__}


class Declaration(Record, frozen=True):
    """A model's attempt at a suite. The evaluation that it names may not exist yet."""

    model: Model
    suite_key: str
    evaluation: str
    predictions: dict[str, str] = {}
    """Each view's prediction key."""
    images: str | None = None
    samples: str | None = None
    """A digest of the rows and columns that its bundles have."""
    supersedes: bool = False


class BoardEntry(Record, frozen=True, tag="board"):
    """Journal: attempts were declared on a suite.

    With `standard`, rows rank from now on only if they were scored like this entry's, on the same
    `images`. `ground_truth` is relative to the store.
    """

    slug: str
    version: int
    digest: str
    suite_key: str
    declarations: list[Declaration]
    pinned: bool = False
    trial: bool = False
    standard: bool = False
    images: str | None = None
    ground_truth: str | None = None
    withdrawn: list[str] = []
    """The keys of models that leave the board until they are declared again."""


class Failure(Record, frozen=True, tag="failure"):
    """Journal: a cell failed. `log` is relative to the store."""

    evaluation: str
    run: str
    stage: Literal["predict", "score"]
    error: str
    log: str | None = None


JournalEntry = BoardEntry | Failure


class RunRecord(Record, frozen=True):
    """Who is working on which cells. `cells` are evaluation keys."""

    id: str
    executor: str
    host: str
    pid: int
    started: float
    cells: list[str]


class JobRecord(Record, frozen=True):
    """One submission to SLURM: each job id with the cells that it works on."""

    jobs: dict[str, list[str]]
