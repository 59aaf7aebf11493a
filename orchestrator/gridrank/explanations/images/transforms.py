"""Make a stored suite's transformed views again. A store is data, and brings no code."""

import functools
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property
from pathlib import Path

import numpy as np

from gridrank.digests import canonical_json
from gridrank.errors import InputError
from gridrank.explanations.images.child import Child
from gridrank.explanations.images.sources import Declared
from gridrank.explanations.row import StoredSuite
from gridrank.plan import conditions, protocol
from gridrank.samples.corruptions import CORRUPT
from gridrank.samples.sample import Image
from gridrank.samples.views import View
from gridrank.suites.format import read_suite
from gridrank.usercode.finder import TARGET


class Transforms:
    def __init__(self, suite: StoredSuite, grid_file: Path | None) -> None:
        self._suite, self._grid_file = suite, grid_file
        self._described = suite.board.suite.protocol.gridrank.transforms
        self._views = functools.cache(self._views_of)
        self._child = Child()

    @cached_property
    def declared(self) -> Declared | None:
        """The suite in the user's grid. Its store may also hold the suites of other grids."""
        if self._grid_file is None:
            return None
        from gridrank.config.compose import load_grid  # Hydra is slow to import

        grid, board = load_grid(self._grid_file), self._suite.board
        for name, config in grid.config.suites.items():
            slug = (
                read_suite(grid.path(config.file)).slug if config.file else protocol.slug_of(name)
            )
            limit = board.suite.slug.rpartition("-")[2]
            if board.suite.slug == (protocol.trial_slug(slug, int(limit)) if board.trial else slug):
                return Declared(grid, name)
        return None

    def view(self, name: str) -> View | None:
        """None if the view has no transform, and an `InputError` if that cannot be had."""
        condition = self._suite.scoring.views()[name][0].name
        if not {TARGET, "corruption"} & {*self._described.get(condition, ())}:
            return None
        if name not in self._views(condition):
            raise _other_settings(condition)
        return self._views(condition)[name]

    def apply(self, view: View, pixels: Image, sample_id: str) -> Image:
        if view.transform and view.transform.target != CORRUPT:
            return self._child.apply(view, pixels, sample_id)
        with _generators_kept():
            return view.apply(pixels, sample_id)

    def _views_of(self, condition: str) -> dict[str, View]:
        described = self._described[condition]
        if TARGET not in described:
            config = {"corruptions": [condition], "severities": described["severities"]}
            declared: Declared | None = Declared.alone(config, self._suite.store.layout.root)
        else:
            declared = self.declared
        if declared is None:
            raise InputError(
                f"{condition} is your own code, which a store never runs, so its images are shown "
                "without the transform. `--store GRID.yaml` adds it, with the suite's grid file."
            )
        found = conditions.transformed(*declared).get(condition)
        if found is None or canonical_json(found.description) != canonical_json(described):
            raise _other_settings(condition)
        return {view.name: view for view in found.views}


def _other_settings(condition: str) -> InputError:
    return InputError(
        f"The grid does not have {condition} with the settings that were run, so its images are "
        "shown without the transform. Restore those, or run the grid again."
    )


@contextmanager
def _generators_kept() -> Iterator[None]:
    """A view seeds the global generators, which here are those of the caller's program."""
    python, numpy, torch = random.getstate(), np.random.get_state(), sys.modules.get("torch")
    in_use = range(torch.cuda.device_count()) if torch and torch.cuda.is_initialized() else []
    try:
        with torch.random.fork_rng(in_use) if torch else nullcontext():
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
