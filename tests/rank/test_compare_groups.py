"""Comparing groups of seeds, from the command line and from Python."""

import csv
import json

import numpy as np
import pytest
from msgspec.structs import replace
from scipy import stats

import gridrank
from gridrank.api.record import record_scores
from gridrank.errors import InputError
from gridrank.store.folder import Store
from gridrank.store.journal import Journal
from report_support import suite_document
from support import gridrank as command
from toy import Toy

HOSTILE = "<img src=x onerror=alert(1)>"
STUDY = {"select": "val", "replicates": "seed"}
# Each seed's score at step 1, which val prefers. Step 0 scores 0.04 less there, and 0.9 on test.
SEEDS = {
    "narrow": [0.30, 0.32, 0.34],
    "wide": [0.50, 0.52, 0.54],
    "lone": [0.05],
    "holed": [0.60, 0.61, 0.62],
    HOSTILE: [0.40, 0.41],
}


def record(folder, slug, rows):
    """`rows` are (model, recipe, seed, step, score)."""
    (folder / "suite.json").write_text(json.dumps(suite_document(slug, ["day"])))
    with (folder / "scores.csv").open("w", newline="") as file:
        header = ["model", "recipe", "seed", "step", "ap", "condition", "sample_count"]
        csv.writer(file).writerows([header, *([*row, "day", 10] for row in rows)])
    tags = ["recipe", "seed", "step"]
    record_scores(folder / "scores.csv", str(folder / "suite.json"), folder / "store", tags=tags)
    return folder / "store"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("groups")
    for slug in ("val", "test"):
        rows = [("baseline", "published", "", "", 0.25)]
        for recipe, scores in SEEDS.items():
            for seed, score in enumerate(scores):
                early = score - 0.04 if slug == "val" else 0.9
                if (slug, recipe, seed) != ("test", "holed", 2):
                    rows += [(f"{recipe}/{seed}/e0", recipe, seed, 0, early)]
                    rows += [(f"{recipe}/{seed}/e1", recipe, seed, 1, score)]
        record(folder, slug, rows)
    return folder / "store"


def compared(store, a, b, suite="test", **options):
    return gridrank.compare(a, b, store=store, suite=suite, **STUDY | options)


def only(result):
    (comparison,) = result.to_dict()["comparisons"]
    return comparison


def objections(result):
    return [(found["code"], found["detail"]) for found in result.to_dict()["gate"]["objections"]]


def test_two_groups_differ_by_students_interval(store):
    result = compared(store, "narrow", "recipe=wide")
    found = only(result)

    expected = stats.ttest_ind(SEEDS["wide"], SEEDS["narrow"], equal_var=False)
    assert found["overall"] == {
        "reference": pytest.approx(0.32),
        "candidate": pytest.approx(0.52),
        "delta": pytest.approx(0.2),
        "referenceStd": pytest.approx(0.02),
        "candidateStd": pytest.approx(0.02),
        "interval": pytest.approx(list(expected.confidence_interval()), abs=1e-3),
        "jointInterval": found["overall"]["interval"],
        "finding": "better",
    }
    assert (found["candidate"]["n"], found["covers"], found["flattered"]) == (3, "seeds", [])
    for said in ("wide, n = 3", "0.520 ± 0.020", "the noise of seeds only"):
        assert said in repr(result)
    assert result.passed is None
    assert compared(store, "narrow", "wide", margin=0).passed is True
    assert objections(compared(store, "wide", "narrow", margin=0.1)) == [("regression", "overall")]
    assert compared(store, "wide", "narrow", margin=0.19).passed is True


@pytest.mark.parametrize("name", ["baseline", "published"])
def test_a_group_against_one_model_has_only_its_own_seeds_noise(store, name):
    found = only(compared(store, name, "wide"))

    expected = stats.ttest_1samp(np.subtract(SEEDS["wide"], 0.25), 0).confidence_interval()
    assert found["overall"]["interval"] == pytest.approx(list(expected), abs=1e-3)
    assert (found["reference"]["label"], found["overall"]["referenceStd"]) == ("baseline", None)
    assert "modelKey" in found["reference"]


@pytest.mark.parametrize("pair", [("wide", "lone"), ("lone", "wide")])
def test_one_seed_is_neither_better_nor_worse_and_cannot_pass(store, pair):
    result = compared(store, *pair, margin=0)

    overall = only(result)["overall"]
    assert abs(overall["delta"]) == pytest.approx(0.47)
    assert (overall["interval"], overall["finding"]) == (None, "unclear")
    assert objections(result) == [("one-seed", ["reference", "candidate"][pair.index("lone")])]


def test_seeds_that_all_agree_give_no_interval_and_their_loss_does_not_pass(tmp_path):
    scores = {"a": 0.5, "b": 0.25}
    rows = [(f"{r}{seed}", r, seed, 0, ap) for r, ap in scores.items() for seed in range(2)]
    result = compared(record(tmp_path, "test", rows), "a", "b", select=None, margin=0.1)

    assert only(result)["overall"]["finding"] == "unclear"
    assert objections(result) == [("no-interval", "overall")]


