"""Make the cells of a grid, each with the keys that say whether its work exists."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from gridrank.causes import Repeats
from gridrank.digests import digest_file
from gridrank.errors import InputError, log, some
from gridrank.models import hub
from gridrank.models.checkpoints import Checkpoint, LocalCheckpoint
from gridrank.models.sources import CONDITION, Source
from gridrank.plan import keys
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
from gridrank.samples.views import CLEAN
from gridrank.store.digest_cache import DigestCache
from gridrank.store.layout import Layout
from gridrank.store.schema import ListedPredictor, Listing, Model, samples_of


def checkpoint_cells(
    suites: Sequence[SuitePlan],
    sources: Sequence[Source],
    setup: Setup,
    layout: Layout,
    digests: DigestCache,
    reuse: Reuse,
) -> Iterator[Cell]:
    digests.files([path for source in sources for path in source.paths.values() if path.is_file()])
    folder = layout.relative(Path(setup.predictor.folder))
    predictor = ListedPredictor(
        folder, setup.predictor.code.digest, keys.revision_key(setup.predictor)
    )
    settings = setup.predictor.described(setup.settings)
    for source in sources:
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
        model = Model(reuse.model_key(key, setup), names, [origin], key, settings)
        for suite in suites:
            by_view = reuse.prediction_keys(model.key, setup, suite, place_of(setup, checkpoint))
            listed = listing(suite, model, by_view, suite.entry.images_key)
            if isinstance(suite, ScoredSuite):
                yield CheckpointCell(replace(listed, predictor=predictor), setup, checkpoint, suite)
            else:  # an evaluator leaves no bundle
                evaluator = replace(predictor, evaluator_key=by_view[CLEAN])
                listed = replace(listed, prediction_keys={}, predictor=evaluator)
                yield EvaluatorCell(listed, setup, checkpoint, suite)


def file_cells(
    suite: ScoredSuite, sources: Sequence[Source], layout: Layout, digests: DigestCache
) -> Iterator[FileCell]:
    warnings = Repeats(logging.WARNING)
    for source in sources:
        files, missing = _files_by_view(suite, _checked(source), digests)
        for condition, name in missing.items():
            where = source.location.replace(CONDITION, name)
            warnings.add(where, f"absent, so {condition!r} is not scored.")
        whole = source.paths.get(None)
        key = digests.content(whole) if whole else keys.files_model_key(files)
        model = Model(key, source.names, [source.origin or layout.relative(Path(source.location))])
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
        for kind in {".json", ".parquet"} & kinds if ".png" not in kinds else ():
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


def without_twins(cells: Sequence[Cell]) -> list[Cell]:
    """Two files with the same bytes are one row, under the first one's label."""
    kept: dict[tuple[SuitePlan, str], Cell] = {}
    twins: dict[str, None] = {}
    for cell in cells:
        first = kept.setdefault((cell.suite, cell.model.key), cell)
        if new := [origin for origin in cell.model.origins if origin not in first.model.origins]:
            twins[_said_of_twins(cell, first)] = None
            joined = replace(first.model, origins=first.model.origins + new)
            first.listing = replace(first.listing, model=joined)
    for message in twins:
        log.warning(message)
    return list(kept.values())


def _said_of_twins(cell: Cell, first: Cell) -> str:
    said = f"{cell.model.label} has the same bytes as {first.model.label}, so they are one row."
    places = [
        twin.place for twin in (cell, first) if isinstance(twin, CheckpointCell | EvaluatorCell)
    ]
    if len({tuple(digest_file(Path(name)) for name in p.hidden_files()) for p in places}) < 2:
        return said
    return (
        f"{said} Their hidden files differ, and only those of {first.model.label} are used. To "
        "tell them apart, put a file that is not hidden into one of the folders."
    )


def _files_by_view(
    suite: ScoredSuite, source: Source, digests: DigestCache
) -> tuple[dict[str, list[PredictionFile]], dict[str, str]]:
    """The model's files for each view, and the first absent file of each condition it lacks."""

    def file(name: str | None, condition: str | None = None) -> PredictionFile:
        path = source.paths[name]
        return PredictionFile(str(path), digests.content(path), condition)

    if None in source.paths:
        if len(suite.views) > 1:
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
