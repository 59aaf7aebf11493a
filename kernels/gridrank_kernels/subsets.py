"""Reduce per-sample values over subsets.

A subset's result never depends on the other subsets in the call or on the number of threads:
floats are added for one subset at a time, and only whole numbers go through BLAS.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridrank_kernels import Floats, Indices, Subsets

Tally = Mapping[str, NDArray[Any]]
"""Named arrays whose first axis runs over the samples."""

_BLOCK_VALUES = 1 << 22


def gather(count: int, parts: Iterable[tuple[Indices, Tally]]) -> Tally:
    """One tally of `count` samples from those of some of them. The others' rows are zero."""
    whole = {}
    for samples, part in parts:
        for key, rows in part.items():
            values = np.asarray(rows)
            if key not in whole:
                whole[key] = np.zeros((count, *values.shape[1:]), values.dtype)
            whole[key][samples] = values
    return whole


def each(subsets: Subsets, statistic: Callable[[Indices], Any], *shape: int) -> Floats:
    """A statistic of each subset's samples, with shape (subsets, *shape). NaN for an empty one."""
    values = np.full((len(subsets), *shape), np.nan)
    for row, subset in enumerate(subsets):
        if len(samples := np.flatnonzero(subset)):
            values[row] = statistic(samples)
    return values


def means(values: NDArray[Any], subsets: Subsets) -> Floats:
    """Each subset's mean of `values`, which has shape (samples,)."""
    return each(subsets, lambda samples: values.take(samples).mean(dtype=np.float64))


def totals(counts: NDArray[Any], subsets: Subsets) -> Floats:
    """Each subset's sum of whole numbers: (samples, ...) gives (subsets, ...).

    Below 2**53 doubles add whole numbers exactly, so the order of the additions does not matter.
    """
    width = int(np.prod(counts.shape[1:]))
    sums = np.zeros((len(subsets), width))
    for block in blocks(len(counts), max(len(subsets), width)):
        rows = counts[block].reshape(-1, width).astype(np.float64)
        sums += subsets[:, block].astype(np.float64) @ rows
    return sums.reshape(len(subsets), *counts.shape[1:])


def blocks(rows: int, width: int) -> Iterator[slice]:
    """Cut `rows` rows of `width` values into pieces of bounded size."""
    step = max(1, _BLOCK_VALUES // max(1, width))
    return (slice(start, start + step) for start in range(0, rows, step))


def ratio(numerator: ArrayLike, denominator: ArrayLike) -> Floats:
    """The quotient, and NaN where the denominator is 0."""
    divisor = np.where(np.asarray(denominator) == 0, np.nan, denominator)
    return np.asarray(np.asarray(numerator) / divisor)


def mean_of_defined(values: Floats) -> Floats:
    """The mean over the last axis that leaves out NaN, and is NaN if nothing is left."""
    defined = ~np.isnan(values)
    # NumPy picks its order of addition by the memory layout.
    known = np.ascontiguousarray(np.where(defined, values, 0.0))
    return ratio(known.sum(axis=-1), defined.sum(axis=-1))
