"""Tags, groups, choices and mCE, over recorded scores."""

import csv
import json

import pytest
from scipy import stats

import gridrank
from gridrank.api.record import record_scores
from report_support import suite_document
from support import gridrank as command
from support import need

SHIFTS = ["ImageNetV2", "ImageNetSketch", "ImageNetR", "ObjectNet", "ImageNetA"]


def record(folder, slug, scores, tags=("*",), direction="max", **settings):
    """`scores` is {"wide seed=0": {condition: score}}, where the first word is the recipe."""
    conditions = list(next(iter(scores.values())))
    counted = [name for name in conditions if name != settings.get("baseline")]
    suite = suite_document(slug, counted, "score", direction, **settings)
    suite["protocol"]["metrics"][0]["range"] = {"min": 0, "max": 1}
    (folder / f"{slug}.json").write_text(json.dumps(suite))
    rows = [
        {"model": model, "condition": name, "sample_count": 10, "score": value}
        | dict(pair.split("=") for pair in f"recipe={model}".split())
        for model, by_condition in scores.items()
        for name, value in by_condition.items()
    ]
    with (folder / f"{slug}.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
        writer.writeheader()
        writer.writerows(rows)
    record_scores(folder / f"{slug}.csv", str(folder / f"{slug}.json"), folder / "store", tags=tags)
    return folder / "store"


def board(store, suite=None, **options):
    return gridrank.leaderboard(store, suite, **options).to_dict()


@pytest.fixture
def seeds(tmp_path):
    scores = {
        "wide seed=0": {"fog": 0.2, "snow": 0.4},
        "wide seed=1": {"fog": 0.3, "snow": 0.5},
        "wide seed=2": {"fog": 0.7, "snow": 0.6},
        "narrow seed=0": {"fog": 0.5, "snow": 0.1},
        "narrow seed=1": {"fog": 0.5},
        "broken seed=0": {"fog": 0.9},
    }
    return record(tmp_path, "test", scores)


def test_a_group_has_its_mean_and_students_interval(seeds):
    wide, narrow, broken = board(seeds, replicates="seed")["groups"]
    values = [0.3, 0.4, 0.65]
    assert (wide["label"], wide["tags"], wide["n"]) == ("wide", {"recipe": "wide"}, 3)
    assert (wide["mean"], wide["std"]) == pytest.approx((0.45, stats.tstd(values)))
    assert wide["interval"] == pytest.approx(
        stats.t.interval(0.95, 2, 0.45, stats.sem(values)), abs=1e-6
    )
    assert wide["intervalCovers"] == "seeds"
    worst = {"condition": "fog", "value": pytest.approx(0.4), "agreeing": 2, "seedsAgree": False}
    assert wide["worst"] == worst

    assert (narrow["n"], narrow["std"], narrow["interval"]) == (1, None, None)
    tags = {"recipe": "narrow", "seed": "1"}
    assert narrow["missing"] == [
        {"label": "narrow seed=1", "tags": tags, "reason": "missing-condition"}
    ]
    assert (broken["rank"], broken["n"], broken["mean"]) == (None, 0, None)


def test_where_filters_rows_and_the_means_with_them(seeds):
    arguments = "--where", "recipe=wide", "--where", "seed=00,2", "--replicates", "seed"
    printed = command("leaderboard", "--store", seeds, *arguments, "--emit", "json").stdout
    document = json.loads(printed)
    assert [(e["rank"], e["label"]) for e in document["entries"]] == [
        (1, "wide seed=2"),
        (2, "wide seed=0"),
    ]
    assert document["unranked"] == []
    assert [(g["n"], g["mean"]) for g in document["groups"]] == [(2, pytest.approx(0.475))]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": {"recipes": "wide"}}, "No model has the tag 'recipes'. Did you mean 'recipe'"),
        ({"where": {"recipe": "wider"}}, "No model has recipe=wider. Did you mean 'wide'"),
        ({"where": "recipe=wide"}, "Give a mapping"),
        ({"select": "test"}, "No model has the tag 'step'"),
        ({"select": {"suite": "val", "over": "seed"}}, "The store has no suite 'val'"),
        ({"select": {"suite": "test@2", "over": "seed"}}, "The store has no suite 'test@2'"),
        ({"reference": "alexnet"}, "No ranked model or group is called 'alexnet'"),
    ],
)
def test_what_no_model_has_is_refused(seeds, options, message):
    with pytest.raises(gridrank.InputError, match=message):
        board(seeds, **options)


