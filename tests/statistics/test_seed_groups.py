"""Quick, seeded parts of the simulation of groups. The full one is in docs/benchmarks.md."""

import pytest

import seed_groups


@pytest.mark.parametrize("counts", seed_groups.COUNTS, ids=str)
def test_no_mix_of_normal_noise_is_missed_too_often(counts):
    ours, _ = seed_groups.worst_normal_misses(counts, trials=2000)
    assert 0.04 <= ours <= 0.08


@pytest.mark.long
@pytest.mark.parametrize("regime", ["seeds dominate", "samples dominate"])
def test_groups_scored_by_a_real_kernel_are_covered(regime):
    """Too few trials to tell 92% from 95%, but leaving out either noise covers far less."""
    for figures in seed_groups.simulate(regime, "mIoU", 80).values():
        assert min(figures["Mean covered"], figures["Difference covered"]) >= 85
        assert figures["False alarms"] <= 15


@pytest.mark.parametrize("count", [3, 5])
def test_a_few_real_seeds_cover_the_mean_of_a_hundred(shared, count):
    scores = seed_groups.bert_columns(shared)["MNLI dev acc."]
    assert len(scores) == 100
    coverage, _ = seed_groups.real_coverage(scores, count, 2000)
    assert 0.92 <= coverage <= 0.98
