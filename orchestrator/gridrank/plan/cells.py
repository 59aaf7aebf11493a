"""Make the cells of a grid, each with the keys that say whether its work exists."""

import functools
import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from gridrank.bundles.parquet import is_bundle
from gridrank.causes import Repeats
from gridrank.errors import InputError, some
from gridrank.models import hub
from gridrank.models.checkpoints import Checkpoint, LocalCheckpoint
from gridrank.models.sources import Source
from gridrank.plan import keys
from gridrank.plan.companions import predictions_digest
from gridrank.plan.plan import (
    Cell,
    CheckpointCell,
    EvaluatorCell,
    FileCell,
    PredictionFile,
    ScoredSuite,
    Setup,
    SuitePlan,
    place_of,
)
from gridrank.plan.reuse import Reuse
from gridrank.readers.trees import CONDITION
from gridrank.samples.views import CLEAN
from gridrank.store.digest_cache import DigestCache
from gridrank.store.layout import Layout
from gridrank.store.schema import ListedPredictor, Listing, Model, samples_of
from gridrank.tasks.family import TaskFamily
from gridrank.tasks.joined import Joined


def checkpoint_cells(
    served: Sequence[tuple[SuitePlan, Setup, Sequence[Source]]],
    layout: Layout,
    digests: DigestCache,
    reuse: Reuse,
) -> Iterator[Cell]:
    """A checkpoint's cells come one after another, so that it is loaded once."""
    uses: dict[str, tuple[Source, list[tuple[SuitePlan, Setup]]]] = {}
    for suite, setup, sources in served:
        for source in sources:
            uses.setdefault(source.location, (source, []))[1].append((suite, setup))
    digests.files([p for source, _ in uses.values() for p in source.paths.values() if p.is_file()])
    listed_predictor = functools.cache(functools.partial(_listed_predictor, layout))
    for source, suites in uses.values():
        checkpoint: Checkpoint
        if source.location.startswith(hub.SCHEME):
            checkpoint, label = hub.pin(source.location)
            key = keys.hub_checkpoint_key(checkpoint.repo, checkpoint.commit, checkpoint.file)
            names, origin = source.names or [label], source.location
        elif path := source.paths.get(None):
            checkpoint = LocalCheckpoint(str(path), digests.content(path))
            key = keys.local_checkpoint_key(checkpoint.sha256)
            names, origin = source.names, layout.relative(path)
        else:
            raise InputError(f"checkpoints: {CONDITION} has a meaning only in `predictions`.")
        models: dict[Setup, Model] = {}
        for suite, setup in suites:
            if setup not in models:
                settings = setup.predictor.described(setup.settings)
                model = Model(reuse.model_key(key, setup), names, [origin], key, settings)
                models[setup] = _described(model, source, Path(setup.predictor.folder))
            model, predictor = models[setup], listed_predictor(setup)
            by_view = reuse.prediction_keys(model.key, setup, suite, place_of(setup, checkpoint))
            listed = listing(suite, model, by_view, suite.entry.images_key)
            if isinstance(suite, ScoredSuite):
                yield CheckpointCell(replace(listed, predictor=predictor), setup, checkpoint, suite)
            else:  # an evaluator leaves no bundle
                evaluator = replace(predictor, evaluator_key=by_view[CLEAN])
                listed = replace(listed, prediction_keys={}, predictor=evaluator)
                yield EvaluatorCell(listed, setup, checkpoint, suite)


def _listed_predictor(layout: Layout, setup: Setup) -> ListedPredictor:
    folder, predictor = layout.relative(Path(setup.predictor.folder)), setup.predictor
    return ListedPredictor(folder, predictor.code.digest, keys.revision_key(predictor))


def _described(model: Model, source: Source, folder: Path) -> Model:
    """With all that describes a row and is in no key. `folder` is the grid's."""
    if source.pattern is None:
        return model
    return replace(
        model,
        tags=source.tags,
        short_names=source.short_names if source.short_names != source.names else [],
        pattern=source.pattern,
        path=os.path.relpath(source.location, folder) if source.paths else source.location,
    )


