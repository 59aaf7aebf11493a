"""A study whose grid has changed, or that shares its store, shows only what belongs in a mean."""

import json
import shutil

import pytest

import gridrank
from study_support import RUNS, ToyStudy
from toy import PREDICTOR, files_of, until

pytestmark = pytest.mark.long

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


@pytest.mark.parametrize("study_keys", [[], ["select=null", "replicates=null"]])
def test_what_was_displaced_stays_so_when_another_recipe_runs(tmp_path, study_keys):
    study = ToyStudy(tmp_path, {("narrow", seed): [(4, 4)] for seed in range(2)})
    study.run(*study_keys)
    study.step("again", 0, 5, 1, 0)
    study.step("other", 0, 1, 2, 2)
    for recipe, folder in ("narrow", "again"), ("other", "other"):
        pattern = f"checkpoints/{folder}/seed_{{seed}}/step_{{step}}.json"
        study.configure(models={recipe: {"checkpoints": pattern}})
        study.run(*study_keys)
        groups = study.groups(select="val", replicates="seed")
        assert summary(groups["narrow"]) == (1, 1, ["displaced"])


def test_a_seed_that_was_trained_again_stays_so_when_the_next_one_runs(tmp_path):
    study = ToyStudy(tmp_path, {})
    for folder, seed, step, right in ("old", 0, 9, 4), ("new", 0, 1, 1), ("new", 1, 1, 2):
        study.step(folder, seed, step, right, right)
        pattern = f"checkpoints/{folder}/seed_{seed}/step_{{step}}.json"
        study.configure(models={"a": {"checkpoints": pattern, "tags": {"seed": seed}}})
        study.run()
    assert summary(study.groups()["a"]) == (2, 3, [])


@pytest.mark.parametrize("start", ["narrow", "wide"], ids=["one file", "a copy"])
def test_recipes_that_share_a_start_may_be_run_apart(tmp_path, start):
    """In seed 0 narrow improves on the start, and in seed 1 it keeps it. Wide keeps both."""
    runs = {("narrow", 0): [(2, 1), (4, 4)], ("narrow", 1): [(2, 2), (1, 0)]}
    study = ToyStudy(tmp_path, runs)
    shutil.copytree(tmp_path / "checkpoints/narrow", tmp_path / "checkpoints/wide")
    pattern = f"checkpoints/{start}/seed_{{seed}}/step_1.json"
    study.config["models"]["wide"] = {"checkpoints": pattern, "tags": {"step": 1}}
    study.configure()
    study.run()
    assert "no longer finds" not in study.run("~models.narrow").stderr
    groups = {label: summary(group) for label, group in study.groups().items()}
    assert groups == {"narrow": (2, 6, []), "wide": (2, 3.5, [])}


def test_a_new_recipe_takes_no_shared_file_away_and_a_renamed_one_leaves_none_behind(tmp_path):
    study = ToyStudy(tmp_path, {("start", 0): [(3, 2)]})
    study.step("a", 0, 2, 1, 1)
    study.step("b", 0, 2, 4, 4)

    def run(**folders):
        pattern = "checkpoints/%s/seed_{seed}/step_{step}.json"
        models = {k: {"checkpoints": [pattern % "start", pattern % v]} for k, v in folders.items()}
        study.configure(models=models)
        study.run()
        assert study.groups("val").keys() == study.groups().keys()
        return {label: summary(group) for label, group in study.groups().items()}

    run(a="a")
    assert run(b="b") == {"a": (1, 5, []), "b": (1, 8, [])}
    assert run(renamed="a", b="b") == {"renamed": (1, 5, []), "b": (1, 8, [])}


def test_scoring_one_file_leaves_it_in_a_study_that_flags_make(tmp_path):
    study = ToyStudy(tmp_path, NARROW, select=None, replicates=None)
    study.run()
    study.run("~models.narrow", "checkpoints=checkpoints/narrow/seed_2/step_2.json")
    assert summary(study.groups(select="val", replicates="seed")["narrow"]) == (3, 5, [])


def test_a_merge_keeps_the_order_of_the_other_stores_attempts(study):
    shutil.copytree(study.store, other := study.folder / "other")
    study.step("again", 0, 5, 1, 0)
    again = "models.narrow.checkpoints='checkpoints/again/seed_{seed}/step_{step}.json'"
    study.run(again, "store=other")
    gridrank.merge(study.store, other)
    assert summary(study.groups()["narrow"]) == (1, 1, ["displaced"] * 2)
    before = files_of(study.store)
    gridrank.merge(study.store, other)
    assert files_of(study.store).keys() == before.keys()


