"""The predict step: one shard of one view."""

import gc
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from gridrank import atomic
from gridrank.bundles.contract import rows_from_outputs
from gridrank.bundles.parquet import canonical_order, write_bundle
from gridrank.bundles.predictions import read_predictions
from gridrank.errors import InputError
from gridrank.models.build import SuiteInfo, build
from gridrank.plan.context import Context
from gridrank.plan.plan import Cell, Setup, Step, SuitePlan
from gridrank.predict.batches import Batcher, gathered
from gridrank.predictors.command import Command, Listed
from gridrank.samples.loader import Input, Loader, read_input
from gridrank.store.schema import Evaluation, samples_of
from gridrank.store.shards import Shards
from gridrank.suites.reported import read_evaluator_output
from gridrank.suites.visin import judge_sent
from gridrank.tasks.family import Batch, TaskFamily
from gridrank_kernels import Indices

_BATCHES_AHEAD = 2


class Predicting:
    """Keeps the last predictor loaded, since a checkpoint's shards come one after another."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._loader = Loader(int(os.environ.get("OMP_NUM_THREADS", "1")))
        self._loaded: tuple[object, Batcher] | None = None

    def predict(self, step: Step, number: int) -> None:
        context = self._context
        cell = context.plan.cells[step.cells[0]]
        folder = context.run.work(cell.key, number)
        if step.view is None:
            self._report(cell, folder)
        else:
            self._predict_shard(cell, step, step.view, folder)
        shutil.rmtree(folder, ignore_errors=True)

    def _predict_shard(self, cell: Cell, step: Step, view: str, folder: Path) -> None:
        context = self._context
        key = cell.declaration.predictions[view]
        shards = Shards(context.store.layout, key)
        for start, stop in shards.gaps(step.start, step.start + step.samples):
            if context.store.bundle(key):
                return
            task = context.task(cell.suite)
            users = [c for c in context.plan.suites[cell.suite].conditions if view in c.views]
            samples = canonical_order(task, samples_of(users))[start:stop]
            if self._setup(cell).predictor.is_command:
                batches = self._command_rows(cell, task, view, samples, folder)
            else:
                batches = self._predictor_rows(cell, task, view, samples)
            with shards.writing(start, stop) as path:
                write_bundle(path, task, batches)
                shards.note(context.provenance(cell, predicting=True))

    def _predictor_rows(
        self, cell: Cell, task: TaskFamily, view: str, samples: Indices
    ) -> Iterator[Batch]:
        suite, batcher, done = self._context.plan.suites[cell.suite], self._batcher(cell, task), 0
        source = f"The output of {self._setup(cell).predictor.target}"
        inputs = zip((suite.inputs[i] for i in samples), _fields(task, samples), strict=True)
        transform, ahead = suite.transforms.get(view), _BATCHES_AHEAD * batcher.batch_size
        batches = batcher.predict(self._loader.load(inputs, transform, ahead, batcher.prepare))
        # A table costs by the column, and a classifier has one for each class.
        for outputs in gathered(batches, 256) if len(task.schema) > 32 else batches:
            own = samples[done : done + len(outputs)]
            done += len(outputs)
            yield own, rows_from_outputs(task, own, outputs, source)

    def _command_rows(
        self, cell: Cell, task: TaskFamily, view: str, samples: Indices, folder: Path
    ) -> Iterator[Batch]:
        from PIL import Image

        suite = self._context.plan.suites[cell.suite]
        listed = _listed(suite, samples.tolist(), view)
        for line, fields in zip(listed, _fields(task, samples), strict=True):
            line.fields = fields
        _empty(folder)
        inputs = [suite.inputs[i] for i in samples]
        if transform := suite.transforms.get(view):
            loaded = self._loader.load(((source, {}) for source in inputs), transform, ahead=0)
            for n, (line, sample) in enumerate(zip(listed, loaded, strict=True)):
                assert sample.image is not None
                line.path = str(folder / f"{n}.png")
                Image.fromarray(sample.image).save(line.path, compress_level=1)
        else:
            _verify(inputs)
        yield from read_predictions(self._run_command(cell, folder, listed), task, samples)

    def _report(self, cell: Cell, folder: Path) -> None:
        context = self._context
        if context.store.is_done(cell.key):
            return
        suite = context.plan.suites[cell.suite]
        _verify(suite.inputs.values())
        _empty(folder)
        output = self._run_command(cell, folder, _listed(suite, list(suite.inputs), None))
        sent = read_evaluator_output(output)
        verdict = judge_sent(suite.record.suite.protocol, sent)
        provenance = context.provenance(cell, predicting=True)
        context.store.put_evaluation(
            cell.key, Evaluation.of_sent(sent, verdict=verdict, provenance=provenance)
        )

    def _run_command(self, cell: Cell, folder: Path, listed: list[Listed]) -> Path:
        command: Command = self._build(cell, SuiteInfo("", {}))
        suite = msgspec.json.encode(self._context.plan.suites[cell.suite].record.suite)
        output = command.run(folder, Path(self._setup(cell).predictor.folder), suite, listed)
        self._verify_checkpoint(cell)
        return output

    def _batcher(self, cell: Cell, task: TaskFamily) -> Batcher:
        setup = self._setup(cell)
        told = self._context.plan.suites[cell.suite].classes if setup.predictor.built_in else None
        identity = (cell.declaration.model.key, cell.setup, told)
        if self._loaded is None or self._loaded[0] != identity:
            if self._loaded is not None:  # free the device before the next model needs it
                self._loaded = None
                gc.collect()
            predictor = self._build(cell, SuiteInfo(task.name, task.classes))
            self._verify_checkpoint(cell)
            self._loaded = identity, Batcher(predictor, setup.batch_size)
        return self._loaded[1]

    def _build(self, cell: Cell, suite: SuiteInfo) -> Any:
        spec = self._setup(cell).predictor
        return build(spec, self._verify_checkpoint(cell), self._context.device(cell), suite)

    def _setup(self, cell: Cell) -> Setup:
        return self._context.plan.setups[cell.setup or 0]

    def _verify_checkpoint(self, cell: Cell) -> Path:
        """Called before and after loading, since training may write in between."""
        assert cell.checkpoint is not None
        kind, _, digest = cell.checkpoint.key.partition(":")
        path = Path(str(cell.checkpoint.path))
        if kind == "sha256":
            self._context.verify(str(path), digest)
        elif not path.exists():
            raise InputError(f"{path}: not on this node. Set HF_HOME to a shared folder.")
        return path


def _fields(task: TaskFamily, samples: Indices) -> list[dict[str, Any]]:
    if task.fields is None or not task.fields.num_columns:
        return [{} for _ in samples]
    return list(task.fields.take(samples).to_pylist())


def _listed(suite: SuitePlan, samples: list[int], view: str | None) -> list[Listed]:
    members = {c.name: set(c.samples) for c in suite.conditions if view in (None, *c.views)}
    return [
        Listed(suite.inputs[i].id, suite.inputs[i].path, [c for c in members if i in members[c]])
        for i in samples
    ]


def _verify(inputs: Iterable[Input]) -> None:
    """A command decodes the files itself, perhaps in a format that we could not."""
    for source in inputs:
        if source.path is not None:
            read_input(source)


def _empty(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    atomic.make_folder(folder)
