"""Pack a stage's steps into SLURM tasks: by time where it has been measured, else by samples."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from gridrank.causes import grouped
from gridrank.config.schema import Resources, Stage
from gridrank.digests import canonical_json
from gridrank.plan.paces import Paces, with_unprepared
from gridrank.plan.plan import Plan, PredictStep, Step
from gridrank.store.folder import Store

_SAMPLES_PER_TASK = {"predict": 5_000, "score": 250_000}
_SECONDS_PER_TASK = 600.0
"""Long beside a task's start, and short enough for the scheduler to fit into gaps."""
_STEP_SECONDS = 0.1
_STEPS_PER_TASK = 100
"""The most steps in a task that is packed by samples, however few: each has a fixed cost."""
_SLACK = 1e-9


def packed(plan: Plan, stage: Stage) -> list[tuple[Resources, list[list[int]]]]:
    """The stage's steps, by the resources that they ask for, packed into tasks."""
    steps, shares = plan.steps, _shares(plan, stage)
    asked = {suite: canonical_json(suite.resources[stage]) for suite in plan.suites}
    found = []
    for numbers in grouped(shares, lambda number: asked[steps[number].suite]):
        packs: list[list[int]] = []
        load = float("inf")
        for unit in _units(plan, numbers):
            share = sum(shares[number] for number in unit)
            if load + share > 1 + _SLACK:
                packs.append([])
                load = 0
            packs[-1] += unit
            load += share
        found.append((steps[numbers[0]].resources, packs))
    return found


def _units(plan: Plan, numbers: list[int]) -> Iterator[list[int]]:
    """A tile stays whole, as each part would prepare its block again, unless the grid says so."""

    def unit_of(number: int) -> tuple[str, int]:
        step = plan.steps[number]
        tile = None if step.resources.samples_per_task else step.load[0]
        return ("step", number) if tile is None else ("tile", tile)

    return (list(unit) for _, unit in itertools.groupby(numbers, unit_of))


def _shares(plan: Plan, stage: Stage) -> dict[int, float]:
    """How much of a task each of the stage's steps fills."""
    paces, shares = Paces(Store(Path(plan.store))), {}
    loaded = None
    for number, (step, unprepared) in enumerate(with_unprepared(plan.steps)):
        if step.stage != stage:
            continue
        shares[number] = _share_by_samples(step)
        if isinstance(step, PredictStep) and not step.resources.samples_per_task:
            pace = paces.of(step.cell, step.view_name)
            if pace and pace.is_steady:
                start = (pace.start or 0.0) * (step.load != loaded)
                seconds = _STEP_SECONDS + start + pace.seconds(step.sample_count, unprepared)
                shares[number] = seconds / _SECONDS_PER_TASK
        loaded = step.load
    return shares


def _share_by_samples(step: Step) -> float:
    usual = _SAMPLES_PER_TASK[step.stage]
    most = step.resources.samples_per_task or usual
    return max(step.sample_count, min(most, usual) / _STEPS_PER_TASK) / most
