"""A leaderboard, as ranking leaves it for the reports."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from gridrank.metric import Metric
from gridrank.statistics.inference import RankRange
from gridrank.statistics.spread import Hardest
from gridrank.store.schema import Evaluation, Listing, Model, RankBy, Select, Stop, Study, Tags
from gridrank.suites.format import Role, Suite
from gridrank.suites.verdict import Reason, State

Interval = tuple[float, float]
DISPLACED = "displaced"
"""Why a model is not in its group's mean, if later ones have taken its place."""
TIE = 1e-9
"""Scores that are this close share a rank."""


def shared_ranks(values: Sequence[float]) -> list[int]:
    """The ranks of values that are in order, best first."""
    ranks: list[int] = []
    for position, value in enumerate(values, 1):
        tied = ranks and abs(value - values[ranks[-1] - 1]) <= TIE
        ranks.append(ranks[-1] if tied else position)
    return ranks


@dataclass
class Entry:
    """A ranked model. Every number is of the board's metric, and None where it is undefined."""

    label: str
    listing: Listing
    evaluation: Evaluation
    value: float
    conditions: dict[str, float | None]
    """Every condition: counted, baseline and held out."""
    worst: tuple[str, float]
    gap: float
    baseline: float | None = None
    rank: int = 0
    interval: Interval | None = None
    condition_intervals: dict[str, Interval | None] | None = None
    rank_range: RankRange | None = None
    hardest: Hardest | None = None
    behind_peers: tuple[str, float] | None = None
    outdated: str = ""
    """Why a run would not give these scores now, if that is known."""
    chosen: bool = False
    """Whether `select` has made it stand for its run."""
    chosen_without: list[str] = field(default_factory=list)
    """If so, the labels of its run's candidates that could not compete."""
    mce: float | None = None
    relative_mce: float | None = None

    @property
    def model(self) -> Model:
        return self.listing.model

    @property
    def rpc(self) -> float | None:
        """The overall score relative to the baseline's. It is shown, and never ranked by."""
        return self.value / self.baseline if self.baseline else None

    def score(self, condition: str | None) -> float | None:
        """In a condition, or with None overall."""
        return self.value if condition is None else self.conditions[condition]

    def value_by(self, rule: RankBy) -> float:
        return self.worst[1] if rule == "worst" else self.value


@dataclass
class Stopped:
    """Where a race has left a model."""

    stop: Stop
    metric: str
    """The suite's headline, whichever metric the board shows."""
    leaders: dict[str, str]
    """Their labels by model key, best first."""

    @property
    def measure(self) -> str:
        return self.metric if self.stop.by == "overall" else f"weakest {self.metric}"

    def __str__(self) -> str:
        stop = self.stop
        estimate = "" if stop.value is None else f" with {self.measure} {stop.value:.4g}"
        samples = f"{stop.samples:,} of {stop.sample_count:,} samples"
        return f"at {samples}{estimate}, behind {', '.join(self.leaders.values())}"


@dataclass
class Unranked:
    """`error` and `log` belong to a failure. They name paths, so no document holds them."""

    label: str
    model: Model
    state: State | Literal["stopped"]
    reasons: list[Reason]
    error: str | None = None
    log: Path | None = None
    stopped: Stopped | None = None


Row = Entry | Unranked


class Member(NamedTuple):
    """A row under one of its sets of tags. It has several if several files have its bytes."""

    row: Row
    tags: Tags


@dataclass(eq=False)
class Choice:
    """What `select` has made of one run: the models that differ only in the tags `over`."""

    label: str
    tags: Tags
    candidates: list[Member]
    displaced: bool = False
    """Whether the grid now finds its recipe elsewhere. Nothing is then chosen."""
    unranked: list[str] = field(default_factory=list)
    """The labels of the candidates that could not compete."""
    stopped: list[str] = field(default_factory=list)
    """The labels of those that did compete, and that a race has stopped behind the others."""
    winner: Member | None = None
    value: float | None = None
    """The winner's score, by which it was chosen."""
    optimism: float | None = None
    """By how much that score flatters it. Only the board that chose has this."""
    rank_among_all: tuple[int, int] | None = None
    """On another board that ranks every candidate: the winner's rank there, and their number."""


