"""Form a plan's races: which cells compete with which."""

from collections.abc import Sequence

from gridrank.config.study import RaceRule
from gridrank.digests import digest_value
from gridrank.errors import log
from gridrank.plan.plan import (
    CheckpointCell,
    EvaluatorCell,
    FileCell,
    Race,
    Round,
    ScoredCell,
    ScoredSuite,
)
from gridrank.plan.planner import Planner
from gridrank.plan.races import rounds_of
from gridrank.rank.board import Unranked
from gridrank.rank.find import positions_named
from gridrank.rank.labels import distinct_labels
from gridrank.rank.members import members_of
from gridrank.rank.selection import rivals_by_run
from gridrank.store.schema import Study, samples_of


def form_races(planner: Planner) -> None:
    """Set the plan's races. The finished rows that they need as rivals join its cells."""
    plan = planner.plan
    for reference, rule in planner.race_rules.items():
        study = plan.boards[reference].study or Study()
        if rule is None:
            continue
        if study.select and study.select.suite != reference:
            if study.select.suite not in {suite.entry.reference for suite in plan.suites}:
                log.warning(f"No race on {reference}: `select` chooses by scores from elsewhere.")
            continue
        plan.races += _races_on(planner, reference, rule, study)
    planned = set(plan.cells)
    entrants = dict.fromkeys(cell for race in plan.races for cell in race.cells)
    plan.cells += [cell for cell in entrants if cell not in planned]


def _races_on(planner: Planner, reference: str, rule: RaceRule, study: Study) -> list[Race]:
    ours = [cell for cell in planner.plan.cells if cell.suite.entry.reference == reference]
    if any(isinstance(cell, EvaluatorCell) for cell in ours):
        log.warning(f"A command that returns scores cannot race, and runs on all of {reference}.")
    predicted = [cell for cell in ours if isinstance(cell, CheckpointCell)]
    open_cells = {cell for cell in predicted if not planner.store.is_done(cell.key)}
    if not open_cells or not (suite := predicted[0].suite).entry.standard:
        return []
    rounds = rounds_of(suite, planner.tasks[suite])
    if not rounds.samples:
        log.info(f"{reference} has too few samples for a race, so every model finishes.")
        return []

    scored = [cell for cell in ours if not isinstance(cell, EvaluatorCell)]
    cells = [c for c in (*scored, *planner.finished.get(reference, ())) if _can_race(planner, c)]
    cells.sort(key=lambda cell: cell.model.key)
    fields = _fields(cells, study)
    unsplittable = {cell for cell in open_cells if cell.setup.needs_whole_views}
    if unsplittable:
        log.warning(
            f"A command is given all of {reference} at once, so no race can stop it. If a sample's "
            "result does not depend on the other samples, set `shard_size` to let it race."
        )
    exempt = _references(cells, study) | _in_several(fields) | unsplittable
    numbered = [Round(n, samples, rounds.views) for n, samples in enumerate(rounds.samples)]
    by, sample_count = study.select.by if study.select else "overall", _counted_samples(suite)
    return [
        Race(
            field,
            numbered,
            *rule,
            by=by,
            key=digest_value([cell.key for cell in field], rule, by),
            sample_count=sample_count,
            exempt=[cell for cell in field if cell in exempt],
        )
        for field in fields
        if len(field) > rule.keep and not open_cells.isdisjoint(field)
    ]


def _can_race(planner: Planner, cell: ScoredCell) -> bool:
    """A model that will not be ranked, or only as outdated, must not stop another."""
    incomplete = isinstance(cell, FileCell) and cell.missing_conditions
    return not (incomplete or planner.is_outdated(cell.listing))


def _fields(cells: Sequence[ScoredCell], study: Study) -> list[list[ScoredCell]]:
    """All in one race, or with `select`, a race for each run."""
    if study.select is None:
        return [list(cells)]
    rows = [Unranked(cell.model.label, cell.model, "incomplete", []) for cell in cells]
    runs = rivals_by_run(members_of(rows, study), study)
    by_key = {cell.model.key: cell for cell in cells}
    return [[by_key[key] for key in sorted({row.model.key for row, _ in run})] for run in runs]


def _in_several(fields: Sequence[Sequence[ScoredCell]]) -> set[ScoredCell]:
    """The same bytes may be a step of two runs. Such a row could lose in one and win the other."""
    seen, again = set[ScoredCell](), set[ScoredCell]()
    for field in fields:
        again |= seen.intersection(field)
        seen.update(field)
    return again


def _references(cells: Sequence[ScoredCell], study: Study) -> set[ScoredCell]:
    """mCE needs the reference's scores, however bad they are."""
    if study.reference is None:
        return set()
    models = [cell.model for cell in cells]
    found = positions_named(study.reference, models, distinct_labels(models))
    return {cells[position] for position in found}


def _counted_samples(suite: ScoredSuite) -> int:
    counted = {condition.name for condition in suite.record.suite.protocol.conditions}
    return len(samples_of(c for c in suite.scoring.conditions if c.name in counted))
