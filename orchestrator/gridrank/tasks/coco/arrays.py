"""Turn the records of a COCO file into arrays."""

import itertools
from collections.abc import Sequence
from operator import attrgetter, length_hint
from typing import Any

import numpy as np

from gridrank.readers.coco_json import Id
from gridrank.readers.ids import IdIndex, id_text
from gridrank_kernels import Floats, Indices


def column(records: Sequence[Any], name: str) -> list[Any]:
    return list(map(attrgetter(name), records))


def lengths(lists: Sequence[Any]) -> Indices:
    """None counts as empty."""
    return np.fromiter(map(length_hint, lists), np.int64, len(lists))


def flatten(lists: Sequence[Sequence[float]]) -> Floats:
    return np.fromiter(itertools.chain.from_iterable(lists), np.float64)


def distinct(values: Sequence[Any]) -> tuple[list[Any], Indices]:
    """The different values, and each value's place among them."""
    places = {value: place for place, value in enumerate(dict.fromkeys(values))}
    return list(places), np.fromiter(map(places.__getitem__, values), np.int64, len(values))


def positions(ids: Sequence[Id], index: IdIndex) -> Indices:
    """Each id's position among the images, or -1."""
    found = {}
    for value in set(ids):
        text = id_text(value)
        position = None if text is None else index.find(text)
        found[value] = -1 if position is None else position
    return np.fromiter(map(found.__getitem__, ids), np.int64, len(ids))


def lookup(values: Indices, known: Indices) -> Indices:
    """Each value's position in the ascending array `known`, or -1."""
    if len(known) == 0:
        return np.full(len(values), -1)
    low, span = known[0] - 1, known[-1] - known[0] + 2
    if span < 1 << 20:
        table = np.full(span + 1, -1)
        table[known - low] = np.arange(len(known))
        return np.asarray(table.take(values - low, mode="clip"))
    nearest = np.searchsorted(known, values).clip(max=len(known) - 1)
    return np.where(known[nearest] == values, nearest, -1)
