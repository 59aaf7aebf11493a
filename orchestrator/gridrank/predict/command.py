"""Hand samples to the user's command, and take back its predictions or its scores."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import msgspec

from gridrank import atomic
from gridrank.bundles.predictions import read_predictions
from gridrank.devices import worker_device
from gridrank.models.predictor import SuiteInfo
from gridrank.plan.context import Context
from gridrank.plan.plan import CheckpointCell, EvaluatorCell, PredictStep
from gridrank.predict.activity import watching_command
from gridrank.predict.witness import ShardWitness, Witness
from gridrank.predictors.command import Command, ListedSample
from gridrank.pulse import beat, beating
from gridrank.samples.files import SampleFile
from gridrank.samples.loader import Loader, fields_of
from gridrank.samples.views import CLEAN
from gridrank.store.schema import Condition, Evaluation
from gridrank.suites.reported import read_evaluator_output
from gridrank.suites.visin import judge_sent
from gridrank.tasks.family import Batch
from gridrank.tasks.joined import own_part
from gridrank.usercode.audit import Seen
from gridrank_kernels import Indices


def command_rows(
    context: Context, step: PredictStep, samples: Indices, loader: Loader, folder: Path
) -> Iterator[Batch]:
    """The command's predictions for these samples. Images without a file reach it as PNGs."""
    from PIL import Image

    cell, view = step.cell, step.view
    task, planned = context.task(cell.suite), cell.suite.files_of(view.name)
    files, (part, start) = {i: planned[i] for i in samples.tolist()}, own_part(task, samples)
    listed = _sample_list(files, cell.suite.scoring.views()[view.name])
    for line, sample, fields in zip(listed, files, fields_of(task, samples), strict=True):
        line.id, line.fields = part.ids[sample - start], fields
    _empty(folder)
    if view.transform or any(file.embedded for file in files.values()):
        loaded = loader.load(((file, {}) for file in files.values()), view, ahead=0)
        for number, (line, sample) in enumerate(zip(listed, beating(loaded), strict=True)):
            assert sample.image is not None
            line.path = str(folder / f"{number}.png")
            Image.fromarray(sample.image).save(line.path, compress_level=1)
    else:
        _verify(files.values())
    output = _run(context, cell, folder, listed)
    _verify_again(context, () if view.transform else files.values())
    yield from beating(read_predictions(output, task, samples))


def run_evaluator(witness: Witness, cell: EvaluatorCell, folder: Path) -> None:
    """The step of a command that returns scores. They are judged, and stored as they come."""
    context, suite = witness.context, cell.suite
    if context.store.is_done(cell.key):
        return
    watching = ShardWitness(witness, cell, CLEAN, [])
    _verify(suite.files.values())
    _empty(folder)
    output = _run(context, cell, folder, _sample_list(suite.files, suite.conditions))
    _verify_again(context, suite.files.values())
    sent = read_evaluator_output(output)
    verdict = judge_sent(suite.record.suite.protocol, sent)
    provenance = context.provenance(cell, worker_device(cell.setup.device))
    evaluation = Evaluation.of_sent(sent, verdict=verdict, provenance=provenance)
    watching.note(Seen(), fields_read=False)
    context.store.put_evaluation(cell.key, evaluation)


def _run(
    context: Context, cell: CheckpointCell | EvaluatorCell, folder: Path, listed: list[ListedSample]
) -> Path:
    predictor, path = cell.setup.predictor, context.verify_checkpoint(cell.checkpoint)
    device = worker_device(cell.setup.device)
    command: Command = predictor.build(path, device, SuiteInfo("", {}))
    suite = msgspec.json.encode(cell.suite.record.suite)
    beat("its command", device=device)
    log = context.run.logs / f"{folder.name}.log"
    with watching_command(folder, log, context.plan.executor.stall_seconds):
        output = command.run(folder, Path(predictor.folder), suite, listed)
    beat("to read its command's output", patient=True)
    context.verify_checkpoint(cell.checkpoint)
    return output


def _sample_list(
    files: dict[int, SampleFile], conditions: Sequence[Condition]
) -> list[ListedSample]:
    members = {condition.name: set(condition.samples) for condition in conditions}
    return [
        ListedSample(file.id, file.path, [name for name in members if sample in members[name]])
        for sample, file in files.items()
    ]


def _verify(files: Iterable[SampleFile]) -> None:
    """Only the bytes are checked: a command may read formats that we cannot decode."""
    for file in beating(files):
        if file.path is not None:
            file.read()


def _verify_again(context: Context, files: Iterable[SampleFile]) -> None:
    """The command has read them by now. Only those that were touched are hashed."""
    for file in files:
        if file.path and file.sha256:
            context.verify(file.path, file.sha256)


def _empty(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    atomic.make_folder(folder)
