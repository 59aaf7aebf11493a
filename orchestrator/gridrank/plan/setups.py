"""How each recipe runs its checkpoints on a suite, and how its outputs are read there."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from gridrank.config import served
from gridrank.config.schema import Grid
from gridrank.devices import machine_gpus
from gridrank.errors import InputError, suggest
from gridrank.models.declarations import OUR_KEYS, without
from gridrank.models.predictor import BUILT_IN, predictor_spec
from gridrank.plan.conditions import transform_targets
from gridrank.plan.conversions import undone_conversions
from gridrank.plan.models import Recipe
from gridrank.plan.plan import Setup
from gridrank.suites.format import read_suite
from gridrank.tasks.registry import family_class, family_name
from gridrank.usercode.finder import TARGET

_GPU_BATCH_SIZE = 32
"""If that is too many for a device, its worker halves it."""


def setups_of(grid: Grid, recipe: Recipe) -> dict[str, Setup]:
    """By suite. They are all one, unless a setting mentions the suite or its task."""
    with naming(recipe.name and f"models.{recipe.name}"):
        if served.mentions(recipe.predictor):
            return {suite: _setup(grid, recipe, suite) for suite in recipe.sources}
        return dict.fromkeys(recipe.sources, _setup(grid, recipe, None))


def output_options(grid: Grid, recipe: Recipe) -> dict[str, dict[str, Any]]:
    """By suite, the options that say how the recipe's outputs are read, in place of the suite's."""
    options, known = recipe.config.options, dict[str, tuple[str, ...]]()
    for suite in recipe.sources:
        task = options and task_name(grid, suite)
        known[suite] = family_class(task).conversions if task else ()
    choices = dict.fromkeys(key for keys in known.values() for key in keys)
    for key in (key for key in options if key not in choices):
        raise InputError(
            f"models.{recipe.name}.options: {key!r} does not say how a model's outputs are read. "
            f"{suggest(key, choices)} An option that decides a score goes in the suite's `options`."
        )
    given = {suite: {k: v for k, v in options.items() if k in known[suite]} for suite in known}
    if not str((recipe.predictor or {}).get(TARGET)).startswith(BUILT_IN):
        return given
    in_force = {suite: _suite_options(grid, suite) | own for suite, own in given.items()}
    with naming(recipe.name and f"models.{recipe.name}"):
        undone = undone_conversions(recipe, in_force)
    return {suite: own | undone[suite] for suite, own in given.items()}


@contextmanager
def naming(key: str | None) -> Iterator[None]:
    """Say under which key of the grid an error arose."""
    try:
        yield
    except InputError as error:
        if key is None:
            raise
        raise InputError(f"{key}: {error}") from error


def _setup(grid: Grid, recipe: Recipe, suite: str | None) -> Setup:
    config, written = grid.config, recipe.predictor or {}
    facts = {"suite": suite, "task": task_name(grid, suite)} if suite else {}
    filled = served.filled_in(written, facts) if facts else written
    predictor = predictor_spec(filled, grid.folder, transform_targets(grid), grid.session)
    if facts:
        general = without(
            {k: v for k, v in written.items() if k not in OUR_KEYS}, predictor.no_effect
        )
        as_written = {name: value for name, value in general.items() if served.mentions(value)}
        predictor = replace(predictor, as_written=as_written)
    shown = _as_json(recipe.shown_predictor)
    settings = {name: value for name, value in shown.items() if name not in OUR_KEYS}
    with suppress(InputError):  # the setting is part of a value that is hidden as a whole
        settings = without(settings, predictor.no_effect)
    batch_size = recipe.config.batch_size or _usual_batch_size(grid, recipe)
    return Setup(predictor, batch_size, config.device, config.shard_size, shown, settings)


def _usual_batch_size(grid: Grid, recipe: Recipe) -> int:
    config = grid.config
    assert config.batch_size is not None
    if grid.states_batch_size or config.device == "cpu":
        return config.batch_size

    def is_on_gpu(suite: str) -> bool:
        asked = config.executor.predict.overridden_by(config.suites[suite].resources.predict)
        if config.device != "auto" or asked.gpus is not None or asked.gres:
            return bool(config.device != "auto" or asked.gpus or asked.gres)
        return config.executor.name != "slurm" and bool(machine_gpus())

    return _GPU_BATCH_SIZE if all(map(is_on_gpu, recipe.sources)) else config.batch_size


def task_name(grid: Grid, suite: str) -> str:
    config = grid.config.suites[suite]
    if config.task or not config.file:
        return family_name(config.task or "")
    protocol = read_suite(grid.path(config.file)).protocol
    return family_name(protocol.gridrank.task or protocol.task)


def _suite_options(grid: Grid, suite: str) -> dict[str, Any]:
    config = grid.config.suites[suite]
    pinned = config.file and read_suite(grid.path(config.file)).protocol.gridrank.options
    return {**(pinned or {}), **config.options}


def _as_json(value: Any) -> Any:
    """Settings as the journal will give them back, with infinity as text and not as null."""
    spelt = json.dumps(msgspec.to_builtins(value, str_keys=True))
    return json.loads(spelt, parse_constant=lambda name: str(float(name)))
