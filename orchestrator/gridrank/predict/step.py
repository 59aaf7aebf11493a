"""The predict step: run a checkpoint on one shard of one view, and store the rows."""

import functools
import gc
import os
import shutil
from collections.abc import Hashable, Iterator
from pathlib import Path

import numpy as np

from gridrank.bundles.contract import rows_from_outputs
from gridrank.bundles.parquet import write_bundle
from gridrank.config.sizes import block_bytes
from gridrank.devices import gpu_name, worker_device
from gridrank.models.checkpoints import checkpoint_bytes
from gridrank.models.predictor import SuiteInfo
from gridrank.plan.context import Context
from gridrank.plan.plan import CheckpointCell, EvaluatorStep, PredictStep
from gridrank.plan.rows import view_rows
from gridrank.predict.batches import Batcher, gathered
from gridrank.predict.command import command_rows, run_evaluator
from gridrank.predict.root_probe import counts_root
from gridrank.predict.timing import Part, Stopwatch
from gridrank.predict.witness import Samples, ShardWitness, Witness
from gridrank.pulse import beat
from gridrank.samples.block import Block, ViewBlock
from gridrank.samples.loader import Loader, fields_of
from gridrank.samples.views import CLEAN, View
from gridrank.store.shards import Shards
from gridrank.tasks.coco.family import Coco, rooted_part
from gridrank.tasks.family import Batch, TaskFamily
from gridrank.tasks.joined import own_part
from gridrank.usercode.audit import users_code
from gridrank.usercode.session import FINGERPRINT
from gridrank_kernels import Indices

_BATCHES_AHEAD = 2


