"""Plan one grid, or the grids of a sweep together."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import msgspec

from gridrank.causes import names_text
from gridrank.config.schema import Grid
from gridrank.digests import canonical_json
from gridrank.errors import InputError, log
from gridrank.models.declarations import OUR_KEYS, without
from gridrank.models.predictor import predictor_spec
from gridrank.plan import cells
from gridrank.plan.conditions import transform_targets
from gridrank.plan.models import GridModels, file_conditions, prediction_files
from gridrank.plan.outdated import outdated_rows
from gridrank.plan.plan import Cell, CheckpointCell, Plan, ScoredSuite, Setup, Step, SuitePlan
from gridrank.plan.rescoring import OtherRows
from gridrank.plan.reuse import Reuse
from gridrank.plan.steps import missing_steps
from gridrank.plan.suite import SuitePlanner
from gridrank.statistics.spread import MIN_RESAMPLES
from gridrank.store.digest_cache import DigestCache
from gridrank.store.folder import Store
from gridrank.store.journal import Journal
from gridrank.store.schema import BoardEntry, Listing
from gridrank.suites.format import Suite
from gridrank.tasks.family import TaskFamily


class Planner:
    """Builds the suites and cells of `plan`. Nothing is written to the store before `save`."""

    def __init__(self, grids: Sequence[GridModels]) -> None:
        self.executor = executor = grids[0].grid.config.executor
        self.store = Store(grids[0].grid.store)
        self.journal = Journal(self.store.layout)
        self.plan = Plan(str(self.store.layout.root), executor.retries, executor.stop_after)
        self.tasks: dict[SuitePlan, TaskFamily] = {}
        """The ground truth of each suite that we score, as it was read."""
        self._digests = DigestCache(self.store.layout)
        self.reuse = Reuse(self.store, self.journal, self._digests, self.tasks)
        self.first_suite: SuitePlan | None = None
        """The one that the first grid names first. In `plan.suites`, those with files lead."""
        self._first_name = next(iter(grids[0].grid.config.suites))
        self._suites: dict[bytes, SuitePlan] = {}
        self._unranked: dict[SuitePlan, list[Listing]] = {}
        self.plan.cells = cells.without_twins([c for grid in grids for c in self._cells(grid)])
        self._marks = outdated_rows(self.plan, self.store, self.journal, self.reuse)
        for suite in self.plan.suites:
            self.journal.check(suite.entry)
            if suite.entry.standard and isinstance(suite, ScoredSuite):
                models = [cell.model for cell in self.plan.cells if cell.suite is suite]
                others = OtherRows(suite, self.tasks[suite], models, self.store, self.journal)
                self.plan.cells += others.rescored
                self._unranked[suite] = others.unranked
                self._marks = others.marks | self._marks
        if self.store.layout.dropped.exists():
            self._say_what_needs_dropped_bundles()

    def save(self) -> bool:
        """Store the suites, and list every cell in the journal. True if that was news to it."""
        self.store.create()
        self._digests.save()
        self.reuse.save()
        news = False
        for suite in self.plan.suites:
            self.store.put_suite(suite.entry.suite_key, suite.record)
            listings = [cell.listing for cell in self.plan.cells if cell.suite is suite]
            listings += self._unranked.get(suite, [])
            entry = msgspec.structs.replace(suite.entry, listings=listings, outdated=self._marks)
            news |= self.journal.add(entry)
        self._make_up_for_cleaning()
        return news

    def _say_what_needs_dropped_bundles(self) -> None:
        store = self.store
        predicted = (cell for cell in self.plan.cells if isinstance(cell, CheckpointCell))
        again = [
            c for c in predicted if store.lacks_dropped(c.listing) and not store.is_done(c.key)
        ]
        if labels := dict.fromkeys(cell.model.label for cell in again):
            log.warning(
                f"Scoring {names_text(labels)} needs bundles that `gridrank clean` has dropped, "
                "so those are predicted again."
            )

    def _make_up_for_cleaning(self) -> None:
        """`clean` spares what is listed. Until now, it may have removed what the steps rely on."""

        def to_predict(steps: Sequence[Step]) -> int:
            return sum(step.samples_to_predict for step in steps)

        steps = missing_steps(self.plan.pending(), self.store, workers=1)
        if to_predict(steps) > to_predict(self.plan.steps):
            self.plan.steps = steps

    def _cells(self, models: GridModels) -> Iterator[Cell]:
        grid, config, layout = models.grid, models.grid.config, self.store.layout
        if 0 < config.resamples < MIN_RESAMPLES:
            raise InputError(
                f"resamples is {config.resamples}. Give 0, or {MIN_RESAMPLES} or more."
            )
        for name, sources in models.files.items():
            files = [path for s in sources for path in s.paths.values() if path.is_file()]
            with self._digests.reading_ahead(files):
                suite = self._suite(grid, name, None, models.file_conditions[name])
            assert isinstance(suite, ScoredSuite)
            with _naming(name):
                yield from cells.file_cells(suite, sources, layout, self._digests)
        if not models.predicted_suites:
            return
        if config.checkpoints is None or not config.predictor:
            raise InputError(
                f"suites.{models.predicted_suites[0]} has nothing to score. Give it `predictions`, "
                "or give the grid both `checkpoints` and a `predictor`."
            )
        self.plan.setups.append(setup := _setup(grid))
        suites = [self._suite(grid, name, setup, []) for name in models.predicted_suites]
        yield from cells.checkpoint_cells(
            suites, models.checkpoints, setup, layout, self._digests, self.reuse
        )

    def _suite(
        self, grid: Grid, name: str, setup: Setup | None, conditions: list[str]
    ) -> SuitePlan:
        """The grids of a sweep plan a common suite once. `conditions` have files of their own."""
        config = grid.config
        by_evaluator = setup is not None and setup.predictor.returns_scores
        use = [config.limit, config.resamples, setup is None, by_evaluator, conditions]
        identity = canonical_json(name, replace(config.suites[name], predictions=None), use)
        if identity not in self._suites:
            with _naming(name):
                planner = SuitePlanner(grid, name, self.store.layout, self._digests)
                if by_evaluator:
                    suite: SuitePlan = planner.for_evaluator()
                else:
                    suite = planner.plan(predicts=setup is not None, file_conditions=conditions)
                    self.tasks[suite] = planner.task
                self._refuse_rival(suite.entry)
            self._suites[identity] = suite
            self.plan.suites.append(suite)
            if name == self._first_name and self.first_suite is None:
                self.first_suite = suite
        return self._suites[identity]

    def _refuse_rival(self, entry: BoardEntry) -> None:
        for other in (suite.entry for suite in self.plan.suites):
            if (other.slug, other.version) == (entry.slug, entry.version) and other != entry:
                raise InputError(
                    f"Two different suites are both {entry.reference}, and cannot share "
                    "a board. Name them apart; in a sweep, give each setting its own `store`."
                )


def _setup(grid: Grid) -> Setup:
    config = grid.config
    predictor = predictor_spec(config.predictor or {}, grid.folder, transform_targets(grid))
    shown = _as_json(grid.shown["predictor"])
    settings = {name: value for name, value in shown.items() if name not in OUR_KEYS}
    with suppress(InputError):  # the setting is part of a value that is hidden as a whole
        settings = without(settings, predictor.no_effect)
    return Setup(predictor, config.batch_size, config.device, config.shard_size, shown, settings)


def _as_json(value: Any) -> Any:
    """Settings as the journal will give them back, with infinity as text and not as null."""
    spelt = json.dumps(msgspec.to_builtins(value, str_keys=True))
    return json.loads(spelt, parse_constant=lambda name: str(float(name)))


def suite_as_it_is(grid: Grid, name: str) -> Suite:
    """One suite as its data is now, without looking for checkpoints or images."""
    layout = Store(grid.store).layout
    with _naming(name):
        planner = SuitePlanner(grid, name, layout, DigestCache(layout))
        conditions = file_conditions(prediction_files(grid, name, required=False))
        suite = planner.plan(predicts=False, file_conditions=conditions, ignore_pins=True)
        return suite.record.suite


@contextmanager
def _naming(suite: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"suites.{suite}: {error}") from error
