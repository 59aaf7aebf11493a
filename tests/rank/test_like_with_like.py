"""Rows that should rank together do, and those that should not are marked."""

import csv
import importlib.util
import json
import shutil
import threading
from pathlib import Path

import pytest
import yaml

import gridrank
from predict_support import board, spy_grid, take_calls
from support import gridrank as command
from support import need
from toy import OVERALL, Toy, until

pytestmark = pytest.mark.long

WEAK = "checkpoints=checkpoints/weak.json"


def outdated(document):
    return {entry["label"] for entry in document["entries"] if entry["outdated"]}


def test_a_row_of_old_code_is_marked_everywhere_and_fails_the_gate(tmp_path):
    toy = Toy(tmp_path, {"old": (2, 2)})
    toy.configure(suites={"toy": toy.suite, "twin": dict(toy.suite)})
    toy.run()
    toy.checkpoint("new", 8, 8)
    (toy.folder / "toy_helper.py").write_text("CERTAINTY = 0.9\n")
    toy.run("checkpoints=checkpoints/new.json", "~suites.twin")

    assert outdated(toy.board("toy")) == outdated(toy.board("twin")) == {"old"}
    assert "toy_helper.py" in toy.board("toy")["entries"][1]["outdatedBecause"]
    assert [row.get("outdatedOn") for row in toy.board()["overview"]] == [["toy@1", "twin@1"], None]
    boards = gridrank.leaderboard(toy.store, "toy")
    for kind in ("text", "md", "latex"):
        assert "old (outdated)" in boards.render(kind).decode()
    rows = csv.DictReader(boards.render("csv").decode().splitlines())
    assert [row["outdated"] for row in rows] == ["False", "True"]
    assert '"outdated":true' in (toy.store / "leaderboards/report.html").read_text()
    assert "outdated: old on toy@1" in toy.command("status").stdout
    gate = "compare", "old", "new", "--fail-on-regression", "--suite", "toy"
    assert "the reference is outdated" in toy.command(*gate, code=1).stdout

    toy.run()
    assert not outdated(toy.board("toy")) | outdated(toy.board("twin"))
    toy.command(*gate)


def test_the_mark_goes_when_the_code_comes_back_and_outlasts_a_rescoring(toy):
    helper, truth = toy.folder / "toy_helper.py", toy.folder / "truth.csv"
    gridrank.run(toy.grid)
    helper.write_text("CERTAINTY = 0.9\n")
    gridrank.run(toy.grid, [WEAK])
    truth.write_text(truth.read_text().replace("day_0,a", "day_0,b"))
    gridrank.run(toy.grid, [WEAK])
    assert outdated(toy.board()) == {"steady", "diurnal"}
    helper.write_text("CERTAINTY = 0.75\n")
    gridrank.run(toy.grid, [WEAK])
    assert not outdated(toy.board())
    assert toy.scores() == {name: value - 1 / 16 for name, value in OVERALL.items()}


def test_other_settings_and_other_predictors_are_not_outdated(toy):
    gridrank.run(toy.grid)
    (toy.folder / "other.py").write_text("from toy_model import Model\n")
    gridrank.run(toy.grid, [WEAK, "predictor.handicap=1"])
    gridrank.run(toy.grid, [WEAK, "predictor._target_=other.Model"])
    assert len(toy.scores()) == 5
    assert not outdated(toy.board())
    gridrank.run(toy.grid, [WEAK, "+predictor.revision=2"])
    assert len(outdated(toy.board())) == 3  # all but the row just run, and the other predictor's


def test_the_written_boards_show_what_a_running_plan_knows(toy):
    toy.run()
    (toy.folder / "toy_helper.py").write_text("CERTAINTY = 0.9\n")
    toy.switch("hold-weak-day_0")
    with toy.started(WEAK):
        toy.held()
        written = json.loads((toy.store / "leaderboards/toy@1.json").read_text())
    assert outdated(written) == set(OVERALL)


