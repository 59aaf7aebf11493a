"""Choosing each run's best step on one suite, and predicting only that on the others."""

import json
import shutil
import statistics

import pytest

import gridrank
from report_support import suite_document
from study_support import CHOSEN, RUNS, ToyStudy
from toy import files_of, results_of, until

pytestmark = pytest.mark.long

TESTED = {"narrow0.2", "narrow1.1", "narrow2.2", "wide0.2", "wide1.1", "wide2.1"}
ONE_RUN = {("wide", 0): RUNS["wide", 0]}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    study = ToyStudy(tmp_path_factory.mktemp("study"))
    study.done = study.run()
    return study


@pytest.fixture
def study(finished, tmp_path):
    """A finished study that the test may change."""
    copy = ToyStudy(tmp_path)
    shutil.copytree(finished.store, copy.store)
    return copy


def test_only_the_best_step_of_each_run_is_predicted_on_the_test_suite(finished):
    assert finished.tested() == TESTED
    assert finished.scores("test") == CHOSEN
    assert "12 cells: 0 stored, 12 to run." in finished.done.stderr
    assert "6 chosen cells: 0 stored, 6 to run." in finished.done.stderr
    assert "shares" not in finished.done.stderr
    val = finished.board("val")["entries"]
    assert len(val) == 12
    assert {entry["label"] for entry in val if entry["chosen"]} == CHOSEN.keys()
    assert finished.board("test")["entries"][0]["tags"] == {
        "recipe": "wide",
        "seed": "0",
        "step": "2",
    }


def test_the_chosen_seeds_of_a_recipe_are_one_row(finished):
    board, groups = finished.board("test"), finished.groups()
    keys = {entry["label"]: entry["modelKey"] for entry in board["entries"]}
    assert [(label, g["rank"], g["n"]) for label, g in groups.items()] == [
        ("wide", 1, 3),
        ("narrow", 2, 3),
    ]
    wide, narrow = groups.values()
    assert wide["members"] == [keys[label] for label in CHOSEN if "wide" in label]
    assert (narrow["mean"], narrow["std"]) == pytest.approx((5 / 16, 1 / 16))
    assert (wide["mean"], wide["std"]) == pytest.approx((8 / 16, statistics.stdev([10, 5, 9]) / 16))
    assert wide["conditions"] == pytest.approx({"day": 15 / 24, "night": 9 / 24})
    assert wide["worst"] == {
        "condition": "night",
        "value": 9 / 24,
        "agreeing": 3,
        "seedsAgree": True,
    }
    assert wide["intervalCovers"] == "seeds and samples"
    assert wide["rankRange"] == narrow["rankRange"] == [1, 2]


def test_the_suite_that_chose_says_so_with_an_optimism(finished):
    val, test = (finished.board(suite)["selection"] for suite in ("val", "test"))
    assert (val["chosenOnThisSuite"], test["chosenOnThisSuite"]) == (True, False)
    optimism = {run["label"]: run["optimism"] for run in val["runs"]}
    assert optimism["wide seed=1"] > 0  # its steps are right on different samples
    assert optimism["wide seed=2"] == 0  # and these on the same
    assert [run["optimism"] for run in test["runs"]] == [None] * 6


def test_a_second_run_does_and_writes_nothing(study):
    study.run()  # the copy has moved, which the journal notes
    before = files_of(study.store)
    assert "18 cells: 18 stored, 0 to run." in study.run().stderr
    assert {path for path, stamp in files_of(study.store).items() if before.get(path) != stamp} <= {
        study.store / "report.html"
    }


def test_a_better_step_takes_the_place_of_the_earlier_choice(study):
    study.step("narrow", 0, 10, 4, 3)
    assert "from 13 candidates" in study.run("--dry-run").stdout
    study.run()
    assert study.tested() == {"narrow0.10"}
    expected = CHOSEN | {"narrow/seed_0/step_10": 7 / 16}
    assert study.scores("test", show_all=True) == expected
    del expected["narrow/seed_0/step_2"]
    assert study.scores("test") == expected
    assert study.groups()["narrow"]["mean"] == pytest.approx(6 / 16)


def test_choosing_by_the_weakest_condition(study):
    study.run("select.by=worst")
    assert study.tested() == {"wide1.2"}
    assert study.groups()["wide"]["mean"] == pytest.approx((10 + 4 + 9) / 48)


def test_a_grids_reference_gives_mce_or_says_why_not(study):
    assert "Did you mean 'narrow'?" in study.run("reference=narow").stderr
    study.run("reference=narrow")
    # Of 24 samples by day and 24 at night, wide gets 9 and 15 wrong, and narrow 16 and 17.
    expected = 100 * (9 / 16 + 15 / 17) / 2
    assert study.groups()["wide"]["mCE"]["mean"] == pytest.approx(expected)


