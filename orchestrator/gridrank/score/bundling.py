"""Make a view's bundle: from its shards, or from the prediction files that a user brings."""

import shutil
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from gridrank.bundles.parquet import canonical_order, is_bundle, read_bundle, write_bundle
from gridrank.bundles.predictions import in_order, read_predictions
from gridrank.digests import digest_file
from gridrank.errors import GridrankError, PredictionSchemaError, log
from gridrank.plan.context import Context
from gridrank.plan.plan import PredictionFile, ScoredCell
from gridrank.pulse import beating
from gridrank.store.schema import Condition, StoredBundle, samples_of
from gridrank.store.shards import Shards
from gridrank.tasks.family import Batch, TaskFamily
from gridrank_kernels import Indices

Files = Sequence[PredictionFile]


class NotPredictedError(GridrankError):
    """A shard is missing. Its own step has failed or was lost, and is what gets reported."""


def bundle_of(
    context: Context, cell: ScoredCell, view: str, files: Files, missing: list[str]
) -> StoredBundle:
    """The view's stored bundle. If there is none, it is made from `files`, or else from shards."""
    store, key = context.store, cell.listing.prediction_keys[view]
    if stored := store.bundle(key):
        path = store.layout.bundle(stored.sha256)
        if digest_file(path) == stored.sha256:
            return stored
        path.unlink(missing_ok=True)  # damaged: from now on it is missing, and is made again
    task = context.task(cell.suite)
    conditions = [c for c in cell.suite.scoring.views()[view] if c.name not in missing]
    if files:
        return store.put_bundle(key, partial(_import, context, task, files, conditions), {})
    shards, order = Shards(store.layout, key), canonical_order(task, samples_of(conditions))
    try:
        write = partial(write_bundle, task=task, batches=beating(_merged(shards, task, order)))
        return store.put_bundle(key, write, shards.provenance(), shards.costs())
    except (NotPredictedError, PredictionSchemaError):
        # A cell that shares these predictions may have merged and removed the shards meanwhile.
        if stored := store.bundle(key):
            return stored
        raise


def _import(
    context: Context, task: TaskFamily, files: Files, parts: list[Condition], target: Path
) -> str | None:
    """Write the user's files as one bundle. Returns its digest if that is known already."""
    order, first = canonical_order(task, samples_of(parts)), Path(files[0].path)
    if copied := files[0].condition is None and is_bundle(first):
        # Copied unchanged, so that its SHA-256 is that of the user's file.
        shutil.copyfile(first, target)
        usual = task.Options()
        for name in task.conversions:
            if getattr(task.options, name) != getattr(usual, name):
                log.warning(f"The option {name} does not apply to a bundle, and was not used.")
    elif files[0].condition is None:
        write_bundle(target, task, beating(read_predictions(first, task, order)))
    else:
        samples_by_condition = {c.name: canonical_order(task, c.samples) for c in parts}
        served = [(Path(file.path), samples_by_condition[str(file.condition)]) for file in files]
        readers = (read_predictions(path, task, samples) for path, samples in served)
        batches = [batch for reader in readers for batch in beating(reader)]
        write_bundle(target, task, [in_order(task, batches, order)])
    for file in files:
        context.verify(file.path, file.digest)
    return files[0].digest if copied else None


def _merged(shards: Shards, task: TaskFamily, order: Indices) -> Iterator[Batch]:
    """The shards' rows in order, each sample once even where shards of two runs overlap."""
    done = 0
    for start, stop, path in shards.sound(0, len(order)):
        if start <= done < stop:
            for samples, table in read_bundle(path, task, order[start:stop]):
                seen = max(0, done - start)
                start += len(samples)
                if seen < len(samples):
                    yield samples[seen:], table.slice(seen)
            done = stop
    if done < len(order):
        raise NotPredictedError(f"No shard holds the sample {task.ids[order[done]]!r}.")