def test_rows_of_another_version_of_the_corruption_library(tmp_path):
    need("imagecorruptions")
    grid = spy_grid(tmp_path, 1, suite={"corruptions": ["contrast"], "severities": [1]})
    (tmp_path / "low.txt").write_text("10")
    command("run", grid)
    installed = Path(importlib.util.find_spec("imagecorruptions").origin).parent
    newer = shutil.copytree(installed, tmp_path / "site-packages/imagecorruptions")
    with (newer / "__init__.py").open("a") as file:
        file.write("\ndef corrupt(image, **_):\n    return image * 0\n")
    upgraded = {"PYTHONPATH": str(newer.parent)}

    command("run", grid, "checkpoints=low.txt", env=upgraded)
    assert outdated(board(tmp_path / "results")) == {"middle"}
    gate = "compare", "middle", "low", "--fail-on-regression", "--margin", "1", "--store", grid
    assert "the library imagecorruptions has changed" in command(*gate, code=1).stdout

    take_calls(tmp_path)
    command("run", grid, env=upgraded)
    assert len(take_calls(tmp_path)) == 1  # not the clean pass
    assert [e["summary"]["mPC"] for e in board(tmp_path / "results")["entries"]] == [0.5, 0.5]
    command(*gate)


def detection_grids(folder):
    """One object, and a model that finds it in each way of writing a box."""
    image = {"id": 1, "file_name": "1.png", "width": 100, "height": 100}
    door = {"id": 1, "image_id": 1, "category_id": 7, "bbox": [40, 40, 20, 20], "area": 400}
    truth = {"images": [image], "categories": [{"id": 7, "name": "door"}], "annotations": [door]}
    (folder / "truth.json").write_text(json.dumps(truth))
    models = {
        "plain": ([40, 40, 20, 20], 7, {}),
        "corners": ([40, 40, 60, 60], 7, {"box_format": "xyxy"}),
        "fractions": ([0.4, 0.4, 0.2, 0.2], 7, {"box_units": "normalized"}),
        "numbered": ([40, 40, 20, 20], 0, {"category_map": "zero-based"}),
        "spelt": ([40, 40, 20, 20], 7, {"box_format": "xywh", "max_dets": [1, 10, 100]}),
    }
    for number, (name, (box, category, options)) in enumerate(models.items(), 1):
        found = {"image_id": 1, "category_id": category, "bbox": box, "score": 1 / number}
        (folder / f"{name}.json").write_text(json.dumps([found]))
        suite = {"task": "bbox", "ground_truth": "truth.json", "predictions": f"{name}.json"}
        grid = {"resamples": 0, "suites": {"doors": suite | {"options": options}}}
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(grid))
    return list(models), truth


def test_how_outputs_are_read_does_not_part_models(tmp_path):
    def scores():
        entries = board(tmp_path / "results")["entries"]
        return {entry["label"]: entry["summary"]["headline"]["value"] for entry in entries}

    names, truth = detection_grids(tmp_path)
    for name in names:
        gridrank.run(tmp_path / f"{name}.yaml")
    assert scores() == dict.fromkeys(names, pytest.approx(1))

    # IoU 400 / 640 passes 3 of the 10 thresholds.
    truth["annotations"][0]["bbox"] = [40, 40, 20, 32]
    (tmp_path / "truth.json").write_text(json.dumps(truth))
    gridrank.run(tmp_path / "corners.yaml")
    assert scores() == dict.fromkeys(names, pytest.approx(0.3))
    assert " 0 to run" in command("run", tmp_path / "corners.yaml").stderr
    command("verify", "--store", tmp_path / "results")


@pytest.fixture
def pruned(toy):
    """Two of three checkpoints are deleted, and one label is then changed."""
    gridrank.run(toy.grid)
    for name in ("steady", "diurnal"):
        (toy.folder / f"checkpoints/{name}.json").unlink()
    truth = toy.folder / "truth.csv"
    truth.write_text(truth.read_text().replace("day_0,a", "day_0,b"))
    return toy


