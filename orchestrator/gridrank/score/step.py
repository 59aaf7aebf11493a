"""The score step: gather a cell's bundles, score them, and store the evaluation."""

import functools
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from msgspec.structs import replace

from gridrank.plan.context import SUITES_KEPT, Context
from gridrank.plan.plan import FileCell, Round, ScoredCell, ScoredSuite
from gridrank.pulse import beat
from gridrank.score.bundling import bundle_of, will_be_copied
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
        bundles, paths, copies = {}, {}, {}
        with ThreadPoolExecutor(1) as copier:
            for view in cell.listing.prediction_keys:
                given = files.get(view, [])
                # A copy mostly waits for the disk, so the user's file is scored meanwhile.
                if will_be_copied(context, cell, view, given):
                    context.verify(given[0].path, given[0].digest)
                    copies[view] = copier.submit(bundle_of, context, cell, view, given, missing)
                    path = Path(given[0].path)
                else:
                    bundles[view] = bundle_of(context, cell, view, given, missing)
                    path = store.layout.bundle(bundles[view].sha256)
                paths[view] = path, given[0].path if given else str(path)
            beat("to score", patient=True)
            with context.steady_labels(cell.suite):
                scored = self._scorer(cell.suite).score(paths, missing)
        for view, copy in copies.items():
            bundles[view] = copy.result()
            context.verify(files[view][0].path, files[view][0].digest)
        bundles = {view: bundles[view] for view in paths}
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
