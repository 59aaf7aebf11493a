"""The guide to choosing a checkpoint runs as it is printed."""

import csv
import json
import shlex
import signal
import subprocess

import pytest
from PIL import Image

from manual_support import blocks, page, shell
from support import GRIDRANK, gridrank
from toy import until

pytestmark = pytest.mark.long

GUIDE = "guides/choose-a-checkpoint"
RUN, PATHS, RACE, WATCH = blocks(GUIDE, "sh")
DETECTOR = """
import json, random

class Detector:
    def __init__(self, checkpoint, device):
        self.weights = json.loads(checkpoint.read_text())

    def __call__(self, samples):
        return [self.detect(random.Random(f"{s.id} {self.weights}")) for s in samples]

    def detect(self, luck):
        box = [edge + luck.uniform(-1, 1) * self.weights["error"] for edge in (12, 12, 52, 52)]
        return {"boxes": [box], "scores": [luck.random()], "labels": [1]}
"""
# How many pixels each epoch's boxes are off. The baseline overfits after its second epoch.
ERRORS = {"baseline": [10, 5, 7], "augmented": [10, 6, 3.5]}
BEST = {
    f"runs/{recipe}/seed_{seed}/epoch_{step}.pt"
    for recipe, step in (("baseline", 2), ("augmented", 3))
    for seed in range(3)
}


def write_suite(folder, name, ids):
    (folder / name).mkdir()
    for n in ids:
        Image.new("RGB", (64, 64), (*divmod(n, 256), 0)).save(folder / name / f"{n}.png")
    box = {"category_id": 1, "bbox": [12, 12, 40, 40], "area": 1600}
    truth = {
        "images": [{"id": n, "file_name": f"{n}.png", "width": 64, "height": 64} for n in ids],
        "annotations": [{"id": n, "image_id": n, **box} for n in ids],
        "categories": [{"id": 1, "name": "car"}],
    }
    (folder / f"{name}.json").write_text(json.dumps(truth))


def save(folder, recipe, seed, step, error):
    path = folder / f"runs/{recipe}/seed_{seed}/epoch_{step}.pt"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"error": error, "run": f"{recipe} {seed}"}))


def validation_rows(folder):
    shell(PATHS, folder)
    return list(csv.DictReader((folder / "val.csv").read_text().splitlines()))


def chosen(rows):
    return {row["path"] for row in rows if row["chosen"] == "True"}


def on_test(folder):
    board = json.loads((folder / "results/leaderboards/test@1.json").read_text())
    return {f"runs/{entry['label']}.pt" for entry in board["entries"]}


@pytest.fixture
def project(tmp_path):
    write_suite(tmp_path, "val", range(1, 201))
    write_suite(tmp_path, "test", range(201, 301))
    for recipe, errors in ERRORS.items():
        for seed in range(3):
            for step, error in enumerate(errors, 1):
                save(tmp_path, recipe, seed, step, error)
    (tmp_path / "my_project.py").write_text(DETECTOR)
    (tmp_path / "grid.yaml").write_text(blocks(GUIDE, "yaml")[0])
    return tmp_path


def test_the_best_step_of_each_run_is_tested_and_its_file_is_named(project):
    assert blocks(GUIDE, "text")[1] in shell(RUN, project).stdout
    rows = validation_rows(project)
    assert len(rows) == 18
    assert chosen(rows) == on_test(project) == BEST
    quoted = list(csv.DictReader(blocks(GUIDE, "csv")[0].splitlines()))
    assert [{name: row[name] for name in quoted[0]} for row in rows[: len(quoted)]] == quoted


def test_a_race_chooses_the_same_and_a_watch_tests_a_new_best(project):
    shell(RACE, project)
    rows = validation_rows(project)
    assert chosen(rows) == BEST
    assert {row["state"] for row in rows if row["tag:step"] == "1"} == {"stopped"}

    with subprocess.Popen(
        [*GRIDRANK, *shlex.split(WATCH)[1:], "race.keep=1", "settle_seconds=0.2"],
        cwd=project,
        # A shell's background job, as these tests may be, inherits a deafness to Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as driver:
        try:
            save(project, "baseline", 0, 4, 2)
            until(lambda: "runs/baseline/seed_0/epoch_4.pt" in on_test(project))
            driver.send_signal(signal.SIGINT)
            assert driver.wait(30) == 130
        finally:
            driver.kill()


def test_a_star_in_place_of_the_recipe_is_refused_in_the_quoted_words(project):
    grid = project / "grid.yaml"
    grid.write_text(grid.read_text().replace("{recipe}", "*"))
    said = "two models with the same tags"
    assert said in page(GUIDE)
    assert said in gridrank("run", grid, code=2).stderr
