"""Plan one grid, or the grids of a sweep together."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from gridrank.causes import names_text
from gridrank.config.schema import Grid
from gridrank.config.study import RaceRule, race_rule
from gridrank.digests import canonical_json
from gridrank.errors import InputError, each_message_once, log
from gridrank.plan import cells, study
from gridrank.plan.class_order import warn_of_class_order
from gridrank.plan.lenders import Lenders
from gridrank.plan.missing import missing_rows
from gridrank.plan.models import GridModels, Recipe, file_conditions
from gridrank.plan.outdated import outdated_rows
from gridrank.plan.overlap import warn_of_copied_suites, warn_of_shared_samples
from gridrank.plan.plan import (
    Cell,
    CheckpointCell,
    Plan,
    RescoredCell,
    ScoredSuite,
    Setup,
    SuitePlan,
)
from gridrank.plan.rescoring import OtherRows
from gridrank.plan.reuse import Reuse
from gridrank.plan.setups import naming, output_options, setups_of
from gridrank.plan.steps import missing_steps
from gridrank.plan.suite import SuitePlanner
from gridrank.plan.twins import keep_earlier_tags, recipes_left_out, without_twins
from gridrank.samples.finder import SampleFinder
from gridrank.statistics.spread import MIN_RESAMPLES
from gridrank.store.digest_cache import DigestCache
from gridrank.store.folder import Store
from gridrank.store.journal import Journal
from gridrank.store.schema import BoardEntry, Listing, Study
from gridrank.suites.format import Suite
from gridrank.tasks.family import TaskFamily


class Planner:
    """Builds the suites and cells of `plan`. Nothing is written to the store before `save`."""

    def __init__(self, grids: Sequence[GridModels]) -> None:
        executor = grids[0].grid.config.executor
        self.store = Store(grids[0].grid.store)
        self.journal = Journal(self.store.layout)
        self.plan = plan = Plan(str(self.store.layout.root), executor)
        self.tasks: dict[SuitePlan, TaskFamily] = {}
        """The ground truth of each suite that we score, as it was read."""
        self._digests = DigestCache(self.store.layout)
        self._finder = SampleFinder(self._digests.files)
        self.reuse = Reuse(self.store, self.journal, self._digests, self.tasks)
        self.first_board: str | None = None
        """That of the suite which the first grid names first."""
        self.race_rules: dict[str, RaceRule | None] = {}
        self.finished: dict[str, list[RescoredCell]] = {}
        """By board, the rows that the grids do not name and that need no work."""
        self._first_name = next(iter(grids[0].grid.config.suites))
        self._suites: dict[bytes, SuitePlan] = {}
        self._configs: dict[SuitePlan, bytes] = {}
        self._studies: dict[str, Study] = {}
        self._patterns = {pattern for grid in grids for pattern in grid.patterns}
        self._exempt: set[Cell] = set()
        """The cells that need not wait for `select`."""
        with each_message_once():
            plan.cells = without_twins([cell for grid in grids for cell in self._cells(grid)])
        self._found = [cell.model for cell in plan.cells]
        """With only the tags that the grids give them."""
        self._marks = outdated_rows(plan, self.store, self.journal, self.reuse)
        for reference in self._studies:
            plan.boards[reference] = self._board(reference)
        predicted = [cell for cell in plan.cells if isinstance(cell, CheckpointCell)]
        warn_of_copied_suites(predicted)
        for setup, suite in dict.fromkeys((cell.setup, cell.suite) for cell in predicted):
            warn_of_class_order(setup.predictor, self.tasks[suite], suite.entry.slug)
        self._lenders = Lenders(predicted, self.tasks, self.store, self.reuse)
        self._lenders.attach()
        self._hold_back()
        if self.store.layout.dropped.exists():
            self._say_what_needs_dropped_bundles()

    def save(self) -> bool:
        """Store the suites, and list every cell in the journal. True if that was news to it."""
        self.store.create()
        self._digests.save()
        self.reuse.save()
        self._lenders.save()
        for suite in self.plan.suites:
            self.store.put_suite(suite.entry.suite_key, suite.record)
        news = False
        for reference, entry in self.plan.boards.items():
            ours = [c.listing for c in self.plan.cells if c.suite.entry.reference == reference]
            keys = {listing.model.key for listing in ours}
            listings = ours + [other for other in entry.listings if other.model.key not in keys]
            entry = msgspec.structs.replace(entry, listings=listings, outdated=self._marks)
            news |= self.journal.add(entry)
        self._make_up_for_cleaning()
        return news

    def is_outdated(self, listing: Listing) -> bool:
        key = listing.predictions_id
        return bool(self._marks.get(key, self.journal.why_outdated(key)))

    def _board(self, reference: str) -> BoardEntry:
        """Its entry for the journal. Other grids' rows that need it gain a cell to be rescored."""
        history = self.journal.board(reference)
        suites = [suite for suite in self.plan.suites if suite.entry.reference == reference]
        ours = [cell for cell in self.plan.cells if cell.suite in suites]
        models = [cell.model for cell in ours]
        rules = self._studies[reference]
        stated = study.for_board(rules, reference, models, self._patterns, history)
        if history:
            # Only the suite that chooses has all of a recipe's models.
            select, layout = history.study.select, self.store.layout
            choosing = self.journal.board(select.suite) if select else None
            left_out = recipes_left_out(self._found, [history, choosing or history], layout)
            keep_earlier_tags(ours, history, layout, left_out, keeps_study=stated is None)
        if not suites:
            assert history is not None
            return msgspec.structs.replace(history.latest.without_news(), study=stated)
        # Recipes may read a suite in different ways. The plan that knows most speaks for all.
        suite = max(suites, key=lambda s: (s.entry.standard, s.entry.images_key is not None))
        self.journal.check(suite.entry)
        truths = {s.entry.suite_key: s.entry.ground_truth for s in suites if s is not suite}
        known = {key: path for key, path in truths.items() if path}
        entry = msgspec.structs.replace(
            suite.entry, listings=[], study=stated, ground_truths=known, overwritten={}
        )
        if entry.standard and isinstance(suite, ScoredSuite):
            others = OtherRows(suite, self.tasks[suite], models, self.store, self.journal)
            self.finished[reference] = others.finished
            self._exempt.update(others.rescored)
            self.plan.cells += others.rescored
            self._marks = others.marks | self._marks
            return msgspec.structs.replace(entry, listings=others.unranked)
        return entry

    def _hold_back(self) -> None:
        """Set aside the cells that are wanted only if their model is the best of its run."""
        plan, scored = self.plan, {suite.entry.reference: suite for suite in self.tasks}
        for reference, rules in self._studies.items():
            if rules.select is None or rules.select.suite == reference:
                continue
            plan.waiting += [
                cell
                for cell in plan.cells
                if cell.suite.entry.reference == reference and cell not in self._exempt
                if all(map(rules.select.competes, rules.tag_sets(cell.model)))
            ]
            ours, theirs = scored.get(reference), scored.get(rules.select.suite)
            if isinstance(ours, ScoredSuite) and isinstance(theirs, ScoredSuite):
                warn_of_shared_samples((theirs, self.tasks[theirs]), (ours, self.tasks[ours]))
        waiting = set(plan.waiting)
        plan.waiting = [cell for cell in plan.cells if cell in waiting]  # model by model again
        plan.cells = [cell for cell in plan.cells if cell not in waiting]
        for cell in plan.waiting:
            self._update_rows(cell)

    def _update_rows(self, cell: Cell) -> None:
        """Even if it is not chosen, it replaces what was at its path, and its row gets its tags."""
        entry, model = self.plan.boards[cell.suite.entry.reference], cell.model
        if not (history := self.journal.board(entry.reference)):
            return
        for origin in model.origins:
            if history.content_by_origin.get(origin, model.content) != model.content:
                entry.overwritten[origin] = model.content
        listings = history.listings.get(model.key)
        same_protocol = history.latest.protocol_digest == entry.protocol_digest
        if listings and same_protocol and model.key not in history.withdrawn:
            entry.listings.append(msgspec.structs.replace(listings[-1], model=model))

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

        plan, pending = self.plan, self.plan.pending()
        predicted = [cell for cell in pending if isinstance(cell, CheckpointCell)]
        missing = sum(len(part.rows) for part in missing_rows(predicted, plan.rounds, self.store))
        if missing > sum(step.samples_to_predict for step in plan.steps):
            plan.steps = missing_steps(plan, pending, self.store, workers=1)

    def _cells(self, models: GridModels) -> Iterator[Cell]:
        grid, config = models.grid, models.grid.config
        if 0 < config.resamples < MIN_RESAMPLES:
            raise InputError(
                f"resamples is {config.resamples}. Give 0, or {MIN_RESAMPLES} or more."
            )
        rules, rule = study.study_of(models, self.journal), study.rule_of(grid)
        race = race_rule(config, selects=rule is not None)
        for name in models.without_models:  # a study may take a board of recorded scores as it is
            reference = rules.has_rules and study.reference_of(grid, name, scored=False)
            if not reference or not self.journal.board(reference):
                raise InputError(
                    f"suites.{name} has nothing to score. Give it `predictions`, "
                    "or give the grid both `checkpoints` and a `predictor`."
                )
            self._state(reference, rules)
        served = config.suites.keys() - models.without_models
        for recipe in models.recipes:
            found = list(self._recipe_cells(models, recipe))
            for reference in dict.fromkeys(s.entry.reference for s in self.plan.suites):
                self._studies.setdefault(reference, rules)
            for reference in dict.fromkeys(cell.suite.entry.reference for cell in found):
                self._state(reference, rules)
                if self.race_rules.setdefault(reference, race) != race:
                    raise InputError(
                        "A board has one `race`. To sweep over it, give each setting its own "
                        "`store`."
                    )
            # An entry that leaves out the suite on which the others compete takes no part.
            if rule and rule.suite in served and recipe.name and rule.suite not in recipe.sources:
                self._exempt.update(found)
            yield from found

    def _state(self, reference: str, rules: Study) -> None:
        if self._studies.setdefault(reference, rules) != rules:
            raise InputError(
                "A board has one `select`, `replicates` and `reference`. To sweep over them, give "
                "each setting its own `store`."
            )

    def _recipe_cells(self, models: GridModels, recipe: Recipe) -> Iterator[Cell]:
        grid, layout, digests = models.grid, self.store.layout, self._digests
        options = output_options(grid, recipe)
        if recipe.predictor is not None:
            setups = setups_of(grid, recipe)
            self.plan.setups += dict.fromkeys(setups.values())
            served = [
                (self._suite(grid, name, setups[name], [], options[name]), setups[name], sources)
                for name, sources in recipe.sources.items()
            ]
            yield from cells.checkpoint_cells(served, layout, digests, self.reuse)
            return
        for name, sources in recipe.sources.items():
            files = [path for s in sources for path in s.paths.values() if path.is_file()]
            with digests.reading_ahead(files):
                suite = self._suite(grid, name, None, models.file_conditions[name], options[name])
            assert isinstance(suite, ScoredSuite)
            with naming(f"suites.{name}"):
                task = self.tasks[suite]
                yield from cells.file_cells(suite, task, sources, grid.folder, layout, digests)

    def _suite(
        self,
        grid: Grid,
        name: str,
        setup: Setup | None,
        conditions: list[str],
        output_options: dict[str, Any],
    ) -> SuitePlan:
        """A suite is planned once for each use. `conditions` have files of their own."""
        config, given = grid.config, grid.config.suites[name]
        by_evaluator = setup is not None and setup.predictor.returns_scores
        written = [name, replace(given, predictions=None), config.limit, config.resamples]
        by_command = setup is not None and setup.predictor.is_command
        uses = setup is None, by_command, by_evaluator
        identity = canonical_json(written, uses, conditions, output_options)
        if identity not in self._suites:
            with naming(f"suites.{name}"):
                files = self.store.layout, self._digests, self._finder
                planner = SuitePlanner(grid, name, *files, output_options)
                if by_evaluator:
                    suite: SuitePlan = planner.for_evaluator()
                else:
                    suite = planner.plan(
                        predicts=setup is not None,
                        by_command=by_command,
                        file_conditions=conditions,
                    )
                    self.tasks[suite] = planner.task
                self._configs[suite] = canonical_json(written)
                self._refuse_rival(suite)
            self._suites[identity] = suite
            self.plan.suites.append(suite)
            if name == self._first_name and self.first_board is None:
                self.first_board = suite.entry.reference
        return self._suites[identity]

    def _refuse_rival(self, suite: SuitePlan) -> None:
        entry = suite.entry
        for other in (s for s in self.plan.suites if s.entry.reference == entry.reference):
            if self._configs[other] != self._configs[suite] and other.entry != entry:
                raise InputError(
                    f"Two different suites are both {entry.reference}, and cannot share "
                    "a board. Name them apart; in a sweep, give each setting its own `store`."
                )
            if other.entry.protocol_digest != entry.protocol_digest:
                raise InputError(
                    "Its conditions come from {condition} in `predictions`, and a checkpoint "
                    "would have none of them. Give the suite its conditions, or list the "
                    "checkpoints' `suites` without it."
                )


def suite_as_it_is(grid: Grid, name: str) -> Suite:
    """One suite as its data is now, without looking for checkpoints."""
    layout = Store(grid.store).layout
    with naming(f"suites.{name}"):
        digests = DigestCache(layout)
        planner = SuitePlanner(grid, name, layout, digests, SampleFinder(digests.files))
        conditions = file_conditions(grid, name)
        suite = planner.plan(predicts=False, file_conditions=conditions, ignore_pins=True)
        return suite.record.suite
