"""How fast models have run, going by the bundles that the store has timed."""

import functools
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from gridrank.digests import canonical_json
from gridrank.models.checkpoints import checkpoint_bytes
from gridrank.plan.plan import CheckpointCell, PredictStep, Step
from gridrank.store.folder import Store
from gridrank.store.journal import Journal
from gridrank.store.schema import Cost, Listing, StoredBundle

_LIKE_SIZE = 0.1
"""With the same settings, checkpoints that differ in size by less than this share run alike."""
_MOST_ALIKE = 64
"""Further timings of other models would add nothing, but time to plan."""


class Timed(NamedTuple):
    listing: Listing
    bundle: StoredBundle
    cost: Cost


class Pace(NamedTuple):
    """In seconds."""

    model: float
    """For each sample, once it has been prepared."""
    waiting: float
    """More for each sample that has to be read, decoded and transformed first."""
    start: float | None
    """To load the model and warm it up. None if it was loaded for another view."""
    is_steady: bool
    """False if only first batches have been timed, which are slower."""

    def seconds(self, samples: int, unprepared: int) -> float:
        return samples * self.model + unprepared * self.waiting


class Paces:
    def __init__(self, store: Store, journal: Journal | None = None) -> None:
        self._store, self._journal = store, journal
        self._timed = functools.cache(self._read)
        self._of_size = functools.cache(self._latest_of_size)
        self._sizes: dict[str, int] = {}
        self._paces: dict[tuple[CheckpointCell, str], Pace | None] = {}

    def of(self, cell: CheckpointCell, view: str) -> Pace | None:
        if (cell, view) not in self._paces:
            alike = suiting(cell, self.like(cell, view))
            self._paces[cell, view] = _pace(cell, alike) if alike else None
        return self._paces[cell, view]

    def like(self, cell: CheckpointCell, view: str) -> list[Timed]:
        """Of this model and those like it, on this view of the suite or its trials, latest last."""
        group = cell.suite.entry.whole_slug, view, canonical_json(cell.model.settings)
        if not (by_model := self._timed(group)):
            return []
        others = self._of_size(group, self.checkpoint_bytes(cell))
        others = [record for record in others if record.listing.model.key != cell.model.key]
        return sorted([*others, *by_model.get(cell.model.key, [])], key=_run_of)

    def checkpoint_bytes(self, cell: CheckpointCell) -> int:
        if cell.model.key not in self._sizes:
            self._sizes[cell.model.key] = checkpoint_bytes(cell.checkpoint)
        return self._sizes[cell.model.key]

    @cached_property
    def _listings(self) -> dict[tuple[str, bytes], list[Listing]]:
        found = defaultdict(list)
        for history in (self._journal or Journal(self._store.layout)).histories():
            for listing in (item for items in history.listings.values() for item in items):
                settings = canonical_json(listing.model.settings)
                found[history.latest.whole_slug, settings].append(listing)
        return found

    def _read(self, group: tuple[str, str, bytes]) -> dict[str, list[Timed]]:
        slug, view, settings = group
        listings = self._listings.get((slug, settings), [])
        by_key = {x.prediction_keys[view]: x for x in listings if view in x.prediction_keys}
        by_model: dict[str, list[Timed]] = defaultdict(list)
        for key, listing in by_key.items():
            if bundle := self._store.pointer(key):
                by_model[listing.model.key] += [Timed(listing, bundle, c) for c in bundle.costs]
        return by_model

    def _latest_of_size(self, group: tuple[str, str, bytes], size: int) -> list[Timed]:
        timed = (record for records in self._timed(group).values() for record in records)
        alike = [r for r in timed if abs(r.cost.checkpoint_bytes - size) < _LIKE_SIZE * size]
        # Only a tile's first model has timed the input.
        return sorted(alike, key=lambda r: (_run_of(r), r.cost.input_seconds))[-_MOST_ALIKE:]


def with_unprepared(steps: Iterable[Step]) -> Iterator[tuple[Step, int]]:
    """Each step, with how many of its samples no earlier model of its tile will have prepared."""
    first_models: dict[tuple[int, str], str] = {}
    for step in steps:
        is_first, model = True, step.cell.model.key
        if isinstance(step, PredictStep) and step.tile is not None:
            block = step.tile, step.suite.views[step.view_name].key
            is_first = first_models.setdefault(block, model) == model
        yield step, step.samples_to_predict * is_first


def suiting(cell: CheckpointCell, alike: Sequence[Timed]) -> list[Timed]:
    """Those from the latest device of the kind that the cell will run on."""
    asked, device = cell.suite.resources["predict"], cell.setup.device
    if device == "cpu" or (device == "auto" and asked.gpus == 0 and not asked.gres):
        alike = [record for record in alike if record.cost.device == "cpu"]
    elif device != "auto" or asked.gpus or asked.gres:
        alike = [record for record in alike if record.cost.device != "cpu"]
    return [record for record in alike if record.cost.device == alike[-1].cost.device]


def most_telling(cell: CheckpointCell, alike: list[Timed]) -> list[Timed]:
    """The model's own, if they go past its warm-up."""
    own = [r for r in alike if r.listing.model.key == cell.model.key and r.cost.steady_samples]
    return own or alike


def _run_of(record: Timed) -> str:
    return str(record.bundle.provenance.get("run"))


def _pace(cell: CheckpointCell, alike: list[Timed]) -> Pace:
    costs = [record.cost for record in most_telling(cell, alike)]
    if steady_samples := sum(cost.steady_samples for cost in costs):
        model = sum(cost.steady_seconds - cost.input_seconds for cost in costs) / steady_samples
    else:  # only the first model in a process has the device's own start in its first batch
        model = statistics.median_low(cost.seconds / cost.samples for cost in costs)
    waited = costs if any(map(_unshared, costs)) else [record.cost for record in alike]
    waited = [cost for cost in waited if _unshared(cost)]
    waiting = sum(cost.input_seconds for cost in waited) / (sum(map(_unshared, waited)) or 1)
    starts = [_start(cost, model + waiting) for cost in costs if cost.loads]
    return Pace(model, waiting, statistics.median(starts) if starts else None, bool(steady_samples))


def _unshared(cost: Cost) -> int:
    return cost.steady_samples - cost.shared_samples


def _start(cost: Cost, pace: float) -> float:
    warm_up = max(0.0, cost.first_seconds - cost.first_samples * pace)
    return (cost.load_seconds + warm_up) / cost.loads