@pytest.mark.parametrize("how", ["moved", "merged"])
def test_a_pattern_is_the_same_from_a_store_in_another_folder(tmp_path, how):
    """The best step of seed 2 has been pruned, and still competes."""
    study = ToyStudy(tmp_path, NARROW)
    study.run()
    (study.folder / "checkpoints/narrow/seed_2/step_2.json").unlink()
    (deeper := study.folder / "out/results").parent.mkdir()
    if how == "moved":
        study.store = study.store.rename(deeper)
    study.step("narrow", 0, 3, 4, 4)
    study.run("store=out/results")
    if how == "merged":
        gridrank.merge(study.store, deeper)
    assert summary(study.groups()["narrow"]) == (3, round((8 + 5 + 6) / 3, 6), [])


@pytest.mark.parametrize("under", ["models", "suites"])
def test_files_in_a_new_folder_are_not_paired_with_the_old_ones(tmp_path, under):
    study = ToyStudy(tmp_path, {}, predictor=None)

    def write_and_run(folder, rights, *overrides):
        (tmp_path / folder).mkdir(exist_ok=True)
        for step, right in enumerate(rights, 1):
            write_bundle(study, f"{folder}/val_0_{step}.parquet", "val.csv", right)
            write_bundle(study, f"{folder}/test_0_{step}.parquet", "truth.csv", right)
        pattern = folder + "/%s_{seed}_{step}.parquet"
        suites = {k: v | {"predictions": pattern % k} for k, v in study.config["suites"].items()}
        models = {"a": {"predictions": pattern % "{suite}"}}
        study.configure(**{under: models if under == "models" else suites})
        study.run(*overrides)

    def on_test(**options):
        (group,) = study.groups(**options).values()
        return group["mean"], [absent["reason"] for absent in group["missing"]]

    write_and_run("old", [8, 2])
    if under == "models":
        write_and_run("new", [4], "~suites.test")
        assert on_test() == (None, ["not-evaluated"])
    write_and_run("new", [4, 6])
    assert on_test() == (6 / 16, [])
    assert on_test(where={"step": 1}) == (None, ["not-evaluated"])


def test_a_filter_takes_a_seed_by_its_own_tags_and_not_by_a_twins(tmp_path):
    runs = {("a", 0): [(1, 0)], ("a", 1): [(2, 2)], ("b", 0): [(3, 3)], ("b", 1): [(0, 0)]}
    study = ToyStudy(tmp_path, runs)
    shutil.copy(*(tmp_path / f"checkpoints/{run}/step_1.json" for run in ("a/seed_0", "b/seed_1")))
    study.run()

    def groups(**where):
        return {label: summary(group) for label, group in study.groups(where=where).items()}

    assert groups(seed=1) == {"a": (1, 4, []), "b": (1, 1, [])}
    assert groups(recipe="a") == {"a": (2, 2.5, [])}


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


@pytest.mark.parametrize("kind", ["checkpoints", "predictions"])
def test_an_overwritten_step_loses_its_test_score_though_it_is_not_chosen(tmp_path, kind):
    study = ToyStudy(tmp_path, {("a", 0): []})
    if kind == "predictions":
        study.configure(models={"a": {kind: "{suite}_{seed}_{step}.parquet"}}, predictor=None)

    def train_and_run(*rights):
        for step, right in enumerate(rights, 1):
            study.step("a", 0, step, right, 0)
            write_bundle(study, f"val_0_{step}.parquet", "val.csv", right)
            write_bundle(study, f"test_0_{step}.parquet", "truth.csv", right)
        study.run()

    train_and_run(4, 2)
    shutil.copytree(study.store, copy := tmp_path / "copy")
    train_and_run(1, 3)
    assert list(study.scores("test", select="").values()) == [3 / 16]
    gridrank.merge(copy, study.store)
    assert len(gridrank.leaderboard(copy, "test", select="").to_dict()["entries"]) == 1
    first_step = study.groups(where={"step": 1})["a"]
    assert (first_step["n"], first_step["missing"][0]["reason"]) == (0, "not-evaluated")
    before = files_of(study.store)
    study.run()
    assert files_of(study.store) == before


def test_a_trial_chooses_on_the_trial_of_a_suite_that_is_named_by_its_slug(tmp_path):
    study = ToyStudy(tmp_path, {("a", 0): [(1, 1), (2, 2)]})
    suites = study.config["suites"]
    study.configure(suites={"Val_Set": suites["val"], "test": suites["test"]})
    study.run("select.suite=val-set", "limit=2")
    assert study.board("test-limit-2")["selection"]["suite"] == "val-set-limit-2@1"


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