RESCORED = {name: value - 1 / 16 for name, value in OVERALL.items()}


@pytest.mark.parametrize("edited_again", [False, True])
def test_an_interrupted_rescoring_goes_on(pruned, edited_again):
    pruned.run("--fan-in", code=1)  # lists the cells and scores none, as a run that is killed does
    if edited_again:
        pruned.configure(resamples=30)
    pruned.run()
    assert pruned.scores() == RESCORED
    assert not outdated(pruned.board())


def test_a_rescoring_that_is_split_into_shares(pruned):
    for share in ("1/3", "0/3", "2/3"):
        pruned.run("--share", share)
    pruned.run("--fan-in")
    assert pruned.scores() == RESCORED


def test_a_pruned_row_whose_last_attempt_was_killed_is_rescored_and_marked(toy):
    gridrank.run(toy.grid)
    truth = toy.folder / "truth.csv"
    truth.write_text(truth.read_text().replace("day_0,a", "day_0,b"))
    (toy.folder / "toy_helper.py").write_text("CERTAINTY = 0.9\n")
    toy.run("--fan-in", code=1)
    (toy.folder / "checkpoints/steady.json").unlink()
    for _ in range(2):
        toy.run()
        assert (toy.scores(), outdated(toy.board())) == (RESCORED, {"steady"})


def test_shares_stay_right_when_checkpoints_come_and_go(tmp_path):
    toy = Toy(tmp_path, {f"m{n}": (n, n) for n in range(1, 7)})
    toy.run("--share", "0/3")
    toy.checkpoint("m0", 0, 0)
    toy.run("--share", "1/3")
    (toy.folder / "checkpoints/m1.json").unlink()
    toy.run("--share", "2/3")
    assert toy.scores().items() >= {f"m{n}": n / 8 for n in range(1, 7)}.items()
    assert set(toy.predicted().values()) == {1}


def test_a_replaced_or_withdrawn_row_stays_away_when_old_labels_come_back(toy):
    truth = toy.folder / "truth.csv"
    original = truth.read_text()
    gridrank.run(toy.grid)
    truth.write_text(original.replace("day_0,a", "day_0,b"))
    gridrank.run(toy.grid)
    toy.command("withdraw", "steady")
    truth.write_text(original)
    gridrank.run(toy.grid, [WEAK])
    assert list(toy.scores()) == ["diurnal", "weak"]


def test_a_slow_fan_in_does_not_leave_the_older_board(toy, monkeypatch):
    render, ranked, go_on = gridrank.Leaderboard.render, threading.Event(), threading.Event()

    def slow_render(*arguments):
        ranked.set()
        go_on.wait(120)
        return render(*arguments)

    monkeypatch.setattr(gridrank.Leaderboard, "render", slow_render)
    slow = threading.Thread(target=gridrank.run, args=(toy.grid, [WEAK]))
    slow.start()
    until(ranked.is_set)
    toy.run()
    go_on.set()
    slow.join()
    assert json.loads((toy.store / "leaderboards/toy@1.json").read_text()) == toy.board()
    assert toy.scores() == OVERALL


def test_two_projects_with_one_store_and_one_target_outdate_only_their_own_rows(tmp_path):
    one, other = (Toy(tmp_path / name, {name: (6, 6)}, store="../store") for name in "ab")
    (other.folder / "toy_helper.py").write_text("CERTAINTY = 0.9\n")
    for toy in (one, other):
        gridrank.run(toy.grid)
    assert not outdated(board(tmp_path / "store"))
    (one.folder / "toy_helper.py").write_text("CERTAINTY = 0.8\n")
    gridrank.run(other.grid)
    assert outdated(board(tmp_path / "store")) == {"a"}
