"""Audit a store: hash it again, and score its bundles again."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from gridrank.api.needs import attempts_in_use
from gridrank.digests import digest_file
from gridrank.errors import InputError, without_warnings
from gridrank.explanations.row import scored_task
from gridrank.score.scorer import Scorer
from gridrank.statistics.rounds import Standing
from gridrank.store import schema, sealed
from gridrank.store.folder import Store
from gridrank.store.journal import Journal
from gridrank.store.schema import Evaluation, Listing, SuiteRecord
from gridrank.suites.visin import judge_sent

_MEND = "Delete it, and run its grid or submit it again."
# The last digits of a logarithm or a sine depend on the processor.
_TOLERANCE = 1e-12


class Audit:
    def __init__(self, folder: Path) -> None:
        self._store = Store.existing(folder)
        self._journal = Journal(self._store.layout)
        self._damaged: set[Path] = set()
        self._in_use: set[str] = set()
        self.files = self.rescored = self.unlisted = 0
        self.without_bundles = 0
        """How many current rows could not be scored again, as their bundles were dropped."""

    def drift(self) -> Iterator[str]:
        """A sentence for each thing that is not as it was stored."""
        yield from self._damaged_files()
        yield from self._unlisted()
        rows = attempts_in_use(self._store, self._journal)
        self._in_use = {listing.evaluation_key for row in rows for listing in row}
        boards = self._journal.boards.values()
        current = {last.evaluation_key for board in boards for *_, last in board.current()}
        by_suite: dict[str, dict[str, Listing]] = defaultdict(dict)
        for listing in self._journal.listings():
            by_suite[listing.suite_key][listing.evaluation_key] = listing
        for key, listings in sorted(by_suite.items()):
            yield from self._suite_drift(key, list(listings.values()), current)

    def _damaged_files(self) -> Iterator[str]:
        layout = self._store.layout
        kinds: dict[Path, Any] = {
            layout.journal: schema.JournalEntry,
            layout.suites: SuiteRecord,
            layout.pointers: schema.StoredBundle,
            layout.evaluations: schema.StoredEvaluation,
            layout.standings: Standing,
        }
        for folder, kind in kinds.items():
            for path in sorted(folder.rglob("*.json")):
                self.files += 1
                if sealed.read(path, kind) is None:
                    yield f"{path}: damaged, as it does not match its checksum. {_MEND}"
        for path in sorted(layout.bundles.rglob("*.parquet")):
            with suppress(FileNotFoundError):  # `clean` has just removed it
                sound = digest_file(path) == path.stem
                self.files += 1
                if not sound:
                    self._damaged.add(path)
                    yield f"{path}: damaged, as its bytes no longer have this SHA-256. {_MEND}"

    def _unlisted(self) -> Iterator[str]:
        stored = self._store.evaluation_keys()
        self._journal.refresh()  # a cell is listed before it is scored
        for key in (key for key in stored if key not in self._journal.arrivals):
            if evaluation := self._store.evaluation(key):
                self.unlisted += 1
                host, run = (evaluation.provenance.get(name) for name in ("host", "run"))
                made = f", made by the run {run} on {host}," if run else ""
                path = self._store.layout.evaluation(key)
                yield f"{path}: this evaluation{made} is not in the journal, so no board shows it."

    def _suite_drift(self, key: str, listings: list[Listing], current: set[str]) -> Iterator[str]:
        record = self._store.suite(key)
        if record is None:
            yield f"{self._store.layout.suite(key)}: missing or damaged. Run its grid again."
            return
        scorer, suite = None, record.suite.reference
        try:
            scorer = self._scorer(key, record)
        except InputError as error:
            # Labels that were corrected since are no fault of the results that they replaced.
            if any(listing.evaluation_key in current for listing in listings):
                yield f"{suite}: cannot be scored again. {error}"
        for listing in listings:
            if evaluation := self._store.evaluation(listing.evaluation_key):
                gone = [b for b in evaluation.bundles.values() if not self._store.holds(b)]
                in_use = listing.evaluation_key in self._in_use
                if gone and (not in_use or all(map(self._store.has_dropped, gone))):
                    self.without_bundles += in_use
                    continue
                for problem in self._cell_drift(record, evaluation, scorer):
                    yield f"{listing.model.label} on {suite}: {problem}"

    def _scorer(self, key: str, record: SuiteRecord) -> Scorer | None:
        if record.scoring is None:
            return None
        task = scored_task(self._store, self._journal, key, record.scoring)
        return Scorer(task, record.suite.protocol, record.scoring)

    def _cell_drift(
        self, record: SuiteRecord, stored: Evaluation, scorer: Scorer | None
    ) -> Iterator[str]:
        paths = {view: self._store.layout.bundle(b.sha256) for view, b in stored.bundles.items()}
        if lost := [path for path in paths.values() if path in self._damaged or not path.exists()]:
            yield f"its bundle {lost[0].name} is damaged or missing. Run its grid again."
        elif record.scoring is None:
            attested = stored.verdict.evidence == "attested"
            verdict = judge_sent(record.suite.protocol, stored.stored().scores, attested=attested)
            if verdict != stored.verdict:
                yield "its verdict does not follow from its scores."
        elif scorer is not None:
            missing = {c.name for c in record.scoring.conditions} - stored.scores.conditions.keys()
            try:
                with without_warnings():
                    fresh = scorer.score({view: (p, str(p)) for view, p in paths.items()}, missing)
            except InputError as error:
                yield f"its predictions would now be refused. {error}"
                return
            self.rescored += 1
            before, after = (
                {**e.scores.conditions, "overall": e.verdict.overall, "slices": e.slices}
                for e in (stored, fresh)
            )
            yield from itertools.islice(_differences(before, after), 3)


def _differences(stored: Any, fresh: Any, where: str = "") -> Iterator[str]:
    if isinstance(stored, dict) and isinstance(fresh, dict):
        for key, value in stored.items():
            yield from _differences(value, fresh.get(key), f"{where}/{key}")
    elif stored != fresh and (None in (stored, fresh) or abs(stored - fresh) > _TOLERANCE):
        yield f"{where.lstrip('/')} is stored as {stored!r}, and scores {fresh!r} now."
