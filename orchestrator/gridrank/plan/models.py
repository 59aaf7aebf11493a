"""Find the checkpoints and prediction files that a grid names."""

from dataclasses import dataclass

from gridrank.config.schema import Grid
from gridrank.models.sources import Source, find_sources
from gridrank.readers import limits
from gridrank.readers.text import check_size, suffix


@dataclass(frozen=True)
class GridModels:
    """A grid with the models to plan on it. `--watch` and `submit` choose their own."""

    grid: Grid
    checkpoints: list[Source]
    predicted_suites: list[str]
    """The names of the suites on which the checkpoints run."""
    files: dict[str, list[Source]]
    """For each of the other suites, the models whose predictions exist already."""
    file_conditions: dict[str, list[str]]
    """For each of those suites, the conditions for which any model has a separate file."""


def find_models(grid: Grid, *, required: bool = True) -> GridModels:
    """With `required`, a pattern that matches nothing is an error, as is too large a file."""
    suites, wanted = grid.config.suites, grid.config.checkpoints
    predicted = [name for name, suite in suites.items() if suite.predictions is None]
    files = {s: prediction_files(grid, s, required) for s in suites if s not in predicted}
    checkpoints = []
    if predicted and (wanted is not None if required else wanted):
        checkpoints = find_sources(wanted, grid.folder, "checkpoints", required)
    conditions = {name: file_conditions(sources) for name, sources in files.items()}
    return GridModels(grid, checkpoints, predicted, files, conditions)


def prediction_files(grid: Grid, suite: str, required: bool) -> list[Source]:
    config, key = grid.config.suites[suite], f"suites.{suite}.predictions"
    if config.predictions is None:
        return []
    other = [grid.path(p) for p in (config.ground_truth, config.manifest, config.file) if p]
    sources = find_sources(config.predictions, grid.folder, key, required, other)
    # Planning would digest the whole file before anything tried to read it.
    for path in (path for source in sources if required for path in source.paths.values()):
        if suffix(path) in (".json", ".jsonl", ".ndjson") and path.is_file():
            check_size(path, limits.FILE_BYTES)
    return sources


def file_conditions(sources: list[Source]) -> list[str]:
    return sorted({name for source in sources for name in source.paths if name is not None})
