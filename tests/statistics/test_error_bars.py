"""A quick, seeded run of the simulation. The full one is in docs/benchmarks.md.

It has too few trials to tell 92% from 95%, and catches a method that is plainly off.
"""

import pytest

import error_bars

pytestmark = pytest.mark.long

TASKS = ["AP", "mIoU", "accuracy 0.75", "accuracy 0.97"]


def run(experiment, task, trials):
    return error_bars.run(experiment, task, trials, resamples=100)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("experiment", ["26 samples", "100 samples", "400 samples"])
def test_intervals_cover_scores_and_differences(experiment, task):
    assert min(run(experiment, task, 80 if task == "AP" else 150).values()) >= 0.87


@pytest.mark.parametrize("task", TASKS)
def test_equal_conditions_seldom_raise_an_alarm(task):
    figures = run("5 conditions", task, 60 if task == "AP" else 100)
    assert figures["false alarms"] <= 0.12
    assert figures["overall covered"] >= 0.87


def test_a_real_loss_on_the_smallest_condition_is_flagged():
    assert run("5 conditions, one harder", "AP", 50)["real loss flagged"] >= 0.8


@pytest.mark.parametrize("task", TASKS[:3])
def test_the_true_best_of_fifty_is_tied_with_the_best(task):
    assert run("50 models, 100 samples", task, 80)["true best tied with best"] >= 0.9
