"""Before any prediction starts: check the user's code, and fetch checkpoints from the Hub."""

import functools
from pathlib import Path

from msgspec.structs import replace

from gridrank.digests import digest_file
from gridrank.errors import InputError, require_extra
from gridrank.models import hub
from gridrank.models.checkpoints import HubCheckpoint
from gridrank.models.onnx_file import read_onnx
from gridrank.models.predictor import ONNX, PredictorSpec
from gridrank.plan.plan import CheckpointCell, EvaluatorCell, Plan, ScoreStep
from gridrank.samples.corruptions import CORRUPT, LIBRARY
from gridrank.store.layout import Layout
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
    _check_onnx_twins(plan)


def _check_onnx_twins(plan: Plan) -> None:
    """Files with the same bytes are one row, but equal graphs may have different weights."""
    layout = Layout(Path(plan.store))
    twins = {
        tuple(cell.model.origins)
        for cell in [*plan.cells, *plan.waiting]
        if isinstance(cell, CheckpointCell) and cell.setup.predictor.target == ONNX
    }
    for origins in sorted(twins):
        paths = [path for path in map(layout.absolute, origins) if path.is_file()]
        data = (read_onnx(path).data_files for path in paths if len(paths) > 1)
        if len({tuple(digest_file(f) for f in files if f.is_file()) for files in data}) > 1:
            raise InputError(
                f"{' and '.join(map(str, paths[:2]))} are the same graph, and their weights are in "
                "other files. Name their folders in `checkpoints`, so that each model is a row."
            )


def shared_libraries(plan: Plan) -> list[str]:
    """The slow libraries with which every predictor that will run begins."""
    setups = dict.fromkeys(cell.setup for cell in _cells_to_predict(plan))
    first, *others = [_first_libraries(setup.predictor) for setup in setups] or [[]]
    return [name for name in first if all(name in other for other in others)]


def _first_libraries(predictor: PredictorSpec) -> list[str]:
    if predictor.is_command or predictor.target == ONNX:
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
