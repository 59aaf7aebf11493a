import hashlib

import numpy as np
import pytest

from gridrank.statistics.draws import Halves, Shuffles, Subsamples, Units


def names(count):
    return [f"sample{index}" for index in range(count)]


def rows(source, count=400):
    return np.array([source.draw(number) for number in range(1, count + 1)])


def splitmix(state, number):
    state = (state + number * 0x9E3779B97F4A7C15) % 2**64
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    state = (state ^ state >> 27) * 0x94D049BB133111EB % 2**64
    return state ^ state >> 31


def test_the_scheme_is_the_lower_half_by_a_fixed_hash():
    """Stored draws pair with new ones only while this holds. Otherwise raise SCHEME."""
    assert splitmix(0, 1) == 0xE220A8397B1DCDAF  # the generator's published first output
    ids = names(12)
    digests = [hashlib.blake2b(f"suite\0{name}".encode(), digest_size=8).digest() for name in ids]
    halves = Halves(Units(ids, "suite"), [np.arange(12)])
    for number in 1, 2, 200:
        keys = [splitmix(int.from_bytes(digest, "little"), number) for digest in digests]
        assert halves.draw(number).tolist() == [key in sorted(keys)[:6] for key in keys]


def test_each_condition_gives_half_and_each_sample_is_in_half_of_the_time():
    drawn = rows(Halves(Units(names(16), "s"), [np.arange(10), np.arange(10, 15), np.array([15])]))
    assert set(drawn[:, :10].sum(axis=1)) == {5}
    assert set(drawn[:, 10:15].sum(axis=1)) == {2, 3}
    assert drawn.mean(axis=0) == pytest.approx(0.5, abs=0.09)


def test_overlapping_conditions_are_each_halved():
    drawn = rows(Halves(Units(names(30), "s"), [np.arange(20), np.arange(12, 30)]))
    assert set(drawn[:, :20].sum(axis=1)) == {10}
    assert set(drawn[:, 12:].sum(axis=1)) == {9}


@pytest.mark.parametrize("source", [Halves, Shuffles])
def test_draws_follow_the_ids_and_the_seed_and_not_the_order(source):
    ids = names(21)
    conditions = [np.arange(8), np.arange(8, 21)]
    drawn = rows(source(Units(ids, "s"), conditions), 20)
    backwards = rows(source(Units(ids[::-1], "s"), [20 - samples for samples in conditions]), 20)
    assert (drawn == backwards[:, ::-1]).all()
    assert (drawn != rows(source(Units(ids, "other"), conditions), 20)).any()


def test_a_group_is_drawn_whole_even_across_conditions():
    groups = np.repeat(names(8), 4)
    drawn = rows(Halves(Units(groups, "s"), [np.arange(0, 32, 2), np.arange(1, 32, 2)]))
    assert set(drawn.reshape(-1, 4).sum(axis=1)) == {0, 4}
    assert set(drawn.sum(axis=1)) == {16}


def test_shuffles_keep_sizes_and_overlaps_and_leave_other_samples_out():
    shuffles = Shuffles(Units(names(30), "s"), [np.arange(15), np.arange(10, 20)])
    first, second = (shuffles.select(rows(shuffles), index) for index in range(2))
    assert set(first.sum(axis=1)) == {15}
    assert set(second.sum(axis=1)) == {10}
    assert set((first & second).sum(axis=1)) == {5}
    assert not (first | second)[:, 20:].any()
    assert second[:, :20].mean(axis=0) == pytest.approx(0.5, abs=0.09)
    assert np.flatnonzero(shuffles.select(shuffles.draw(0), 1)).tolist() == list(range(10, 20))


def test_shuffles_move_groups_whole():
    shuffles = Shuffles(Units(np.repeat(names(10), 3), "s"), [np.arange(12), np.arange(12, 30)])
    first = shuffles.select(rows(shuffles), 0)
    assert set(first.reshape(-1, 3).sum(axis=1)) == {0, 3}
    assert set(first.sum(axis=1)) == {12}


def test_subsamples_stay_inside_their_condition():
    drawn = rows(Subsamples(Units(names(30), "s"), np.arange(10, 30), 5))
    assert set(drawn.sum(axis=1)) == {5}
    assert drawn.mean(axis=0) == pytest.approx([0] * 10 + [0.25] * 20, abs=0.08)
