"""The formula of every key. A key is a digest of what went into a piece of work.

Work is done only if the store has nothing under its key, so a change to a formula discards users'
results. No key holds a path, a time or a machine. `tests/plan/test_released_keys.py` guards them.
"""

import functools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from gridrank.digests import digest_value
from gridrank.models.predictor import BUILT_IN_VERSIONS, PredictorSpec
from gridrank.plan.plan import PredictionFile, Setup, SuitePlan
from gridrank.samples.files import SampleFile
from gridrank.samples.views import View
from gridrank.store.schema import Condition, Evaluation, Listing, Scoring, SuiteRecord
from gridrank.tasks.family import TaskFamily

CORRECTED = "corrected-1"
"""Among a basis's keys, it says that no fault in `plan/corrections.py` can have struck."""

# Which model it is.


def local_checkpoint_key(sha256: str) -> str:
    """The digest of a file's bytes, or of a folder's file names and their digests."""
    return f"sha256:{sha256}"


def hub_checkpoint_key(repo: str, commit: str, file: str) -> str:
    return f"hf:{repo.lower()}@{commit.lower()}:{file}"


def model_key(checkpoint_key: str, predictor: PredictorSpec) -> str:
    """The checkpoint, and the predictor's target and those settings that may change a result."""
    # One row serves every suite, so it has the settings from before a suite was filled in.
    settings = {k: predictor.as_written.get(k, v) for k, v in predictor.effective_settings.items()}
    return digest_value(checkpoint_key, predictor.target, settings, *_odd_values(settings))


def files_model_key(files_by_view: Mapping[str, Sequence[PredictionFile]]) -> str:
    """A model with a prediction file for each condition. With one file, its digest is the key."""
    return digest_value({view: _contents(files) for view, files in files_by_view.items()})


def recorded_model_key(checkpoint_key: str | None, label: str) -> str:
    return digest_value("recorded", checkpoint_key or label)


# What it is given, and must return.


def inputs_key(files: Iterable[SampleFile] | None, fields: Sequence[Mapping[str, Any]]) -> str:
    """The bytes and further columns of a suite's samples. `files` is None if no predictor runs."""
    if files is None:
        return digest_value({})
    digests = [file.content_key for file in files]
    return digest_value({"files": digests, "fields": fields if any(fields) else None})


def values_key(column: Sequence[Any]) -> str:
    return digest_value(column)


def view_key(
    task: TaskFamily, samples: Iterable[int], view: View, inputs_key: str, core: bool = False
) -> str:
    """The view's samples and their inputs, its transform, and the bundle's columns."""
    transform = _transform_key(view, core)
    return digest_value(_ids_key(task, samples), inputs_key, transform, _columns_key(task))


def view_kind_key(view: View, columns_key: str) -> str:
    """All of `view_key` but the samples. Views of one kind give a sample the same row."""
    return digest_value(_transform_key(view), columns_key)


def sample_input_key(file: SampleFile, fields: Mapping[str, Any], layout: object) -> str:
    """One sample's part of `view_key`."""
    return digest_value(file.content_key, fields, layout, *_odd_values(fields))[:32]


def evaluator_view_key(
    files: Iterable[SampleFile], conditions: Sequence[Condition], labels_digest: str | None
) -> str:
    """As `view_key`, for an outside evaluator on a pinned suite, which may have no ground truth."""
    return digest_value([(file.id, file.sha256) for file in files], conditions, labels_digest)


def classes_key(task: TaskFamily) -> str:
    """The task and its class names, to which a built-in predictor maps its own."""
    return digest_value(task.name, task.classes, *task.stuff)


# The work.


def revision_key(predictor: PredictorSpec) -> str:
    """What stands for code that we do not digest. It only serves to say why a row is outdated."""
    return digest_value(BUILT_IN_VERSIONS.get(predictor.target), predictor.revision)[:16]


def prediction_keys(model_key: str, setup: Setup, suite: SuitePlan, view: str) -> tuple[str, ...]:
    """The key of a checkpoint's bundle for one view, its core key, and `CORRECTED`.

    The core key leaves out other transforms' functions and the suite's axis columns. Nothing is
    stored under it, but a bundle with the same one can serve if it read none of those columns.
    """
    planned, classes = suite.views[view], suite.classes_key if setup.predictor.built_in else None
    _, core_code, further = _code_keys(setup)
    return (
        prediction_key(model_key, setup, suite, planned.key),
        digest_value(model_key, core_code, planned.core_key, classes, *further, "core"),
        CORRECTED,
    )


def prediction_key(model_key: str, setup: Setup, suite: SuitePlan, view_key: str) -> str:
    """The view may be one of another suite, if that has the same classes."""
    whole_code, _, further = _code_keys(setup)
    classes = suite.classes_key if setup.predictor.built_in else None
    return digest_value(model_key, whole_code, view_key, classes, *further)


