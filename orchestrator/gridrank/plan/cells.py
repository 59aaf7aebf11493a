"""Make the cells of a grid, with the keys that say whether their work exists."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from gridrank.digests import digest_value
from gridrank.errors import InputError, log, some
from gridrank.models import hub
from gridrank.models.predictor import Checkpoint
from gridrank.models.sources import CONDITION, Source
from gridrank.plan.plan import Cell, PredictionFile, Setup, SuitePlan
from gridrank.store.digest_cache import DigestCache
from gridrank.store.layout import Layout
from gridrank.store.schema import CLEAN, Declaration, Model, samples_of


def checkpoint_models(
    sources: Sequence[Source], setup: Setup, layout: Layout, digests: DigestCache
) -> list[tuple[Model, Checkpoint]]:
    digests.files([path for source in sources for path in source.paths.values() if path.is_file()])
    spec, models = setup.predictor, []
    settings = {key: value for key, value in setup.shown.items() if key != "revision"}
    for source in sources:
        if source.location.startswith(hub.SCHEME):
            key, label = hub.pin(source.location)
            checkpoint, claim = Checkpoint(key, None, source.location), source.location
            names = source.names or [label]
        elif None not in source.paths:
            raise InputError(f"checkpoints: {CONDITION} has a meaning only in `predictions`.")
        else:
            path = source.paths[None]
            checkpoint = Checkpoint(f"sha256:{digests.content(path)}", str(path))
            names, claim = source.names, layout.relative(path)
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
    declared = declaration(suite, model, predictions, suite.entry.images)
    if spec.returns_scores:
        declared = msgspec.structs.replace(declared, predictions={})
    return Cell(at, declared, setup_at, checkpoint)


def file_cell(
    at: int, suite: SuitePlan, source: Source, layout: Layout, digests: DigestCache
) -> Cell:
    if not source.paths:
        raise InputError(f"predictions: {source.location} is not a file. Download it first.")
    if (folder := source.paths.get(None)) and folder.is_dir():
        kinds = {path.suffix.lower() for path in folder.iterdir()}
        for kind in {".json", ".parquet"} & kinds if ".png" not in kinds else ():
            raise InputError(
                f"predictions: {folder} is a folder. Did you mean {folder.name}/*{kind}?"
            )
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
    return Cell(at, declaration(suite, model, predictions, None), files=files, missing=missing)


def without_twins(cells: Sequence[Cell]) -> list[Cell]:
    """Two files with the same bytes are one row, under the first one's label."""
    kept: dict[tuple[int, str], Cell] = {}
    twins: dict[str, None] = {}
    for cell in cells:
        model = cell.declaration.model
        first = kept.setdefault((cell.suite, model.key), cell)
        own = first.declaration.model
        if new := [claim for claim in model.claims if claim not in own.claims]:
            twins[f"{model.label} has the same bytes as {own.label}, so they are one row."] = None
            joined = msgspec.structs.replace(own, claims=own.claims + new)
            first.declaration = msgspec.structs.replace(first.declaration, model=joined)
    for message in twins:
        log.warning(message)
    return list(kept.values())


def declaration(
    suite: SuitePlan, model: Model, predictions: dict[str, str], images: str | None
) -> Declaration:
    key = suite.entry.suite_key
    return Declaration(
        model, key, digest_value(key, predictions), predictions, images, suite.samples
    )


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
    clean = [c for c in suite.conditions if c.views == [CLEAN]]
    if len(samples_of(clean)) < sum(len(c.samples) for c in clean):
        raise InputError(f"{source.location}: the conditions overlap, so give one file for all.")
    for condition in suite.conditions:
        shared = len(clean) > 1 and condition.views == [CLEAN]
        names = [condition.name] if condition.views == [CLEAN] else condition.views
        if absent := [name for name in names if name not in source.paths]:
            missing.append(condition.name)
            where = source.location.replace(CONDITION, absent[0])
            log.warning(f"{where}: absent, so {condition.name!r} is not scored.")
            continue
        for view, name in zip(condition.views, names, strict=True):
            files.setdefault(view, []).append(file(name, condition.name if shared else None))
    return files, missing