def file_cells(
    suite: ScoredSuite,
    task: TaskFamily,
    sources: Sequence[Source],
    folder: Path,
    layout: Layout,
    digests: DigestCache,
) -> Iterator[FileCell]:
    warnings = Repeats(logging.WARNING)
    for source in sources:
        files, missing = _files_by_view(suite, task, _checked(source), digests)
        for condition, name in missing.items():
            where = source.location.replace(CONDITION, name)
            warnings.add(where, f"absent, so {condition!r} is not scored.")
        whole = source.paths.get(None)
        is_one_file = whole and not source.column
        key = next(iter(files.values()))[0].digest if is_one_file else keys.files_model_key(files)
        model = Model(key, source.names, [source.origin or layout.relative(Path(source.location))])
        model = _described(model, source, folder)
        present = [c for c in suite.scoring.conditions if c.name not in missing]
        prediction_keys = {
            view: keys.files_prediction_key(files[view], suite.views[view].key, present)
            for view in files
        }
        yield FileCell(listing(suite, model, prediction_keys, None), suite, files, list(missing))
    warnings.finish()


def _checked(source: Source) -> Source:
    if not source.paths:
        raise InputError(f"predictions: {source.location} is not a file. Download it first.")
    if (whole := source.paths.get(None)) and whole.is_dir():
        kinds = {path.suffix.lower() for path in whole.iterdir()}
        by_sample = kinds & {".png", ".tif", ".tiff", ".txt"}  # a file for each image
        for kind in sorted({".json", ".parquet"} & kinds) if not by_sample else ():
            raise InputError(
                f"predictions: {whole} is a folder. Did you mean {whole.name}/*{kind}?"
            )
    return source


def listing(
    suite: SuitePlan, model: Model, prediction_keys: dict[str, str], images_key: str | None
) -> Listing:
    suite_key = suite.entry.suite_key
    evaluation_key = keys.evaluation_key(suite_key, prediction_keys)
    return Listing(model, suite_key, evaluation_key, prediction_keys, images_key, suite.rows_key)


def _files_by_view(
    suite: ScoredSuite, task: TaskFamily, source: Source, digests: DigestCache
) -> tuple[dict[str, list[PredictionFile]], dict[str, str]]:
    """The model's files for each view, and the first absent file of each condition it lacks."""

    def file(name: str | None, condition: str | None = None) -> PredictionFile:
        path = source.paths[name]
        digest = predictions_digest(path, task, digests)
        remember = functools.partial(digests.facts.about, digest)
        reader = task.parts[name][0] if isinstance(task, Joined) and name else task
        is_read = source.column or not is_bundle(path)
        reading_key = reader.reading_key(path, remember) if is_read else None
        return PredictionFile(str(path), digest, condition, reading_key, source.column)

    if None in source.paths:
        if len(suite.views) > 1 or isinstance(task, Joined):
            raise InputError(
                f"{source.location}: this suite needs one file for each of {some(suite.views)}. "
                f"Put {CONDITION} in `predictions`."
            )
        return {view: [file(None)] for view in suite.views}, {}
    files: dict[str, list[PredictionFile]] = {}
    missing = {}
    clean = [c for c in suite.scoring.conditions if c.views == [CLEAN]]
    if len(samples_of(clean)) < sum(len(c.samples) for c in clean):
        raise InputError(f"{source.location}: the conditions overlap, so give one file for all.")
    for condition in suite.scoring.conditions:
        shared = len(clean) > 1 and condition.views == [CLEAN]
        names = [condition.name] if condition.views == [CLEAN] else condition.views
        if absent := [name for name in names if name not in source.paths]:
            missing[condition.name] = absent[0]
            continue
        for view, name in zip(condition.views, names, strict=True):
            files.setdefault(view, []).append(file(name, condition.name if shared else None))
    return files, missing
