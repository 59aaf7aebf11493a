"""Each cause is said once, early, and with the path that it concerns."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from predict_support import write_grid
from support import GRIDRANK, gridrank, unavailable
from toy import Toy, until

MANY = {f"m{n:02}": (n % 9, n // 9) for n in range(12)}


@pytest.mark.long
def test_one_cause_is_said_once_with_the_models_that_it_hit(tmp_path):
    toy = Toy(tmp_path, MANY, executor={"retries": 0, "stop_after": 0, "workers": 1})
    toy.configure(suites={"toy": toy.suite, "twin": dict(toy.suite)})
    refusal = "raise __import__('gridrank').InputError(f'{checkpoint}: no key among 3 fits.')"
    model = toy.folder / "toy_model.py"
    model.write_text(
        model.read_text().replace("        gpus, ", f"        {refusal}\n        gpus, ")
    )
    done = toy.run(code=1)
    assert (done.stderr.count("no key"), done.stdout.count("no key")) == (1, 1)
    assert ", ".join(MANY) in done.stdout
    assert "m11 on" in done.stderr or "more" in done.stderr
    assert len(done.stdout.partition("Rank on each")[0].splitlines()) < 20
    assert toy.command("status").stdout.count("no key") == 1


def test_different_causes_stay_apart(toy):
    toy.switch("raise-weak")
    toy.switch("crash-steady")
    said = toy.run("executor.retries=0", code=1).stdout
    assert (said.count("bad weights"), said.count("SIGSEGV")) == (1, 1)


@pytest.fixture
def boxes(tmp_path):
    door = {"id": 1, "image_id": 1, "category_id": 7, "bbox": [4, 4, 2, 2], "area": 4}
    truth = {"images": [{"id": 1}], "categories": [{"id": 7, "name": "d"}], "annotations": [door]}
    (tmp_path / "truth.json").write_text(json.dumps(truth))
    (tmp_path / "found").mkdir()
    suite = {"task": "bbox", "ground_truth": "truth.json", "predictions": "found/*.json"}
    return write_grid(tmp_path, suites={"doors": suite})


def save_results(grid, number, times=1, score="confidence"):
    result = {"image_id": 1, "category_id": 7, "bbox": [4, 4, 2, 2], score: 1 / (number + 1)}
    (grid.parent / f"found/m{number}.json").write_text(json.dumps([result] * times))


@pytest.mark.long
@pytest.mark.parametrize("times", [1, 40_000], ids=["small", "large"])
def test_files_that_all_have_the_wrong_shape_are_refused_when_planning(boxes, times):
    for number in range(6):
        save_results(boxes, number, times)
    for flags in ([], ["--dry-run"]):
        _, line = gridrank("run", boxes, *flags, code=2).stderr.splitlines()  # one is on iscrowd
        assert "m0.json, results[0]" in line
        assert "score" in line
        assert "The same goes for m1, m2, m3, m4, m5." in line
    assert not (boxes.parent / "results").exists()


@pytest.mark.long
def test_one_faulty_file_is_named_by_a_dry_run_and_fails_alone(boxes):
    save_results(boxes, 0, score="score")
    save_results(boxes, 1)
    assert "will fail: m1 on doors" in gridrank("run", boxes, "--dry-run").stderr
    assert "1.000" in gridrank("run", boxes, code=1).stdout


def test_a_condition_that_many_models_lack_is_said_once(boxes):
    truth = json.loads((boxes.parent / "truth.json").read_text())
    truth["images"] = [{"id": 1}, {"id": 2}]
    (boxes.parent / "manifest.csv").write_text("key,weather\n1,day\n2,night\n")
    (boxes.parent / "truth.json").write_text(json.dumps(truth))
    for number in range(4):
        save_results(boxes, number, score="score")
        (boxes.parent / f"found/m{number}.json").rename(boxes.parent / f"found/m{number}-day.json")
    by_condition = "suites.doors.predictions='found/*-{condition}.json'"
    axis = "+suites.doors.manifest=manifest.csv", "+suites.doors.condition_axis=weather"
    said = gridrank("run", boxes, by_condition, *axis, "--dry-run").stderr
    assert said.count("absent, so") == 1
    assert all(f"m{number}-night.json" in said for number in range(4))


SEGMENTER = """\
import time
import numpy as np

class Segmenter:
    def __init__(self, checkpoint, device):
        self.checkpoint = checkpoint

    def __call__(self, samples):
        self.checkpoint.with_suffix(".began").touch()
        while self.checkpoint.with_suffix(".hold").exists():
            time.sleep(0.05)
        return [{"labels": np.ones((4, 4), int)} for _ in samples]
