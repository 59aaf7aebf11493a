"""What a predictor is given of a suite's samples: their files, and the keys of those."""

import functools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from gridrank.config.schema import SuiteConfig
from gridrank.digests import digest_bytes, digest_value
from gridrank.errors import InputError, log
from gridrank.plan import decodings, keys
from gridrank.plan.decodings import Files
from gridrank.plan.folders import Folders, Supply
from gridrank.readers.embedded import Embedded, row_count
from gridrank.readers.manifests import axis_names
from gridrank.readers.tables import column_key
from gridrank.samples.files import SampleFile
from gridrank.samples.finder import SampleFinder
from gridrank.samples.views import View
from gridrank.store.digest_cache import DigestCache
from gridrank.store.schema import Condition, samples_of


class Inputs:
    """It stands for a suite on which no predictor runs, until `find` is called."""

    def __init__(
        self, folders: Folders, config: SuiteConfig, finder: SampleFinder, digests: DigestCache
    ) -> None:
        self._folders, self._config, self._finder, self._digests = folders, config, finder, digests
        self._row_digests = functools.cache(self._digests_of_rows)
        no_inputs = keys.inputs_key(None, [])
        self._keys: dict[str | None, tuple[str, str]] = {None: (no_inputs, no_inputs)}
        self.files: Files = {}
        self.copies: dict[str, Files] = {}
        self.images_key: str | None = None
        self.axis_columns: dict[str, str] = {}

    def keys_of(self, view: str) -> tuple[str, str]:
        """The key of a view's inputs, and that key without the columns that are axes."""
        return self._keys.get(view) or self._keys[None]

    def find(
        self, conditions: Sequence[Condition], views: Iterable[View], by_command: bool
    ) -> None:
        folders, task, views = self._folders, self._folders.task, list(views)
        transformed = [view for view in views if view.transform]
        supplies = [*folders.clean, *folders.copies.values()]
        if not all(s.has_inputs for s in supplies) and (task.file_names or transformed):
            raise InputError("A predictor needs `images`: the folder that holds the samples.")
        self.files = self.clean_files(conditions)
        facts = [self._digests.facts]
        for view in (view for view in views if not view.transform and view in folders.copies):
            served = [condition for condition in conditions if view.name in condition.views]
            supply = folders.copies[view]
            digests = self._digests.apart(ascii((view.name, supply.location)))
            self.copies[view.name] = self._files([supply], served, SampleFinder(digests.files))
            facts.append(digests.facts)
        self._refuse_same_files()
        every = [self.files, *self.copies.values()]
        # A command opens the files itself, so how we would decode them is nothing to it.
        as_stored = by_command and not transformed and not any(s.embedded for s in supplies)
        warn = log.debug if as_stored else log.warning
        decodings.settle(list(zip(every, facts, strict=True)), task, self._config, warn)
        self.images_key = keys.images_key(
            (f for files in every for f in files.values()), transformed
        )
        for files in every if as_stored else ():
            files |= {i: replace(file, decoding=None) for i, file in files.items() if file.decoding}
        self.axis_columns = self._axis_columns(self._fields(max(every, key=len)))
        self._keys = {
            name: self._keys_of(files) for name, files in [(None, self.files), *self.copies.items()]
        }

    def clean_files(self, conditions: Sequence[Condition]) -> Files:
        return self._files(self._folders.clean, conditions, self._finder)

    def clean_images(self, samples: list[int], needed_for: str) -> Files:
        """Each with its decoding, whether or not a predictor is given it."""
        folders = self._folders
        if not all(supply.has_inputs for supply in folders.clean):
            raise InputError(
                f"The axis {needed_for!r} is measured from the images. Give the suite `images`: "
                "the folder that holds them."
            )
        files = self.clean_files([Condition("", samples, len(samples))])
        decodings.settle([(files, self._digests.facts)], folders.task, self._config, log.debug)
        return files

    def _refuse_same_files(self) -> None:
        first_with: dict[object, str] = {}
        for name, files in self.copies.items():
            path = next(iter(files.values())).path
            if path and (other := first_with.setdefault(path, name)) != name:
                raise InputError(
                    f"{other} and {name} would both be given {path}. Put {{condition}} in "
                    "`images`. If those are the clean images, call the key `clean_images`."
                )

    def _files(
        self, supplies: Iterable[Supply], conditions: Sequence[Condition], finder: SampleFinder
    ) -> Files:
        task, wanted = self._folders.task, set(samples_of(conditions).tolist())
        files: Files = {}
        for samples, names, location, embedded in supplies:
            places = [place for place, sample in enumerate(samples) if sample in wanted]
            if embedded is None:
                named = {samples[p]: (task.ids[samples[p]], names[p]) for p in places}
                files |= finder.find(location, named, task)
                continue
            files |= {samples[p]: self.embedded_file(samples[p], embedded[p]) for p in places}
        return dict(sorted(files.items()))

    def embedded_file(self, sample: int, image: Embedded) -> SampleFile:
        sha256 = self._row_digests(image.shard, image.column)[image.row]
        return SampleFile(self._folders.task.ids[sample], None, sha256, image)

    def _digests_of_rows(self, shard: str, column: str) -> list[str]:
        """An image is its own bytes, so predictions outlive a new division into shards."""

        def read() -> str:
            images = (Embedded(shard, column, row) for row in range(row_count(shard)))
            return " ".join(digest_bytes(image.read()) for image in images)

        subject = digest_value(self._digests.file(Path(shard)), column)
        return self._digests.facts.about(subject, "shards", read).split()

    def _fields(self, files: Files) -> list[dict[str, Any]]:
        table = self._folders.task.fields
        return table.take(list(files)).to_pylist() if table is not None and files else []

    def _keys_of(self, files: Files) -> tuple[str, str]:
        whole = keys.inputs_key(files.values(), fields := self._fields(files))
        if not self.axis_columns:
            return whole, whole
        others = [{k: v for k, v in row.items() if k not in self.axis_columns} for row in fields]
        return whole, keys.inputs_key(files.values(), others)

    def _axis_columns(self, fields: Sequence[dict[str, Any]]) -> dict[str, str]:
        axes = axis_names(self._config.condition_axis, self._config.group_axis)
        wanted = set(map(column_key, axes))
        names = [name for name in fields[0] if column_key(name) in wanted] if fields else []
        return {name: keys.values_key([row[name] for row in fields]) for name in names}
