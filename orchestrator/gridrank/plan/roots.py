"""Recognise stored detections in which an earlier release took Roboflow's root for a class."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa

from gridrank.bundles.contract import conform, locate
from gridrank.errors import InputError
from gridrank.models.predictor import PredictorSpec
from gridrank.readers.parquet import open_parquet
from gridrank.tasks.coco.family import Coco, rooted_part
from gridrank.tasks.coco.names import NO_CLASS, ClassNames
from gridrank.tasks.coco.rows import Rows, from_table
from gridrank.tasks.family import ID_COLUMN, TaskFamily
from gridrank.tasks.joined import own_part
from gridrank_kernels import Indices


def may_have_struck(predictor: PredictorSpec, task: TaskFamily) -> bool:
    if (part := rooted_part(task)) is None:
        return False
    by_name = predictor.built_in and not predictor.is_command
    return part.may_count_root or (by_name and _namesake(part) != NO_CLASS)


def misread(paths: Sequence[Path], task: TaskFamily) -> bool:
    """`paths` are a bundle or its shards. With none to read, they are taken to be wrong."""
    part, evidence, labels = None, None, set[int]()
    with suppress(InputError):
        for part, samples, rows in _rows(paths, task):
            labels.update(np.unique(rows.labels).tolist())
            if part.may_count_root:
                evidence = evidence or part.root_evidence()
                evidence.watch(samples, rows)
        if part and evidence:
            return bool(labels) and not evidence.is_counted(is_whole=True)
        if part:
            return part.truth.category_ids[0] in labels and _namesake(part) not in labels
    return True


def _rows(paths: Sequence[Path], task: TaskFamily) -> Iterator[tuple[Coco, Indices, Rows]]:
    for path in paths:
        with open_parquet(path, sys.maxsize, is_checked=True) as file:
            for batch in file.iter_batches(task.rows_per_group, use_threads=False):
                samples = locate(task, batch[ID_COLUMN].to_pylist(), path)
                table = conform(task, samples, pa.Table.from_batches([batch]), path)
                part, start = own_part(task, samples)
                assert isinstance(part, Coco)
                yield part, samples - start, from_table(table)


def _namesake(task: Coco) -> int:
    """The class that is named as the root is, or `NO_CLASS`."""
    with suppress(InputError):  # several are, and the model's label could not be matched at all
        return ClassNames(task.truth).find(next(iter(task.classes.values())), task.ground_truth)
    return NO_CLASS
