"""A leaderboard, as ranking leaves it for the reports."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from gridrank.metric import Metric
from gridrank.statistics.inference import RankRange
from gridrank.statistics.spread import Hardest
from gridrank.store.schema import Evaluation, Listing, Model
from gridrank.suites.format import Role, Suite
from gridrank.suites.verdict import Reason, State

RankBy = Literal["overall", "worst"]
Interval = tuple[float, float]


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

    @property
    def model(self) -> Model:
        return self.listing.model

    @property
    def rpc(self) -> float | None:
        """The overall score relative to the baseline's. It is shown, and never ranked by."""
        return self.value / self.baseline if self.baseline else None


@dataclass
class Unranked:
    """`error` and `log` belong to a failure. They name paths, so no document holds them."""

    label: str
    model: Model
    state: State
    reasons: list[Reason]
    error: str | None = None
    log: Path | None = None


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

    @property
    def counted(self) -> list[str]:
        return [name for name, role in self.roles.items() if role == "counted"]

    @property
    def baseline(self) -> str | None:
        return next((name for name, role in self.roles.items() if role == "baseline"), None)


@dataclass
class OverviewRow:
    """One model's rank on each suite, by `slug@version`. None if it is not ranked there."""

    label: str
    ranks: dict[str, int | None]
    outdated: list[str]
    """The suites on which its rank is that of an outdated result."""