def test_rows_that_no_tag_tells_apart_are_not_counted_as_seeds(tmp_path):
    scores = {f"wide seed={s} step={n}": {"all": s / 10 + n / 100} for s in (1, 2) for n in (1, 2)}
    (group,) = board(record(tmp_path, "test", scores, ["recipe,seed"]), replicates="seed")["groups"]
    assert group["n"] == 2
    assert [absent["reason"] for absent in group["missing"]] == ["displaced"] * 2


def test_a_column_that_varies_within_a_model_is_no_tag(tmp_path):
    with pytest.raises(gridrank.InputError, match="line 3: 'a' has condition 'snow' here and 'fog"):
        record(tmp_path, "test", {"a": {"fog": 0.1, "snow": 0.2}}, ["condition"])


def test_a_later_seed_under_the_same_name_does_not_replace_the_first(tmp_path):
    store = record(tmp_path, "test", {"a seed=0": {"all": 0.1}})
    scores = tmp_path / "next.csv"
    scores.write_text("model,condition,sample_count,score,seed\na seed=0,all,10,0.3,1\n")
    with pytest.raises(gridrank.InputError, match="would replace the stored one with '0'"):
        record_scores(scores, "test", store, tags=["seed"])
    record_scores(scores, "test", store, tags=["seed"], supersede=True)
    assert [entry["conditions"] for entry in board(store)["entries"]] == [{"all": 0.3}]


@pytest.fixture
def steps(tmp_path):
    """Seed 1 lacks val, seed 2 is best at step 1, and seed 3 lacks test."""
    val = {(0, 1): 0.1, (0, 2): 0.2, (2, 1): 0.4, (2, 2): 0.3, (3, 1): 0.1, (3, 2): 0.6}
    record(tmp_path, "val", {f"a seed={s} step={n}": {"all": v} for (s, n), v in val.items()})
    test = {f"a seed={s} step={n}": {"all": s / 10 + n / 100} for s in range(3) for n in (1, 2)}
    return record(tmp_path, "test", test)


def test_a_seed_that_only_one_suite_has_is_marked_on_the_other(steps):
    def missing(suite, **options):
        groups = board(steps, suite, replicates="seed", **options)["groups"]
        return [sorted((m["tags"]["seed"], m["reason"]) for m in g["missing"]) for g in groups]

    assert missing("test", select="val") == [[("1", "none-chosen"), ("3", "not-evaluated")]]
    assert missing("val", select="val") == [[("1", "not-evaluated")]]
    assert missing("test") == [[("3", "not-evaluated")]] * 2


@pytest.mark.parametrize("values", [("1.1", "1.10"), ("7", "007")])
def test_tags_that_are_equal_only_as_numbers_are_two_runs_and_two_groups(tmp_path, values):
    first, second = values
    # The first is best at step 1 and the second at step 2. On test, the second lacks seed 1.
    runs = [(v, s, n) for v in values for s in (0, 1) for n in (1, 2)]
    name = "a v={} seed={} step={}".format
    record(
        tmp_path, "val", {name(*r): {"all": float((r[0] == first) == (r[2] == 1))} for r in runs}
    )
    test = {name(v, s, n): {"all": n / 10 + s / 100} for v, s, n in runs if (v, s) != (second, 1)}
    store = record(tmp_path, "test", test)

    def groups(**options):
        found = board(store, "test", replicates="seed", **options)["groups"]
        return {g["label"]: (round(g["mean"], 3), len(g["missing"])) for g in found}

    assert groups(select="val") == {f"a v={first}": (0.105, 0), f"a v={second}": (0.2, 1)}
    assert groups(where={"step": 1}) == {
        f"a step=1 v={first}": (0.105, 0),
        f"a step=1 v={second}": (0.1, 1),
    }


def test_a_log_may_write_a_number_otherwise_and_steps_that_look_alike_both_compete(tmp_path):
    val = {"1.1": 0.9, "1.10": 0.8, "2": 0.1}
    record(tmp_path, "val", {f"a lr=1e-3 seed=0 step={n}": {"all": v} for n, v in val.items()})
    test = {"1.1": 0.3, "1.10": 0.5, "02": 0.7}
    scores = {f"a lr=0.001 seed=00 step={n}": {"all": v} for n, v in test.items()}
    (group,) = board(record(tmp_path, "test", scores), "test", select="val", replicates="seed")[
        "groups"
    ]
    assert (group["mean"], group["missing"]) == (0.3, [])


