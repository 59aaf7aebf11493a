"""Before any prediction starts: check the user's code, and fetch checkpoints from the Hub."""

import functools

from msgspec.structs import replace

from gridrank.errors import require_extra
from gridrank.models import hub
from gridrank.models.checkpoints import HubCheckpoint
from gridrank.models.predictor import PredictorSpec
from gridrank.plan.plan import CheckpointCell, EvaluatorCell, Plan, ScoreStep
from gridrank.samples.corruptions import CORRUPT, LIBRARY
from gridrank.usercode.check import Call, Shortcut, check_calls
from gridrank.usercode.finder import TARGET
from gridrank.usercode.libraries import first_libraries


def check_code(plan: Plan, *, same_environment: bool, shortcut: Shortcut | None = None) -> None:
    """Import each predictor and transform that will run, and check its settings."""
    cells = _cells_to_predict(plan)
    calls = [setup.predictor.call() for setup in dict.fromkeys(cell.setup for cell in cells)]
    for suite in dict.fromkeys(cell.suite for cell in cells):
        for view in (planned.view for planned in suite.views.values()):
            if view.transform and view.transform.target != CORRUPT:
                code, target = view.transform.code, view.transform.target
                calls.append(Call(code, target, view.settings, ["image", "rng"]))
            elif view.transform and same_environment:
                require_extra("corruptions", LIBRARY)
    if calls:
        check_calls(calls, same_environment=same_environment, shortcut=shortcut)


def shared_libraries(plan: Plan) -> list[str]:
    """The slow libraries with which every predictor that will run begins."""
    setups = dict.fromkeys(cell.setup for cell in _cells_to_predict(plan))
    first, *others = [_first_libraries(setup.predictor) for setup in setups] or [[]]
    return [name for name in first if all(name in other for other in others)]


def _first_libraries(predictor: PredictorSpec) -> list[str]:
    if predictor.is_command:
        return []
    if not predictor.built_in:
        return first_libraries(predictor.code, [predictor.target])
    # Ours import torch, and then what builds the model.
    parts = (predictor.settings.get(name) for name in ("preprocess", "module"))
    targets = [str(part.get(TARGET)) for part in parts if isinstance(part, dict)]
    return first_libraries(predictor.code, ["torch", *targets])


def fetch_checkpoints(plan: Plan) -> None:
    fetch = functools.cache(hub.fetch)
    for cell in _cells_to_predict(plan):
        if isinstance(cell.checkpoint, HubCheckpoint) and not cell.checkpoint.path:
            cell.checkpoint = replace(cell.checkpoint, path=str(fetch(cell.checkpoint)))


def _cells_to_predict(plan: Plan) -> list[CheckpointCell | EvaluatorCell]:
    """With those that wait for a choice or a later round, as no driver may be there then."""
    cells = [step.cell for step in plan.steps if not isinstance(step, ScoreStep)]
    racing = [cell for race in plan.races for cell in race.cells]
    waiting = [*plan.waiting, *racing] if plan.steps else []
    return cells + [cell for cell in waiting if isinstance(cell, CheckpointCell | EvaluatorCell)]
