"""What a plan's predictions will cost, going by the bundles that the store has timed."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from gridrank.bundles.parquet import size_of_first_row
from gridrank.digests import canonical_json
from gridrank.errors import InputError
from gridrank.models.checkpoints import checkpoint_bytes
from gridrank.plan.plan import Cell, CheckpointCell, EvaluatorStep, Plan, PredictStep, SuitePlan
from gridrank.store.folder import Store
from gridrank.store.journal import Journal
from gridrank.store.schema import Cost, Listing, StoredBundle

Obstacle = Literal["untimed", "timed-on-cpu", "timed-on-gpu", "evaluator"]
_LIKE_SIZE = 0.1
"""With the same settings, checkpoints that differ in size by less than this share run alike."""
_FEW_TIMES = 4


@dataclass
class Estimate:
    samples: int = 0
    """How many of the samples to predict it covers."""
    worker_seconds: float = 0.0
    gpu_seconds: float = 0.0
    cold_seconds: float = 0.0
    """The part of `worker_seconds` that is scaled up from first batches alone."""
    devices: set[str] = field(default_factory=set)
    disk_bytes: float = 0.0
    left_out: dict[Cell, Obstacle] = field(default_factory=dict)


class _Timed(NamedTuple):
    listing: Listing
    bundle: StoredBundle
    cost: Cost


def estimate(plan: Plan, store: Store, journal: Journal, loads: int) -> Estimate:
    """`loads` is how often the executor will load a model, in all."""
    found, timings = Estimate(), _Timings(store, journal)
    to_predict: Counter[tuple[CheckpointCell, str]] = Counter()
    for step in plan.steps:
        if isinstance(step, PredictStep):
            to_predict[step.cell, step.view_name] += step.sample_count
        elif isinstance(step, EvaluatorStep):
            found.left_out[step.cell] = "evaluator"
    start_seconds: dict[str, list[float]] = defaultdict(list)
    evaluation_bytes: dict[Cell, int] = {}
    for (cell, view), samples in to_predict.items():
        alike = timings.like(cell, view)
        if not (timed := _most_telling(cell, alike)):
            on_gpu = alike and alike[0].cost.device != "cpu"
            found.left_out[cell] = (
                "timed-on-gpu" if on_gpu else "timed-on-cpu" if alike else "untimed"
            )
            continue
        costs, latest = [record.cost for record in timed], timed[-1]
        pace = _seconds_per_sample(costs)
        seconds = samples * pace
        found.samples += samples
        found.worker_seconds += seconds
        found.gpu_seconds += seconds * _gpus(cell, latest.cost)
        if not any(cost.steady_samples for cost in costs):
            found.cold_seconds += seconds * (samples > _FEW_TIMES * latest.cost.samples)
        found.devices.add(latest.cost.device)
        found.disk_bytes += timings.bundle_bytes(cell.suite, timed, samples)
        start_seconds[cell.model.key] += [_start(cost, pace) for cost in costs if cost.loads]
        with suppress(OSError):
            path = store.layout.evaluation(latest.listing.evaluation_key)
            evaluation_bytes[cell] = path.stat().st_size
    found.disk_bytes += sum(evaluation_bytes.values())
    if found.worker_seconds:
        each = filter(None, start_seconds.values())
        models = len({cell.model.key for cell, _ in to_predict})
        loading = sum(map(statistics.median, each)) * loads / models
        found.gpu_seconds *= 1 + loading / found.worker_seconds
        found.worker_seconds += loading
    return found


def _most_telling(cell: CheckpointCell, alike: Sequence[_Timed]) -> list[_Timed]:
    """Those from the latest device that suits, and the model's own if they go past its warm-up."""
    asked, device = cell.suite.resources["predict"], cell.setup.device
    if device == "cpu" or (device == "auto" and asked.gpus == 0 and not asked.gres):
        alike = [record for record in alike if record.cost.device == "cpu"]
    elif device != "auto" or asked.gpus or asked.gres:
        alike = [record for record in alike if record.cost.device != "cpu"]
    alike = [record for record in alike if record.cost.device == alike[-1].cost.device]
    own = [r for r in alike if r.listing.model.key == cell.model.key and r.cost.steady_samples]
    return own or alike


def _seconds_per_sample(costs: Sequence[Cost]) -> float:
    if steady_samples := sum(cost.steady_samples for cost in costs):
        return sum(cost.steady_seconds for cost in costs) / steady_samples
    # Only the first model in a process has the device's own start in its first batch.
    return statistics.median_low(cost.seconds / cost.samples for cost in costs)


def _start(cost: Cost, pace: float) -> float:
    """The seconds to load a model once, and to warm it up."""
    warm_up = max(0.0, cost.first_seconds - cost.first_samples * pace)
    return (cost.load_seconds + warm_up) / cost.loads


def _gpus(cell: CheckpointCell, timed: Cost) -> float:
    return 0.0 if timed.device == "cpu" else cell.suite.resources["predict"].gpus or timed.gpus


class _Timings:
    def __init__(self, store: Store, journal: Journal) -> None:
        self._store, self._journal = store, journal
        self._timed: dict[tuple[SuitePlan, str, bytes], list[_Timed]] = {}
        self._sizes: dict[str, int] = {}
        self._fixed_bytes: dict[SuitePlan, int] = {}

    def like(self, cell: CheckpointCell, view: str) -> list[_Timed]:
        """Of this model and those like it, on this view of the suite or its trials, latest last."""
        model = cell.model
        group = cell.suite, view, canonical_json(model.settings)
        if group not in self._timed:
            self._timed[group] = self._read(cell, view)
        if model.key not in self._sizes:
            self._sizes[model.key] = checkpoint_bytes(cell.checkpoint)
        size = self._sizes[model.key]
        return [
            record
            for record in self._timed[group]
            if record.listing.model.key == model.key
            or abs(record.cost.checkpoint_bytes - size) < _LIKE_SIZE * size
        ]

    def bundle_bytes(self, suite: SuitePlan, timed: Sequence[_Timed], samples: int) -> float:
        """Most of a trial's bundle may be Parquet's own, which does not grow with the rows."""
        if suite not in self._fixed_bytes:
            self._fixed_bytes[suite] = 0
            with suppress(InputError, OSError):  # the bundle itself may have been dropped
                path = self._store.layout.bundle(timed[-1].bundle.sha256)
                self._fixed_bytes[suite] = size_of_first_row(path)
        fixed = self._fixed_bytes[suite]
        further_rows = sum(sum(cost.samples for cost in r.bundle.costs) - 1 for r in timed)
        if not further_rows:
            return timed[-1].bundle.size * samples
        further_bytes = sum(max(0, record.bundle.size - fixed) for record in timed)
        return fixed + (samples - 1) * further_bytes / further_rows

    def _read(self, cell: CheckpointCell, view: str) -> list[_Timed]:
        by_prediction_key = {
            listing.prediction_keys[view]: listing
            for history in self._journal.histories()
            if history.latest.whole_slug == cell.suite.entry.whole_slug
            for listings in history.listings.values()
            for listing in listings
            if view in listing.prediction_keys and listing.model.settings == cell.model.settings
        }
        timed = [
            _Timed(listing, bundle, cost)
            for key, listing in by_prediction_key.items()
            if (bundle := self._store.pointer(key))
            for cost in bundle.costs
        ]
        return sorted(timed, key=lambda record: str(record.bundle.provenance.get("run")))