def test_choosing_over_several_tags_and_then_not_at_all(study):
    study.run("select.over=[seed,step]", "replicates=null")
    assert study.scores("test") == {"wide/seed_0/step_2": 10 / 16, "narrow/seed_2/step_2": 6 / 16}
    assert "groups" not in study.board("test")

    study.run("select=null")
    assert len(study.scores("test")) == 12
    assert "selection" not in study.board("test")
    assert study.groups()["narrow step=2"]["mean"] == pytest.approx((4 + 8 + 6) / 48)


@pytest.mark.parametrize(
    ("runs", "labels"),
    [
        ([["-m", "predictor.seed=0,1"]], ["wide swept_seed=0", "wide swept_seed=1"]),
        ([[], ["predictor.seed=1"]], ["wide predictor.seed=0", "wide predictor.seed=1"]),
    ],
)
def test_a_setting_that_is_named_like_a_tag_of_the_path_is_another_recipe(tmp_path, runs, labels):
    steps = {("wide", 0): [(2, 2), (4, 4)], ("wide", 1): [(3, 3), (1, 1)]}
    study = ToyStudy(tmp_path, steps, predictor={"_target_": "seeded.Model", "seed": 0})
    (tmp_path / "seeded.py").write_text(
        "import toy_model\n\n"
        "def Model(checkpoint, device, seed):\n"
        "    return toy_model.Model(checkpoint, device, handicap=seed)\n"
    )
    for arguments in runs:
        study.run(*arguments)
    groups = {label: (g["mean"], g["n"], g["missing"]) for label, g in study.groups().items()}
    assert groups == dict(zip(labels, [(14 / 32, 2, []), (10 / 32, 2, [])], strict=True))
    # Each run has one step on test. The other row of its checkpoint has other settings.
    assert [run["rankAmongAll"] for run in study.board("test")["selection"]["runs"]] == [None] * 4


def test_a_failed_seed_is_marked_wherever_it_failed(tmp_path):
    study = ToyStudy(tmp_path, executor={"retries": 0})
    for model in ("narrow0.1", "narrow0.2", "wide0.2"):
        study.switch(f"raise-{model}")
    study.switch("hold-wide1.1-day_7")  # only on test
    study.run("executor.stall_seconds=3", code=1)

    narrow, wide = (study.groups()[label] for label in ("narrow", "wide"))
    assert (narrow["n"], narrow["mean"]) == (2, pytest.approx(11 / 32))
    assert [(m["tags"]["seed"], m["reason"]) for m in narrow["missing"]] == [("0", "none-chosen")]
    assert (wide["n"], wide["mean"]) == (2, pytest.approx((4 + 9) / 32))
    assert [(m["tags"]["seed"], m["reason"]) for m in wide["missing"]] == [
        ("1", "evaluation-failed")
    ]
    runs = {run["label"]: run for run in study.board("test")["selection"]["runs"]}
    assert runs["wide seed=0"]["unranked"] == ["wide/seed_0/step_2"]
    assert runs["narrow seed=0"]["chosen"] is None


def test_a_chosen_checkpoint_that_is_gone_is_named_with_a_fix_that_works(tmp_path):
    study = ToyStudy(tmp_path, ONE_RUN)
    study.run("models.wide.suites=[val]", "~suites.test")
    (tmp_path / "checkpoints/wide/seed_0/step_2.json").unlink()
    assert "no longer finds wide/seed_0/step_2, which val@1 chooses" in study.run().stderr
    assert study.groups()["wide"]["missing"][0]["reason"] == "not-evaluated"
    study.command("withdraw", "wide/seed_0/step_2")
    study.run()
    assert study.scores("test") == {"wide/seed_0/step_1": 4 / 16}


def test_runs_that_only_a_wildcard_parts_are_warned_of(tmp_path):
    study = ToyStudy(tmp_path, {("wide", 0): [(1, 1)]}, replicates=None)
    study.step("wide", 1, 2, 2, 2)
    pattern = "models.wide.checkpoints='checkpoints/wide/seed_%s/step_{step}.json'"
    assert "takes the folders '0', '1' for one run" in study.run(pattern % "*", "--dry-run").stderr
    assert "for one run" not in study.run(pattern % "{run}").stderr
    assert study.tested() == {"wide0.1", "wide1.2"}


