"""Random subsets that depend only on a seed, the draw's number and the samples' names.

NumPy's generators are not used, because their streams may change between versions. Draw 0 is
always the data as observed, and draw k is the same however many follow it.
"""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridrank_kernels import Floats, Indices, Subsets

Hashes = NDArray[np.uint64]

BALANCED_DRAWS = 127
"""A prime of the form 4k + 3, as Paley's design needs. With draw 0, one pass of the COCO kernel."""

_STRATUM_BITS = 24


class Units:
    """What is drawn whole: each sample, or each group of samples."""

    def __init__(self, names: Sequence[str], seed: str) -> None:
        seeded = hashlib.blake2b(f"{seed}\0".encode(), digest_size=8)
        digests = bytearray()
        for name in names:
            digest = seeded.copy()
            digest.update(name.encode(errors="surrogatepass"))
            digests += digest.digest()
        self.hashes, self.of_sample = np.unique(np.frombuffer(digests, "<u8"), return_inverse=True)

    def within(self, samples: Indices) -> tuple[Indices, Indices]:
        """The units that these samples touch, and how many of the samples each holds."""
        return np.unique(self.of_sample[samples], return_counts=True)


def places(units: Units, conditions: Sequence[Indices]) -> Floats:
    """Each unit's place in a fixed order, between 0 and 1.

    The units that belong to the same conditions are evenly spaced, from a random start. So those
    below any share are that share of each condition, and every unit is as likely to be among them.
    """
    signatures = _signatures(len(units.hashes), [units.within(c)[0] for c in conditions])
    _, strata, sizes = np.unique(signatures, return_inverse=True, return_counts=True)
    # Units are in the order of their hashes, so a stable sort leaves each stratum shuffled.
    order = np.argsort(strata, kind="stable")
    starts = np.cumsum(sizes) - sizes
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order)) - np.repeat(starts, sizes)
    offsets = (_keys(units.hashes[order[starts]], 0) >> 40) / 2**24
    spaced: Floats = (ranks + offsets[strata]) / sizes[strata]
    return spaced


