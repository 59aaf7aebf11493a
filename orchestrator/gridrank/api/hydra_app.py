"""`gridrank run` as a Hydra application: overrides, `--cfg`, sweeps and launchers."""

import functools
import logging
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from gridrank import atomic
from gridrank.config import compose
from gridrank.config.hydra_internals import is_basic, separate_hydra
from gridrank.config.overrides import with_equals_escaped
from gridrank.config.schema import Grid
from gridrank.config.sweeps import swept_values
from gridrank.errors import CellsFailedError, log
from gridrank.store.layout import Layout

_HYDRA: dict[str, Any] = {
    # All output belongs in the store, so Hydra leaves nothing in the working folder.
    "output_subdir": None,
    "run": {"dir": "."},
    "sweep": {"dir": "${gridrank_sweeps:${store}}/${now:%Y%m%d-%H%M%S}", "subdir": "."},
    "job": {"name": "gridrank"},
    "help": {"app_name": "gridrank run GRID.yaml"},
    "callbacks": {"gridrank": {"_target_": f"{__name__}.SweepStart"}},
}
_PLAIN_OVERRIDE = re.compile(r"(\w|\++\w+\.)[\w.]*=")
_BEYOND_THE_GRID = re.compile(r"\bhydra\b|'defaults'")


class SweepStart(Callback):
    """Remembers a sweep's config in this process, since its jobs may run in others."""

    config: DictConfig | None = None

    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        SweepStart.config = config


class Launched:
    """What Hydra composed, or ran by itself.

    The plain sweeper needs no results, so its `grids` are gathered to be run as one. Any other
    sweeper or launcher runs each setting by itself, and then only the fan-in of `store` is left.
    """

    def __init__(self) -> None:
        self.grids: list[Grid] = []
        self.store: Path | None = None
        self.failure: CellsFailedError | None = None


def launch(path: Path, arguments: Sequence[str], run_each: bool) -> Launched:
    """Compose the grid with Hydra. Without `run_each`, no launcher runs a setting by itself."""
    folder, launched = path.absolute().parent.resolve(), Launched()
    if _is_plain(path, arguments, folder):
        launched.grids.append(compose.load_grid(path, arguments))
        return launched
    arguments = with_equals_escaped(arguments)
    if not run_each:
        arguments = [a for a in arguments if not a.startswith(("hydra/launcher", "hydra.launcher"))]
    sweeps = functools.partial(_sweeps, folder)
    OmegaConf.register_new_resolver("gridrank_sweeps", sweeps, replace=True)
    with compose.explained(str(path)), separate_hydra(), _as_hydra_program(arguments):
        compose.register(compose.read_grid_file(path), arguments, _HYDRA)
        job = _job(folder, launched.grids, run_each, arguments)
        try:
            hydra.main(str(folder), compose.PRIMARY, version_base="1.3")(job)()
        except CellsFailedError as error:
            launched.failure = error
        except RuntimeError as error:
            if not type(error).__module__.startswith("submitit"):  # too slow to import for this
                raise
            lines = str(error).strip().splitlines()
            said = " ".join(lines[:1] + lines[-1:])
            launched.failure = CellsFailedError(f"A job of the sweep did not finish: {said[:500]}")
        if SweepStart.config is not None and not launched.grids:
            store = folder / Path(SweepStart.config.store).expanduser()
            launched.store = store if Layout(store).journal.exists() else None
    return launched


def _is_plain(path: Path, arguments: Sequence[str], folder: Path) -> bool:
    """True if nothing can reach Hydra's own settings. Composing alone then takes half the time."""
    # A key that names a folder chooses a file of a config group, which may set anything.
    groups = ["hydra", "executor", *(argument.partition("=")[0] for argument in arguments)]
    if not all(map(_PLAIN_OVERRIDE.match, arguments)) or any(
        map(os.path.isdir, map(folder.joinpath, groups))
    ):
        return False
    with compose.explained(str(path)):
        return not _BEYOND_THE_GRID.search(f"{compose.read_grid_file(path)} {arguments}")


def _job(
    folder: Path, gathered: list[Grid], run_each: bool, arguments: Sequence[str]
) -> Callable[[DictConfig], float | None]:
    def job(config: DictConfig) -> float | None:
        grid, settings = compose.resolve(config, folder), HydraConfig.get()
        if settings.mode == RunMode.MULTIRUN:
            grid = replace(grid, swept=_swept(arguments, settings))
        plain = is_basic(settings.launcher) and is_basic(settings.sweeper)
        if plain or settings.mode != RunMode.MULTIRUN or not run_each:
            gathered.append(grid)
            return None
        return _run_setting(grid)

    return job


def _swept(arguments: Sequence[str], settings: Any) -> dict[str, str]:
    listed = (f"{key}={value}" for key, value in (settings.sweeper.get("params") or {}).items())
    given = (argument for argument in arguments if "=" in argument and argument[0] != "-")
    job: Any = OmegaConf.to_container(settings.overrides.task)  # not resolved, so without secrets
    return swept_values([*listed, *given], job)


def _run_setting(grid: Grid) -> float | None:
    from gridrank.api.run import run_grids

    if not log.handlers:
        log.addHandler(logging.StreamHandler())
        log.setLevel(logging.INFO)
    result = run_grids([grid])
    result.check()
    return result.headline


def _sweeps(folder: Path, store: str) -> str:
    """The store's folder for sweeps. We make it, as Hydra would shut the owner's group out."""
    return str(atomic.make_folder(Layout(folder / Path(store).expanduser()).sweeps))


@contextmanager
def _as_hydra_program(arguments: Sequence[str]) -> Iterator[None]:
    """Hand Hydra its arguments in `sys.argv`, and make it raise errors rather than exit."""
    argv, full_error = sys.argv, os.environ.get("HYDRA_FULL_ERROR")
    flags_last = sorted(arguments, key=lambda argument: argument in ("-m", "--multirun"))
    sys.argv, os.environ["HYDRA_FULL_ERROR"] = ["gridrank run GRID.yaml", *flags_last], "1"
    try:
        yield
    finally:
        sys.argv = argv
        if full_error is None:
            del os.environ["HYDRA_FULL_ERROR"]
