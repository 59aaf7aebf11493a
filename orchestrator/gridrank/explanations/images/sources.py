"""Where a stored suite's images are, by what a store or a grid says of it."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from gridrank.config.schema import Grid, GridConfig, SuiteConfig
from gridrank.errors import InputError, log, some, without_warnings
from gridrank.explanations.row import StoredRow, StoredSuite
from gridrank.plan import decodings
from gridrank.plan.decodings import Files
from gridrank.plan.folders import Folders, Supply
from gridrank.plan.inputs import Inputs
from gridrank.rank.board import Entry
from gridrank.readers import trees
from gridrank.readers.embedded import Embedded
from gridrank.samples.files import SampleFile
from gridrank.samples.finder import SampleFinder, locate
from gridrank.store import patterns
from gridrank.store.digest_cache import DigestCache
from gridrank.store.schema import samples_of
from gridrank.tasks.family import TaskFamily
from gridrank.tasks.registry import open_task
from gridrank.usercode.session import Session

_KEYS = ("ground_truth", "images", "clean_images", "orientation", "pixel_range")


class Declared(NamedTuple):
    """A suite in a grid."""

    grid: Grid
    name: str

    @property
    def config(self) -> SuiteConfig:
        return self.grid.config.suites[self.name]

    @classmethod
    def alone(cls, config: dict[str, Any], folder: Path) -> "Declared":
        suites = {"": msgspec.convert(config, SuiteConfig)}
        return cls(Grid(GridConfig(suites=suites), folder, {}, session=Session(folder)), "")


class Source:
    """One account of where the images are. Files are found as a plan finds them."""

    def __init__(
        self, suite: StoredSuite, declared: Declared, digests: DigestCache, is_the_rows: bool
    ) -> None:
        self._suite, self._grid, self._digests = suite, declared.grid, digests
        self.config = declared.config
        self.is_the_rows = is_the_rows
        """Whether the row's model was run on the files at these paths."""
        self._places = functools.cache(self._places_in)
        self._settled = functools.cache(self._all_settled)

    @cached_property
    def folders(self) -> Folders:
        task, scoring, config = self._suite.task, self._suite.scoring, self.config

        def opened(path: Path) -> TaskFamily:
            is_ours = path == task.ground_truth
            return task if is_ours else open_task(scoring.task, path, scoring.options)

        # The journal knows where the ground truth is now, but keeps only one branch of a tree.
        if not trees.is_tree(self._grid.path(config.ground_truth or "")):
            config = replace(config, ground_truth=str(task.ground_truth))
        with without_warnings():  # the run gave them
            folders = Folders(self._grid, config, opened, self._digests.files)
        if folders.task.ids != task.ids:
            raise InputError(f"{config.ground_truth} no longer has the samples that were scored.")
        return folders

    def has_images(self, view: str) -> bool:
        supplies = self._supplies(self.copy_of(view))
        return bool(supplies) and all(supply.has_inputs for supply in supplies)

    def copy_of(self, view: str) -> str | None:
        """The view itself if it has files of its own, and None if it has the clean ones."""
        described = self._suite.board.suite.protocol.gridrank.transforms
        served = self._suite.scoring.views()[view]
        return view if "folder" in described.get(served[0].name, ()) else None

    def files(self, view: str, samples: Sequence[int]) -> Files:
        copy = self.copy_of(view)
        files = self._digested(copy, samples)
        facts, task = self._cache(copy).facts, self._suite.task
        if decodings.needs_others(files, facts, task, self.config):
            return {sample: self._settled()[copy][sample] for sample in samples}
        decodings.settle([(files, facts)], task, self.config, log.debug)
        return files

    def all_files(self) -> list[SampleFile]:
        """Of every view, in the order of a plan."""
        return [file for files in self._settled().values() for file in files.values()]

    def _all_settled(self) -> dict[str | None, Files]:
        scoring = self._suite.scoring
        copies = {v: conditions for v, conditions in scoring.views().items() if self.copy_of(v)}
        found: dict[str | None, Files] = {}
        for copy, conditions in [(None, scoring.conditions), *copies.items()]:
            supplied = {sample for supply in self._supplies(copy) for sample in supply.samples}
            wanted = [sample for sample in samples_of(conditions).tolist() if sample in supplied]
            found[copy] = self._digested(copy, wanted)
        views = [(files, self._cache(copy).facts) for copy, files in found.items()]
        decodings.settle(views, self._suite.task, self.config, log.debug)
        return found

    def _supplies(self, copy: str | None) -> list[Supply]:
        if copy is None:
            return self.folders.clean
        return [supply for view, supply in self.folders.copies.items() if view.name == copy]

    def _cache(self, copy: str | None) -> DigestCache:
        """The one that the plan has filled."""
        supplies = self._supplies(copy) if copy else []
        return (
            self._digests.apart(ascii((copy, supplies[0].location))) if supplies else self._digests
        )

    def _places_in(self, copy: str | None) -> dict[int, Path | Embedded]:
        """All names are looked up together, so that no sample is given another's file."""
        places: dict[int, Path | Embedded] = {}
        for samples, names, location, embedded in self._supplies(copy):
            if embedded is not None:
                places |= dict(zip(samples, embedded, strict=True))
            elif location is not None:
                named = dict(zip(samples, names, strict=True))
                places |= locate(location, named, self._suite.task)
        return places

    def _digested(self, copy: str | None, samples: Sequence[int]) -> Files:
        places, ids = self._places(copy), self._suite.task.ids
        if absent := [sample for sample in samples if sample not in places]:
            where = next((s.location for s in self._supplies(copy) if absent[0] in s.samples), None)
            lacking = some([ids[sample] for sample in absent])
            raise InputError(f"{where or self.config.images} has no image for {lacking}.")
        paths = {sample: path for sample in samples if isinstance(path := places[sample], Path)}
        digests = dict(zip(paths, self._cache(copy).files(list(paths.values())), strict=True))
        inputs = Inputs(self.folders, self.config, SampleFinder(self._digests.files), self._digests)
        return {
            sample: inputs.embedded_file(sample, place)
            if isinstance(place := places[sample], Embedded)
            else SampleFile(ids[sample], str(place), digests[sample])
            for sample in samples
        }