class Halves:
    """Half of the units of each stratum: those that belong to the same conditions.

    One half-sample serves every condition, so conditions that share units stay paired. An odd
    stratum rounds up or down at random. Each unit is then in with a chance of exactly a half,
    and the variance over draws needs no factor.
    """

    def __init__(self, units: Units, conditions: Sequence[Indices]) -> None:
        self._units = units
        members = [units.within(samples)[0] for samples in conditions]
        signatures = _signatures(len(units.hashes), members)
        _, self._strata, self._sizes = np.unique(
            signatures, return_inverse=True, return_counts=True
        )
        self._starts = np.cumsum(self._sizes) - self._sizes
        self._prefix = self._strata.astype(np.uint64) << (64 - _STRATUM_BITS)

    def strata_within(self, units: Indices) -> int:
        """How many strata these units are in. Each costs a degree of freedom."""
        return max(1, int((self._sizes[np.unique(self._strata[units])] > 1).sum()))

    def draw(self, number: int) -> Subsets:
        if number == 0:
            return np.ones(len(self._units.of_sample), bool)
        keys = self._prefix | (_keys(self._units.hashes, number) >> _STRATUM_BITS)
        ordered = np.append(np.sort(keys), ~np.uint64(0))
        coins = (ordered[self._starts] & 1).astype(np.int64)
        first_out = ordered[self._starts + (self._sizes + coins) // 2]
        chosen: Subsets = (keys < first_out[self._strata])[self._units.of_sample]
        return chosen


def balanced_halves(units: Units, conditions: Sequence[Indices]) -> Subsets:
    """Draw 0 and then `BALANCED_DRAWS` halves of the conditions' units, with shape (draws, ids).

    The units are dealt into as many hands as there are draws, and each draw takes half of the
    hands. Every hand, and every pair of hands, is taken equally often. So the halves of a mean
    average to that mean, and `hand_effects` can tell what each hand adds to a score.
    """
    signatures = _signatures(len(units.hashes), [units.within(c)[0] for c in conditions])
    present = np.flatnonzero(signatures)
    dealt = present[np.argsort(signatures[present], kind="stable")]
    # The units of no condition are in one more hand, which is never taken.
    hands = np.full(len(units.hashes), BALANCED_DRAWS)
    hands[dealt] = np.arange(len(dealt)) % BALANCED_DRAWS
    taken = np.zeros((BALANCED_DRAWS + 1, BALANCED_DRAWS + 1), bool)
    taken[0, :-1], taken[1:, :-1] = True, _paley()
    return taken.take(hands[units.of_sample], axis=1)


def hand_effects(deviations: Floats) -> Floats:
    """What each hand adds to a score, from its deviations on the balanced halves.

    Both have the shape (scores, `BALANCED_DRAWS`). Whole numbers give an exact result.
    """
    effects: Floats = deviations @ np.where(_paley(), 1.0, -1.0) / (BALANCED_DRAWS + 1)
    return effects


def _paley() -> NDArray[np.bool_]:
    """Whether each draw takes each hand: it does if their sum is a square, modulo the prime."""
    numbers = np.arange(BALANCED_DRAWS)
    return np.isin((numbers[:, None] + numbers) % BALANCED_DRAWS, numbers[1:] ** 2 % BALANCED_DRAWS)


class Shuffles:
    """The conditions' labels dealt out again over their own samples.

    A group moves whole. One that spans conditions moves as one piece per condition.
    """

    def __init__(self, units: Units, conditions: Sequence[Indices]) -> None:
        signatures = _signatures(len(units.of_sample), conditions)
        kinds, labels = np.unique(signatures, return_inverse=True)
        self._observed = labels.astype(np.min_scalar_type(len(kinds) - 1))
        self._labels_of = [np.unique(self._observed[samples]) for samples in conditions]
        self._samples = np.flatnonzero(signatures)
        pieces = (units.hashes[units.of_sample] ^ signatures)[self._samples]
        unique = np.unique(pieces, return_index=True, return_inverse=True)
        self._hashes, first, self._piece_of = unique
        self._deck = np.sort(self._observed[self._samples[first]])
        self.pieces = len(self._deck)

    def draw(self, number: int) -> NDArray[Any]:
        """Each sample's label, which `select` turns into a condition's subsets."""
        labels = self._observed.copy()
        if number:
            dealt = np.empty_like(self._deck)
            dealt[np.argsort(_keys(self._hashes, number))] = self._deck
            labels[self._samples] = dealt[self._piece_of]
        return labels

    def select(self, labels: NDArray[Any], condition: int) -> Subsets:
        wanted = self._labels_of[condition]
        found = labels == wanted[0] if len(wanted) == 1 else np.isin(labels, wanted, kind="table")
        return np.asarray(found)


class Subsamples:
    """A fixed number of one condition's units."""

    def __init__(self, units: Units, samples: Indices, size: int) -> None:
        self._samples, self._size, self._length = samples, size, len(units.of_sample)
        present, self._unit_of = np.unique(units.of_sample[samples], return_inverse=True)
        self._hashes = units.hashes[present]

    def draw(self, number: int) -> Subsets:
        keys = _keys(self._hashes, number)
        last = np.partition(keys, self._size - 1)[self._size - 1] if number else keys.max()
        subset = np.zeros(self._length, bool)
        subset[self._samples] = (keys <= last)[self._unit_of]
        return subset


def _signatures(length: int, conditions: Sequence[Indices]) -> Hashes:
    """Equal for items that are in the same conditions, and 0 for those in none."""
    signatures = np.zeros(length, np.uint64)
    marks = _keys(np.arange(len(conditions), dtype=np.uint64), 1)
    for members, mark in zip(conditions, marks, strict=True):
        signatures[members] += mark
    return signatures


def _keys(hashes: Hashes, number: int) -> Hashes:
    """Output `number` of the SplitMix64 stream that starts at each hash."""
    keys: Hashes = hashes + np.uint64(number * 0x9E3779B97F4A7C15 % 2**64)
    keys = (keys ^ (keys >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> 27)) * np.uint64(0x94D049BB133111EB)
    keys ^= keys >> 31
    return keys