class PredictStage:
    """Keeps the last predictor and the last tile's block, as their steps come one after another."""

    def __init__(self, context: Context, gpus: float) -> None:
        self._context, self._gpus = context, gpus
        self._loader = Loader(int(os.environ.get("OMP_NUM_THREADS", "1")))
        self._witness = Witness(context)
        self._loaded: tuple[object, Batcher] | None = None
        self._loaded_bytes = 0
        self._counts_root: dict[object, bool] = {}
        # Once, with no model in memory. Or else each collection would walk through all of torch.
        self._freeze_imports = functools.cache(gc.freeze)
        self._preparation: Hashable = None
        self._block: tuple[int, Block] | None = None
        self._is_warm = False
        self._warm_transforms: set[str] = set()

    def run(self, step: PredictStep | EvaluatorStep, number: int) -> None:
        folder = self._context.run.work(step.cell.key, number)  # for a command to work in
        if isinstance(step, PredictStep):
            self._predict_shard(step, folder)
        else:
            run_evaluator(self._witness, step.cell, folder)
        shutil.rmtree(folder, ignore_errors=True)

    def _predict_shard(self, step: PredictStep, folder: Path) -> None:
        context, cell, view = self._context, step.cell, step.view
        key = cell.listing.prediction_keys[view.name]
        shards, is_command = Shards(context.store.layout, key), cell.setup.predictor.is_command
        every_row, rows = view_rows(cell.suite, view.name), np.asarray(step.rows)
        rows = rows[~every_row.held(shards, rows[0], rows[-1] + 1)[rows]]
        if not len(rows) or context.store.bundle(key):
            return
        task, samples = context.task(cell.suite), every_row.samples[rows]
        planned = cell.suite.files_of(view.name)
        files = [planned[sample] for sample in samples]
        given = list(zip(files, fields_of(task, samples), strict=True))
        witness = ShardWitness(self._witness, cell, view.name, given)
        device, stopwatch = worker_device(cell.setup.device), Stopwatch()
        if is_command:
            outputs = command_rows(context, step, samples, self._loader, folder)
            batches = stopwatch.timed("first", len(samples), outputs)  # it starts up each time
        else:
            batcher = self._batcher(cell, device, stopwatch)
            witness.loaded()
            self._probe(step, batcher)
            beat("to read the samples", device=gpu_name(device) or device)
            batches = self._timed_rows(step, batcher, samples, given, stopwatch)
        with shards.writing(rows) as path:
            write_bundle(path, task, batches)
            name = gpu_name(device) or device
            beat("to store the shard", device=name, patient=True)
            fields_read = self._loader.take_fields_read() or is_command
            witness.note(self._loader.take_seen(), fields_read)
            packed = cell.setup.predictor.code.packed
            fingerprint = {FINGERPRINT: packed.fingerprint} if packed else {}
            shards.note(context.provenance(cell, device) | fingerprint)
            size = checkpoint_bytes(cell.checkpoint) if is_command else self._loaded_bytes
            shards.note_cost(rows, stopwatch.cost(name, self._gpus, size))

    def _timed_rows(
        self,
        step: PredictStep,
        batcher: Batcher,
        samples: Indices,
        files: Samples,
        stopwatch: Stopwatch,
    ) -> Iterator[Batch]:
        """A model's or a transform's first batch warms it up, and so is run and timed alone."""
        view, loader = step.view, self._loader
        is_warm = self._is_warm and (not view.transform or view.condition in self._warm_transforms)
        first = 0 if is_warm else batcher.batch_size
        parts: dict[Part, slice] = {"first": slice(first), "steady": slice(first, None)}
        for part, rows in parts.items():
            if not files[rows]:
                continue
            shared, waited = loader.shared_samples, loader.waited_seconds
            batches = self._predictor_rows(step, batcher, samples[rows], files[rows])
            yield from stopwatch.timed(part, len(files[rows]), batches)
            if part == "steady":
                stopwatch.shared_samples = loader.shared_samples - shared
                stopwatch.input_seconds = loader.waited_seconds - waited
        self._is_warm = True
        self._warm_transforms.add(view.condition)

    def _probe(self, step: PredictStep, batcher: Batcher) -> None:
        """Find out whether the model counts the root category, if its labels may."""
        cell, task = step.cell, self._context.task(step.cell.suite)
        view = cell.suite.views[CLEAN].view if CLEAN in cell.suite.views else step.view
        rooted = rooted_part(task)
        if not (rooted and rooted.may_count_root) or cell.key in self._counts_root:
            return
        every_sample = view_rows(cell.suite, view.name).samples
        files = cell.suite.files_of(view.name)
        part, start = own_part(task, every_sample)
        assert isinstance(part, Coco)

        def predict(samples: Indices) -> Iterator[Batch]:
            chosen = samples + start
            given = list(zip([files[i] for i in chosen], fields_of(task, chosen), strict=True))
            return self._rows(cell, view, batcher, part.counting_root(), samples, given, None)

        self._counts_root[cell.key] = counts_root(
            part, every_sample - start, predict, _source(cell)
        )

    def _predictor_rows(
        self, step: PredictStep, batcher: Batcher, samples: Indices, files: Samples
    ) -> Iterator[Batch]:
        cell, block = step.cell, self._block_of(step)
        task, start = self._context.task(cell.suite), 0
        if self._counts_root.get(cell.key):
            part, start = own_part(task, samples)
            assert isinstance(part, Coco)
            task = part.counting_root()
        for rows, table in self._rows(
            cell, step.view, batcher, task, samples - start, files, block
        ):
            yield rows + start, table

    def _rows(
        self,
        cell: CheckpointCell,
        view: View,
        batcher: Batcher,
        task: TaskFamily,
        samples: Indices,
        files: Samples,
        block: ViewBlock | None,
    ) -> Iterator[Batch]:
        ahead = _BATCHES_AHEAD * batcher.batch_size
        batches = batcher.predict(self._loader.load(files, view, ahead, batcher.prepare, block))
        # A table is slow to build per column, so wide outputs are joined into larger batches.
        for outputs in gathered(batches, 256) if len(task.schema) > 32 else batches:
            batch_samples, samples = samples[: len(outputs)], samples[len(outputs) :]
            yield batch_samples, rows_from_outputs(task, batch_samples, outputs, _source(cell))

    def _block_of(self, step: PredictStep) -> ViewBlock | None:
        """Only one tile's block is in memory at a time."""
        if step.tile is None:
            self._block = None
            return None
        if self._block is None or self._block[0] != step.tile:
            self._block = step.tile, Block(block_bytes(self._context.plan.executor))
        return self._block[1].of_view(step.suite.views[step.view_name].key, self._preparation)

    def _batcher(self, cell: CheckpointCell, device: str, stopwatch: Stopwatch) -> Batcher:
        context, setup = self._context, cell.setup
        identity = (cell.model.key, setup, setup.predictor.built_in and cell.suite.classes_key)
        if self._loaded is None or self._loaded[0] != identity:
            if self._loaded is not None:  # free the device before the next model needs it
                self._loaded = None
                gc.collect()
                self._freeze_imports()
            beat("to load the model", device=device)
            task, path = context.task(cell.suite), context.verify_checkpoint(cell.checkpoint)
            root = next(iter(task.classes)) if rooted_part(task) else None
            suite = SuiteInfo(task.name, task.classes, root=root, stuff=task.stuff)
            with stopwatch.timing("load", 1), users_code():
                predictor = setup.predictor.build(path, device, suite)
            context.verify_checkpoint(cell.checkpoint)
            # Now, since training may delete a checkpoint while it is loaded.
            self._loaded_bytes = checkpoint_bytes(cell.checkpoint)
            # A user's subclass may prepare samples in its own way, or write into them.
            built_in = predictor if setup.predictor.built_in else None
            self._preparation = getattr(built_in, "preparation_key", None)
            self._loaded, self._is_warm = (identity, Batcher(predictor, setup.batch_size)), False
        return self._loaded[1]


def _source(cell: CheckpointCell) -> str:
    return f"The output of {cell.setup.predictor.target}"
