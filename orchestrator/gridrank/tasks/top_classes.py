"""The columns of a classification bundle that keeps only each sample's most probable classes."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gridrank.tasks.family import RowError
from gridrank_kernels import classification as kernel

INDICES, PROBABILITIES, BEST = "top_indices", "top_probabilities", "best_index"


def schema(k: int) -> pa.Schema:
    """`BEST` is there since accuracy gives a tie to the first class, and top-k to the last."""
    lists = {INDICES: pa.list_(pa.int32(), k), PROBABILITIES: pa.list_(pa.float32(), k)}
    return pa.schema(lists | {BEST: pa.int32()})


def from_matrix(rows: NDArray[np.float32], k: int) -> pa.Table:
    """`rows` are checked probabilities of shape (samples, classes)."""
    indices = kernel.most_probable(rows, k)
    lists = indices.astype(np.int32), np.take_along_axis(rows, indices, axis=1)
    columns = [pa.FixedSizeListArray.from_arrays(values.ravel(), k) for values in lists]
    return pa.table([*columns, rows.argmax(axis=1).astype(np.int32)], schema=schema(k))


def to_arrays(table: pa.Table) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """The indices and probabilities, of shape (samples, k), and each sample's best index."""
    indices, probabilities = (
        table[name].combine_chunks().flatten().to_numpy().reshape(-1, table[name].type.list_size)
        for name in (INDICES, PROBABILITIES)
    )
    best = table[BEST].to_numpy() if BEST in table.column_names else indices[:, 0]
    return indices, probabilities, best


def check(table: pa.Table, classes: int, tolerance: float) -> None:
    indices, probabilities, best = to_arrays(table)
    named = np.column_stack([indices, best])
    # The best class may be missing from the list only if all in the list tie with it.
    of_best = np.where(indices == best[:, None], probabilities, probabilities[:, -1:]).max(axis=1)
    totals = probabilities.sum(axis=1, dtype=np.float64)
    most = totals + (classes - indices.shape[1]) * probabilities[:, -1].astype(np.float64)
    problems = {
        f"an index is not from 0 to {classes - 1}. Give each class's place among the suite's": (
            ((named < 0) | (named >= classes)).any(axis=1)
        ),
        f"{INDICES} repeats a class. List each once": (
            (np.diff(np.sort(indices, axis=1), axis=1) == 0).any(axis=1)
        ),
        f"{PROBABILITIES} is not in falling order. List the most probable class first": (
            (np.diff(probabilities, axis=1) > 0).any(axis=1)
        ),
        f"{PROBABILITIES} cannot be the largest of {classes} probabilities that sum to one. "
        "Apply softmax over all classes first, and do not round": (
            (probabilities[:, -1] < 0) | (totals > 1 + tolerance) | (most < 1 - tolerance)
        ),
        f"{BEST} is not a most probable class. Mend it, or leave it out": (
            of_best < probabilities[:, 0]
        ),
    }
    for problem, wrong in problems.items():
        if wrong.any():
            raise RowError(f"{problem}.", np.flatnonzero(wrong))
