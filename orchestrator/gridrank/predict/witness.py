"""Record what a shard's predictions were made from, beside what their key holds."""

import functools
import os
import sys
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from gridrank.digests import stamp_if_file, stamp_of
from gridrank.errors import InputError
from gridrank.plan import keys, named
from gridrank.plan.contents import digest_now, listing_parts, on_disk
from gridrank.plan.context import Context
from gridrank.plan.plan import CheckpointCell, EvaluatorCell
from gridrank.predict.outputs import OutputFiles
from gridrank.predict.readings import Readings, name_of
from gridrank.readers.limits import MIB
from gridrank.samples.corruptions import CORRUPT, LIBRARY, library_version
from gridrank.samples.files import SampleFile
from gridrank.store.schema import UNSTEADY, WRITTEN, Basis, Dependency, DependencyKind
from gridrank.usercode import audit
from gridrank.usercode.audit import Seen, Snapshot
from gridrank.usercode.modules import drop_old_bytecode
from gridrank.usercode.named import looks_like_a_path, strings_in
from gridrank.usercode.ownership import is_within

Samples = Sequence[tuple[SampleFile, Mapping[str, Any]]]
_MOST_SOURCES = 50


class Witness:
    """Watches the user's code for as long as a worker lives."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.predictors, self.transforms = Readings(), Readings()
        self.outputs = OutputFiles(context.store.written)
        self.began = stamp_of(context.run.record).modified
        """When the run began, in ns."""
        self.model_key = ""
        self.library = functools.cache(library_version)  # it is imported only once, too
        self._noted: tuple[str, dict[str, str]] = "", {}

    def noted(self, prediction_key: str) -> dict[str, str]:
        """The digests that this worker has noted for the key, which its next shard leaves out."""
        if self._noted[0] != prediction_key:
            self._noted = prediction_key, {}
        return self._noted[1]


class ShardWitness:
    """Make one before a shard is predicted, and call `note` before it is stored."""

    def __init__(
        self, witness: Witness, cell: CheckpointCell | EvaluatorCell, view: str, samples: Samples
    ) -> None:
        self._witness, self._cell, self._view, self._samples = witness, cell, view, samples
        self._context, self._place, self._began = witness.context, cell.place, time.time_ns()
        self._predictor, setup = cell.setup.predictor, cell.setup
        self._transform = transform = cell.suite.views[view].view.transform
        if transform and transform.library and transform.library != (found := witness.library()):
            raise InputError(
                f"This worker has {LIBRARY} {found}, and the driver has {transform.library}. "
                "Install the same on both."
            )
        # A command is a new process each time, and keeps nothing.
        self._readings = Readings() if setup.predictor.is_command else witness.predictors
        self._new_model = setup.predictor.is_command or witness.model_key != cell.model.key
        witness.model_key = cell.model.key
        self._named: dict[str, DependencyKind] = {
            **dict.fromkeys(named.by_command(setup, self._place), "checkpoint"),
            **dict.fromkeys(named.by_settings(setup) + named.by_transform(transform), "file"),
        }
        self._depends = set(setup.predictor.depends)
        self._before = Seen(reads={path: {stamp_if_file(path)} for path in self._depends})
        for path in self._named.keys() - self._depends:
            drop_old_bytecode(path)
            self._before.named[path] = Snapshot.of(path)
        in_fields = named.by_samples(setup, cell.suite, samples)
        self._named_in_fields = Seen(reads={path: {stamp_if_file(path)} for path in in_fields})
        self._planned = setup.predictor.code.files | (transform.code.files if transform else {})
        audit.start(setup.predictor.folder)

    def loaded(self) -> None:
        """Call this once the predictor is built, as training may then move on."""
        self._take_in(audit.take(), self._readings, sample_names=())

    def note(self, by_transform: Seen, fields_read: bool) -> None:
        """`fields_read` is true if the predictor has had the samples' further columns."""
        seen, names = audit.take(), self._sample_names()
        # Only now: a sample's file that is read while the model loads serves every sample.
        sample_files = {f.path: f.sha256 for f, _ in self._samples if f.path and f.sha256}
        self._planned |= sample_files
        seen.add(self._before)
        seen.writes |= by_transform.writes
        self._readings.opened.update(by_transform.reads)
        if fields_read:
            seen.add(self._named_in_fields)
        self._take_in(seen, self._readings, names)
        self._take_in(by_transform, self._witness.transforms, names)

        key = self._cell.listing.predicted_under[self._view]
        noted = self._witness.noted(key)
        files = self._files(self._readings, names, noted)
        if self._transform and self._transform.target != CORRUPT:
            files |= self._files(self._witness.transforms, names, noted)
        files |= {
            path: ("code", digest)
            for path, digest in self._predictor.code.files.items()
            if path not in files
        }
        opened = self._opened_samples(sample_files)
        files |= {path: ("opened", digest) for path, digest in opened.items() if path not in files}
        found = [
            self._place.dependency(kind, path, digest)
            for path, (kind, digest) in files.items()
            if noted.get(path) != digest and not self._predictor.ignores(path)
        ]
        found += named.library_of(self._transform, self._witness.library)
        cell = self._cell
        if fields_read:  # the columns that are no axes are in both of the view's keys
            found += [Dependency("column", *column) for column in cell.suite.axis_columns.items()]
        made_for = keys.prediction_keys(cell.model.key, cell.setup, cell.suite, self._view)
        self._context.store.dependencies.note(key, Basis(list(made_for), sorted(found)))
        noted |= {path: digest for path, (_, digest) in files.items()}

    def _opened_samples(self, sample_files: Mapping[str, str]) -> dict[str, str]:
        """One may have been opened for another sample, whose row must not be reused without it."""
        readings = self._readings if self._predictor.sees_paths else self._witness.transforms
        opened = {path: sha for path, sha in sample_files.items() if path in readings.opened}
        # Code that opens only a few samples may keep them, and use them in later shards.
        if len(opened) <= len(sample_files) / 2:
            readings.references |= opened
        return readings.references | opened

    def _sample_names(self) -> set[str]:
        texts = [text for file, _ in self._samples for text in (file.id, file.path or file.id)]
        texts += filter(looks_like_a_path, strings_in([fields for _, fields in self._samples]))
        return set(map(name_of, texts))

    def _take_in(self, seen: Seen, readings: Readings, sample_names: Collection[str]) -> None:
        readings.opened |= seen.reads.keys() - self._depends
        self._take_in_outputs(seen, readings)
        for path, before in seen.named.items():
            if before.stamp:
                seen.reads.setdefault(path, set()).add(before.stamp)
        if any(map(self._place.is_in_checkpoint_key, seen.reads)):  # it may load them late
            self._context.verify_checkpoint(self._cell.checkpoint)

        large = (p for p, stamps in seen.reads.items() if any(s and s.size > MIB for s in stamps))
        with suppress(InputError):  # only so that several are hashed at once
            self._context.digests.files([Path(p) for p in large if self._is_input(p, readings)])
        digests = {listing: self._digest(listing) for listing in self._listings(seen)}
        for path, stamps in seen.reads.items():
            if planned := self._planned.get(path):
                self._context.verify(path, planned)
            if path in self._named or self._is_input(path, readings):
                digest, now = self._digest(path), stamp_if_file(path)
                if now or stamps == {None}:  # or else it was a temporary file
                    digests[path] = digest if stamps == {now} else UNSTEADY
        undeclared = digests.keys() - self._depends - readings.written
        inputs = {on_disk(path): digests[path] for path in undeclared}
        self._witness.outputs.watch(inputs, self._began, self._new_model)
        for path, digest in digests.items():
            readings.remember(path, digest)
            if path not in self._named:
                reader = self._place.checkpoint if readings is self._readings else None
                readings.attribute(path, reader, sample_names)

    def _take_in_outputs(self, seen: Seen, readings: Readings) -> None:
        """Whoever reads a cache that another worker wrote depends on what that was made from."""
        outputs, written = self._witness.outputs, self._context.store.written
        seen.writes = {
            path for path in seen.writes if not is_within(path, self._context.plan.store)
        }
        ours = outputs.among(seen, readings, self._depends)
        readings.written |= ours
        inputs = [path for path in seen.reads if self._is_input(path, readings)]
        sources = [path for path in inputs if self._place.kind_of(path) == "file"]
        marked = written.names()
        for path in (path for path in inputs if marked and written.name(path) in marked):
            for source in written.sources(path):
                seen.reads.setdefault(source, {stamp_if_file(source)})
        for path in ours:
            was_read = path in readings.opened or path in seen.named
            outputs.mark(path, sources if len(sources) <= _MOST_SOURCES else (), was_read)

    def _listings(self, seen: Seen) -> Iterator[str]:
        """A folder of code or of checkpoints gains files all the time, so only a glob counts."""
        patterns = {listing_parts(f"{pattern}/") for pattern in seen.globbed}
        globbed = {folder for folder, _ in patterns}
        held = (self._place.checkpoint or "", self._place.folder, self._context.plan.store)
        for folder, pattern in patterns | {(folder, "*") for folder in seen.listed - globbed}:
            busy = folder in sys.path or any(is_within(path, folder) for path in held)
            finds_checkpoints = fnmatch(self._place.checkpoint or "", f"{folder}/{pattern}")
            # Libraries search for themselves in folders that are nowhere near being there.
            if not os.path.isdir(os.path.dirname(folder)):
                continue
            if not self._is_ours(folder) and not (busy and (pattern == "*" or finds_checkpoints)):
                yield f"{folder}/{pattern}/"

    def _files(
        self, readings: Readings, sample_names: Collection[str], noted: Mapping[str, str]
    ) -> dict[str, tuple[DependencyKind, str]]:
        steady = {path for path, digest in noted.items() if readings.digests.get(path) == digest}
        kinds = {p: self._place.kind_of(p) for p in readings.shared(self._place.checkpoint, steady)}
        kinds |= dict.fromkeys(readings.of_samples(sample_names), "sample")
        files = {
            path: (kind, readings.digests[path])
            for path, kind in (kinds | self._named).items()
            if path in readings.digests and (path not in readings.written or path in self._depends)
        }
        outputs = (self._named.keys() & readings.written) - self._depends
        return files | {path: (self._named[path], WRITTEN) for path in outputs}

    def _digest(self, path: str) -> str:
        # Another worker's newest output may not be marked yet. A user's new file shows later.
        return digest_now(self._context.store, self._context.digests, path, self._witness.began)

    def _is_input(self, path: str, readings: Readings) -> bool:
        """True unless a key holds it, or it is the store's or the predictor's own."""
        return not (path in self._planned or path in readings.written or self._is_ours(path))

    def _is_ours(self, path: str) -> bool:
        return self._place.is_in_checkpoint_key(path) or is_within(path, self._context.plan.store)
