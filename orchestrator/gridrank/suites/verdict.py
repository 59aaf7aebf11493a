"""Decide whether a set of scores may be ranked on a suite, and compute its overall scores."""

from collections.abc import Iterator
from typing import Literal

import msgspec

from gridrank.metric import Metric
from gridrank.suites.digests import protocol_digest
from gridrank.suites.format import OVERALL, Protocol
from gridrank.suites.scores import Evidence, MetricValues, Scores, weighted_mean
from gridrank.suites.versions import at_least

State = Literal["eligible", "incomplete", "incompatible", "exploratory"]
EvidenceLevel = Literal["none", "reported", "observed", "attested"]

_INCOMPATIBLE = {
    *("data-mismatch", "protocol-mismatch", "evaluator-mismatch", "evaluator-unsupported"),
    *("class-mismatch", "metric-out-of-range", "sample-count-mismatch"),
}


class Reason(msgspec.Struct, frozen=True, omit_defaults=True):
    code: str
    detail: str | None = None

    def __str__(self) -> str:
        return self.code if self.detail is None else f"{self.code}({self.detail})"


class Verdict(msgspec.Struct, frozen=True):
    """Whether scores may be ranked, and if not, why. Only eligible ones have `overall` values."""

    state: State
    evidence: EvidenceLevel
    reasons: list[Reason]
    warnings: list[Reason] = []
    overall: MetricValues = {}

    def __str__(self) -> str:
        return ": ".join(filter(None, [self.state, ", ".join(map(str, self.reasons))]))


def judge(
    protocol: Protocol,
    scores: Scores,
    *,
    identified: bool = True,
    attested: bool = False,
    computed_here: bool = False,
) -> Verdict:
    """Make Visin's checks, in its order.

    `identified` says that the scores name a model. With `computed_here`, None is a metric that
    our kernel found undefined, such as AP without objects: it is left out, not held against it.
    """
    level = evidence_level(scores.evidence, attested)
    reasons = [] if attested else list(evidence_mismatches(protocol, scores.evidence))
    warnings = [] if attested else list(_absent_evidence(scores.evidence))
    checks = _ScoreChecks(protocol, scores, computed_here)
    reasons += checks.reasons if identified else [Reason("no-checkpoint"), *checks.reasons]
    reasons.sort(key=lambda reason: reason.code not in _INCOMPATIBLE)
    if not reasons:
        return Verdict("eligible", level, [], warnings + checks.warnings, checks.overall)
    state: State = "incompatible" if reasons[0].code in _INCOMPATIBLE else "incomplete"
    return Verdict(state, level, reasons, warnings + checks.warnings)


def evidence_level(sent: Evidence, attested: bool) -> EvidenceLevel:
    complete = sent.data is not None and sent.protocol_digest and sent.evaluator
    return "attested" if attested else "observed" if complete else "reported"


def condition_weights(protocol: Protocol) -> dict[str, float]:
    by_size = protocol.aggregation != "equal-mean-of-conditions"
    return {spec.name: spec.sample_count if by_size else 1 for spec in protocol.conditions}


def evidence_mismatches(protocol: Protocol, sent: Evidence) -> Iterator[Reason]:
    if sent.data is not None:
        pinned = msgspec.to_builtins(protocol.data)
        for field in ("kind", "manifestSha256", "archiveSha256", "repo", "commit"):
            found = sent.data.get(field, "").strip().lower()
            if field in pinned and pinned[field].lower() != found:
                yield Reason("data-mismatch", field)
                break
    if sent.protocol_digest and sent.protocol_digest.strip().lower() != protocol_digest(protocol):
        yield Reason("protocol-mismatch")
    if evaluator := sent.evaluator:
        minimum = protocol.evaluator.min_version
        if evaluator.package != protocol.evaluator.package:
            yield Reason("evaluator-mismatch", evaluator.package)
        elif minimum and not at_least(evaluator.version, minimum):
            detail = f"{evaluator.package} {evaluator.version} < {minimum}"
            yield Reason("evaluator-unsupported", detail)
    if sent.classes:
        listed, ignored = {spec.id for spec in protocol.classes}, set(protocol.ignored_classes)
        if listed and set(sent.classes.scored) != listed - ignored:
            yield Reason("class-mismatch", "scored")
        if set(sent.classes.ignored) != ignored:
            yield Reason("class-mismatch", "ignored")


def _absent_evidence(sent: Evidence) -> Iterator[Reason]:
    parts = {"data": sent.data, "protocol": sent.protocol_digest, "evaluator": sent.evaluator}
    return (Reason(f"no-{name}-evidence") for name, part in parts.items() if part is None)


class _ScoreChecks:
    """The checks of the scores themselves: each condition, then each overall."""

    def __init__(self, protocol: Protocol, scores: Scores, computed_here: bool) -> None:
        self.reasons: list[Reason] = []
        self.warnings: list[Reason] = []
        self.overall: MetricValues = {}
        self._computed_here = computed_here
        metrics = [spec.metric() for spec in protocol.metrics]
        valid: dict[str, dict[str, float | None]] = {metric.key: {} for metric in metrics}
        for condition in protocol.conditions:
            name, values = condition.name, scores.conditions.get(condition.name)
            if values is None:
                self.reasons.append(Reason("missing-condition", name))
                continue
            for metric in metrics:
                if self._check(values, metric, name):
                    valid[metric.key][name] = values[metric.key]
            if name not in scores.sample_counts:
                self.reasons.append(Reason("missing-sample-count", name))
            elif scores.sample_counts[name] != condition.sample_count:
                self.reasons.append(Reason("sample-count-mismatch", name))

        weights = condition_weights(protocol)
        for metric in metrics:
            key, claimed = metric.key, scores.overall.get(metric.key)
            if protocol.aggregation == "pooled":
                if self._check(scores.overall, metric, OVERALL):
                    self.overall[key] = claimed
            elif len(valid[key]) == len(weights):
                mean = weighted_mean((value, weights[name]) for name, value in valid[key].items())
                self.overall[key] = mean
                if mean is not None and claimed is not None and abs(claimed - mean) > 1e-6:
                    self.warnings.append(Reason("submitted-overall-differs", key))
        if self.overall.get(protocol.headline.key, 0.0) is None:
            self.reasons.append(Reason("missing-overall", protocol.headline.key))

    def _check(self, values: MetricValues, metric: Metric, name: str) -> bool:
        where, value = f"{name}/{metric.key}", values.get(metric.key)
        if value is None and self._computed_here and metric.key in values:
            self.warnings.append(Reason("undefined-metric", where))
        elif value is None:
            overall = Reason("missing-overall", metric.key)
            self.reasons.append(overall if name == OVERALL else Reason("missing-metric", where))
            return False
        elif metric.range and not metric.range[0] <= value <= metric.range[1]:
            self.reasons.append(Reason("metric-out-of-range", where))
            return False
        return True