def test_recorded_models_that_no_tag_tells_apart_are_paired_by_name_and_told_of(tmp_path):
    name, tags = "a lr={} seed=0 step={}".format, ["recipe,seed,step"]
    val = {(1, 1): 0.9, (1, 2): 0.5, (2, 1): 0.4, (2, 2): 0.6}
    test = {(2, 1): 0.4, (2, 2): 0.3, (1, 1): 0.9, (1, 2): 0.8}
    for slug, scores in ("val", val), ("test", test):
        store = record(tmp_path, slug, {name(*k): {"all": v} for k, v in scores.items()}, tags)
    found = board(store, "test", select="val", replicates="seed")
    assert found["groups"][0]["mean"] == 0.3
    assert found["selection"]["runs"][0]["unranked"] == [name(1, 1), name(1, 2)]


def test_runs_that_cannot_be_paired_are_warned_of_until_their_tags_agree(tmp_path):
    scores = {f"a lr={lr} step={n}": {"all": lr * n / 10} for lr in (1, 2) for n in (1, 2)}
    record(tmp_path, "val", scores)
    first = {model: found for model, found in scores.items() if "lr=1" in model}
    arguments = (
        "test",
        "--store",
        record(tmp_path, "test", first, ["recipe,step"]),
        "--select",
        "val",
    )
    assert "cannot tell which run on val@1 goes with" in command("leaderboard", *arguments).stderr
    store = record(tmp_path, "test", first)
    assert "warning" not in command("leaderboard", *arguments).stderr
    assert [e["label"] for e in board(store, "test", select="val")["entries"]] == ["a lr=1 step=2"]


def test_a_board_on_which_nothing_was_chosen_claims_no_choice(steps):
    need("matplotlib")
    other = {f"b seed={s} step=1": {"all": s / 10} for s in (0, 1)}
    store = record(steps.parent, "other", other)
    for suite, claims in (("test", True), ("other", False)):
        ranked = gridrank.leaderboard(store, suite, select="val", replicates="seed")
        assert (b"best step" in ranked.render("svg")) is claims
        assert (b"Chosen: the best step" in ranked.render("html")) is claims


def test_where_narrows_the_steps_that_compete(steps):
    narrowed = gridrank.leaderboard(
        steps, "val", select="val", replicates="seed", where={"step": 2}
    )
    (group,) = narrowed.to_dict()["groups"]
    assert (group["n"], group["mean"]) == (3, pytest.approx((0.2 + 0.3 + 0.6) / 3))
    assert len(group["missing"]) == 1
    assert "only step=2" in narrowed.render("latex", paper=True).decode()


def test_a_grid_gives_recorded_boards_their_study(tmp_path):
    losses = {(0, 9): 0.4, (0, 10): 0.3, (1, 9): 0.2, (1, 10): 0.2}
    val = {f"a seed={s} step={n}": {"all": loss} for (s, n), loss in losses.items()}
    record(tmp_path, "val", val, direction="min")
    # Without --tags, these keep the tags that they have on val.
    test = {f"a seed={s} step={n}": {"all": (s + n) / 20} for s, n in losses}
    store = record(tmp_path, "test", test, tags=())
    grid = {"store": "store", "select": {"suite": "val"}, "replicates": "seed"}
    (tmp_path / "grid.yaml").write_text(json.dumps(grid | {"suites": {"val": {}, "test": {}}}))
    assert gridrank.run(tmp_path / "grid.yaml") is None
    assert {e["label"] for e in board(store, "test")["entries"]} == {
        "a seed=0 step=10",
        "a seed=1 step=9",
    }
    assert board(store, "test")["groups"][0]["mean"] == 0.5
    assert len(board(store, "test", select="")["entries"]) == 4