"""


@pytest.fixture
def maps(tmp_path):
    """Two segmenters that are both right about every pixel."""
    (tmp_path / "labels").mkdir()
    Image.fromarray(np.ones((4, 4), np.uint8)).save(tmp_path / "labels/0.png")
    (tmp_path / "net.py").write_text(SEGMENTER)
    for name in "ab":
        (tmp_path / f"{name}.pt").write_text(name)
    suite = {"task": "semantic", "ground_truth": "labels", "options": {"classes": 2}}
    predictor = {"_target_": "net.Segmenter"}
    return write_grid(tmp_path, checkpoints="*.pt", predictor=predictor, suites={"maps": suite})


def test_label_maps_of_the_wrong_kind_are_refused_before_any_prediction(maps):
    Image.new("RGB", (4, 4), "red").save(maps.parent / "labels/0.png")
    assert "0.png is a colour image" in gridrank("run", maps, code=2).stderr
    assert not list(maps.parent.glob("*.began"))


@pytest.mark.long
def test_label_maps_that_are_edited_during_a_run_give_no_score(maps):
    folder, label = maps.parent, maps.parent / "labels/0.png"
    original = label.read_bytes()
    (folder / "b.hold").touch()
    with subprocess.Popen([*GRIDRANK, "run", maps], stderr=subprocess.PIPE, text=True) as driver:
        try:
            until((folder / "b.began").exists)
            Image.fromarray(np.eye(4, dtype=np.uint8)).save(label)
        finally:
            (folder / "b.hold").unlink()
        assert "labels has changed since the run was planned" in driver.communicate(timeout=120)[1]
    label.write_bytes(original)
    gridrank("run", maps)
    entries = json.loads((folder / "results/leaderboards/maps@1.json").read_text())["entries"]
    assert [entry["summary"]["headline"]["value"] for entry in entries] == [1, 1]


@pytest.mark.long
def test_withdraw_takes_globs_and_failures(tmp_path):
    toy = Toy(tmp_path, dict.fromkeys(["a1", "a2", "b1", "b2", "b[1]", "c"], (4, 4)))
    for name in ("b2", "c"):
        toy.switch(f"raise-{name}")
    toy.run("executor.retries=0", code=1)
    assert toy.command("withdraw", "a*").stdout == "Withdrew a1, a2 from toy@1.\n"
    assert toy.command("withdraw", "b[1]").stdout == "Withdrew b[1] from toy@1.\n"
    assert toy.command("withdraw", "b*", "toy", "--failed").stdout == "Withdrew b2 from toy@1.\n"
    assert toy.command("withdraw", "--failed").stdout == "Withdrew c from toy@1.\n"
    assert "none was withdrawn" in toy.command("withdraw", "--failed").stdout
    assert (list(toy.scores()), toy.board()["unranked"]) == (["b1"], [])
    assert "no model 'z*'" in toy.command("withdraw", "z*", code=2).stderr
    assert "--failed" in toy.command("withdraw", code=2).stderr


ODD = os.fsdecode(b"caf\xe9")


@pytest.mark.long
@pytest.mark.parametrize("what", ["checkpoint", "sample", "class", "label map", "project"])
def test_a_name_that_is_not_utf8_is_named(maps, what):
    folder, overrides = maps.parent, []
    if what == "checkpoint":
        (folder / f"{ODD}.pt").write_text("c")
    elif what == "label map":
        (folder / f"labels/{ODD}.png").write_bytes((folder / "labels/0.png").read_bytes())
    elif what == "project":
        (folder / ODD).mkdir()
        maps = maps.rename(folder / ODD / "grid.yaml")
    else:
        for name in ("cat/1.png", f"dog/{ODD}.png" if what == "sample" else f"{ODD}/1.png"):
            (folder / "pets" / name).parent.mkdir(parents=True)
            (folder / "pets" / name).touch()
        overrides = ["suites.maps.task=classification", "suites.maps.ground_truth=pets"]
    *_, line = gridrank("run", maps, *overrides, code=2).stderr.splitlines()
    assert f"{folder}/" in line
    assert "caf\\xe9" in line
    assert "not UTF-8. Rename it." in line


def in_a_mount_namespace(toy, script):
    private = ["unshare", "--mount", *["--map-root-user"] * (os.geteuid() != 0)]
    if sys.platform != "linux" or subprocess.run([*private, "true"]).returncode:
        unavailable("needs a mount namespace")
    command = [*private, "sh", "-c", script, "sh", *GRIDRANK]
    return subprocess.run(command, cwd=toy.folder, capture_output=True, text=True, timeout=300)


@pytest.mark.long
@pytest.mark.parametrize("arguments", ["run grid.yaml", "withdraw weak"])
def test_a_read_only_store_is_named_and_can_still_be_read(toy, arguments):
    toy.run()
    mount = "mount --bind results results && mount -o remount,ro,bind results"
    done = in_a_mount_namespace(
        toy, f'{mount} && "$@" leaderboard && "$@" status && "$@" {arguments}'
    )
    assert "3 cells: 3 done" in done.stdout
    last = done.stderr.splitlines()[-1]
    assert last.startswith(f"error: {toy.store}")
    assert ": Read-only file system. If it is in the store, work on a copy" in last
    assert ".tmp." not in last


def test_a_full_disk_is_named(toy):
    toy.store.mkdir()
    fill = "mount -t tmpfs -o size=64k tmpfs results && cat /dev/zero >results/filler 2>/dev/null"
    (line,) = in_a_mount_namespace(toy, f'{fill}; "$@" run grid.yaml').stderr.splitlines()[-1:]
    assert line.startswith(f"error: {toy.store}")
    assert ": No space left on device. Free some space" in line