def test_a_joint_interval_that_spans_every_value_is_still_printed(tmp_path):
    suite = suite_document("test", ["day", "night"])
    suite["protocol"]["metrics"][0]["range"] = {"min": 0, "max": 1}
    (tmp_path / "suite.json").write_text(json.dumps(suite))
    # At night the seeds are 0.8 apart: t(1) x 0.4 = 5.1, so both intervals reach from -1 to 1.
    scores = {
        ("a", 0): (0.50, 0.1),
        ("a", 1): (0.51, 0.9),
        ("b", 0): (0.6, 0.5),
        ("b", 1): (0.61, 0.5),
    }
    lines = [
        f"{recipe}{seed},{recipe},{seed},{ap},{condition},10"
        for (recipe, seed), pair in scores.items()
        for condition, ap in zip(["day", "night"], pair, strict=True)
    ]
    table, store = tmp_path / "scores.csv", tmp_path / "store"
    table.write_text("\n".join(["model,recipe,seed,ap,condition,sample_count", *lines]))
    record_scores(table, str(tmp_path / "suite.json"), store, tags=["recipe", "seed"])

    printed = repr(compared(store, "a", "b", select=None)).splitlines()
    (night,) = (line for line in printed if line.startswith("night"))
    assert night.count("-1.000 to +1.000") == 2


def test_a_missing_seed_is_shown_and_fails_the_gate(store):
    result = compared(store, "narrow", "holed", margin=0)

    assert only(result)["overall"]["candidate"] == pytest.approx(0.605)
    assert "holed, n = 2 of 3\n  missing (not-evaluated): holed/2/e1" in repr(result)
    assert objections(result) == [("missing-seeds", "candidate")]
    assert result.passed is False


def test_an_outdated_member_is_shown_and_fails_the_gate(tmp_path):
    rows = [(f"{r}{s}", r, s, 0, SEEDS[r][s]) for r in ("narrow", "wide") for s in range(3)]
    store = record(tmp_path, "test", rows)
    journal = Journal(Store(store).layout)
    (stale,) = (item for item in journal.listings() if item.model.label == "wide1")
    marks = {stale.predictions_id: "net.py has changed"}
    journal.add(replace(journal.boards["test", 1].latest.without_news(), outdated=marks))

    result = compared(store, "narrow", "wide", select=None, margin=0)

    assert "  outdated (net.py has changed): wide1" in repr(result)
    assert objections(result) == [("outdated", "candidate")]


@pytest.mark.long
def test_groups_that_a_grid_ran_cover_the_samples_too_and_average_their_classes(tmp_path):
    right = {"a_0": (2, 2), "a_1": (2, 4), "b_0": (6, 6), "b_1": (8, 6)}
    pattern = "checkpoints/{recipe}_{seed}.json"
    toy = Toy(tmp_path, right, checkpoints=pattern, replicates="seed", executor={"workers": 1})
    gridrank.run(toy.grid)

    found = only(gridrank.compare("a", "b", store=toy.grid))

    assert found["covers"] == "seeds and samples"
    assert found["overall"]["delta"] == 13 / 16 - 5 / 16
    moved = [(change["reference"], change["candidate"]) for change in found["classes"]]
    assert moved == [(5 / 16, 13 / 16)] * 2


def test_the_suite_that_chose_says_whose_scores_it_flatters(store):
    result = compared(store, "baseline", "wide", suite="val")

    assert only(result)["flattered"] == ["candidate"]
    assert "The scores of B are flattered" in repr(result)


def test_rows_that_select_hides_compare_as_they_do_without_a_study(store):
    result = compared(store, "wide/0/e1", "wide/0/e0")

    assert only(result)["overall"]["delta"] == pytest.approx(0.9 - 0.5)
    plain = gridrank.compare("wide/0/e1", "wide/0/e0", store=store, suite="test")
    assert (repr(result), result.to_dict()) == (repr(plain), plain.to_dict())


def test_a_name_of_a_row_and_of_its_group_of_one_means_the_row(tmp_path):
    store = record(tmp_path, "test", [("a", "a", 0, 0, 0.5), ("b", "b", 0, 0, 0.25)])

    assert only(compared(store, "a", "b", select=None))["overall"]["finding"] == "worse"
    as_groups = compared(store, "recipe=a", "recipe=b", select=None)
    assert only(as_groups)["overall"]["finding"] == "unclear"


def test_the_command_and_python_agree(store):
    flags = "--select", "val", "--over", "step", "--replicates", "seed", "--fail-on-regression"
    done = command("compare", "wide", "narrow", "--store", store, *flags, "--emit", "json", code=1)

    result = compared(store, "wide", "narrow", suite=None, margin=0)
    assert json.loads(done.stdout) == result.to_dict()
    assert len(result.to_dict()["comparisons"]) == 2


def test_a_notebook_gets_the_text_too(store, monkeypatch):
    shell = type("ZMQInteractiveShell", (), {})  # how rich knows Jupyter
    monkeypatch.setattr("builtins.get_ipython", shell, raising=False)

    assert "B, the candidate: wide, n = 3" in repr(compared(store, "narrow", "wide"))


def test_html_escapes_labels(store):
    page = compared(store, "narrow", HOSTILE)._repr_html_()

    assert "&lt;img src=x onerror=alert(1)&gt;, n = 2" in page
    assert "<img" not in page
    assert "0.320 ± 0.020</td>" in page


@pytest.mark.parametrize(
    ("name", "options", "said"),
    [
        ("wyde", {}, "no model or group 'wyde'. Did you mean 'wide'"),
        ("wide", {"replicates": None}, "add --replicates seed"),
        (3, {}, "Give the label"),
        ("wide", {"margin": -1}, "0 or more"),
    ],
)
def test_a_mistake_is_named(store, name, options, said):
    with pytest.raises(InputError, match=said):
        compared(store, "baseline", name, **options)
