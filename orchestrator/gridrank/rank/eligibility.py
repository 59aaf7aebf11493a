"""Choose each model's latest evaluation that is eligible and matches the board's standard."""

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from gridrank.rank.board import Unranked
from gridrank.store.folder import Store
from gridrank.store.journal import History, Journal
from gridrank.store.schema import Evaluation, Listing, Scoring, SuiteRecord
from gridrank.suites.digests import protocol_digest
from gridrank.suites.verdict import Reason
from gridrank.tasks.coco.options import CONVERSIONS

_ASPECTS: dict[str, Callable[[Scoring], object]] = {
    "labels-differ": lambda scoring: scoring.labels_digest,
    "samples-differ": lambda scoring: [(c.name, c.samples) for c in scoring.conditions],
    "kernel-differs": lambda scoring: (scoring.task, scoring.kernel_version, scoring.options),
    "resampling-differs": lambda s: (s.resamples, s.resampling_scheme, s.groups),
}
_EARLIER_ATTEMPT = "shown from an earlier attempt, as the latest cannot be ranked"
_DROPPED = "its bundle was dropped, so only its own grid can score it again"


@dataclass
class Chosen:
    listing: Listing
    evaluation: Evaluation
    outdated: str
    """Why it is, or nothing."""


class Eligibility:
    def __init__(self, store: Store, journal: Journal) -> None:
        self._store, self._journal = store, journal
        self.suite = functools.cache(store.suite)

    def choose(self, history: History, listings: Sequence[Listing]) -> Chosen | None:
        """`listings` are one model's, oldest first."""
        to_supersede, superseded = 0, set()
        for listing in reversed(listings):
            evaluation = self._store.evaluation(key := listing.evaluation_key)
            usable = evaluation and evaluation.verdict.state == "eligible" and key not in superseded
            if evaluation and usable and not self.unlike(history, listing):
                if not to_supersede:
                    marked = self._journal.why_outdated(listing.predictions_id)
                    earlier = "" if listing is listings[-1] else _EARLIER_ATTEMPT
                    return Chosen(listing, evaluation, earlier or marked)
                to_supersede -= 1
                superseded.add(key)
            to_supersede += listing.supersedes
        return None

    def is_evaluated(self, key: str) -> bool:
        return self._store.layout.evaluation(key).exists()

    def why_not(self, history: History, latest: Listing, label: str) -> Unranked:
        if evaluation := self._store.evaluation(latest.evaluation_key):
            verdict = evaluation.verdict
            if verdict.state == "eligible":
                reasons = self.unlike(history, latest)
                dropped = any(map(self._store.has_dropped, evaluation.bundles.values()))
                if dropped and history.shows(latest.model):
                    reasons = [Reason(reason.code, _DROPPED) for reason in reasons]
                return Unranked(label, latest.model, "incompatible", reasons)
            return Unranked(label, latest.model, verdict.state, verdict.reasons)
        failure = self._journal.failures.get(latest.evaluation_key)
        if failure is None:
            return Unranked(label, latest.model, "incomplete", [Reason("not-evaluated")])
        cause = re.sub(r"(?<![\w.])/(?:[^/\n:'\"]+/)+", "", failure.error.partition("\n")[0])
        log = self._store.layout.absolute(failure.log) if failure.log else None
        reasons = [Reason("evaluation-failed", cause[:300])]
        return Unranked(label, latest.model, "incomplete", reasons, failure.error, log)

    def unlike(self, history: History, listing: Listing) -> list[Reason]:
        """The ways in which the listing was not scored as the board's standard says."""
        reasons = []
        if listing.images_key and history.images_key and listing.images_key != history.images_key:
            reasons.append(Reason("images-differ"))
        if history.standard and listing.suite_key != history.standard.suite_key:
            records = self.suite(listing.suite_key), self.suite(history.standard.suite_key)
            scoring, standard = map(_comparable, records)
            if scoring and standard:
                reasons += [Reason(c) for c, of in _ASPECTS.items() if of(scoring) != of(standard)]
        if not reasons and listing.suite_key != (history.standard or history.latest).suite_key:
            record = self.suite(listing.suite_key)
            if record and protocol_digest(record.suite.protocol) != history.latest.protocol_digest:
                reasons.append(Reason("protocol-mismatch"))
        return reasons


def is_eligible(store: Store, key: str) -> bool:
    """By the evaluation's own verdict, whatever a board's standard is."""
    evaluation = store.evaluation(key)
    return evaluation is not None and evaluation.verdict.state == "eligible"


def _comparable(record: SuiteRecord | None) -> Scoring | None:
    """With only the options that decide a score. Those that read outputs belong to the model."""
    if record is None or record.scoring is None:
        return None
    # The protocol has them with every default spelt out, unless it is pinned without them.
    options = record.suite.protocol.gridrank.options or record.scoring.options
    return replace(
        record.scoring, options={k: v for k, v in options.items() if k not in CONVERSIONS}
    )
