"""Make the cells of a grid, with the keys that say whether their work exists."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from gridrank.digests import digest_value
from gridrank.errors import InputError, log, some
from gridrank.plan.records import Cell, PredictionFile, Setup, SuitePlan
from gridrank.plan.sources import CONDITION, Source
from gridrank.predict import hub
from gridrank.predict.spec import Checkpoint
from gridrank.store.digest_cache import DigestCache
from gridrank.store.folder import Store
from gridrank.store.journal import History
from gridrank.store.layout import Layout
from gridrank.store.records import Declaration, Model


def checkpoint_models(
    sources: Sequence[Source], setup: Setup, layout: Layout, digests: DigestCache
) -> list[tuple[Model, Checkpoint]]:
    digests.files([path for source in sources for path in source.paths.values() if path.is_file()])
    spec, models = setup.predictor, []
    settings = {key: value for key, value in setup.shown.items() if key != "revision"}
    for source in sources:
        if source.location.startswith(hub.SCHEME):
            key, label = hub.pin(source.location)
            checkpoint, names, place = (
                Checkpoint(key, None),
                source.names or [label],
                source.location,
            )
        elif None not in source.paths:
            raise InputError(f"checkpoints: {CONDITION} has a meaning only in `predictions`.")
        else:
            path = source.paths[None]
            checkpoint = Checkpoint(f"sha256:{digests.content(path)}", str(path))
            names, place = source.names, layout.relative(path)
        # Each setting of a sweep has its own claim on the path.
        claim = f"{spec.model_key('')[:16]}:{place}"
        model = Model(spec.model_key(checkpoint.key), names, [claim], checkpoint.key, settings)
        models.append((model, checkpoint))
    return models


def checkpoint_cell(
    at: int, suite: SuitePlan, setup_at: int, setup: Setup, model: Model, checkpoint: Checkpoint
) -> Cell:
    spec = setup.predictor
    told = suite.classes if spec.built_in else None
    predictions = {
        view: digest_value(model.key, spec.version, given, told)
        for view, given in suite.views.items()
    }
    declaration = _declaration(suite, model, predictions, suite.entry.images)
    if spec.returns_scores:
        declaration = msgspec.structs.replace(declaration, predictions={})
    return Cell(at, declaration, setup_at, checkpoint)


def file_cell(
    at: int, suite: SuitePlan, source: Source, layout: Layout, digests: DigestCache
) -> Cell:
    if not source.paths:
        raise InputError(f"predictions: {source.location} is not a file. Download it first.")
    files, missing = _files_by_view(suite, source, digests)
    content = {view: [(file.condition, file.digest) for file in own] for view, own in files.items()}
    whole = source.paths.get(None)
    key = digests.content(whole) if whole else digest_value(content)
    model = Model(key, source.names, [source.claim or layout.relative(Path(source.location))])
    # Which file serves which sample is part of a bundle that is put together from several.
    parts = (
        None if whole else [(c.name, c.samples) for c in suite.conditions if c.name not in missing]
    )
    predictions = {
        view: digest_value(content[view], suite.views[view], parts if own[0].condition else None)
        for view, own in files.items()
    }
    return Cell(at, _declaration(suite, model, predictions, None), files=files, missing=missing)


def outdated_cells(
    at: int, suite: SuitePlan, history: History, planned: set[str], store: Store
) -> Iterator[Cell]:
    """Rows from other grids that were scored differently, and whose bundles can be scored again."""
    if not suite.entry.standard:
        return
    for attempts in history.current():
        last = attempts[-1]
        if last.model.key in planned or last.predictions.keys() != suite.views.keys():
            continue
        same_images = last.images is None or suite.entry.images in (None, last.images)
        new = _declaration(suite, last.model, last.predictions, last.images)
        if same_images and last.suite_key != new.suite_key:
            earlier = store.evaluation(last.evaluation)
            whole = earlier is not None and earlier.verdict.state == "eligible"
            if whole and all(store.bundle(key) for key in last.predictions.values()):
                held = [s for s in last.model.sources if history.sources[s] == last.model.key]
                model = msgspec.structs.replace(last.model, sources=held)
                yield Cell(at, msgspec.structs.replace(new, model=model), borrowed=True)


def without_twins(cells: Sequence[Cell]) -> list[Cell]:
    """Two files with the same bytes are one row, under the first one's label."""
    kept: dict[tuple[int, str], Cell] = {}
    twins: dict[str, None] = {}
    for cell in cells:
        model = cell.declaration.model
        first = kept.setdefault((cell.suite, model.key), cell)
        own = first.declaration.model
        if new := [source for source in model.sources if source not in own.sources]:
            twins[f"{model.label} has the same bytes as {own.label}, so they are one row."] = None
            joined = msgspec.structs.replace(own, sources=own.sources + new)
            first.declaration = msgspec.structs.replace(first.declaration, model=joined)
    for message in twins:
        log.warning(message)
    return list(kept.values())


def _declaration(
    suite: SuitePlan, model: Model, predictions: dict[str, str], images: str | None
) -> Declaration:
    key = suite.entry.suite_key
    return Declaration(model, key, digest_value(key, predictions), predictions, images)


def _files_by_view(
    suite: SuitePlan, source: Source, digests: DigestCache
) -> tuple[dict[str, list[PredictionFile]], list[str]]:
    def file(name: str | None, condition: str | None = None) -> PredictionFile:
        path = source.paths[name]
        return PredictionFile(str(path), digests.content(path), condition)

    if None in source.paths:
        if len(suite.views) > 1:
            raise InputError(
                f"{source.location}: this suite needs one file for each of {some(suite.views)}. "
                f"Put {CONDITION} in `predictions`."
            )
        return {view: [file(None)] for view in suite.views}, []
    files: dict[str, list[PredictionFile]] = {}
    missing = []
    for condition in suite.conditions:
        shared = (
            condition.name not in condition.views and condition.views[0] not in suite.transforms
        )
        names = [condition.name] if shared else condition.views
        if absent := [name for name in names if name not in source.paths]:
            missing.append(condition.name)
            log.warning(f"{source.location.replace(CONDITION, absent[0])}: absent, so not scored.")
            continue
        for view, name in zip(condition.views, names, strict=True):
            files.setdefault(view, []).append(file(name, condition.name if shared else None))
    return files, missing
