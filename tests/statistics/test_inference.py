import math
import statistics

import numpy as np
import pytest
from scipy import stats

from gridrank.metric import Metric
from gridrank.statistics.inference import (
    RankRange,
    behind_peers,
    difference,
    interval,
    rank_ranges,
)
from gridrank.statistics.resample import Part

pytestmark = pytest.mark.filterwarnings("error")

SCORE = Metric("score", "max")
ERROR = Metric("error", "min", (0, math.inf))
ACCURACY = Metric("accuracy", "max", (0, 1))


def normal(count, seed=0):
    return np.random.default_rng(seed).normal(size=count)


def hits(right, count):
    return (np.arange(count) < right).astype(float)


def test_an_unbounded_mean_gets_the_t_interval(spread_of):
    values = normal(40)
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    found = interval(spread_of(values), None, values.mean(), SCORE)
    assert found == pytest.approx(expected, abs=0.1 * stats.sem(values))


def test_an_interval_stays_in_the_metrics_range(spread_of):
    values = 9 * hits(1, 20)
    assert interval(spread_of(values, metric=ERROR), None, 0.45, ERROR)[0] == 0


@pytest.mark.parametrize("right", [0, 1, 13, 25, 26])
def test_accuracy_gets_a_slightly_wide_wilson_interval(spread_of, right):
    wilson = stats.binomtest(right, 26).proportion_ci(method="wilson")
    low, high = interval(spread_of(hits(right, 26), metric=ACCURACY), "all", right / 26, ACCURACY)
    assert wilson.low - 0.05 <= low <= wilson.low + 1e-9
    assert wilson.high - 1e-9 <= high <= wilson.high + 0.05


def test_no_interval_is_better_than_one_without_width(spread_of):
    spread = spread_of(np.full(30, 0.1))
    assert interval(spread, None, 0.1, SCORE) is None
    assert interval(spread, "unknown", 0.1, SCORE) is None


@pytest.mark.parametrize("comparisons", [1, 6])
def test_a_difference_gets_the_paired_t_interval(spread_of, comparisons):
    first = normal(400)
    second = first + 0.7 * normal(400, 1) + 0.1
    expected = stats.ttest_rel(second, first).confidence_interval(1 - 0.05 / comparisons)
    delta = (second - first).mean()
    found = difference(spread_of(first), spread_of(second), None, delta, SCORE, comparisons)
    assert found == pytest.approx(expected, abs=0.15 * stats.sem(second - first))


def test_runs_with_different_numbers_of_draws_still_pair(spread_of):
    first = normal(400)
    spreads = spread_of(first, resamples=50), spread_of(first + 1, resamples=300)
    low, high = difference(*spreads, None, 1.0, SCORE)
    assert low < 1 < high < 1 + stats.sem(first) / 2


@pytest.mark.parametrize(("flips", "shown"), [(0, False), (4, False), (8, True)])
def test_models_that_nearly_always_agree_get_mcnemars_answer(spread_of, flips, shown):
    assert shown == (flips > 0 and stats.binomtest(0, flips).pvalue < 0.05)
    spreads = [spread_of(hits(right, 200), metric=ACCURACY) for right in (180, 180 + flips)]
    low, high = difference(*spreads, None, flips / 200, ACCURACY)
    assert (low > 0) == shown
    assert high > (flips + 2.5) / 200


def test_a_difference_needs_both_sides_draws(spread_of):
    assert difference(spread_of(normal(30)), None, None, 0.1, SCORE) is None
    assert difference(spread_of(normal(3)), spread_of(normal(3)), None, 0.1, SCORE) is None


@pytest.mark.parametrize("metric", [SCORE, Metric("error", "min")])
def test_close_models_share_ranks_though_their_own_intervals_all_overlap(spread_of, metric):
    difficulty = normal(200)
    models = [
        metric.sign * (difficulty + level + 0.02 * normal(200, seed))
        for seed, level in enumerate([0.06, 0.12, 0.0, 0.12, 0.06], 1)
    ]
    found = rank_ranges([m.mean() for m in models], [spread_of(m) for m in models], metric)
    top, middle = RankRange(1, 2, True), RankRange(3, 4, False)
    assert found == [middle, top, RankRange(5, 5, False), top, middle]


