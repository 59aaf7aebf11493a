"""The two sides of an explanation: one model in two conditions, or two models in one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from gridrank.errors import InputError, suggest
from gridrank.explanations.findings import Examiner, Findings
from gridrank.statistics.spread import Noise
from gridrank.store.schema import Condition, Evaluation, samples_of
from gridrank.suites.format import OVERALL
from gridrank_kernels import Indices


@dataclass(frozen=True)
class Side:
    examiner: Examiner
    name: str
    """A condition, or `overall` for all counted ones."""
    conditions: Sequence[Condition]
    evaluation: Evaluation

    @cached_property
    def views(self) -> dict[str, Indices]:
        """Each view's samples."""
        names = dict.fromkeys(view for condition in self.conditions for view in condition.views)
        return {name: samples_of(c for c in self.conditions if name in c.views) for name in names}

    @cached_property
    def samples(self) -> Indices:
        return samples_of(self.conditions)

    @property
    def value(self) -> float | None:
        scores = self.evaluation.scores.conditions.get(self.name, self.evaluation.verdict.overall)
        return scores.get(self.examiner.row.suite.board.metric.key)

    @property
    def noise(self) -> Noise | None:
        spread = self.evaluation.spread
        return spread.of(None if self.name == OVERALL else self.name) if spread else None

    def announce(self) -> None:
        """Let the examiner read each view once, for all the sides that it will serve."""
        for view, samples in self.views.items():
            self.examiner.expect(view, samples)

    def findings(self) -> Iterator[Findings]:
        return (self.examiner.findings(view, samples) for view, samples in self.views.items())


@dataclass(frozen=True)
class Conditions:
    """The conditions that can be explained: the suite's own, or the parts of some axes."""

    every: Mapping[str, Condition]
    counted: Sequence[str]
    baseline: str | None = None
    axes: Mapping[str, str] = field(default_factory=dict)
    """Each condition's axis, if they were cut for the explanation."""
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)

    def side(self, examiner: Examiner, evaluation: Evaluation, name: str) -> Side:
        if name == OVERALL and not self.axes:
            return Side(examiner, name, [self.every[c] for c in self.counted], evaluation)
        if name not in self.every:
            raise InputError(f"There is no condition {name!r}. {suggest(name, self.every)}")
        return Side(examiner, name, [self.every[name]], evaluation)

    def rivals_of(self, name: str) -> list[str]:
        """What a condition may be set against."""
        alike = (other for other in self.counted if self.axes.get(other) == self.axes.get(name))
        return [other for other in alike if other != name]

    def pair(
        self, examiner: Examiner, evaluation: Evaluation, condition: str | None, against: str | None
    ) -> tuple[Side, Side | None]:
        """By default the weakest condition, against the baseline or else the strongest."""
        sign = examiner.row.suite.board.metric.sign

        def weakest_first(names: Sequence[str]) -> list[str]:
            values = {name: self.side(examiner, evaluation, name).value for name in names}
            defined = {name: sign * value for name, value in values.items() if value is not None}
            return sorted(defined, key=defined.__getitem__)

        if condition is None:
            candidates = (
                self.rivals_of(against) if against and against in self.every else self.counted
            )
            condition = (weakest_first(candidates) or self.counted)[0]
        if condition == against:
            raise InputError(f"{against!r} cannot be set against itself. Name another condition.")
        if against is None and self.baseline not in (None, condition):
            against = self.baseline
        elif against is None and condition != OVERALL:
            against = next(reversed(weakest_first(self.rivals_of(condition))), None)
        side = self.side(examiner, evaluation, condition)
        return side, None if against is None else self.side(examiner, evaluation, against)

    def choices(self, against: Side | None) -> int:
        """How many pairs there are to pick from, of which the widest gap is the usual choice."""
        if against and against.name == self.baseline:
            return max(1, len(self.every) - 1)
        return max(1, sum(len(self.rivals_of(name)) for name in self.every) // 2)


def conditions_of(examiner: Examiner) -> Conditions:
    suite = examiner.row.suite
    scored = examiner.row.entry.evaluation.scores.conditions
    every = {c.name: c for c in suite.scoring.conditions if c.name in scored}
    counted = [name for name in suite.board.counted if name in every]
    baseline = suite.board.baseline
    return Conditions(every, counted, baseline if baseline in every else None)