def test_a_start_that_two_runs_share_competes_in_both(tmp_path):
    study = ToyStudy(tmp_path, {("wide", 0): [(3, 3), (4, 4)], ("wide", 1): [(0, 0), (1, 1)]})
    runs = tmp_path / "checkpoints/wide"
    shutil.copy(runs / "seed_0/step_1.json", runs / "seed_1/step_1.json")
    study.run()
    assert study.tested() == {"wide0.1", "wide0.2"}
    assert (study.groups()["wide"]["n"], study.groups()["wide"]["mean"]) == (2, 7 / 16)


def test_a_baseline_goes_to_every_suite_and_shared_samples_are_warned_of(tmp_path):
    study = ToyStudy(tmp_path, ONE_RUN)
    study.checkpoint("old", 4, 4)
    study.config["models"]["released"] = {"checkpoints": "checkpoints/old.json"}
    study.configure()
    said = study.run("suites.val.ground_truth=truth.csv").stderr
    assert "test shares 16 samples of its 16 with val" in said
    assert study.scores("test") == {"wide/seed_0/step_2": 10 / 16, "released": 8 / 16}
    wide, released = study.groups().values()
    assert (wide["interval"], released["intervalCovers"]) == (None, "samples")


def test_scores_from_the_training_log_choose_what_is_predicted(tmp_path):
    study = ToyStudy(tmp_path, {key: steps for key, steps in RUNS.items() if "wide" in key})
    (tmp_path / "log.json").write_text(json.dumps(suite_document("log", ["all"], "loss", "min")))
    losses = [f"r{s}e{n},{s},0{n},all,10,{abs(n - s)}" for s in range(2) for n in (1, 2)]
    (tmp_path / "log.csv").write_text(
        "\n".join(["model,seed,step,condition,sample_count,loss", *losses])
    )
    study.command("record", tmp_path / "log.csv", "--suite", tmp_path / "log.json", "--tags")
    study.configure(suites={"test": study.suite}, select={"suite": "log"})

    assert "no score for the runs of wide/seed_2/step_1" in study.run().stderr
    assert study.tested() == {"wide0.1", "wide1.1"}
    wide = study.groups()["wide"]
    assert (wide["n"], wide["mean"]) == (2, (4 + 5) / 32)
    assert [(m["tags"]["seed"], m["reason"]) for m in wide["missing"]] == [("2", "none-chosen")]


def test_watching_ends_with_the_boards_of_one_run(finished, tmp_path):
    study = ToyStudy(tmp_path, {run: steps[:1] for run, steps in RUNS.items()}, settle_seconds=0.1)

    def tested():
        path = study.store / "leaderboards/test@1.json"
        return (
            {e["label"] for e in json.loads(path.read_text())["entries"]} if path.exists() else {}
        )

    with study.started("--watch"):
        until(lambda: len(tested()) == 6)
        for (recipe, seed), steps in RUNS.items():
            study.step(recipe, seed, 2, *steps[1])
        until(lambda: tested() == CHOSEN.keys() and len(study.scores("val")) == 12)
    assert study.tested() == TESTED | {"narrow0.1", "narrow2.1", "wide0.1"}
    assert study.board("val") == finished.board("val")
    assert study.board("test")["groups"] == finished.board("test")["groups"]


def test_an_array_of_shares_is_submitted_twice(finished, tmp_path):
    study = ToyStudy(tmp_path)
    study.run("--share", "0/1")
    assert "No evaluation for 6 cells" in study.run("--fan-in", code=1).stderr
    study.run("--share", "0/1")
    study.run("--fan-in")
    assert results_of(study.store) == results_of(finished.store)


def test_a_merged_store_keeps_its_study(finished, tmp_path):
    gridrank.merge(tmp_path / "all", finished.store)
    assert gridrank.leaderboard(tmp_path / "all").to_dict() == finished.board()


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("select.suite=vall", "select.suite: there is no suite 'vall'. Did you mean 'val'?"),
        ("select.over=epoch", "select.over: no model has the tag 'epoch'. Write {epoch} where"),
        ("replicates=seeds", "replicates: no model has the tag 'seeds'.* Did you mean 'seed'"),
        ("select.by=best", "select.by is 'best'. Choose `overall` or `worst`."),
        (
            "models.wide.checkpoints='checkpoints/*/seed_{seed}/step_{step}.json'",
            "narrow/seed_0/step_1.json', .* are two models with the same tags .* {run} or",
        ),
    ],
)
def test_a_mistake_in_the_study_is_refused_before_any_work(tmp_path, override, message):
    study = ToyStudy(tmp_path)
    with pytest.raises(gridrank.InputError, match=message):
        gridrank.run(study.grid, [override])
    assert not study.store.exists()
