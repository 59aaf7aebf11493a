"""Scores in Visin's shape: how outside evaluators send them, and how the store writes them."""

import math
from collections.abc import Mapping
from typing import Any, Literal

import msgspec

from gridrank.suites.format import OVERALL, Protocol
from gridrank.suites.scores import Evidence, MetricValues, Scores, finite
from gridrank.suites.verdict import Reason, Verdict, evidence_level, judge


class VisinScores(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    """A value is at `results[condition]["overall"][metric]`. A sender may put anything there."""

    results: Any = None
    sample_counts: dict[str, Any] = {}
    status: Literal["completed", "failed"] = "completed"
    evidence: Evidence = Evidence()

    def conditions(self) -> dict[str, dict[str, Any]]:
        """Each condition's metrics, exactly as they were sent."""
        blocks = {name: _members(block) for name, block in _members(self.results).items()}
        return {name: b[OVERALL] for name, b in blocks.items() if isinstance(b.get(OVERALL), dict)}


def to_visin(scores: Scores) -> VisinScores:
    results: dict[str, Any] = {name: {OVERALL: v} for name, v in scores.conditions.items()}
    results |= {OVERALL: scores.overall} if scores.overall else {}
    return VisinScores(results, scores.sample_counts, evidence=scores.evidence)


def from_visin(sent: VisinScores) -> Scores:
    """A value that is no finite number becomes None. Such a count becomes NaN, and so is wrong."""
    conditions = {name: _numbers(values) for name, values in sent.conditions().items()}
    stated = {name: n for name, n in sent.sample_counts.items() if n is not None}
    counts = {name: math.nan if finite(n) is None else n for name, n in stated.items()}
    overall = _numbers(_members(_members(sent.results).get(OVERALL)))
    return Scores(conditions, counts, overall, sent.evidence)


def judge_sent(
    protocol: Protocol | None, sent: VisinScores, *, identified: bool = True, attested: bool = False
) -> Verdict:
    """As `judge`, after the checks that only an outside evaluator's scores can fail."""
    if protocol is None:
        return Verdict("exploratory", "none", [Reason("no-suite")])
    if sent.status == "failed":
        reasons = [Reason("evaluation-failed")]
    elif not isinstance(sent.results, dict):
        reasons = [] if identified else [Reason("no-checkpoint")]
        reasons.append(Reason("results-not-an-object"))
    else:
        return judge(protocol, from_visin(sent), identified=identified, attested=attested)
    return Verdict("incomplete", evidence_level(sent.evidence, attested), reasons)


def _members(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {}


def _numbers(values: Mapping[str, Any]) -> MetricValues:
    return {key: finite(value) for key, value in values.items()}
