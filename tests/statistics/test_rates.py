import numpy as np
import pytest
from scipy import stats

from gridrank.statistics.rates import Rate, RateTest


def apart(first, second):
    """Two sets of different samples, each given as its errors and its objects."""
    gaps = np.zeros((2, len(first[0]))), np.zeros((2, len(second[0])))
    return Rate(*np.c_[first, gaps[1]]), Rate(*np.c_[gaps[0], second])


def wrong(errors, samples):
    return np.arange(samples) < errors, np.ones(samples)


@pytest.mark.parametrize("errors", range(100, 140, 3))
def test_two_large_sets_are_judged_as_by_a_chi_squared_test(errors):
    table = [[errors, 1000 - errors], [90, 910]]
    expected = stats.chi2_contingency(table, correction=False).pvalue < 0.05
    assert RateTest(None, 1).differs(*apart(wrong(errors, 1000), wrong(90, 1000))) == expected


def test_a_gap_that_was_picked_from_many_needs_to_be_wider():
    rates = apart(wrong(125, 1000), wrong(90, 1000))  # p is 0.0115
    assert RateTest(None, 2).differs(*rates, among=2)
    assert not RateTest(None, 5).differs(*rates)
    assert not RateTest(None, 1).differs(*rates, among=5)


def test_frames_of_one_video_are_one_piece_of_evidence():
    rates = apart(wrong(40, 200), wrong(0, 200))
    assert RateTest(None, 1).differs(*rates)
    assert not RateTest([str(frame // 20) for frame in range(400)], 1).differs(*rates)


@pytest.mark.parametrize("sizes", [(15, 15), (15, 300), (200, 200)])
def test_equal_rates_with_clustered_errors_seldom_differ(sizes):
    rng, test = np.random.default_rng(0), RateTest(None, 1)

    def drawn(samples):
        objects = rng.geometric(0.15, samples)
        return rng.binomial(objects, rng.beta(0.3, 1.5, samples)), objects

    assert np.mean([test.differs(*apart(*map(drawn, sizes))) for _ in range(600)]) <= 0.06
