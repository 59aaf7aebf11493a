"""When a suite's scoring changes, rescore the models that other grids put on its board."""

import copy
import functools
from collections import defaultdict
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from gridrank.digests import canonical_json
from gridrank.errors import count, log, some
from gridrank.plan import keys
from gridrank.plan.plan import RescoredCell, ScoredSuite
from gridrank.store.folder import Store
from gridrank.store.journal import Journal
from gridrank.store.schema import Listing, Model, Scoring, samples_of
from gridrank.tasks.family import TaskFamily


class OtherRows:
    """What becomes of the models on a suite's board that this grid does not name."""

    def __init__(
        self,
        suite: ScoredSuite,
        task: TaskFamily,
        planned: Sequence[Model],
        store: Store,
        journal: Journal,
    ) -> None:
        self._suite, self._task, self._store, self._journal = suite, task, store, journal
        self._record = functools.cache(store.suite)
        self._rows_key = functools.cache(self._rows_key_as_in)
        self.rescored: list[RescoredCell] = []
        self.finished: list[RescoredCell] = []
        """Those that are scored as the suite asks already, on its images, and have bundles."""
        self.unranked: list[Listing] = []
        self.marks: dict[str, str] = {}
        """Why a rescored model is outdated, by `Listing.predictions_id`."""
        entry = suite.entry
        if (board := journal.boards.get((entry.slug, entry.version))) is None:
            return
        self._listings: dict[str, list[Listing]] = defaultdict(list)
        """Each model's listings under every protocol that the suite has had, the latest last."""
        for history in journal.histories():
            for key, listings in history.listings.items():
                self._listings[key] += listings * (history.latest.reference == entry.reference)

        planned_keys = {model.key for model in planned}
        contents = board.content_by_origin | {o: m.content for m in planned for o in m.origins}
        new_protocol, leaving = board.latest.protocol_digest != entry.protocol_digest, []
        dropped = []
        for *_, last in board.current():
            model = replace(last.model, origins=last.model.origins_left(contents))
            if model.key in planned_keys or not model.origins:
                continue
            if self._is_up_to_date(last):
                if last.prediction_keys and last.images_key in (None, entry.images_key):
                    self.finished.append(RescoredCell(replace(last, model=model), suite))
                continue
            # Earlier predictions must not stand in for those that were dropped.
            if store.lacks_dropped(last) and not store.is_done(self._evaluation_key(last)):
                dropped += [model.label] * self._has_our_rows(last)
            elif self._rescore(model, last):
                continue
            if not new_protocol:
                continue
            if last.suite_key == entry.suite_key or self._has_our_rows(last):
                self.unranked.append(replace(last, model=model))
            else:
                leaving.append(model.label)
        if dropped:
            log.warning(
                f"{count(len(dropped), 'model')} of {entry.reference} cannot be scored again, as "
                f"`gridrank clean` has dropped the bundles: {some(dropped)}. To rank them again, "
                "run a grid that names them."
            )
        if leaving:
            log.warning(
                f"{entry.reference} has changed, so {count(len(leaving), 'model')} "
                f"that this grid does not name will leave its board: {some(leaving)}."
            )

    def _is_up_to_date(self, last: Listing) -> bool:
        """A listing without its evaluation is not: the run that was to score it may have died."""
        board = self._journal.boards[self._suite.entry.slug, self._suite.entry.version]
        record = self._record(last.suite_key)
        return (
            board.latest.protocol_digest == self._suite.entry.protocol_digest
            and record is not None
            and record.suite.protocol == self._suite.record.suite.protocol
            and self._without_conversions(record.scoring) == self._our_scoring
            and self._store.is_done(last.evaluation_key)
        )

    @functools.cached_property
    def _our_scoring(self) -> bytes:
        return self._without_conversions(self._suite.scoring)

    def _without_conversions(self, scoring: Scoring | None) -> bytes:
        if scoring is None:
            return b""
        options = {k: v for k, v in scoring.options.items() if k not in self._task.conversions}
        return canonical_json(replace(scoring, options=options))

    def _rescore(self, model: Model, last: Listing) -> bool:
        """Score the model's latest predictions that are whole, if it has any."""
        candidates = self._listings[model.key] if model.checkpoint_key else [last]
        found = next(filter(self._can_be_scored, reversed(candidates)), None)
        if found is None:
            return False
        suite_key, evaluation_key = self._suite.entry.suite_key, self._evaluation_key(found)
        if found.prediction_keys != last.prediction_keys and last.prediction_keys:
            can_go_on = any(self._store.layout.absolute(name).exists() for name in model.origins)
            if last.suite_key == suite_key and can_go_on:  # its own run may still be at work
                return False
            self.marks[found.predictions_id] = "its latest attempt cannot be ranked"
        again = replace(found, model=model, suite_key=suite_key, evaluation_key=evaluation_key)
        self.rescored.append(RescoredCell(again, self._suite))
        return True

    def _evaluation_key(self, listing: Listing) -> str:
        return keys.evaluation_key(self._suite.entry.suite_key, listing.prediction_keys)

    def _can_be_scored(self, listing: Listing) -> bool:
        images_key, by_view = listing.images_key, listing.prediction_keys
        if not by_view or (images_key and self._suite.entry.images_key not in (None, images_key)):
            return False
        if not self._has_our_rows(listing):
            return False
        held = all(map(self._store.bundle, by_view.values()))
        if not held and not self._store.is_done(self._evaluation_key(listing)):
            return False
        alike = [
            item for item in self._listings[listing.model.key] if item.prediction_keys == by_view
        ]
        evaluations = [self._store.evaluation(item.evaluation_key) for item in reversed(alike)]
        if any(evaluation and evaluation.verdict.state == "eligible" for evaluation in evaluations):
            return True
        # Files may lack a condition, and what failed for its own grid must not fail this one.
        failed = any(item.evaluation_key in self._journal.failures for item in alike)
        return listing.model.checkpoint_key is not None and not failed and not any(evaluations)

    def _has_our_rows(self, listing: Listing) -> bool:
        """How a model's outputs were read on their way into its bundles makes no difference."""
        suite_keys = {other.suite_key for other in self._listings[listing.model.key]}
        ours = listing.rows_key == self._suite.rows_key
        return ours or any(listing.rows_key == (self._rows_key(key) or "") for key in suite_keys)

    def _rows_key_as_in(self, suite_key: str) -> str | None:
        """Our suite's rows key, were the outputs read as that other suite's options say."""
        record, task = self._record(suite_key), copy.copy(self._task)
        if record is None or record.scoring is None or record.scoring.task != task.name:
            return None
        theirs = {k: v for k, v in record.scoring.options.items() if k in task.conversions}
        ours = self._suite.scoring.options.items()
        options = {k: v for k, v in ours if k not in task.conversions} | theirs
        task.options = msgspec.convert(options, task.Options, str_keys=True)
        views = self._suite.scoring.views().items()
        rows = [(self._suite.views[name].view, samples_of(c).tolist()) for name, c in views]
        return keys.rows_key(task, rows)
