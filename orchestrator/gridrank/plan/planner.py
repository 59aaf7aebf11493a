"""Plan one grid, or the grids of a sweep together."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import msgspec

from gridrank.config.schema import Grid, SuiteConfig
from gridrank.digests import digest_value
from gridrank.errors import InputError
from gridrank.models.predictor import predictor_spec
from gridrank.models.sources import Found, Source, find_sources
from gridrank.plan import cells
from gridrank.plan.plan import Cell, Plan, Setup, SuitePlan
from gridrank.plan.rescoring import borrow
from gridrank.plan.suite import SuitePlanner
from gridrank.statistics.spread import MIN_RESAMPLES
from gridrank.store.digest_cache import DigestCache
from gridrank.store.folder import Store
from gridrank.store.journal import Journal
from gridrank.store.schema import BoardEntry, Declaration
from gridrank.tasks.family import TaskFamily


class Planner:
    """Builds `plan` up, without steps. Nothing is written to the store before `declare`."""

    def __init__(self, grids: Sequence[Grid]) -> None:
        executor = grids[0].config.executor
        self.store = Store(grids[0].store)
        self.journal = Journal(self.store.layout)
        self.plan = Plan(
            str(self.store.layout.root), [], [], [], [], executor.retries, executor.stop_after
        )
        self.tasks: list[TaskFamily | None] = []
        """Each suite's ground truth, as read."""
        self._digests = DigestCache(self.store.layout)
        self._suites: dict[str, int] = {}
        self._carried: dict[int, list[Declaration]] = {}
        own = [cell for grid in grids for cell in self._cells(grid)]
        self.plan.cells = cells.without_twins(own)
        for at, suite in enumerate(self.plan.suites):
            self.journal.check(suite.entry)
            board = self.journal.boards.get((suite.entry.slug, suite.entry.version))
            if board and suite.entry.standard:
                named = [cell for cell in self.plan.cells if cell.suite == at]
                borrowed, self._carried[at] = borrow(at, suite, board, named, self.store)
                self.plan.cells += borrowed

    def declare(self) -> None:
        self.store.create()
        self._digests.save()
        for at, suite in enumerate(self.plan.suites):
            self.store.put_suite(suite.record)
            declarations = [cell.declaration for cell in self.plan.cells if cell.suite == at]
            declarations += self._carried.get(at, [])
            self.journal.declare(msgspec.structs.replace(suite.entry, declarations=declarations))

    def _cells(self, grid: Grid) -> Iterator[Cell]:
        config, layout = grid.config, self.store.layout
        if 0 < config.resamples < MIN_RESAMPLES:
            raise InputError(
                f"resamples is {config.resamples}. Give 0, or {MIN_RESAMPLES} or more."
            )
        for name in config.suites:
            if sources := prediction_sources(grid, name):
                files = [p for source in sources for p in source.paths.values() if p.is_file()]
                with self._digests.reading_ahead(files):
                    at = self._suite(grid, name, None, _conditions(config.suites[name], sources))
                with _naming(name):
                    for source in sources:
                        yield cells.file_cell(
                            at, self.plan.suites[at], source, layout, self._digests
                        )
        predicted = [name for name, suite in config.suites.items() if suite.predictions is None]
        if not predicted:
            return
        if config.checkpoints is None or not config.predictor:
            raise InputError(
                f"suites.{predicted[0]} has nothing to score. Give it `predictions`, or give the "
                "grid both `checkpoints` and a `predictor`."
            )
        spec = predictor_spec(config.predictor, grid.folder)
        setup = Setup(
            spec, config.batch_size, config.device, config.shard_size, grid.shown["predictor"]
        )
        self.plan.setups.append(setup)
        found = find_sources(config.checkpoints, grid.folder, "checkpoints", required=True)
        suites = [self._suite(grid, name, setup, []) for name in predicted]
        last = len(self.plan.setups) - 1
        for model, checkpoint in cells.checkpoint_models(found, setup, layout, self._digests):
            for at in suites:
                yield cells.checkpoint_cell(
                    at, self.plan.suites[at], last, setup, model, checkpoint
                )

    def _suite(self, grid: Grid, name: str, setup: Setup | None, files: list[str]) -> int:
        """The suite's position in the plan. The grids of a sweep prepare a common suite once."""
        config = grid.config
        reports = setup is not None and setup.predictor.returns_scores
        kind = [config.limit, config.resamples, setup is None, reports, files]
        key = digest_value(name, replace(config.suites[name], predictions=None), kind)
        if key not in self._suites:
            with _naming(name):
                planner = SuitePlanner(grid, name, self.store.layout, self._digests)
                if reports:
                    suite = planner.plan_reported()
                else:
                    suite = planner.plan(predicts=setup is not None, per_condition=files)
                self._refuse_rival(suite.entry)
            self._suites[key] = len(self.plan.suites)
            self.plan.suites.append(suite)
            self.tasks.append(planner.task)
        return self._suites[key]

    def _refuse_rival(self, entry: BoardEntry) -> None:
        for other in (suite.entry for suite in self.plan.suites):
            if (other.slug, other.version) == (entry.slug, entry.version) and other != entry:
                raise InputError(
                    f"Two different suites are both {entry.slug}@{entry.version}, and cannot share "
                    "a board. Name them apart; in a sweep, give each setting its own `store`."
                )


def prediction_sources(grid: Grid, name: str, *, required: bool = True) -> list[Source]:
    config, key = grid.config.suites[name], f"suites.{name}.predictions"
    if config.predictions is None:
        return []
    own = [grid.path(text) for text in (config.ground_truth, config.manifest, config.file) if text]
    return find_sources(config.predictions, grid.folder, key, other_files=own, required=required)


def chosen_predictions(grid: Grid, name: str, sources: list[Source]) -> Found:
    """To take the place of a suite's `predictions`, without changing its conditions."""
    usual = prediction_sources(grid, name, required=False)
    return Found(sources, _conditions(grid.config.suites[name], usual))


def _conditions(config: SuiteConfig, sources: Sequence[Source]) -> list[str]:
    """The conditions for which some model has a file of its own."""
    if isinstance(config.predictions, Found):
        return config.predictions.conditions
    return sorted({name for source in sources for name in source.paths if name is not None})


def plan_suite(grid: Grid, name: str) -> SuitePlan:
    """One suite as its data is now, without looking for checkpoints or images."""
    layout = Store(grid.store).layout
    with _naming(name):
        planner = SuitePlanner(grid, name, layout, DigestCache(layout))
        sources = prediction_sources(grid, name, required=False)
        files = _conditions(grid.config.suites[name], sources)
        return planner.plan(predicts=False, per_condition=files, afresh=True)


@contextmanager
def _naming(suite: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"suites.{suite}: {error}") from error
