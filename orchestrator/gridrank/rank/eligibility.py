"""Choose the attempt that stands for a row: the latest that is eligible and like the others."""

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gridrank.rank.board import Unranked
from gridrank.store.folder import Store
from gridrank.store.journal import History, Journal
from gridrank.store.schema import Declaration, Evaluation, Scoring
from gridrank.suites.digests import protocol_digest
from gridrank.suites.verdict import Reason

_ASPECTS: dict[str, Callable[[Scoring], object]] = {
    "labels-differ": lambda scoring: scoring.labels,
    "samples-differ": lambda scoring: [(c.name, c.samples) for c in scoring.conditions],
    "kernel-differs": lambda scoring: (scoring.task, scoring.kernel_version, scoring.options),
    "resampling-differs": lambda s: (s.resamples, s.resampling_scheme, s.groups),
}


@dataclass
class Chosen:
    declaration: Declaration
    evaluation: Evaluation
    outdated: bool


class Attempts:
    def __init__(self, store: Store, journal: Journal) -> None:
        self._store, self._journal = store, journal
        self.suite = functools.cache(store.suite)

    def choose(self, history: History, attempts: Sequence[Declaration]) -> Chosen | None:
        superseding, withdrawn = 0, set()
        for declaration in reversed(attempts):
            evaluation = self._store.evaluation(key := declaration.evaluation)
            eligible = evaluation is not None and evaluation.verdict.state == "eligible"
            if (
                evaluation
                and eligible
                and key not in withdrawn
                and not self._unlike(history, declaration)
            ):
                if not superseding:
                    return Chosen(declaration, evaluation, declaration is not attempts[-1])
                superseding -= 1
                withdrawn.add(key)
            superseding += declaration.supersedes
        return None

    def why_not(self, history: History, latest: Declaration, label: str) -> Unranked:
        if evaluation := self._store.evaluation(latest.evaluation):
            verdict = evaluation.verdict
            if verdict.state == "eligible":
                return Unranked(label, latest.model, "incompatible", self._unlike(history, latest))
            return Unranked(label, latest.model, verdict.state, verdict.reasons)
        failure = self._journal.failures.get(latest.evaluation)
        if failure is None:
            return Unranked(label, latest.model, "incomplete", [Reason("not-evaluated")])
        cause = re.sub(r"(?<![\w.])/(?:[^/\n:'\"]+/)+", "", failure.error.partition("\n")[0])
        log = self._store.layout.absolute(failure.log) if failure.log else None
        reasons = [Reason("evaluation-failed", cause[:300])]
        return Unranked(label, latest.model, "incomplete", reasons, failure.error, log)

    def _unlike(self, history: History, declaration: Declaration) -> list[Reason]:
        """How the attempt differs from the way that the suite was last scored."""
        reasons = []
        if declaration.images and history.images and declaration.images != history.images:
            reasons.append(Reason("images-differ"))
        if history.standard and declaration.suite_key != history.standard.suite_key:
            records = self.suite(declaration.suite_key), self.suite(history.standard.suite_key)
            own, standard = (record.scoring if record else None for record in records)
            if own and standard:
                reasons += [
                    Reason(code)
                    for code, aspect in _ASPECTS.items()
                    if aspect(own) != aspect(standard)
                ]
            if (
                not reasons
                and records[0]
                and protocol_digest(records[0].suite.protocol) != history.latest.digest
            ):
                reasons.append(Reason("protocol-mismatch"))
        return reasons
