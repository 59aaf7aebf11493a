"""Make a view's bundle: from its shards, or from the prediction files that a user brings."""

import shutil
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from gridrank.bundles.parquet import canonical_order, is_bundle, write_bundle
from gridrank.bundles.predictions import in_order, read_predictions
from gridrank.errors import log
from gridrank.plan import keys
from gridrank.plan.context import Context
from gridrank.plan.plan import CheckpointCell, PredictionFile, ScoredCell
from gridrank.pulse import beating
from gridrank.score.rows import StoredRows
from gridrank.store.folder import NewBundle, Store
from gridrank.store.schema import Basis, Condition, Dependency, StoredBundle, samples_of
from gridrank.store.shards import Shards
from gridrank.tasks.family import TaskFamily
from gridrank.tasks.joined import Joined

Files = Sequence[PredictionFile]


def bundle_of(
    context: Context, cell: ScoredCell, view: str, files: Files, missing: list[str]
) -> StoredBundle:
    """The view's stored bundle. If there is none, it is made from `files`, or else from shards."""
    store, key = context.store, cell.listing.prediction_keys[view]
    if stored := store.sound_bundle(key):
        return stored
    task = context.task(cell.suite)
    conditions = [c for c in cell.suite.scoring.views()[view] if c.name not in missing]
    if files:
        return store.put_bundle(key, partial(_import, context, task, files, conditions))
    shards = Shards(store.layout, key)
    rows = StoredRows(context, cell, view, samples_of(conditions))
    provenance, costs = shards.provenance(), shards.costs()

    def write(path: Path) -> NewBundle:
        write_bundle(path, task, beating(rows))
        lent = {other: count for other, count in rows.rows_by_key.items() if other != key}
        if lent and isinstance(cell, CheckpointCell):
            take_on_bases(store, cell, view, lent)
        theirs = (_provenance(store, other) for other in lent)
        return NewBundle(None, provenance or next(theirs, {}), costs, sum(lent.values()))

    return store.put_bundle(key, write)


def will_be_copied(context: Context, cell: ScoredCell, view: str, files: Files) -> bool:
    """Whether `bundle_of` has only to copy a file, and nothing to warn of."""
    if not files or context.store.bundle(cell.listing.prediction_keys[view]):
        return False
    task = context.task(cell.suite)
    return _is_one_bundle(task, files) and not _conversions_set(task)


def _is_one_bundle(task: TaskFamily, files: Files) -> bool:
    """A bundle for a part of a joined task has that part's ids, and so is written anew."""
    is_whole = (
        files[0].condition is None and files[0].column is None and not isinstance(task, Joined)
    )
    return is_whole and is_bundle(Path(files[0].path))


def _conversions_set(task: TaskFamily) -> list[str]:
    usual = task.Options()
    return [n for n in task.conversions if getattr(task.options, n) != getattr(usual, n)]


def take_on_bases(store: Store, cell: CheckpointCell, view: str, lenders: Iterable[str]) -> None:
    """Borrowed rows hold for as long as what their lender read is unchanged."""
    made_for = list(keys.prediction_keys(cell.model.key, cell.setup, cell.suite, view))
    # A lender's basis does not say whether it read the columns that are axes here.
    columns = [Dependency("column", *column) for column in cell.suite.axis_columns.items()]
    for basis in filter(None, map(store.basis, lenders)):
        inline = sorted(columns + [found for found in basis.inline if found.kind != "column"])
        store.dependencies.note(
            cell.listing.prediction_keys[view], Basis(made_for, inline, basis.lists)
        )


def _provenance(store: Store, key: str) -> dict[str, Any]:
    unfinished, bundle = Shards(store.layout, key).provenance(), store.pointer(key)
    return bundle.provenance if bundle else unfinished


def _import(
    context: Context, task: TaskFamily, files: Files, parts: list[Condition], target: Path
) -> NewBundle:
    """Write the user's files as one bundle."""
    order, first = canonical_order(task, samples_of(parts)), Path(files[0].path)
    if copied := _is_one_bundle(task, files):
        # Copied unchanged, so that its SHA-256 is that of the user's file.
        shutil.copyfile(first, target)
        for name in _conversions_set(task):
            log.warning(f"The option {name} does not apply to a bundle, and was not used.")
    elif files[0].condition is None:
        write_bundle(target, task, beating(read_predictions(first, task, order, files[0].column)))
    else:
        samples_by_condition = {c.name: canonical_order(task, c.samples) for c in parts}
        served = [(Path(file.path), samples_by_condition[str(file.condition)]) for file in files]
        readers = (read_predictions(path, task, samples) for path, samples in served)
        batches = [batch for reader in readers for batch in beating(reader)]
        write_bundle(target, task, [in_order(task, batches, order)])
    for file in files:
        context.verify_predictions(file, task)
    return NewBundle(files[0].digest if copied else None)