@functools.lru_cache(32)
def _code_keys(setup: Setup) -> tuple[str, str, list[str]]:
    predictor = setup.predictor
    # A built-in's table of labels means the same with numbers and with text.
    settings = predictor.effective_settings | ({"labels": None} if predictor.built_in else {})
    # A version number stands for a built-in's code.
    code, unseen = predictor.code, (BUILT_IN_VERSIONS.get(predictor.target), predictor.revision)
    whole, core = digest_value(code.digest, *unseen), digest_value(code.core_digest, *unseen)
    served = {k: v for k, v in predictor.effective_settings.items() if k in predictor.as_written}
    return whole, core, [*_odd_keys(settings), *[digest_value(served)] * bool(served)]


def key_after(prediction_key: str, changes: Iterable[tuple[str, str]]) -> str:
    """For predicting again, now that these named dependencies have these digests."""
    return digest_value(prediction_key, sorted(set(changes)))


def files_prediction_key(
    files: Sequence[PredictionFile], view_key: str, conditions: Iterable[Condition]
) -> str:
    """A bundle made from the user's files. Files by condition add each condition's samples."""
    served = [(c.name, c.samples) for c in conditions] if files[0].condition else None
    readings = [file.reading_key for file in files]
    return digest_value(_contents(files), view_key, served, *readings * any(readings))


def suite_key(record: SuiteRecord) -> str:
    """The protocol and all that decides how we score it, but not the suite's name."""
    return digest_value(record.suite.reference, record.suite.protocol, record.scoring)


def evaluation_key(suite_key: str, prediction_keys: Mapping[str, str]) -> str:
    return digest_value(suite_key, prediction_keys)


def recorded_evaluation_key(suite_key: str, model_key: str, evaluation: Evaluation) -> str:
    """Recorded scores have no predictions, so the key holds the scores themselves."""
    return digest_value(suite_key, model_key, evaluation.stored())


# Which models are comparable.


def images_key(files: Iterable[SampleFile], transformed_views: Iterable[View]) -> str:
    """The pixels that a checkpoint saw. Models rank together only if they share this key."""
    transforms = sorted(filter(None, map(_transform_key, transformed_views)))
    return digest_value([file.content_key for file in files], transforms)


def rows_key(task: TaskFamily, views: Iterable[tuple[View, Iterable[int]]]) -> str:
    """The samples and columns of a cell's bundles. If it is unchanged, they can be rescored."""
    rows = {v.name: (_ids_key(task, s), v.settings if v.transform else 0) for v, s in views}
    return digest_value(rows, _columns_key(task))


def lone_group_key(sample_id: str) -> str:
    """The resampling group of a sample that has no value on the suite's `group_axis`."""
    return digest_value(sample_id)


# What other programs are told.


def submitted_bundles_key(digests: Sequence[str]) -> str:
    return digests[0] if len(digests) == 1 else digest_value(sorted(digests))


def data_release_key(scoring: Scoring) -> str:
    """The labels and the list of samples that a submission was scored on."""
    return digest_value(scoring.labels_digest, scoring.evidence.data)


def export_key(
    suite_reference: str, protocol_digest: str, listing: Listing, evaluation: Evaluation
) -> str:
    """How a tracker knows a result again, from any store and under any label.

    Two stores may have one key for predictions that read different files, so those add bundles.
    """
    bases = [bundle.basis for bundle in evaluation.bundles.values() if bundle.basis]
    read = any(b.lists or any(found.kind != "code" for found in b.inline) for b in bases)
    bundles = sorted(bundle.sha256 for bundle in evaluation.bundles.values()) if read else []
    result = listing.model.key, listing.evaluation_key, *bundles
    return digest_value(suite_reference, protocol_digest, *result)[:32]


def _ids_key(task: TaskFamily, samples: Iterable[int]) -> str:
    return digest_value([task.ids[sample] for sample in samples])


def _columns_key(task: TaskFamily) -> str:
    return digest_value(task.layout(), task.rows_per_group)


def _transform_key(view: View, core: bool = False) -> str | None:
    if view.transform is None:
        return None
    code, settings = view.transform.code, view.settings
    source = code.core_digest if core else code.digest
    odd = *_odd_values(settings), *_odd_keys(settings)
    return digest_value(view.transform.target, settings, source, *odd)


def _odd_values(value: Any) -> Iterator[str]:
    """JSON writes infinity and NaN as null, and bytes as text. These tell them apart."""
    for path, item in _walk(value):
        if isinstance(item, bytes) or (isinstance(item, float) and not math.isfinite(item)):
            yield repr((path, item))


def _odd_keys(value: Any) -> Iterator[str]:
    """JSON writes `{0: 1}` as it does `{"0": 1}`."""
    for path, item in _walk(value):
        if isinstance(item, dict) and (odd := [repr(k) for k in item if not isinstance(k, str)]):
            yield repr((path, sorted(odd)))


def _walk(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    yield path, value
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        for key, item in sorted(items, key=lambda pair: str(pair[0])):
            yield from _walk(item, f"{path}/{key}")


def _contents(files: Iterable[PredictionFile]) -> list[tuple[str | None, ...]]:
    return [(file.condition, file.digest, *filter(None, [file.column])) for file in files]
