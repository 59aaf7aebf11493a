"""Find the checkpoints and prediction files that a grid names, with their tags."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from gridrank.config.schema import Grid, ModelConfig
from gridrank.config.study import tags_from
from gridrank.config.sweeps import beside, swept_tags
from gridrank.errors import InputError, some, suggest
from gridrank.models.sources import Source, find_sources
from gridrank.readers import limits
from gridrank.readers.manifests import axis_names
from gridrank.readers.text import check_size, suffix
from gridrank.store.patterns import placed
from gridrank.store.schema import RECIPE
from gridrank.tasks.coco.options import with_names_read
from gridrank.tasks.registry import family_class
from gridrank.tasks.table import TableFamily
from gridrank.usercode.finder import TARGET


@dataclass(frozen=True)
class Recipe:
    """Models that are run and read alike: an entry of `models`, or one of the short forms."""

    sources: dict[str, list[Source]]
    """By the name of each of its suites."""
    name: str | None = None
    predictor: dict[str, Any] | None = None
    """None for predictions that exist already."""
    shown_predictor: dict[str, Any] = field(default_factory=dict)
    config: ModelConfig = field(default_factory=ModelConfig)

    @property
    def all_sources(self) -> list[Source]:
        return list({s.location: s for found in self.sources.values() for s in found}.values())


@dataclass(frozen=True)
class GridModels:
    """A grid with the models to plan on it. `--watch` and `submit` choose their own."""

    grid: Grid
    recipes: list[Recipe]
    file_conditions: dict[str, list[str]]
    """By suite, the conditions for which any model has a separate file, as `fog` or `fog/3`."""
    without_models: list[str] = field(default_factory=list)
    """The suites for which the grid names no model."""
    patterns: list[str] = field(default_factory=list)
    """All that have found a model, even if it is not to be planned now."""


def find_models(grid: Grid, *, required: bool = True) -> GridModels:
    """With `required`, a pattern that matches nothing is an error, as is too large a file."""
    recipes = [*_file_recipes(grid, list(grid.config.suites), required)]
    recipes += _checkpoint_recipes(grid, required)
    served = {suite for recipe in recipes for suite in recipe.sources}
    conditions = {suite: _conditions(recipes, suite) for suite in served}
    without_models = [suite for suite in grid.config.suites if suite not in served]
    patterns = {source.pattern for recipe in recipes for source in recipe.all_sources}
    return GridModels(grid, recipes, conditions, without_models, sorted(filter(None, patterns)))


def file_conditions(grid: Grid, suite: str) -> list[str]:
    return _conditions(list(_file_recipes(grid, [suite], required=False)), suite)


def _conditions(recipes: list[Recipe], suite: str) -> list[str]:
    sources = (source for recipe in recipes for source in recipe.sources.get(suite, ()))
    return sorted(
        {source.graded.get(name, name) for source in sources for name in source.paths if name}
    )


def _file_recipes(grid: Grid, suites: list[str], required: bool) -> Iterator[Recipe]:
    for suite in suites:
        if (patterns := grid.config.suites[suite].predictions) is not None:
            found = _files(grid, patterns, f"suites.{suite}.predictions", suite, required)
            yield Recipe({suite: _described(grid, found, None, shares_predictor=False)})
    for name, entry in grid.config.models.items():
        if (entry.checkpoints is None) == (entry.predictions is None):
            raise InputError(f"models.{name}: give it either `checkpoints` or `predictions`.")
        if entry.predictions is None:
            continue
        if entry.predictor:
            raise InputError(f"models.{name} has `predictions`, so remove its `predictor`.")
        key, sources = f"models.{name}.predictions", {}
        for suite in (suite for suite in _suites_of(grid, name) if suite in suites):
            found = _files(grid, entry.predictions, key, suite, required)
            sources[suite] = _described(grid, found, name, shares_predictor=False)
        yield Recipe(sources, name, config=_with_names_read(grid, name))


def _files(grid: Grid, patterns: object, key: str, suite: str, required: bool) -> list[Source]:
    config = grid.config.suites[suite]
    other = [grid.path(p) for p in (config.ground_truth, config.manifest, config.file) if p]
    axes = axis_names(config.condition_axis, config.group_axis)
    sources = find_sources(
        patterns, grid.folder, key, required, other, suite, [*axes, *_targets(config.task)]
    )
    # Planning would digest the whole file before anything tried to read it.
    for path in (path for source in sources if required for path in source.paths.values()):
        if suffix(path) in (".json", ".jsonl", ".ndjson") and path.is_file():
            check_size(path, limits.FILE_BYTES)
    return sources


def _targets(task: str | None) -> list[str]:
    """The columns in which a table of this task holds its labels."""
    with suppress(InputError):  # the suite names a wrong task
        if task and issubclass(family := family_class(task), TableFamily):
            names = family.targets.names
            return [*names, *(alias for name in names for alias in family.aliases.get(name, ()))]
    return []


def _checkpoint_recipes(grid: Grid, required: bool) -> Iterator[Recipe]:
    config, shared = grid.config, grid.config.predictor or {}
    shown = grid.shown.get("predictor") or {}
    suites = [name for name, suite in config.suites.items() if suite.predictions is None]
    if suites and config.checkpoints is not None and (shared or config.models):
        if not shared:
            raise InputError("The grid has `checkpoints`, so it needs a `predictor` beside them.")
        found = _checkpoints(grid, config.checkpoints, "checkpoints", required)
        sources = _described(grid, found, None, shares_predictor=True)
        yield Recipe(dict.fromkeys(suites, sources), None, shared, shown)
    for name, entry in config.models.items():
        if entry.checkpoints is None:
            continue
        predictor, its_shown = entry.predictor or {}, grid.shown["models"][name]["predictor"] or {}
        if shares := TARGET not in predictor:
            predictor, its_shown = _merged(shared, predictor), _merged(shown, its_shown)
        if not predictor:
            raise InputError(f"models.{name} has `checkpoints`, so it needs a `predictor`.")
        found = _checkpoints(grid, entry.checkpoints, f"models.{name}.checkpoints", required)
        sources = _described(grid, found, name, shares)
        by_suite = dict.fromkeys(_suites_of(grid, name), sources)
        yield Recipe(by_suite, name, predictor, its_shown, _with_names_read(grid, name))


def _with_names_read(grid: Grid, name: str) -> ModelConfig:
    entry = grid.config.models[name]
    try:
        return replace(entry, options=with_names_read(entry.options, grid.folder))
    except InputError as error:
        raise InputError(f"models.{name}.{error}") from error


def _checkpoints(grid: Grid, patterns: object, key: str, required: bool) -> list[Source]:
    return find_sources(patterns, grid.folder, key, required) if required or patterns else []


def _merged(base: Any, changes: Any) -> Any:
    """As Hydra merges configs: mappings key by key, and anything else whole."""
    if isinstance(base, dict) and isinstance(changes, dict):
        return base | {key: _merged(base.get(key), value) for key, value in changes.items()}
    return changes


def _suites_of(grid: Grid, name: str) -> list[str]:
    given, known = grid.config.models[name].suites, list(grid.config.suites)
    wanted = known if given is None else given if isinstance(given, list) else [given]
    for suite in (suite for suite in map(str, wanted) if suite not in known):
        raise InputError(
            f"models.{name}.suites: there is no suite {some([suite])}. {suggest(suite, known)}"
        )
    return [suite for suite in known if suite in map(str, wanted)]


def _described(
    grid: Grid, sources: list[Source], name: str | None, shares_predictor: bool
) -> list[Source]:
    """With all their tags, and with labels that start with the entry's name."""
    swept = swept_tags(grid.swept, name, shares_predictor)
    folder = os.path.relpath(grid.folder, grid.store)
    sources = [replace(source, pattern=placed(str(source.pattern), folder)) for source in sources]
    if name is None:
        return [replace(s, tags=beside(swept, s.tags) | s.tags) for s in sources]
    entry = grid.config.models[name]
    given = tags_from(entry.tags, f"models.{name}.tags")
    one_pattern = isinstance(entry.checkpoints or entry.predictions, str)
    described = []
    for source in sources:
        short = source.short_names or source.names
        names = [f"{name}/{label}" for label in source.names]
        if source.alone and one_pattern:
            names.insert(0, name)
        elif RECIPE in source.tags or len(source.names) == 1:  # the path or the user has said it
            names.insert(0, source.names[0])
        tags = {RECIPE: name} | beside(swept, source.tags) | given | source.tags
        described.append(replace(source, names=names, short_names=short, tags=tags))
    return described
