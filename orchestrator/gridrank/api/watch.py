"""Evaluate checkpoints as training writes them."""

import json
import time
import zipfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gridrank.api.run import Mode, RunResult, compatible_groups, run_models
from gridrank.config.schema import Grid
from gridrank.digests import Stamp, stamp_of
from gridrank.errors import GridrankError, InputError, log
from gridrank.models.sources import Source
from gridrank.plan.companions import companions
from gridrank.plan.models import GridModels, Recipe, find_models
from gridrank.plan.planner import suite_as_it_is
from gridrank.plan.setups import task_name
from gridrank.plan.study import rule_of
from gridrank.rank.stops import REOPENED
from gridrank.readers.folders import files_under
from gridrank.store.layout import Layout
from gridrank.store.schema import LABEL
from gridrank.tasks.registry import family_class

_Snapshot = tuple[tuple[str, Stamp], ...]
_RETRIES = 3


def watch(grids: Sequence[Grid]) -> Iterator[RunResult]:
    """Run the grids whenever a file has appeared or changed, and has then kept still."""
    settle = max(grid.config.settle_seconds for grid in grids)
    seen: dict[str, tuple[_Snapshot, float]] = {}
    taken: dict[str, _Snapshot] = {}
    mishaps, retaken = 0, set[str]()
    groups = compatible_groups(grids)
    for grid, *_ in groups:
        for name, suite in grid.config.suites.items():
            if suite.ground_truth and not suite.file:  # say now what is wrong, not hours from now
                suite_as_it_is(grid, name)
    log.info("Watching for new checkpoints and predictions. Ctrl-C ends it.")
    while True:
        now, stamps = time.monotonic(), _stamps(grids)
        unchanged = {name: last for name, last in seen.items() if last[0] == stamps.get(name)}
        seen = {name: (stamp, now) for name, stamp in stamps.items()} | unchanged
        ready = {
            location: stamp
            for location, (stamp, since) in seen.items()
            if now - since >= settle and taken.get(location) != stamp and _looks_whole(stamp)
        }
        if ready:
            try:
                settled = ready.keys() | {name for name in taken if taken[name] == stamps.get(name)}
                found = ([_ready_models(g, ready, settled) for g in group] for group in groups)
                results = [run_models(models, Mode(watching=True)) for models in found]
            except (GridrankError, OSError) as error:
                # Training may just have replaced a file, or SLURM may be busy.
                if (mishaps := mishaps + 1) > _RETRIES or not (taken or _changed(grids, ready)):
                    raise
                log.warning(f"{error} Will try again.")
                time.sleep(settle * mishaps)
            else:
                yield from results
                lost = any(result.lost for result in results)
                mishaps = mishaps + 1 if lost and mishaps < _RETRIES else 0
                taken |= {} if mishaps else ready
                # Only once for each arrival, or outdated rows could reopen each other for ever.
                retaken = retaken if ready.keys() <= retaken else set()
                reopened = {path for result in results for path in _reopened(result)} - retaken
                taken = {name: stamp for name, stamp in taken.items() if name not in reopened}
                retaken |= reopened
        time.sleep(min(max(settle / 4, 0.05), 5.0))


def _reopened(result: RunResult) -> Iterator[str]:
    """Where the models are whose stop has lapsed, as when training wrote over their leader."""
    layout = Layout(Path(result.plan.store))
    for row in (row for board in result.boards for row in board.unranked):
        if row.reasons[0].code == REOPENED:
            for origin in row.model.origins:
                yield from (origin, str(layout.absolute(origin)))


def _changed(grids: Sequence[Grid], stamps: dict[str, _Snapshot]) -> bool:
    return not stamps.items() <= _stamps(grids).items()


def _stamps(grids: Sequence[Grid]) -> dict[str, _Snapshot]:
    stamps = {}
    for models in (find_models(grid, required=False) for grid in grids):
        for recipe in models.recipes:
            named = {} if recipe.predictor else _companions(models.grid, recipe)
            for source in recipe.all_sources:
                with suppress(FileNotFoundError):
                    files = _files([*source.paths.values(), *named.get(source.location, ())])
                    stamps[source.location] = tuple((str(path), stamp_of(path)) for path in files)
    return stamps


def _companions(grid: Grid, recipe: Recipe) -> dict[str, list[Path]]:
    """By source, the further files that its prediction files name, as far as they exist."""
    named: dict[str, list[Path]] = {}
    for suite, sources in recipe.sources.items():
        with suppress(InputError):  # planning says what is wrong with the suite
            family = family_class(task_name(grid, suite))
            for source in sources:
                files = (f for path in source.paths.values() for f in companions(path, family))
                named.setdefault(source.location, []).extend(filter(Path.is_file, files))
    return named


def _ready_models(grid: Grid, ready: Collection[str], settled: Collection[str]) -> GridModels:
    """The new models. With `select`, any that has settled may now be the best of its run."""
    rule = rule_of(grid)

    def is_wanted(source: Source, suite: str) -> bool:
        waits = rule and suite != rule.suite and {*source.tags, LABEL} & {*rule.over}
        return source.location in (settled if waits else ready)

    def narrowed(recipe: Recipe) -> Recipe:
        kept = {s: [x for x in found if is_wanted(x, s)] for s, found in recipe.sources.items()}
        # Without any of its files, a suite may not know its conditions.
        return replace(recipe, sources={s: v for s, v in kept.items() if v or recipe.predictor})

    models = find_models(grid, required=False)
    return replace(models, recipes=list(map(narrowed, models.recipes)))


def _files(locations: Iterable[Path]) -> Iterator[Path]:
    for location in locations:
        yield from [location] if location.is_file() else files_under(location).values()


def is_whole(path: Path) -> bool:
    """False if the file's format shows that it is still being written."""
    try:
        size = path.stat().st_size
        with path.open("rb") as file:
            start = file.read(8)
            if b"PK\x03\x04".startswith(start[:4]):  # torch.save writes a zip, whose index is last
                return zipfile.is_zipfile(file)
            if path.suffix != ".safetensors":
                return path.suffix not in (".tmp", ".part", ".partial")
            length = int.from_bytes(start, "little")
            header = json.loads(file.read(min(length, size)))
    except (FileNotFoundError, ValueError):
        return False
    ends = [entry["data_offsets"][1] for entry in header.values() if "data_offsets" in entry]
    return bool(size >= 8 + length + max(ends, default=0))


def _looks_whole(files: _Snapshot) -> bool:
    """True if every file is whole. An empty file is accepted only as part of a folder."""
    return all(is_whole(Path(name)) for name, stamp in files if stamp.size or len(files) == 1)