def sources_of(row: StoredRow, given: Declared | None, digests: DigestCache) -> list[Source]:
    """The likeliest first. A row of prediction files may borrow the images of its rivals."""
    suite, entry = row.suite, row.entry
    own = list(_stored(suite, entry))
    accounts = [*own, *(found for other in suite.board.entries for found in _stored(suite, other))]
    if given and entry.listing.images_key:
        # The grid may have been edited, and the model saw the images as they were decoded then.
        then = own[0][1] if own else vars(given.config)
        decoded = {key: then.get(key) for key in ("orientation", "pixel_range")}
        accounts.insert(len(own), (given.grid.folder, _known(vars(given.config) | decoded)))
    elif given:
        ours = given.grid.folder, _known(vars(given.config))
        accounts = [ours] if given.config.images else [ours, *accounts]
    distinct = {repr(account): account for account in accounts}.values()
    return [
        Source(suite, Declared.alone(config, folder), digests, (folder, config) in own[:1])
        for folder, config in distinct or [(suite.store.layout.root, {})]
    ]


def grid_folder(suite: StoredSuite, entry: Entry) -> Path:
    """The first releases did not record it. Most grids have their store beside them."""
    predictor, pattern = entry.listing.predictor, entry.model.pattern
    folder = predictor.folder if predictor else patterns.folder_of(pattern) if pattern else ".."
    return suite.store.layout.absolute(folder)


def _stored(suite: StoredSuite, entry: Entry) -> Iterator[tuple[Path, dict[str, Any]]]:
    """A bundle's account comes first, as another grid may have scored it since."""
    bundles = [bundle.provenance for bundle in entry.evaluation.bundles.values()]
    for provenance in (*bundles, entry.evaluation.provenance):
        if config := provenance.get("config", {}).get("suite"):
            yield grid_folder(suite, entry), _known(config)


def _known(config: dict[str, Any]) -> dict[str, Any]:
    return {key: config[key] for key in _KEYS if config.get(key)}