def test_more_models_take_more_evidence(spread_of):
    first, second = normal(200), normal(200, 1)
    lead = 2.5 * stats.sem(first - second)
    spreads = [spread_of(first), spread_of(second)]
    assert not rank_ranges([lead, 0], spreads, SCORE)[1].tied_with_best
    crowded = rank_ranges([lead, 0] + [-9] * 600, spreads + spreads[:1] * 600, SCORE)
    assert crowded[1] == RankRange(1, 2, True)
    assert crowded[-1] == RankRange(3, 602, False)


def test_a_row_without_draws_has_no_range_and_still_takes_a_place(spread_of):
    spreads = [None, None, spread_of(normal(100)), None]
    found = rank_ranges([5, 0.01, 0, -5], spreads, SCORE)
    assert found == [None, None, RankRange(2, 3, False), None]
    assert rank_ranges([1], [None], SCORE) == [None]
    assert rank_ranges([], [], SCORE) == []
    assert rank_ranges([0], spreads[2:3], SCORE) == [RankRange(1, 1, True)]


def test_ranking_by_a_condition_uses_its_draws(spread_of):
    parts = [Part(name, np.arange(50) + 50 * i, ("clean",), 1) for i, name in enumerate("ab")]
    spreads = [spread_of(normal(100, seed) * np.repeat([0.01, 10], 50), parts) for seed in (0, 1)]
    assert not rank_ranges([0.5, 0], spreads, SCORE, ["a", "a"])[1].tied_with_best
    assert rank_ranges([0.5, 0], spreads, SCORE, ["a", "b"])[1].tied_with_best


def test_behind_peers_sees_past_the_condition_that_is_hard_for_all():
    scores = np.array([[0.6, 0.5, 0.1], [0.7, 0.3, 0.2], [0.5, 0.4, 0.0]])
    # The medians are 0.6, 0.4 and 0.1. The first model is never below them.
    assert behind_peers(scores, SCORE) == [None, (1, -0.1), (0, -0.1)]
    assert behind_peers(1 - scores, ERROR) == [None, (1, 0.1), (0, 0.1)]


@pytest.mark.parametrize("diverged", [50.0, 5e3, 5e15])
def test_a_diverged_model_puts_no_other_behind(diverged):
    leader, second, third, wild = [1.0, 2.0], [1.5, 2.25], [3.0, 2.5], [diverged, 9.0]

    def others(*rows):
        return behind_peers(np.array([*rows, wild]), ERROR)[:-1]

    assert others(leader) == [None]
    assert others(leader, second) == [None, None]
    # The third model's peers have the medians 1.5 and 2.25.
    assert others(leader, second, third) == [None, None, (0, 1.5)]


@pytest.mark.parametrize("metric", [SCORE, ERROR])
@pytest.mark.parametrize("models", range(2, 8))
def test_most_peers_beat_a_model_where_it_is_behind(metric, models):
    scores = np.random.default_rng(models).standard_cauchy((models, 4))
    found = behind_peers(scores, metric)
    assert any(found)
    for row, named in enumerate(found):
        leads = metric.sign * (np.delete(scores, row, axis=0) - scores[row])
        lags = [statistics.median_low(column) for column in leads.T]
        expected = np.argmax(lags), pytest.approx(-metric.sign * max(lags))
        assert named == (expected if max(lags) > 0 else None)


def test_nobody_is_behind_when_models_differ_only_in_level():
    scores = np.add.outer([0.1, 0.25, 0.3], [0.6, 0.2, 0.45])
    assert behind_peers(scores, SCORE) == [None] * 3
    scores[0, 1] = np.nan  # the middle model is left with one peer there, which beats it
    assert behind_peers(scores, SCORE) == [None, (1, -0.05), None]


def test_behind_peers_needs_peers_and_conditions():
    assert behind_peers(np.array([[0.1, 0.9]]), SCORE) == [None]
    assert behind_peers(np.array([[0.1], [0.9]]), SCORE) == [None, None]
    assert behind_peers(np.empty((0, 3)), SCORE) == []
    gaps = np.array([[0.5, 0.3, np.nan], [0.6, 0.6, 0.1], [0.4, np.nan, np.nan]])
    assert behind_peers(gaps, SCORE) == [(1, -0.3), None, None]
