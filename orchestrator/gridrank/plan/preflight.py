"""Before any prediction starts: check the user's code, and fetch checkpoints from the Hub."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import msgspec

from gridrank.errors import InputError, import_extra, log
from gridrank.models import build, hub
from gridrank.models.predictor import Checkpoint
from gridrank.plan.plan import Plan
from gridrank.samples.transforms import CORRUPT


def check_code(plan: Plan, *, same_environment: bool) -> None:
    """Import each predictor and transform that will run, and hold its settings against it."""
    predicting = [plan.cells[step.cells[0]] for step in plan.steps if step.stage == "predict"]
    setups = sorted({cell.setup or 0 for cell in predicting})
    calls = [build.predictor_call(plan.setups[at].predictor) for at in setups]
    for at in sorted({cell.suite for cell in predicting}):
        for transform in plan.suites[at].transforms.values():
            if transform.target != CORRUPT:
                call = build.Call(
                    transform.code, transform.target, transform.settings, ["image", "rng"]
                )
                calls.append(call)
            elif same_environment and not importlib.util.find_spec("imagecorruptions"):
                import_extra("imagecorruptions", "corruptions")
    if not calls:
        return
    done = subprocess.run(
        [sys.executable, "-P", "-m", build.__name__],
        input=msgspec.json.encode(calls),
        capture_output=True,
    )
    if done.returncode:
        _, said, problem = done.stdout.decode(errors="replace").rpartition("\0")
        problem = problem.strip() if said else f"Importing {calls[0].target} ended its process."
        if same_environment or done.returncode != build.NOT_INSTALLED:
            raise InputError(problem)
        log.warning(f"{problem} Going on, as the workers' environment may have it.")


def fetch_checkpoints(plan: Plan) -> None:
    fetched: dict[str, Path] = {}
    for step in plan.steps:
        cell = plan.cells[step.cells[0]]
        if step.stage == "predict" and cell.checkpoint and cell.checkpoint.path is None:
            key = cell.checkpoint.key
            fetched[key] = fetched.get(key) or hub.fetch(cell.checkpoint.reference, key)
            cell.checkpoint = Checkpoint(key, str(fetched[key]))
