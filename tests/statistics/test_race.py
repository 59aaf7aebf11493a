"""Which models a round stops. The full simulation is in docs/benchmarks.md."""

from functools import partial

import msgspec
import numpy as np
import pytest
from scipy import stats

import race as benchmark
from gridrank.metric import Metric
from gridrank.statistics.race import trailing
from gridrank.statistics.resample import Part
from gridrank.statistics.rounds import Rounds
from gridrank_kernels.subsets import means

SIZE = 1000
RATE = Metric("score", "max", (0, 1))


def rounds_of(metric=RATE, conditions=1):
    samples = np.split(np.arange(SIZE), conditions)
    parts = [Part(f"c{n}", own, ("clean",), 1) for n, own in enumerate(samples)]
    ids = [f"sample{index}" for index in range(SIZE)]
    return Rounds(ids, parts, groups=None, pooled=False, metric=metric, seed="suite")


def standings_of(rows, number=0, **suite):
    """Each row is a model's value on every sample, or one value for all."""
    rounds = rounds_of(**suite)
    scores = [partial(means, np.broadcast_to(row, SIZE)) for row in rows]
    return [rounds.standing(number, {"clean": rounds.measure(number, "clean", s)}) for s in scores]


def stops(standings, **rule):
    defaults = {"models": len(standings), "keep": 1, "risk": 0.05, "margin": 0.0}
    return trailing(standings, **defaults | rule)


def with_all_the_risk(standings):
    return [msgspec.structs.replace(standing, risk_share=1.0) for standing in standings]


def test_a_model_stops_only_behind_keep_others_that_go_on():
    standings = standings_of([0.1, 0.9, 0.4, 0.89, 0.7])
    assert stops(standings) == {0: [1], 2: [1], 4: [1]}
    assert stops(standings, keep=3) == {0: [1, 3, 4], 2: [1, 3, 4]}
    assert stops(standings, keep=5) == {}


@pytest.mark.parametrize("bounds", [(0, 1), None])
def test_where_lower_is_better_the_higher_score_stops(bounds):
    noise = np.random.default_rng(0).random((2, SIZE)) / 10
    standings = standings_of(
        [0.8 + noise[0], 0.1 + noise[1]], metric=Metric("error", "min", bounds)
    )
    assert stops(standings) == {0: [1]}


def test_on_plain_noise_the_rule_is_a_paired_t_test_for_the_share_unseen():
    rng, seen = np.random.default_rng(1), rounds_of().samples[0]
    differences = np.zeros(SIZE)
    differences[seen] = rng.permutation(np.linspace(-0.45, 0.45, 100))
    error = stats.sem(differences[seen]) * np.sqrt(1 - 100 / SIZE)

    def stopped(times, models):
        lead = times * error * stats.t.isf(0.05 / (models - 1), 99)
        standings = with_all_the_risk(
            standings_of([0.5 + differences / 2, 0.5 - lead - differences / 2])
        )
        # Models without a standing's forecast are still in the race.
        others = [msgspec.structs.replace(standings[0], overall=None)] * (models - 2)
        return bool(stops(standings + others))

    for models in (2, 200):
        assert not stopped(1.0, models)
        assert stopped(1.1, models)


@pytest.mark.parametrize("risk", [0.05, 0.001])
def test_a_steady_lead_must_outweigh_the_failures_that_the_round_may_have_missed(risk):
    # So many samples on which the leader scores 0 are all missed with about this chance.
    failures = np.flatnonzero(stats.hypergeom.pmf(0, SIZE, np.arange(SIZE), 100) < risk)[0]

    def stopped(lead):
        return stops(with_all_the_risk(standings_of([1.0, 1 - lead])), risk=risk)

    assert stopped(0.95 * failures / SIZE) == {}
    assert stopped(1.1 * failures / SIZE) == {1: [0]}


def test_a_lead_that_rests_on_few_failures_must_be_larger_than_one_with_few_windfalls():
    rare = np.zeros(SIZE)
    rare[rounds_of().samples[0][:5]] = 1
    # Both lead by 0.042. Student's t asks 1.66 x 0.0228 = 0.038, and the skew 0.008 more.
    swings = 0.9 * (rare - 0.05)
    metric = Metric("score", "max", (-0.4, 1.5))
    failing, lucky = (
        standings_of([0.55 + s, 0.55 - 0.042], metric=metric) for s in (-swings, swings)
    )
    assert stops(with_all_the_risk(lucky)) == {1: [0]}
    assert stops(with_all_the_risk(failing)) == {}


def test_twins_go_on_together_unless_a_margin_is_given():
    values = np.random.default_rng(2).random(SIZE)
    standings = standings_of([values, values], number=5)
    assert stops(standings) == {}
    assert stops(standings, margin=0.01) == {1: [0]}


def test_a_margin_never_stops_the_model_that_is_ahead():
    assert stops(standings_of([0.50, 0.51]), margin=0.5) == {0: [1]}


def test_by_the_weakest_condition_the_steady_model_beats_the_one_with_the_better_mean():
    standings = standings_of([np.repeat([1.0, 0.3], 500), 0.5], number=3, conditions=2)
    assert stops(standings) == {1: [0]}
    assert stops(standings, by="worst") == {0: [1]}


def test_a_model_without_a_score_neither_stops_nor_is_stopped():
    assert stops(standings_of([np.nan, 0.9, 0.1])) == {2: [1]}


def test_a_lead_does_not_count_if_a_larger_suite_may_undo_it():
    leader, other = standings_of([0.7, 0.5])
    forecast = msgspec.structs.replace(leader.overall, drift=-0.2)
    assert stops([leader, other]) == {1: [0]}
    assert stops([msgspec.structs.replace(leader, overall=forecast), other]) == {}


def test_standings_of_different_rounds_are_refused():
    with pytest.raises(ValueError, match="different rounds"):
        stops(standings_of([0.9]) + standings_of([0.1], number=1))


@pytest.mark.long
@pytest.mark.parametrize(
    ("experiment", "effort"),
    [("equal, accuracy", 0.1), ("equal, heavy tails", 0.1), ("equal, uneven videos", 0.2)],
)
def test_the_best_of_equal_models_is_seldom_lost(experiment, effort):
    """Twenty trials cannot tell 5% from 10%. They catch a rule that is plainly off."""
    outcomes = [trial.race(benchmark.BEST) for trial in benchmark.trials(experiment, effort)]
    assert len(outcomes) == 20
    assert sum(outcome.lost for outcome in outcomes) <= stats.binom.isf(0.02, 20, benchmark.RISK)


@pytest.mark.long
@pytest.mark.usefixtures("shared")
def test_a_race_of_the_cifar_models_predicts_a_third_at_most():
    outcomes = [
        trial.race(benchmark.BEST) for trial in benchmark.trials("30 CIFAR-10 models", 0.04)
    ]
    assert np.mean([outcome.share for outcome in outcomes]) <= 1 / 3
    assert not any(outcome.lost for outcome in outcomes)
