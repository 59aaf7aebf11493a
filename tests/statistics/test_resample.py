import itertools
import math
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

from gridrank.metric import Metric
from gridrank.statistics import resample
from gridrank.statistics.resample import Part

pytestmark = pytest.mark.filterwarnings("error")


def normal(count, seed=0):
    return np.random.default_rng(seed).normal(size=count)


def split(*sizes, weights=None, views=None):
    """Disjoint conditions a, b, c... over consecutive samples."""
    edges = itertools.pairwise(np.cumsum([0, *sizes]))
    return [
        Part(name, np.arange(*edge), (view,), weight)
        for name, edge, view, weight in zip(
            "abcde", edges, views or ["clean"] * 5, weights or [1] * 5, strict=False
        )
    ]


def near(value):
    """2,000 draws give a standard error to within about 1.6%."""
    return pytest.approx(value, rel=0.06)


@pytest.mark.parametrize("count", [26, 27, 400])
def test_a_mean_gets_the_textbook_standard_error(spread_of, count):
    values = normal(count)
    noise = spread_of(values).overall
    assert noise.error == near(stats.sem(values))
    assert noise.freedom == count - 1


def test_a_mean_of_conditions_gets_welchs_error_and_freedom(spread_of):
    values = np.r_[normal(100), 50 + 2 * normal(10, 1)]
    welch = stats.ttest_ind(values[:100], values[100:], equal_var=False)
    noise = spread_of(values, split(100, 10)).overall
    assert noise.error == near(math.hypot(stats.sem(values[:100]), stats.sem(values[100:])) / 2)
    assert noise.freedom == near(welch.df)


@pytest.mark.parametrize("pooled", [False, True])
def test_weighting_by_samples_is_pooling_for_a_mean(spread_of, pooled):
    values = np.r_[normal(80), 5 + normal(20, 1), 1000 * normal(20, 2)]
    spread = spread_of(values, split(80, 20, 20, weights=[80, 20, 0]), pooled=pooled)
    expected = math.hypot(0.8 * stats.sem(values[:80]), 0.2 * stats.sem(values[80:100]))
    assert spread.overall.error == near(expected)
    assert spread.conditions["c"].error == near(stats.sem(values[100:]))


def test_views_of_the_same_samples_are_not_counted_as_more_samples(spread_of):
    shared = normal(30)
    views = {f"view{index}": shared + 0.2 * normal(30, index + 1) for index in range(4)}
    parts = [
        Part("fog", np.arange(30), ("view0", "view1"), 1),
        Part("snow", np.arange(30), ("view2", "view3"), 1),
    ]
    spread = spread_of(views, parts)
    assert spread.overall.error == near(stats.sem(np.mean(list(views.values()), axis=0)))
    assert spread.overall.freedom == 29
    assert spread.conditions["fog"].error == near(stats.sem(views["view0"] + views["view1"]) / 2)


def test_overlapping_conditions_share_their_noise(spread_of):
    values = normal(120)
    parts = [Part("a", np.arange(100), ("clean",), 1), Part("b", np.arange(20, 120), ("clean",), 1)]
    strata = [(20, values[:20]), (160, values[20:100]), (20, values[100:])]
    expected = math.hypot(*(weight / 200 * stats.sem(part) for weight, part in strata))
    assert spread_of(values, parts).overall.error == near(expected)


def test_frames_of_a_sequence_count_as_one(spread_of):
    sequences = normal(12)
    groups = [f"sequence{index // 10}" for index in range(120)]
    noise = spread_of(np.repeat(sequences, 10), groups=groups).overall
    assert noise.error == near(stats.sem(sequences))
    assert noise.freedom == 11


def test_one_large_group_costs_degrees_of_freedom(spread_of):
    groups = ["long"] * 30 + [f"short{index}" for index in range(30)]
    assert spread_of(normal(60), groups=groups).overall.freedom == pytest.approx(60**2 / 930 - 1)


def test_a_handful_of_samples_or_groups_gives_nothing(spread_of):
    for spread in (
        spread_of(normal(1)),
        spread_of(normal(4), split(2, 2)),
        spread_of(normal(40), split(20, 20), groups=["day"] * 20 + ["dusk"] * 20),
        spread_of(np.full(40, np.nan), split(20, 20)),
    ):
        assert (spread.overall, spread.conditions, spread.hardest) == (None, {}, None)


