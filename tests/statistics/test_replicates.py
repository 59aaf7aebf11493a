import math

import numpy as np
import pytest
from scipy import stats

from gridrank.metric import Metric
from gridrank.statistics.inference import RankRange, difference, interval, rank_ranges
from gridrank.statistics.noise import packed
from gridrank.statistics.replicates import Seeds, mean_difference, mean_interval, mean_rank_ranges
from gridrank.statistics.spread import Spread

pytestmark = pytest.mark.filterwarnings("error")

SCORE = Metric("score", "max")
ERROR = Metric("error", "min")
ACCURACY = Metric("accuracy", "max", (0, 1))
# Rows that have mean 0 and variance 1 and are uncorrelated, so that variances add up by hand.
WAVES = np.cos(np.outer(np.arange(1, 20), np.arange(100)) * math.pi / 50) * math.sqrt(99 / 50)
T_99 = stats.t.isf(0.025, 99)


def noise(draws, grain=0.0):
    return packed(draws, math.inf, 1000, grain)


def recorded(*values):
    return Seeds(values, [None] * len(values))


def drawn(values, shared, own=0.0, wave=0):
    """Members with a standard error that they share, and one that each has to itself."""
    noises = [noise(shared * WAVES[wave] + own * WAVES[5 + i]) for i in range(len(values))]
    return Seeds(values, noises)


def fixed(value, noise=None):
    return Seeds([value], [noise], fixed=True)


def around(centre, reach):
    return pytest.approx((centre - reach, centre + reach), abs=2e-4 * reach)


@pytest.mark.parametrize("values", [(1, 2), (22.1, 20.4, 23.9), (5, 3, 9, 4, 4.5)])
def test_recorded_seeds_get_students_interval(values):
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert mean_interval(recorded(*values), SCORE) == pytest.approx(expected, rel=1e-6)
    partly_drawn = Seeds(values, [None] + [noise(9 * WAVES[0])] * (len(values) - 1))
    assert mean_interval(partly_drawn, SCORE) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("comparisons", [1, 4])
def test_recorded_groups_get_welchs_interval(comparisons):
    a, b = (5, 3, 9, 4, 4.5), (8, 6, 11, 7, 9.5, 5)
    expected = stats.ttest_ind(b, a, equal_var=False).confidence_interval(1 - 0.05 / comparisons)
    found = mean_difference(recorded(*a), recorded(*b), SCORE, comparisons)
    assert found == around(sum(expected) / 2, (expected.high - expected.low) / 2)


def test_many_seeds_of_one_recipe_do_not_vouch_for_two_of_another():
    few, many = (10, 12), (0, 2, 4, 6, 8)
    assert stats.ttest_ind(few, many, equal_var=False).pvalue < 0.05
    # Their standard errors are 1 and sqrt(2), and a table of t gives 12.706 and 2.776.
    reach = math.sqrt(12.7062**2 - 2 * 2.7764**2)
    assert mean_difference(recorded(*many), recorded(*few), SCORE) == around(7, reach)
    assert mean_difference(recorded(*few), recorded(*many), SCORE) == around(-7, reach)


def test_sample_noise_does_not_shrink_the_interval_of_two_seeds():
    assert mean_interval(drawn([-1, 1], shared=2), SCORE) == around(0, 12.7062)


def test_seeds_disagreeing_on_samples_is_counted_once():
    # The seeds give 2.5 / 5. The draws give 1 + 2 / 5, of which the seeds already hold 2 / 5.
    freedom = 1.5**2 / (1 / 99 + 0.5**2 / 4)
    reach = stats.t.isf(0.025, freedom) * math.sqrt(1.5)
    assert mean_interval(drawn([1, 2, 3, 4, 5], 1, math.sqrt(2)), SCORE) == around(3, reach)


def test_seeds_that_score_the_same_keep_their_sample_noise():
    reach = T_99 * math.sqrt(1 + 9 / 3)
    assert mean_interval(drawn([7, 7, 7], shared=1, own=3), SCORE) == around(7, reach)
    steady = drawn([5, 5], shared=1)
    assert mean_difference(steady, drawn([7, 7, 7], 1, 3), SCORE) == around(2, T_99 * math.sqrt(3))


def test_sample_noise_cancels_only_where_groups_share_it():
    a = drawn([0, 0, 0], shared=4)
    assert mean_difference(a, drawn([1, 1, 1], 3), SCORE) == around(1, T_99 * (4 - 3))
    assert mean_difference(a, drawn([1, 1, 1], 3, wave=1), SCORE) == around(1, T_99 * 5)


def test_members_with_different_numbers_of_draws_still_pair():
    longer = noise(np.r_[WAVES[0], 5 * WAVES[1]])
    assert mean_interval(Seeds([0, 0], [longer, noise(WAVES[0])]), SCORE) == around(0, T_99)


def test_seeds_without_a_mistake_are_not_certain(spread_of):
    perfect = Seeds([1.0] * 3, [spread_of(np.ones(26), metric=ACCURACY).overall] * 3)
    wilson = stats.binomtest(26, 26).proportion_ci(method="wilson")
    low, high = mean_interval(perfect, ACCURACY)
    assert wilson.low - 0.05 <= low <= wilson.low
    assert high == 1
    # Each side is charged for one sample of the 26.
    reach = stats.t.isf(0.025, 25) * math.sqrt(2) / 26
    assert mean_difference(perfect, perfect, ACCURACY) == around(0, reach)


