"""The score step: gather a cell's bundles, score them, and store the evaluation."""

import functools
from collections.abc import Iterable

from msgspec.structs import replace

from gridrank.plan.context import SUITES_KEPT, Context
from gridrank.plan.plan import FileCell, Round, ScoredCell, ScoredSuite
from gridrank.pulse import beat
from gridrank.score.bundling import bundle_of
from gridrank.score.rounds import RoundScorer
from gridrank.score.scorer import Scorer


class ScoreStage:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._scorer = functools.lru_cache(SUITES_KEPT)(self._new_scorer)
        self._round_scorer = functools.lru_cache(SUITES_KEPT)(
            functools.partial(RoundScorer, context)
        )

    def run(self, cell: ScoredCell, warnings: Iterable[str]) -> None:
        """`warnings` fills as the cell is scored, and is then stored with its evaluation."""
        context, store = self._context, self._context.store
        if store.is_done(cell.key):
            return
        beat("to gather the predictions", device="cpu", patient=True)
        files = cell.files if isinstance(cell, FileCell) else {}
        missing = cell.missing_conditions if isinstance(cell, FileCell) else []
        bundles, paths = {}, {}
        for view in cell.listing.prediction_keys:
            bundles[view] = bundle_of(context, cell, view, files.get(view, []), missing)
            path = store.layout.bundle(bundles[view].sha256)
            paths[view] = path, files[view][0].path if view in files else str(path)
        beat("to score", patient=True)
        scorer = self._scorer(cell.suite)
        with context.steady_labels(cell.suite):
            scored = scorer.score(paths, missing)
        origin = {"bundles": bundles, "provenance": context.provenance(cell)}
        store.put_evaluation(cell.key, replace(scored, warnings=list(warnings), **origin))

    def run_round(self, cell: ScoredCell, race_round: Round) -> None:
        store = self._context.store
        if store.standing(cell.key, race_round.number) is None:
            beat("to score a round of the race", device="cpu", patient=True)
            with self._context.steady_labels(cell.suite):
                standing = self._round_scorer(cell.suite).standing(cell, race_round)
            store.put_standing(cell.key, race_round.number, standing)

    def _new_scorer(self, suite: ScoredSuite) -> Scorer:
        views = [planned.view for planned in suite.views.values()]
        return Scorer(self._context.task(suite), suite.record.suite.protocol, suite.scoring, views)