def test_the_validation_winner_of_72_fine_tunes_is_24th_under_shift(tmp_path, shared):
    lines = (shared / "data/run-tables/clip_72_finetunes.jsonl").read_text().splitlines()
    runs = {f"clip run={run['model_name']}": run for run in map(json.loads, lines)}
    record(tmp_path, "val", {name: {"2p": run["ImageNet2p"]} for name, run in runs.items()})
    shifted = {name: {shift: run[shift] for shift in SHIFTS} for name, run in runs.items()}
    store = record(tmp_path, "shift", shifted)
    for over in (["run"], ["run", "model"]):
        document = board(store, "shift", select={"suite": "val", "over": over})
        (chosen,), (run,) = document["entries"], document["selection"]["runs"]
        assert (run["candidates"], run["rankAmongAll"]) == (72, 24)
        assert round(chosen["summary"]["headline"]["value"], 3) == 0.480
    everyone = board(store, "shift", select={"suite": "val", "over": "run"}, show_all=True)
    assert [entry["rank"] for entry in everyone["entries"] if entry["chosen"]] == [24]
    assert round(everyone["entries"][0]["summary"]["headline"]["value"], 3) == 0.507


@pytest.mark.parametrize("direction", ["max", "min"])
def test_mce_is_the_mean_of_each_error_over_the_references(tmp_path, direction):
    errors = {
        "alexnet": {"clean": 0.4, "fog": 0.8, "snow": 0.5},
        "resnet": {"clean": 0.2, "fog": 0.4, "snow": 0.4},
    }
    scores = {
        model: {name: 1 - error if direction == "max" else error for name, error in row.items()}
        for model, row in errors.items()
    }
    store = record(tmp_path, "c", scores, direction=direction, baseline="clean")
    resnet, alexnet = (entry["summary"] for entry in board(store, reference="alexnet")["entries"])
    assert (alexnet["mCE"], alexnet["relativeMCE"]) == (100, 100)
    assert resnet["mCE"] == pytest.approx(100 * (0.4 / 0.8 + 0.4 / 0.5) / 2)
    assert resnet["relativeMCE"] == pytest.approx(100 * (0.2 / 0.4 + 0.2 / 0.1) / 2)
    (alone,) = board(store, reference="alexnet", where={"recipe": "resnet"})["entries"]
    assert alone["summary"] == resnet | {"behindPeers": None}


def test_mce_is_undefined_where_the_reference_loses_nothing(tmp_path):
    scores = {"a": {"clean": 0.5, "fog": 0.5}, "b": {"clean": 0.5, "fog": 0.25}}
    store = record(tmp_path, "c", scores, baseline="clean")
    _, b = board(store, reference="a")["entries"]
    assert (b["summary"]["mCE"], b["summary"]["relativeMCE"]) == (150, None)
    said = command("leaderboard", "c", "--store", store, "--reference", "a").stdout
    assert "rel. mCE is undefined: in some condition, the reference is no worse" in said
    scores["a"]["fog"] = 1
    store = record(tmp_path, "d", scores, baseline="clean")
    said = command("leaderboard", "d", "--store", store, "--reference", "a").stdout
    assert "mCE is undefined: the reference has no errors" in said


def test_a_folder_with_one_model_stands_for_it(tmp_path):
    scores = {"erm/best": {"fog": 0.5}, "aug/best": {"fog": 0.75}, "aug/last": {"fog": 0.625}}
    store = record(tmp_path, "c", scores)
    assert [e["summary"]["mCE"] for e in board(store, reference="erm")["entries"]] == [50, 75, 100]
    assert "erm/best" in command("compare", "erm", "aug/last", "--store", store).stdout
    command("compare", "erm", "aug", "--store", store, code=2)


def test_a_filter_narrows_a_reference_group_only_if_its_row_is_shown(seeds):
    def mces(**where):
        groups = board(seeds, replicates="seed", reference="wide", where=where)["groups"]
        return {group["label"]: group["mCE"]["mean"] for group in groups if group["n"]}

    narrow = 100 * (0.5 / 0.8 + 0.9 / 0.6) / 2
    assert mces(seed=0) == pytest.approx({"wide": 100, "narrow": narrow})
    assert mces(recipe="narrow") == pytest.approx({"narrow": 100 * (0.5 / 0.6 + 0.9 / 0.5) / 2})


def test_a_group_as_the_reference_gets_100(seeds):
    wide, narrow, _ = board(seeds, replicates="seed", reference="wide")["groups"]
    assert wide["mCE"]["mean"] == pytest.approx(100)
    assert narrow["mCE"]["mean"] == pytest.approx(100 * (0.5 / 0.6 + 0.9 / 0.5) / 2)
