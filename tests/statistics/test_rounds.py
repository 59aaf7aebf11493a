"""A race's samples, and what a standing on them says."""

import itertools
import math
from functools import partial

import msgspec
import numpy as np
import pytest
from scipy import stats

from gridrank.metric import Metric
from gridrank.statistics.draws import Units, balanced_halves, hand_effects
from gridrank.statistics.resample import Part
from gridrank.statistics.rounds import Rounds, Standing
from gridrank_kernels.subsets import means

RATE = Metric("score", "max", (0, 1))


def rounds_of(*sizes, parts=None, **settings):
    samples = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    parts = parts or [Part(f"c{n}", own, ("clean",), 1) for n, own in enumerate(samples)]
    settings = {"groups": None, "pooled": False, "metric": RATE, "seed": "suite"} | settings
    return Rounds([f"sample{index}" for index in range(sum(sizes))], parts, **settings)


def standing_of(rounds, number, values):
    """The standing of a mean of these values, or of a headline, after it has been stored."""
    score = values if callable(values) else partial(means, values)
    measured = {view: rounds.measure(number, view, score) for view in rounds.views}
    stored = msgspec.json.encode(rounds.standing(number, measured))
    return msgspec.json.decode(stored, type=Standing)


@pytest.mark.parametrize(("size", "count"), [(1000, 6), (5000, 10), (50_000, 10)])
def test_rounds_are_nested_from_100_samples_to_three_quarters(size, count):
    samples = rounds_of(size).samples
    assert len(samples) == count
    assert (len(samples[0]), len(samples[-1])) == (100, size * 3 // 4)
    assert all(set(earlier) < set(later) for earlier, later in itertools.pairwise(samples))


def test_a_suite_with_few_samples_or_groups_has_no_rounds():
    assert rounds_of(199).samples == []
    assert rounds_of(1900, groups=[str(index // 100) for index in range(1900)]).samples == []


def test_the_order_follows_the_ids_and_the_seed_and_not_the_positions():
    ids, parts = [f"sample{n}" for n in range(500)], [Part("all", np.arange(500), ("clean",), 1)]

    def first(names, seed):
        rounds = Rounds(names, parts, groups=None, pooled=False, metric=RATE, seed=seed)
        return {names[index] for index in rounds.samples[0]}

    assert first(ids, "a") == first(ids[::-1], "a") != first(ids, "b")


def test_a_small_condition_gets_an_average_share_of_a_mean_and_its_own_of_a_pool():
    # The first round is a tenth of the suite, and an average condition has 500 samples.
    assert np.bincount(rounds_of(900, 100).samples[0] >= 900).tolist() == [90, 50]
    assert np.bincount(rounds_of(900, 100, pooled=True).samples[0] >= 900).tolist() == [90, 10]


def test_groups_come_whole_also_across_conditions():
    groups = np.arange(2000) % 200
    rounds = rounds_of(1500, 500, groups=groups.astype(str).tolist())
    assert len(rounds.samples) > 3
    for samples in rounds.samples:
        assert set(np.bincount(groups[samples])) == {0, 10}


def test_conditions_that_do_not_count_are_not_raced():
    everything = np.arange(400)
    parts = [Part("clean", everything, ("clean",), 0), Part("fog", everything, ("fog1", "fog2"), 1)]
    assert rounds_of(400, parts=parts).views == ["fog1", "fog2"]


def test_the_rounds_spend_all_of_the_risk_and_no_more():
    rounds = rounds_of(1000)
    shares = [standing_of(rounds, n, np.ones(1000)).risk_share for n in range(len(rounds.samples))]
    assert sum(shares) == pytest.approx(1)


def test_balanced_halves_take_each_unit_and_each_pair_equally_often():
    draws = balanced_halves(Units([str(n) for n in range(130)], "seed"), [np.arange(127)])
    assert draws[0].tolist() == [True] * 127 + [False] * 3
    assert not draws[:, 127:].any()
    halves = draws[1:, :127].astype(int)
    assert (halves.T @ halves == 31 + 32 * np.eye(127)).all()


def test_hand_effects_recover_what_each_sample_adds_to_a_mean():
    values = np.random.default_rng(0).exponential(size=127)
    draws = balanced_halves(Units([str(n) for n in range(127)], "seed"), [np.arange(127)])
    (effects,) = hand_effects(means(values, draws[1:])[None] - values.mean())
    # A half has 63 samples, and taking one or not is twice its effect.
    assert np.sort(effects) == pytest.approx(np.sort(values - values.mean()) / 126)


@pytest.mark.parametrize(("number", "tolerance"), [(0, 0.03), (5, 0.2)])
def test_the_error_of_a_mean_is_that_of_sampling_without_replacement(number, tolerance):
    rounds, values = rounds_of(1000), np.random.default_rng(1).random(1000)
    seen = values[rounds.samples[number]]
    forecast = standing_of(rounds, number, values).overall
    assert forecast.value == pytest.approx(seen.mean())
    expected = stats.sem(seen) * math.sqrt(1 - len(seen) / 1000)
    assert forecast.noise.error == pytest.approx(expected, rel=tolerance)
    assert abs(forecast.drift) < expected / 10


def test_a_group_counts_once_however_many_conditions_share_it():
    groups = np.arange(4000) // 10
    values = np.random.default_rng(2).random(400)[groups]
    parts = [Part(f"c{n}", np.arange(4000), (f"view{n}",), 1) for n in range(5)]
    rounds = rounds_of(4000, parts=parts, groups=groups.astype(str).tolist())
    seen = values[rounds.samples[4]][::10]
    noise = standing_of(rounds, 4, values).overall.noise
    assert noise.freedom == len(seen) - 1
    assert noise.error == pytest.approx(stats.sem(seen) * math.sqrt(1 - len(seen) / 400), rel=0.06)


@pytest.mark.parametrize(("pooled", "overall"), [(False, 0.5), (True, 0.74)])
def test_the_overall_score_is_the_mean_of_conditions_or_their_pool(pooled, overall):
    standing = standing_of(rounds_of(900, 100, pooled=pooled), 0, np.repeat([0.8, 0.2], [900, 100]))
    assert standing.conditions == pytest.approx({"c0": 0.8, "c1": 0.2})
    assert standing.value == standing.overall.value == pytest.approx(overall)


def test_a_condition_that_is_seen_whole_is_known_exactly():
    values = np.random.default_rng(3).random(1004)
    forecast = standing_of(rounds_of(1000, 4), 0, values).by_condition["c1"]
    assert forecast.value == pytest.approx(values[1000:].mean())
    assert (forecast.noise.error, forecast.noise.grain, forecast.drift) == (0, 0, 0)


def test_a_score_that_falls_with_size_is_expected_to_fall_further():
    def falling(subsets):
        return 0.9 - 0.01 * np.log2(subsets.sum(axis=1))

    # From 100 samples to 1,600 is four doublings.
    assert standing_of(rounds_of(1600), 0, falling).overall.drift == pytest.approx(-0.04, rel=0.03)


def test_an_undefined_condition_leaves_no_overall_forecast():
    standing = standing_of(rounds_of(500, 500), 0, np.repeat([0.5, np.nan], 500))
    assert standing.conditions == {"c0": 0.5, "c1": None}
    assert (standing.value, standing.overall) == (0.5, None)
