"""What a plan's predictions will cost, going by the bundles that the store has timed."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from gridrank.bundles.parquet import size_of_first_row
from gridrank.errors import InputError
from gridrank.plan.paces import Paces, Timed, most_telling, suiting, with_unprepared
from gridrank.plan.plan import Cell, CheckpointCell, EvaluatorStep, Plan, PredictStep, SuitePlan
from gridrank.store.folder import Store
from gridrank.store.journal import Journal
from gridrank.store.schema import Cost, StoredBundle

Obstacle = Literal["untimed", "timed-on-cpu", "timed-on-gpu", "evaluator"]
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


def estimate(plan: Plan, store: Store, journal: Journal, loads: int) -> Estimate:
    """`loads` is how often the executor will load a model, in all."""
    found, paces, sizes = Estimate(), Paces(store, journal), _BundleSizes(store)
    to_predict: Counter[tuple[CheckpointCell, str]] = Counter()
    to_prepare: Counter[tuple[CheckpointCell, str]] = Counter()
    for step, unprepared in with_unprepared(plan.steps):
        if isinstance(step, PredictStep):
            to_predict[step.cell, step.view_name] += step.sample_count
            to_prepare[step.cell, step.view_name] += unprepared
        elif isinstance(step, EvaluatorStep):
            found.left_out[step.cell] = "evaluator"
    start_seconds: dict[str, list[float]] = defaultdict(list)
    evaluation_bytes: dict[Cell, int] = {}
    for (cell, view), samples in to_predict.items():
        alike = paces.like(cell, view)
        if not (pace := paces.of(cell, view)):
            on_gpu = alike and alike[0].cost.device != "cpu"
            found.left_out[cell] = (
                "timed-on-gpu" if on_gpu else "timed-on-cpu" if alike else "untimed"
            )
            continue
        timed = most_telling(cell, suiting(cell, alike))
        latest, seconds = timed[-1], pace.seconds(samples, to_prepare[cell, view])
        found.samples += samples
        found.worker_seconds += seconds
        found.gpu_seconds += seconds * _gpus(cell, latest.cost)
        if not pace.is_steady:
            found.cold_seconds += seconds * (samples > _FEW_TIMES * latest.cost.samples)
        found.devices.add(latest.cost.device)
        found.disk_bytes += sizes.bundle_bytes(cell.suite, timed, samples)
        start_seconds[cell.model.key] += [] if pace.start is None else [pace.start]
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


def _gpus(cell: CheckpointCell, timed: Cost) -> float:
    return 0.0 if timed.device == "cpu" else cell.suite.resources["predict"].gpus or timed.gpus


class _BundleSizes:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._fixed_bytes: dict[SuitePlan, int] = {}

    def bundle_bytes(self, suite: SuitePlan, timed: Sequence[Timed], samples: int) -> float:
        """Most of a trial's bundle may be Parquet's own, which does not grow with the rows."""
        if suite not in self._fixed_bytes:
            self._fixed_bytes[suite] = 0
            with suppress(InputError, OSError):  # the bundle itself may have been dropped
                path = self._store.layout.bundle(timed[-1].bundle.sha256)
                self._fixed_bytes[suite] = size_of_first_row(path)
        fixed = self._fixed_bytes[suite]
        further_rows = sum(_rows_in(record.bundle) - 1 for record in timed)
        if not further_rows:
            return timed[-1].bundle.size * samples
        further_bytes = sum(max(0, record.bundle.size - fixed) for record in timed)
        return fixed + (samples - 1) * further_bytes / further_rows


def _rows_in(bundle: StoredBundle) -> int:
    return bundle.borrowed_rows + sum(cost.samples for cost in bundle.costs)
