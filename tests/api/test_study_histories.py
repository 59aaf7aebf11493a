"""A study whose grid has changed, or that shares its store, shows only what belongs in a mean."""

import json
import shutil

import pytest

import gridrank
from study_support import RUNS, ToyStudy
from toy import PREDICTOR, until

NARROW = {run: steps for run, steps in RUNS.items() if "narrow" in run}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    study = ToyStudy(tmp_path_factory.mktemp("study"), NARROW)
    study.run()
    return study


@pytest.fixture
def study(finished, tmp_path):
    copy = ToyStudy(tmp_path, NARROW)
    shutil.copytree(finished.store, copy.store)
    return copy


def summary(group):
    return group["n"], round(16 * group["mean"], 6), sorted(m["reason"] for m in group["missing"])


@pytest.mark.parametrize("seed", [0, 7])
def test_a_recipe_trained_again_elsewhere_inherits_no_seed_or_step(study, seed):
    study.step("again", seed, 5, 1, 0)
    study.run("models.narrow.checkpoints='checkpoints/again/seed_{seed}/step_{step}.json'")
    assert summary(study.groups()["narrow"]) == (1, 1, ["displaced"] * (2 if seed == 0 else 3))
    assert list(study.scores("test")) == [f"narrow/seed_{seed}/step_5"]
    study.run()
    assert summary(study.groups()["narrow"]) == (3, 5, ["displaced"] * (seed == 7))


def test_seeds_may_be_run_one_at_a_time(tmp_path):
    study = ToyStudy(tmp_path, NARROW)
    for seed in range(2):
        pattern = f"'checkpoints/narrow/seed_{seed}/step_{{step}}.json'"
        study.run(f"models.narrow.checkpoints={pattern}", f"+models.narrow.tags.seed={seed}")
    assert summary(study.groups()["narrow"]) == (2, 4.5, [])


def test_other_settings_or_another_class_make_another_group(study):
    (study.folder / "other.py").write_text(PREDICTOR.replace("- self.handicap", "- 1"))
    study.run("predictor._target_=other.Model")
    groups = {label: summary(group) for label, group in study.groups().items()}
    assert groups == {
        "narrow predictor=toy_model.Model": (3, 5, []),
        "narrow predictor=other.Model": (3, round((2 + 7 + 4) / 3, 6), []),
    }


@pytest.mark.parametrize("path", ["copy.json", "narrow/seed_2/step_2.json"])
def test_another_grid_that_scores_one_seed_leaves_it_in_its_group(study, path):
    folder = study.folder / "checkpoints"
    shutil.copy(folder / "narrow/seed_2/step_2.json", folder / "copy.json")
    study.configure(models={}, checkpoints=f"checkpoints/{path}", select=None, replicates=None)
    study.run()
    assert summary(study.groups()["narrow"]) == (3, 5, [])


def test_a_twin_that_arrives_while_watching_takes_nothing_from_its_run(tmp_path):
    study = ToyStudy(tmp_path, {("wide", 0): [(4, 4), (1, 1)]}, settle_seconds=0.1)
    runs = tmp_path / "checkpoints/wide"

    def groups():
        path = study.store / "leaderboards/test@1.json"
        return json.loads(path.read_text())["groups"] if path.exists() else []

    with study.started("--watch"):
        until(lambda: groups() and groups()[0]["n"])
        (runs / "seed_1").mkdir()
        shutil.copy(runs / "seed_0/step_1.json", runs / "seed_1/step_1.json")
        until(lambda: "same-bytes" in str(groups()))
    assert summary(groups()[0]) == (1, 8, ["same-bytes"])


def test_rows_from_before_the_study_get_its_tags_though_not_chosen(tmp_path):
    study = ToyStudy(tmp_path, NARROW)
    plain = "~models.narrow", "checkpoints=checkpoints/*/*/*.json", "select=null", "replicates=null"
    study.run(*plain)
    assert " 0 to run" in study.run().stderr
    assert list(study.groups()) == ["narrow"]
    assert len(study.scores("test")) == 3
    runs = study.board("test")["selection"]["runs"]
    assert [run["rankAmongAll"] for run in runs] == [1, 2, 1]


def test_a_score_from_older_code_does_not_compete(study):
    (study.folder / "toy_helper.py").write_text("CERTAINTY = 0.8\n")
    study.switch("raise-narrow0.2")
    study.run("executor.retries=0", code=1)
    first, *_ = study.board("test")["selection"]["runs"]
    assert first["chosen"]["label"] == "narrow/seed_0/step_1"
    assert first["unranked"] == ["narrow/seed_0/step_2"]


def write_bundle(study, name, truth, right):
    """Predictions that get the first `right` samples of the ground truth right."""
    rows = [line.split(",") for line in (study.folder / truth).read_text().splitlines()[1:]]
    is_a = [(label == "a") == (n < right) for n, (_, label, _) in enumerate(rows)]
    with gridrank.PredictionWriter(
        study.folder / name, "classification", study.folder / truth
    ) as w:
        w.write_outputs(
            [row[0] for row in rows], [{"probabilities": [1.0 * a, 1.0 - a]} for a in is_a]
        )


def test_a_recipe_of_files_is_chosen_by_its_own_scores(tmp_path):
    study = ToyStudy(tmp_path, {("narrow", 0): [(1, 1), (2, 2)]})
    for step, (val, test) in {1: (7, 9), 2: (2, 3)}.items():
        write_bundle(study, f"val_0_{step}.parquet", "val.csv", val)
        write_bundle(study, f"test_0_{step}.parquet", "truth.csv", test)
    files = {"files": {"predictions": "{suite}_{seed}_{step}.parquet"}}
    study.configure(checkpoints=study.config["models"]["narrow"]["checkpoints"], models=files)
    study.run()
    assert study.scores("test") == {"files/0_1": 9 / 16, "seed_0/step_2": 4 / 16}


def test_a_tag_that_leaves_nothing_to_choose_from_is_warned_of(tmp_path):
    study = ToyStudy(tmp_path, {})
    for step in (1, 2):
        study.checkpoint(f"e{step}", step, step, f"epoch={step}-loss=0.{step}")
    study.configure(replicates=None)

    def said(pattern, *overrides):
        study.configure(checkpoints=f"checkpoints/{pattern}.json")
        return study.run("--dry-run", *overrides).stderr

    assert "the tag 'loss' makes each model a run" in said("epoch={step}-loss={loss}")
    assert "warning" not in said("epoch={step:02d}-loss=*")
    assert "tag 'epoch' all run on every suite" in said(
        "epoch={epoch}-*", "+models.a.tags.step=1", "+models.a.checkpoints=checkpoints/*1.json"
    )