def test_near_a_bound_a_groups_interval_leans_as_wilsons_does():
    # These seeds reach as far as 9 right of 10 would by the normal approximation.
    step = stats.norm.isf(0.025) * math.sqrt(0.9 * 0.1 / 10) / stats.t.isf(0.025, 1)
    wilson = stats.binomtest(9, 10).proportion_ci(method="wilson")
    found = mean_interval(drawn([0.9 - step, 0.9 + step], 0.001), ACCURACY)
    assert found == pytest.approx(wilson, rel=1e-6)


def test_intervals_stay_in_the_metrics_range():
    assert mean_interval(recorded(0.4, 0.7), ACCURACY) == (0, 1)
    assert mean_difference(recorded(0.4, 0.7), recorded(0.5, 0.6), ACCURACY) == (-1, 1)


@pytest.mark.parametrize(
    "group", [recorded(0.1, 0.1, 0.1), recorded(0.3, 0.1 + 0.2), fixed(0.1)], ids=str
)
def test_nothing_is_claimed_where_no_noise_is_known(group):
    assert mean_interval(group, SCORE) is None
    assert mean_difference(group, recorded(5, 5), SCORE) is None
    assert mean_rank_ranges([group, recorded(5, 5)], SCORE) == [None, None]


@pytest.mark.parametrize("lone", [drawn([99], 0.1), recorded(-99), recorded(math.inf, -math.inf)])
def test_one_seed_or_an_undefined_one_is_neither_ahead_nor_behind(lone):
    group, model = drawn([1, 1.1, 1.2], 0.1), fixed(50, noise(WAVES[0]))
    assert mean_interval(lone, SCORE) is None
    assert mean_difference(lone, group, SCORE) is mean_difference(model, lone, SCORE) is None
    expected = [None, RankRange(2, 3, False), RankRange(1, 2, True)]
    assert mean_rank_ranges([lone, group, model], SCORE) == expected


def test_models_without_seeds_get_what_they_get_outside_a_study():
    rng = np.random.default_rng(0)
    values = rng.uniform(0.3, 0.7, 40).tolist()
    noises = [packed(rng.normal(0, 0.01, 100), 9 + i, 30, 0.004) for i in range(30)] + [None] * 10
    models = [fixed(*model) for model in zip(values, noises, strict=True)]
    spreads = [Spread(noise, {}, None) for noise in noises]
    assert mean_rank_ranges(models, ACCURACY) == rank_ranges(values, spreads, ACCURACY)
    for i in 1, 35:
        assert mean_interval(models[i], ACCURACY) == interval(spreads[i], None, values[i], ACCURACY)
        expected = difference(spreads[0], spreads[i], None, values[i] - values[0], ACCURACY, 3)
        assert mean_difference(models[0], models[i], ACCURACY, 3) == expected


@pytest.mark.parametrize("comparisons", [1, 3])
def test_one_sides_draws_never_narrow_what_the_seeds_give(comparisons):
    a, b = (0.45, 0.55), (0.65, 0.75)
    expected = stats.ttest_ind(b, a, equal_var=False).confidence_interval(1 - 0.05 / comparisons)
    found = mean_difference(drawn(a, 0.05), recorded(*b), SCORE, comparisons)
    assert found == around(0.2, (expected.high - expected.low) / 2)


def test_a_group_is_compared_with_a_model_or_a_published_score():
    values = (22.1, 20.4, 23.9)
    expected = stats.ttest_1samp(np.subtract(values, 15), 0).confidence_interval()
    assert mean_difference(fixed(15), recorded(*values), SCORE) == pytest.approx(expected, rel=1e-6)
    paired = mean_difference(fixed(15, noise(9 * WAVES[0])), drawn(values, 9), SCORE)
    assert paired == pytest.approx(expected, rel=1e-4)
    assert mean_difference(fixed(15), drawn([20, 20], 9), SCORE) == around(5, 9 * T_99)


@pytest.mark.parametrize("metric", [SCORE, ERROR])
def test_groups_share_ranks_where_their_seeds_overlap(metric):
    levels = [10, 20, 0, 20.5, 10.5]
    groups = [drawn([metric.sign * (level + s) for s in (-1, 0, 1)], 30) for level in levels]
    top, middle = RankRange(1, 2, True), RankRange(3, 4, False)
    assert mean_rank_ranges(groups, metric) == [middle, top, RankRange(5, 5, False), top, middle]


def test_more_groups_take_more_evidence():
    first, second = (3, 4, 5), (0, 1, 2)
    assert 0.05 / 999 < stats.ttest_ind(first, second).pvalue < 0.05
    pair = [recorded(*first), recorded(*second)]
    assert mean_rank_ranges(pair, SCORE) == [RankRange(1, 1, True), RankRange(2, 2, False)]
    crowded = mean_rank_ranges(pair + [recorded(-99, -98, -97)] * 998, SCORE)
    assert crowded[1] == RankRange(1, 2, True)
    assert crowded[-1] == RankRange(3, 1000, False)


def test_a_board_of_one_group_or_none():
    assert mean_rank_ranges([recorded(1, 2)], SCORE) == [RankRange(1, 1, True)]
    assert mean_rank_ranges([], SCORE) == []
