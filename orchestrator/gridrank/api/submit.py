"""Score somebody else's bundles on the suites of a grid."""

import dataclasses
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec

from gridrank.api.run import run_models
from gridrank.bundles.parquet import is_bundle
from gridrank.bundles.validator import validate_bundle
from gridrank.config.compose import load_grid
from gridrank.config.schema import Grid
from gridrank.digests import digest_file
from gridrank.errors import InputError, PredictionSchemaError, some, suggest, without_warnings
from gridrank.models.sources import Source
from gridrank.plan import keys
from gridrank.plan.models import GridModels, Recipe, file_conditions
from gridrank.plan.plan import FileCell, Plan
from gridrank.plan.planner import Planner
from gridrank.rank.board import Board
from gridrank.readers.documents import read_document
from gridrank.readers.validation import convert
from gridrank.store.folder import Store
from gridrank.store.schema import samples_of
from gridrank.tasks.registry import family_name


class _ListedBundle(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    task_id: str
    rows: str
    split: str = "HOLDOUT"
    prediction_bundle_hash: str | None = None
    suite: str | None = None
    condition: str | None = None


class _SubmissionFile(msgspec.Struct):
    bundles: list[_ListedBundle]
    model: Annotated[str, msgspec.Meta(pattern=r"\S", max_length=200)]


@dataclass(frozen=True)
class RunManifest:
    """What pins one scored task: the bundle, and the scoring code with its settings."""

    run_id: str
    task_id: str
    split: str
    prediction_bundle_hash: str
    """With one bundle for each condition, the digest of their hashes."""
    scoring_version: str
    kernel_version: int
    settings: dict[str, Any]
    verdict: str
    metrics: dict[str, float | None]


@dataclass(frozen=True)
class LeaderboardRow:
    """A submitted model on one suite. Without an eligible verdict it has no rank or value."""

    model: str
    suite: str
    rank: int | None
    metric: str
    value: float | None
    data_release_hash: str
    run_manifest: RunManifest


class Submission:
    """A manifest of bundles from one model. It is data: it reaches nothing outside its folder."""

    def __init__(self, manifest: str | os.PathLike[str]) -> None:
        self._path = Path(manifest).absolute()
        if self._path.is_dir() or is_bundle(self._path):
            raise InputError(
                f'{self._path}: give a manifest, a file such as {{"model": "Team A", '
                '"bundles": [{"task_id": "classification", "rows": "predictions.parquet"}]}.'
            )
        read = convert(read_document(self._path), _SubmissionFile, self._path)
        if not read.bundles:
            raise InputError(f"{self._path}: `bundles` is empty. List at least one.")
        self._listed = {listed: self._locate(listed) for listed in read.bundles}
        self.model = read.model.strip()

    def score(
        self, grid: str | os.PathLike[str], overrides: Sequence[str] = ()
    ) -> list[LeaderboardRow]:
        """Validate every bundle, then score them into the grid's store."""
        loaded = load_grid(Path(grid), overrides)
        by_suite: dict[str, list[_ListedBundle]] = {}
        for listed in self._listed:
            by_suite.setdefault(self._suite_of(loaded, listed), []).append(listed)
        files = {suite: [self._source(suite, bundles)] for suite, bundles in by_suite.items()}
        # The grid's own models are left out, but their files still say what its conditions are.
        conditions = {suite: file_conditions(loaded, suite) for suite in by_suite}
        config = dataclasses.replace(loaded.config, select=None, replicates=None, reference=None)
        models = GridModels(dataclasses.replace(loaded, config=config), [Recipe(files)], conditions)
        firsts = [bundles[0] for bundles in by_suite.values()]
        with without_warnings():  # the run gives them
            _validate(Planner([models]), firsts)

        result = run_models([models])
        result.check()
        rows = zip(_submitted(result.plan), result.boards, firsts, strict=True)
        return [self._row(Store(loaded.store), *row) for row in rows]

    def _locate(self, listed: _ListedBundle) -> Path:
        folder = self._path.parent.resolve()
        path = (folder / listed.rows.replace("\\", "/").replace("\0", "")).resolve()
        if not path.is_relative_to(folder):
            raise InputError(
                f"{self._path}: {listed.rows!r} leads outside the submission's folder. "
                "Put the bundle, not a link to it, beside the manifest."
            )
        if not path.is_file() or not is_bundle(path):
            raise InputError(
                f"{self._path}: {listed.rows!r} is not a .parquet file, seen from {folder}."
            )
        claimed = (listed.prediction_bundle_hash or "").strip().lower().removeprefix("sha256:")
        if claimed and claimed != (actual := digest_file(path)):
            raise PredictionSchemaError(
                f"{path}: its SHA-256 is {actual}, and the manifest says {claimed}. Send it again."
            )
        return path

    def _suite_of(self, grid: Grid, listed: _ListedBundle) -> str:
        def plain(text: str | None) -> str:
            return (text or "").lower().replace("_", "-")

        suites, wanted = grid.config.suites, plain(listed.suite or listed.task_id)
        named = [name for name in suites if plain(name) == wanted]
        if not named and not listed.suite:
            named = [name for name, suite in suites.items() if plain(suite.task) == wanted]
            family = family_name(listed.task_id)
            named = named or [name for name, suite in suites.items() if suite.task == family]
        if len(named) != 1:
            raise InputError(
                f"{self._path}: no single suite takes {some([listed.suite or listed.task_id])}. "
                f"Give the bundle a `suite`. {suggest(wanted, named or suites)}"
            )
        return named[0]

    def _source(self, suite: str, bundles: Sequence[_ListedBundle]) -> Source:
        paths = {listed.condition: self._listed[listed] for listed in bundles}
        if len(paths) < len(bundles) or (None in paths and len(bundles) > 1):
            raise InputError(f"{self._path}: has several bundles for {suite}. Keep one.")
        return Source(str(self._path), [self.model], paths, origin=f"submitted:{self.model}")

    def _row(
        self, store: Store, cell: FileCell, board: Board, listed: _ListedBundle
    ) -> LeaderboardRow:
        evaluation, scoring = store.evaluation(cell.key), cell.suite.scoring
        assert evaluation is not None
        evaluator = evaluation.scores.evidence.evaluator
        digests = [file.digest for files in cell.files.values() for file in files]
        manifest = RunManifest(
            run_id=cell.key,
            task_id=listed.task_id,
            split=listed.split,
            prediction_bundle_hash=keys.submitted_bundles_key(digests),
            scoring_version=f"{evaluator.package} {evaluator.version}" if evaluator else "",
            kernel_version=scoring.kernel_version,
            settings=scoring.options,
            verdict=str(evaluation.verdict),
            metrics=evaluation.verdict.overall,
        )
        rank = next((e.rank for e in board.entries if e.listing.evaluation_key == cell.key), None)
        key = board.metric.key
        value, data = manifest.metrics.get(key), keys.data_release_key(scoring)
        return LeaderboardRow(self.model, board.suite.reference, rank, key, value, data, manifest)


def _submitted(plan: Plan) -> list[FileCell]:
    """One cell for each suite, in the order of the manifest."""
    return [cell for cell in plan.cells if isinstance(cell, FileCell)]


def _validate(planner: Planner, bundles: Sequence[_ListedBundle]) -> None:
    problems = []
    for cell, listed in zip(_submitted(planner.plan), bundles, strict=True):
        suite, split = cell.suite, cell.suite.record.suite.protocol.split
        if suite.entry.pinned and split.lower() not in ("test", listed.split.lower()):
            problems.append(f"{listed.rows}: is for the split {listed.split!r}, not {split!r}.")
        conditions = suite.scoring.views()
        for view, files in cell.files.items():
            for file in files:
                served = [c for c in conditions[view] if file.condition in (None, c.name)]
                try:
                    validate_bundle(Path(file.path), planner.tasks[suite], samples_of(served))
                except PredictionSchemaError as error:
                    problems.append(str(error))
    if problems:
        raise PredictionSchemaError("\n".join([*problems, "Nothing was scored."]))
