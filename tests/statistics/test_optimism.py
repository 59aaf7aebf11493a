import math

import numpy as np
import pytest
from scipy import stats

import best_of_many
from gridrank.metric import Metric
from gridrank.statistics.noise import packed
from gridrank.statistics.optimism import optimism

pytestmark = pytest.mark.filterwarnings("error")

SCORE = Metric("score", "max")
ERROR = Metric("error", "min")


def noise(*draws):
    return packed(np.array(draws * 10, float), 50, 50, 0.0)


@pytest.mark.parametrize("metric", [SCORE, ERROR])
def test_the_winner_of_each_half_is_scored_on_the_other(metric):
    # The rival wins one half of four, with 9 + 3, and gets 9 - 3 on the other half.
    candidates = [[(metric.sign * 10, noise(0, 0, 0, 0))], [(metric.sign * 9, noise(3, -3, 0, 0))]]
    assert optimism(candidates, metric) == pytest.approx(6 / 4 / math.sqrt(2), rel=1e-6)


@pytest.mark.parametrize("metric", [SCORE, ERROR])
def test_only_the_weakest_condition_of_a_half_counts(metric):
    # The rival's halves are min(9 + 3, 11) and min(9 - 3, 11), and it wins the first.
    steady = noise(0, 0)
    leader = [(metric.sign * 10, steady), (metric.sign * 50, noise(9, -9))]
    rival = [(metric.sign * 9, noise(3, -3)), (metric.sign * 11, steady)]
    assert optimism([leader, rival], metric) == pytest.approx(5 / 2 / math.sqrt(2), rel=1e-6)


def test_equal_candidates_are_flattered_by_the_expected_maximum():
    rng = np.random.default_rng(0)
    estimates = [
        optimism([[(rng.normal(), noise(*rng.normal(size=10)))] for _ in range(5)], SCORE)
        for _ in range(400)
    ]
    expected = stats.norm.expect(lambda x: 5 * x * stats.norm.cdf(x) ** 4)
    assert np.mean(estimates) == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("metric", [SCORE, ERROR])
@pytest.mark.parametrize("values", [[0.3], [0.3, 0.3], [0.3, 0.31, 0.7]])
def test_a_choice_that_no_samples_would_change_is_not_flattered(values, metric):
    shared = noise(0.1, -0.07, -0.03)
    assert repr(optimism([[(value, shared)] for value in values], metric)) == "0.0"


@pytest.mark.parametrize("rival", [[], [(1, None)], [(math.nan, noise(1, -1))]])
def test_every_candidate_needs_a_score_and_draws(rival):
    assert optimism([[(1, noise(1, -1))], rival], SCORE) is None
    assert optimism([], SCORE) is None


def test_the_estimate_is_near_the_truth_with_a_real_kernel():
    true, estimates = best_of_many.simulate("equal", "accuracy 0.75", 60)
    assert estimates.mean() == pytest.approx(true, rel=0.2)