@dataclass
class Selection:
    rule: Select
    choices: list[Choice]
    chose_here: bool
    """Whether the board is that of the suite which chose."""
    model_keys: set[str] = field(default_factory=set)
    """Of all models that have a tag to choose over there."""

    @property
    def flattering(self) -> list[Choice]:
        """The choices that were made among several, by the scores of this very board."""
        contests = [c for c in self.choices if len(c.candidates) - len(c.unranked) > 1]
        return contests if self.chose_here else []


class Average(NamedTuple):
    """One score over a group's members. `std` has n - 1 below the line."""

    mean: float
    std: float | None
    interval: Interval | None = None


class Missing(NamedTuple):
    """A model that belongs to a group, and is not in its mean."""

    label: str
    tags: Tags
    reason: str


@dataclass
class Group:
    """The models that differ only in their seed. Without members, it has no rank or scores."""

    label: str
    tags: Tags
    key: str
    """The same for this group on every board, as its label may not be."""
    members: list[Entry]
    missing: list[Missing]
    fixed: bool = False
    """Whether it is one model that has no seed."""
    joined: list[Member] = field(default_factory=list)
    """Its rows, ranked or not, with the tags under which they belong to it."""
    rank: int | None = None
    overall: Average | None = None
    conditions: dict[str, Average | None] = field(default_factory=dict)
    """Every condition. It is None if it is undefined for any member."""
    worst: tuple[str, float] | None = None
    """The counted condition with the weakest mean."""
    agreeing: int = 0
    """How many members have that condition as their own weakest."""
    rank_range: RankRange | None = None
    rpc: Average | None = None
    mce: Average | None = None
    relative_mce: Average | None = None

    @property
    def outdated(self) -> bool:
        return any(member.outdated for member in self.members)

    @property
    def covers(self) -> Literal["seeds and samples", "seeds", "samples"] | None:
        """The noise that the overall interval allows for."""
        if not (self.overall and self.overall.interval):
            return None
        drawn = all(member.interval for member in self.members)
        return "samples" if self.fixed else "seeds and samples" if drawn else "seeds"


@dataclass
class Board:
    suite: Suite
    digest: str
    metric: Metric
    rank_by: RankBy
    roles: dict[str, Role]
    class_names: list[str] = field(default_factory=list)
    trial: bool = False
    entries: list[Entry] = field(default_factory=list)
    unranked: list[Unranked] = field(default_factory=list)
    store: Path | None = None
    """For the commands that a terminal suggests. No document holds it."""
    study: Study = field(default_factory=Study)
    overridden: list[str] = field(default_factory=list)
    """The fields of `study` that were asked for in place of the stored ones."""
    where: dict[str, list[str]] = field(default_factory=dict)
    """The tags to which it is narrowed."""
    selection: Selection | None = None
    groups: list[Group] = field(default_factory=list)
    """Best first, if the study has `replicates`."""
    mce_reference: str | None = None
    """The label of the model or group against which mCE was measured."""

    @property
    def rows(self) -> list[Row]:
        return [*self.entries, *self.unranked]

    @property
    def stopped(self) -> list[tuple[Unranked, Stopped]]:
        """Those that came furthest first, and of those, the best."""
        found = [(row, row.stopped) for row in self.unranked if row.stopped]
        sign = self.suite.protocol.headline.sign
        return sorted(found, key=lambda x: (-x[1].stop.samples, -sign * (x[1].stop.value or 0)))

    @property
    def has_spreads(self) -> bool:
        """Only the suite's headline is resampled."""
        return self.metric.key == self.suite.protocol.headline.key

    @property
    def counted(self) -> list[str]:
        return [name for name, role in self.roles.items() if role == "counted"]

    @property
    def baseline(self) -> str | None:
        return next((name for name, role in self.roles.items() if role == "baseline"), None)


@dataclass
class OverviewRow:
    """One model's row and rank on each suite, by `slug@version`. None where it has none."""

    label: str
    tags: Tags
    rows: dict[str, Row | None]

    @property
    def ranks(self) -> dict[str, int | None]:
        return {s: row.rank if isinstance(row, Entry) else None for s, row in self.rows.items()}

    @property
    def outdated(self) -> list[str]:
        """The suites on which its rank is that of an outdated result."""
        return [s for s, row in self.rows.items() if isinstance(row, Entry) and row.outdated]
