"""`gridrank compare`, on grids that were really run."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from scipy import stats

from support import gridrank

COUNT = 300
IDS = [f"s{index:03}" for index in range(COUNT)]
WEATHER = np.repeat(["clear", "fog", "snow"], 100)
LABELS = np.tile(["cat", "dog"], COUNT // 2)
HOSTILE = "[bold]=1+1 <script>\x1b[31m"


def wrong(*ranges):
    return np.isin(np.arange(COUNT), np.r_[ranges])


# Every model misses ten samples of each weather. `foggy` misses 20 more cats in fog and gains
# one in snow; `unlucky` misses two more in fog.
USUAL = wrong(slice(0, 10), slice(100, 110), slice(200, 210))
MISTAKES = {
    "old": USUAL,
    "foggy": (USUAL | wrong(slice(110, 150, 2))) & ~wrong(200),
    "unlucky": USUAL | wrong(110, 111),
    HOSTILE: USUAL | wrong(10),
}
NOISE = np.random.default_rng(0).uniform(2, 10, (2, COUNT))
ERRORS = {"old": NOISE[0], "foggy": NOISE[1] + 3 * (WEATHER == "fog")}


def write_table(path, **columns):
    path.parent.mkdir(exist_ok=True)
    pq.write_table(pa.table({"scene_id": IDS} | columns), path)


def write_classifier(path, mistakes):
    cat = np.where((LABELS == "cat") != mistakes, 0.75, 0.25).astype(np.float32)
    write_table(path, p_cat=cat, p_dog=1 - cat)


def write_grid(folder, suites=("pets", "angles")):
    write_table(folder / "pets.parquet", label=LABELS, weather=WEATHER)
    write_table(folder / "angles.parquet", azimuth_deg=np.full(COUNT, 40.0), weather=WEATHER)
    for name, mistakes in MISTAKES.items():
        write_classifier(folder / "pets" / f"{name}.parquet", mistakes)
    for name, errors in ERRORS.items():
        write_table(folder / "angles" / f"{name}.parquet", azimuth_deg=np.float32(40 + errors))
    tasks = {"pets": "classification", "angles": "angular"}
    declared = {
        name: {
            "task": tasks[name],
            "ground_truth": f"{name}.parquet",
            "predictions": f"{name}/*.parquet",
            "condition_axis": "weather",
        }
        for name in suites
    }
    (folder / "grid.yaml").write_text(yaml.safe_dump({"suites": declared, "settle_seconds": 0}))


def run(folder, *overrides, code=0):
    gridrank("run", "grid.yaml", *overrides, cwd=folder, code=code)


def compare(folder, *arguments, code=0):
    return gridrank("compare", *arguments, cwd=folder, code=code)


def document(folder, *arguments, code=0):
    return json.loads(compare(folder, *arguments, "--emit", "json", code=code).stdout)


def objections(folder, *arguments, code=1):
    gate = document(folder, *arguments, "--fail-on-regression", code=code)["gate"]
    assert gate["passed"] == (code == 0)
    return [(found["suite"], found["code"], found["detail"]) for found in gate["objections"]]


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compare")
    write_grid(folder)
    run(folder, "resamples=1000")
    return folder


@pytest.fixture
def pets(tmp_path):
    write_grid(tmp_path, ["pets"])
    return tmp_path


@pytest.mark.long
def test_differences_by_condition_and_the_classes_that_moved(grid):
    (found,) = document(grid, "old", "foggy", "--suite", "pets")["comparisons"]
    changes = {"overall": found["overall"]} | found["conditions"]
    assert {name: change["delta"] for name, change in changes.items()} == pytest.approx(
        {"overall": -19 / 300, "clear": 0, "fog": -0.2, "snow": 0.01}
    )
    assert [change["finding"] for change in changes.values()] == [
        "worse", "same", "worse", "unclear",
    ]  # fmt: skip
    assert found["classMeasure"] == "recall"
    assert [(c["name"], c["delta"]) for c in found["classes"]] == [
        ("cat", pytest.approx(-19 / 150))
    ]


def test_intervals_are_paired_and_the_joint_ones_allow_for_four_scores(grid):
    (found,) = document(grid, "old", "foggy", "--suite", "angles")["comparisons"]
    paired = stats.ttest_rel(ERRORS["foggy"][100:200], ERRORS["old"][100:200])
    fog = found["conditions"]["fog"]
    assert fog["interval"] == pytest.approx(paired.confidence_interval(), abs=0.06)
    assert fog["jointInterval"] == pytest.approx(paired.confidence_interval(1 - 0.05 / 4), abs=0.08)


@pytest.mark.long
@pytest.mark.parametrize("suite", ["pets", "angles"])
def test_the_gate_fails_on_a_loss_and_not_on_a_gain(grid, suite):
    assert (f"{suite}@1", "regression", "fog") in objections(grid, "old", "foggy", "--suite", suite)
    assert objections(grid, "foggy", "old", "--suite", suite, code=0) == []


def test_the_margin_is_the_loss_that_is_allowed(grid):
    arguments = "old", "foggy", "--suite", "pets", "--margin"
    assert objections(grid, *arguments, 0.05) == [("pets@1", "regression", "fog")]
    assert objections(grid, *arguments, 0.2, code=0) == []


def test_a_loss_that_may_be_noise_passes_and_says_what_is_not_ruled_out(grid):
    shown = compare(grid, "old", "unlucky", "--suite", "pets", "--fail-on-regression").stdout
    assert "Gate passed" in shown
    assert "cannot rule out a loss of 0.07" in shown


def test_without_a_suite_each_is_compared_and_a_missing_one_fails_the_gate(grid):
    found = document(grid, "old", "unlucky")
    assert [comparison["overall"] is None for comparison in found["comparisons"]] == [True, False]
    assert found["gate"] is None
    assert objections(grid, "old", "unlucky") == [("angles@1", "absent", "candidate")]


def test_another_metric_is_judged_by_its_plain_difference(grid):
    arguments = "old", "unlucky", "--suite", "pets", "--metric", "brier"
    overall = document(grid, *arguments)["comparisons"][0]["overall"]
    assert overall["delta"] == pytest.approx(2 * (0.75**2 - 0.25**2) / 300)
    assert overall["interval"] is None
    assert ("pets@1", "regression", "fog") in objections(grid, *arguments)


def test_the_table_fits_a_terminal_and_labels_stay_text(grid):
    shown = compare(grid, HOSTILE, "foggy").stdout
    assert "[bold]=1+1 <script>\\x1b[31m" in shown
    assert "\x1b" not in shown
    assert max(map(len, shown.splitlines())) <= 100
    fog = next(line.split() for line in shown.splitlines() if line.startswith("fog "))
    assert (fog[:4], fog[-1]) == (["fog", "0.900", "0.700", "-0.200"], "worse")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["old", "fogy"], "Did you mean 'foggy'?"),
        (["old", "foggy", "--suite", "none"], "no suite 'none'"),
        (["old", "foggy", "--margin", "0.1"], "Add --fail-on-regression"),
        (["old", "foggy", "--fail-on-regression", "--margin", "nan"], "0 or more"),
        (["old", "foggy", "--fail-on-regression", "--margin", "-1"], "0 or more"),
    ],
)
def test_bad_input_is_said_in_a_sentence(grid, arguments, message):
    assert message in compare(grid, *arguments, code=2).stderr


@pytest.mark.long
def test_without_draws_the_gate_takes_the_plain_difference(pets):
    run(pets, "resamples=0")
    assert objections(pets, "old", "unlucky", "--margin", 0.01) == [("pets@1", "regression", "fog")]
    assert objections(pets, "old", "unlucky", "--margin", 0.02, code=0) == []
    assert "plain difference" in compare(pets, "old", "unlucky").stdout


@pytest.mark.long
def test_an_unranked_model_never_passes(pets):
    write_table(pets / "pets/broken.parquet", p_cat=np.ones(COUNT), p_dog=np.ones(COUNT))
    run(pets, code=1)
    assert objections(pets, "old", "broken", "--margin", 1) == [("pets@1", "unranked", "candidate")]
    assert "evaluation-failed" in compare(pets, "broken", "old", code=1).stdout


@pytest.mark.long
def test_a_trial_never_passes(pets):
    run(pets, "limit=30")
    assert "trial" in {code for _, code, _ in objections(pets, "old", "unlucky", "--margin", 1)}


@pytest.mark.long
def test_a_replaced_model_is_found_by_its_key(pets):
    run(pets)
    key = document(pets, "old", "foggy")["comparisons"][0]["reference"]["modelKey"]
    write_classifier(pets / "pets/old.parquet", np.zeros(COUNT, bool))
    run(pets)
    assert document(pets, key[:8], "old")["comparisons"][0]["overall"]["delta"] == pytest.approx(
        0.1
    )


@pytest.mark.long
def test_new_weights_do_not_pass_on_the_scores_of_the_old(pets):
    (pets / "guess.py").write_text(
        "class Guess:\n"
        "    def __init__(self, checkpoint, device):\n"
        "        self.cat = float(checkpoint.read_text())\n"
        "    def __call__(self, samples):\n"
        "        return [{'probabilities': [self.cat, 1 - self.cat]} for _ in samples]\n"
    )

    def run_on(suite, **weights):
        for name, cat in weights.items():
            (pets / f"{name}.pt").write_text(str(cat))
        config = {
            "checkpoints": "*.pt",
            "predictor": {"_target_": "guess.Guess"},
            "suites": {suite: {"task": "classification", "ground_truth": "pets.parquet"}},
            "settle_seconds": 0,
        }
        (pets / "grid.yaml").write_text(yaml.safe_dump(config))
        run(pets)

    run_on("first", released=0.6, best=0.7)
    run_on("second", best=0.8)
    refusal = compare(pets, "released", "best", "--fail-on-regression", code=2).stderr
    assert "not the same model on every suite" in refusal
