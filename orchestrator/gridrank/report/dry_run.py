"""What a dry run says: which cells would run, why, and at what cost."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping

from rich.filesize import decimal

from gridrank.causes import grouped, names_text
from gridrank.errors import count
from gridrank.plan.estimate import Estimate, Obstacle
from gridrank.plan.missing import TRIAL_BATCHES
from gridrank.plan.plan import Cell, Plan
from gridrank.rank.labels import labels_by_key
from gridrank.report.status import cell_grid, time_text
from gridrank.report.terminal import render, unwrapped

_OBSTACLES: dict[Obstacle, str] = {
    "untimed": "no such model has been timed on that suite. Run a trial, as with limit={enough}",
    "timed-on-cpu": "only the CPU has been timed. Run a trial on a GPU, with a larger `limit`",
    "timed-on-gpu": "only a GPU has been timed. Run a trial on the CPU, with a larger `limit`",
    "evaluator": "a command that returns scores is not timed ahead",
}
_MOSTLY = 0.25


def dry_run_text(
    plan: Plan,
    is_stored: Callable[[str], bool],
    reasons: Mapping[Cell, str],
    estimate: Estimate,
    colour: bool,
) -> str:
    """`reasons` says why cells that have run before will run again."""
    to_predict: Counter[Cell] = Counter()
    for step in plan.steps:
        to_predict.update(dict.fromkeys(step.cells, step.samples_to_predict))
    labels: dict[str, str] = {}
    for reference in plan.boards:  # a model's prediction files have another key on each suite
        labels |= labels_by_key(c.model for c in plan.cells if c.suite.entry.reference == reference)
    labels |= labels_by_key(cell.model for cell in plan.cells if cell.model.checkpoint_key)
    cells = []
    for cell in plan.cells:
        samples = to_predict[cell]
        work = f"predict {count(samples, 'sample')}, score" if samples else "score"
        state = "stored" if is_stored(cell.key) else work if cell in to_predict else "queued"
        cells.append((labels[cell.model.key], cell.suite.record.suite.reference, state))
    hit: dict[str, list[str]] = defaultdict(list)
    for cell, reason in reasons.items():
        hit[reason].append(labels[cell.model.key])
    lines = [f"Again, as {why}: {names_text(models)}." for why, models in hit.items() if why]
    if waiting := dict.fromkeys(cell.suite.entry.slug for cell in plan.waiting):
        lines.append(
            f"Then `select` chooses one model of each run for {names_text(waiting)}, from "
            f"{count(len({cell.model.key for cell in plan.waiting}), 'candidate')}. "
            "That work is in neither the table nor an estimate."
        )
    lines += _estimate_lines(plan, estimate, labels)
    return render([*cell_grid(cells), *[""] * bool(lines), *map(unwrapped, lines)], colour)


def _estimate_lines(plan: Plan, estimate: Estimate, labels: Mapping[str, str]) -> Iterator[str]:
    enough = TRIAL_BATCHES * max((setup.batch_size for setup in plan.setups), default=0)
    if estimate.samples:
        time = time_text(estimate.worker_seconds / 3600, estimate.gpu_seconds / 3600)
        yield (
            f"Estimate for predicting {count(estimate.samples, 'sample')}: {time} and "
            f"{decimal(int(estimate.disk_bytes))} of disk, as timed on "
            f"{names_text(sorted(estimate.devices))}."
        )
    if estimate.cold_seconds > _MOSTLY * estimate.worker_seconds:
        commands = all(setup.predictor.is_command for setup in plan.setups)
        yield "It may be far too high, as " + (
            "each timing includes the command's start. A trial with a larger `limit` comes closer."
            if commands
            else f"only first batches have been timed. A trial with limit={enough} comes closer."
        )
    for cells in grouped(estimate.left_out, estimate.left_out.__getitem__):
        models = names_text(labels[cell.model.key] for cell in cells)
        suites = names_text(cell.suite.entry.slug for cell in cells)
        why = _OBSTACLES[estimate.left_out[cells[0]]].format(enough=enough)
        yield f"No estimate for {models} on {suites}: {why}."