def test_a_single_sample_spoils_the_overall_only_if_it_weighs_much(spread_of):
    assert spread_of(normal(101), split(100, 1)).overall is None
    assert spread_of(normal(101), split(100, 1, weights=[100, 1])).overall is not None


def test_an_undefined_condition_is_left_out(spread_of):
    values = np.r_[normal(40), np.full(20, np.nan)]
    spread = spread_of(values, split(40, 20))
    assert list(spread.conditions) == ["a"]
    assert spread.overall.error == near(stats.sem(values[:40]))
    assert spread.hardest is None


def test_a_condition_without_its_view_or_samples_is_left_out(spread_of):
    spread = spread_of({"x": normal(40)}, split(20, 20, 0, views="xyx"))
    assert list(spread.conditions) == ["a"]


def test_a_score_that_rests_on_one_sample_gets_no_interval(spread_of):
    values = np.r_[0.5, np.full(29, np.nan)]
    for seed in "abcdef":
        assert spread_of(values, seed=seed, resamples=100).overall is None


def test_a_full_cache_changes_nothing(spread_of, monkeypatch):
    cached = spread_of(normal(60), split(40, 20), resamples=100)
    monkeypatch.setattr(resample, "_CACHE_BYTES", 0)
    assert spread_of(normal(60), split(40, 20), resamples=100) == cached


def test_too_few_resamples_are_refused(spread_of):
    with pytest.raises(ValueError, match="at least 20"):
        spread_of(normal(30), resamples=5)


@pytest.mark.parametrize("direction", ["max", "min"])
def test_the_shuffle_test_matches_an_exact_one(spread_of, direction):
    metric = Metric("score", direction)
    values = np.r_[normal(6), normal(6, 1) - 1]
    exact = stats.permutation_test((values[:6], values[6:]), lambda a, b: a.mean() - b.mean())
    hardest = spread_of(metric.sign * values, split(6, 6), metric=metric).hardest
    assert hardest.condition == "b"
    assert hardest.deficit == pytest.approx(values.mean() - values[6:].mean(), abs=0.02)
    assert 0.01 < exact.pvalue < 0.5
    assert hardest.p == pytest.approx(exact.pvalue, abs=0.025)


@pytest.mark.parametrize("views", [["v", "v", "v"], ["x", "y", "z"]])
def test_the_hardest_condition_is_not_just_the_largest(spread_of, views):
    """This score falls with size, as AP does. Condition a scores lowest, and c has the loss."""
    values = 0.1 * normal(380) - np.r_[np.zeros(350), np.full(30, 0.3)]

    def score(subsets):
        return subsets @ values / subsets.sum(axis=1) - 0.5 * np.log(subsets.sum(axis=1))

    parts = split(300, 50, 30, views=views)
    hardest = spread_of(dict.fromkeys(views, score), parts, length=380, resamples=100).hardest
    assert hardest.condition == "c"
    assert hardest.p < 0.02


def test_transformed_conditions_get_a_paired_test(spread_of):
    fog = 10 * normal(40)
    snow = fog + normal(40, 1) - 0.35
    parts = [Part(name, np.arange(40), (name,), 1) for name in ("fog", "snow")]
    hardest = spread_of({"fog": fog / 10 + snow - fog, "snow": fog / 10}, parts).hardest
    paired = stats.ttest_rel(snow, fog)
    assert hardest.condition == "fog"
    assert hardest.deficit == pytest.approx((fog - snow).mean() / 2)
    assert paired.pvalue < hardest.p < 3 * paired.pvalue


def test_a_baseline_is_never_hardest(spread_of):
    values = normal(90) - np.repeat([0, 2, 50], 30)
    assert spread_of(values, split(30, 30, 30, weights=[1, 1, 0])).hardest.condition == "b"


@pytest.mark.parametrize("views", ["vv", "xy"])
def test_nothing_is_hardest_when_every_sample_scores_the_same(spread_of, views):
    values = dict.fromkeys(views, np.full(40, 0.1))
    assert spread_of(values, split(25, 15, views=views)).hardest is None


def test_statistics_do_not_import_scipy():
    modules = "gridrank.statistics.resample, gridrank.statistics.inference"
    code = f"import sys, {modules}; sys.exit('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
