"""No sample is predicted twice, and a bundle with borrowed rows is the one a fresh run makes."""

import json
import shutil
import sys

import numpy as np
import pytest
from PIL import Image

import gridrank
from gridrank.store.folder import Store
from predict_support import SUITE, board, bundles, seen, spy_grid, take_calls, write_grid
from tile_support import take_transformed, tiled_grid


def predicted(folder):
    return [name for name, _ in seen(take_calls(folder))]


def add_image(path, level):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.full((36, 40, 3), level, np.uint8)).save(path)


def assert_as_fresh(grid, *overrides):
    gridrank.run(grid, ["store=fresh", *overrides])
    take_calls(grid.parent)
    fresh = {path.name for path in bundles(grid.parent / "fresh")}
    assert fresh
    assert fresh <= {path.name for path in bundles(grid.parent / "results")}
    shutil.rmtree(grid.parent / "fresh")


def accuracy(folder, suite=None):
    return board(folder / "results", suite)["entries"][0]["metrics"]["overall"]["accuracy"]


@pytest.mark.long
def test_a_trial_and_a_grown_suite_predict_only_what_is_new(tmp_path):
    grid = tiled_grid(tmp_path, each=5)
    gridrank.run(grid, ["limit=3"])
    assert len(predicted(tmp_path)) == 4 * 3 * 3
    gridrank.run(grid)
    assert len(predicted(tmp_path)) == 4 * 3 * 7
    take_transformed(tmp_path)
    new = ["dark/00.png", "dark/21.png", "light/9.png"]  # before, among and after the others
    for level, name in enumerate(new):
        add_image(tmp_path / "images" / name, 100 + level)
    gridrank.run(grid)
    assert predicted(tmp_path) == sorted(new * 4 * 3)
    assert sum(take_transformed(tmp_path).values()) == 2 * 3
    assert_as_fresh(grid)


def test_a_shrunk_suite_predicts_nothing_and_a_replaced_image_only_itself(tmp_path):
    grid = spy_grid(tmp_path)
    gridrank.run(grid)
    take_calls(tmp_path)
    (tmp_path / "images/dark/1.png").unlink()
    gridrank.run(grid)
    assert predicted(tmp_path) == []
    store = Store(tmp_path / "results")
    pointers = [store.pointer(path.stem) for path in store.layout.pointers.glob("*/*.json")]
    assert sorted(pointer.borrowed_rows for pointer in pointers) == [0, 5]
    assert all(pointer.provenance["device"] == "cpu" for pointer in pointers)

    add_image(tmp_path / "images/dark/2.png", 200)
    gridrank.run(grid)
    assert predicted(tmp_path) == ["dark/2.png"]
    assert accuracy(tmp_path) == 4 / 5


def overlapping(folder, **lists):
    """A grid with a suite for each list of the spy's images."""
    spy_grid(folder)
    suites = {}
    for name, ids in lists.items():
        rows = "".join(f"{sample},{sample.partition('/')[0]}\n" for sample in ids)
        (folder / f"{name}.csv").write_text(f"scene_id,label\n{rows}")
        suites[name] = SUITE | {"ground_truth": f"{name}.csv", "images": "images"}
    predictor = {"_target_": "spy.Spy"}
    return write_grid(folder, checkpoints="middle.txt", predictor=predictor, suites=suites)


FIRST = ["dark/0.png", "dark/1.png", "light/0.png", "light/1.png"]
SECOND = ["dark/1.png", "dark/2.png", "light/1.png"]


def test_suites_of_one_run_predict_a_shared_sample_once(tmp_path):
    grid = overlapping(tmp_path, first=FIRST, second=SECOND)
    gridrank.run(grid, ["executor.workers=2"])
    assert predicted(tmp_path) == sorted({*FIRST, *SECOND})
    assert_as_fresh(grid, "~suites.first")


def test_a_bad_sample_fails_only_the_suites_that_have_it(tmp_path):
    grid = overlapping(tmp_path, first=FIRST, second=SECOND)
    (tmp_path / "images/dark/0.png").write_text("no image")
    with pytest.raises(gridrank.CellsFailedError, match="1 cell of 2"):
        gridrank.run(grid)
    assert accuracy(tmp_path, "second") == 1


READING = """

class Reading(Spy):
    def __call__(self, samples):
        self.level = float(CALLS.with_name("level.txt").read_text())
        return super().__call__(samples)


class Beside(Spy):
    def __call__(self, samples):
        super().__call__(samples)
        said = [self.beside(sample.path).read_text() for sample in samples]
        return [{"probabilities": {"dark": s == "dark", "light": s == "light"}} for s in said]

    def beside(self, path):
        return path.with_suffix(".says")


class InItsFolder(Beside):
    def beside(self, path):
        return path.with_name("folder.says")


def level_of_reference():
    from PIL import Image

    with Image.open(CALLS.with_name("images") / "dark/0.png") as reference:
        return reference.getpixel((0, 0))[0] + 60


class Referring(Spy):
    def __call__(self, samples):
        self.level = level_of_reference()
        return super().__call__(samples)


class Remembering(Spy):
    def __call__(self, samples):
        self.level = self.kept = getattr(self, "kept", None) or level_of_reference()
        return super().__call__(samples)


class ReferringOnce(Spy):
    def __init__(self, checkpoint, device):
        super().__init__(checkpoint, device)
        self.level = level_of_reference()
"""


@pytest.mark.long
def test_borrowed_rows_go_stale_with_a_file_that_their_lender_read(tmp_path):
    grid = spy_grid(tmp_path, predictor={"_target_": "spy.Reading"})
    (tmp_path / "spy.py").write_text((tmp_path / "spy.py").read_text() + READING)
    (tmp_path / "level.txt").write_text("120")
    gridrank.run(grid)
    (tmp_path / "images/dark/1.png").unlink()
    gridrank.run(grid)  # every row is borrowed, so this run never opens the file
    take_calls(tmp_path)
    (tmp_path / "level.txt").write_text("10")
    gridrank.run(grid)
    assert (len(predicted(tmp_path)), accuracy(tmp_path)) == (5, 3 / 5)
    add_image(tmp_path / "images/dark/7.png", 60)
    gridrank.run(grid)
    assert (predicted(tmp_path), accuracy(tmp_path)) == (["dark/7.png"], 3 / 6)


def with_copies(folder, predictor):
    """The images are dark by the files beside them, and their copies are light."""
    grid = overlapping(folder, first=FIRST, second=SECOND)
    (folder / "spy.py").write_text((folder / "spy.py").read_text() + READING)
    shutil.copytree(folder / "images", folder / "copy")
    for name, said in (("images", "dark"), ("copy", "light")):
        for path in (folder / name).glob("*/*.png"):
            path.with_suffix(".says").write_text(said)
            path.with_name("folder.says").write_text(said)
    return lambda *overrides: gridrank.run(grid, [f"predictor._target_={predictor}", *overrides])


@pytest.mark.long
@pytest.mark.parametrize("predictor", ["spy.Beside", "spy.InItsFolder"])
def test_the_same_image_elsewhere_may_have_another_file_beside_it(tmp_path, predictor):
    run = with_copies(tmp_path, predictor)
    run("~suites.second")
    run("suites.second.images=copy")
    assert accuracy(tmp_path, "second") == 1 / 3


def test_a_whole_copy_of_a_suite_gets_a_warning_whose_advice_works(tmp_path, caplog):
    run = with_copies(tmp_path, "spy.Beside")
    shutil.copy(tmp_path / "second.csv", tmp_path / "first.csv")
    run()
    assert "are copies" not in caplog.text
    run("suites.second.images=copy")
    assert "The files of second are copies of those of first" in caplog.text
    caplog.clear()
    for suite, folder in (("first", "images"), ("second", "copy")):
        rows = [f"{i},{i.partition('/')[0]},{folder}/{i[:-3]}says" for i in SECOND]
        (tmp_path / f"{suite}.csv").write_text("\n".join(["scene_id,label,beside", *rows]))
    run("suites.second.images=copy")
    assert "are copies" not in caplog.text
    assert (accuracy(tmp_path, "first"), accuracy(tmp_path, "second")) == (2 / 3, 1 / 3)


@pytest.mark.long
def test_a_suite_that_has_run_from_two_folders_lends_to_neither(tmp_path):
    run = with_copies(tmp_path, "spy.Beside")
    (tmp_path / "other.txt").write_text("1")
    run("~suites.second", "checkpoints=other.txt")
    run("~suites.second", "suites.first.images=copy")
    run("~suites.first")
    assert accuracy(tmp_path, "second") == 2 / 3


@pytest.mark.long
@pytest.mark.parametrize("predictor", ["spy.Referring", "spy.ReferringOnce"])
def test_a_sample_that_serves_the_others_is_followed_after_it_has_left(tmp_path, predictor):
    run = with_copies(tmp_path, predictor)
    add_image(tmp_path / "images/dark/0.png", 60)
    run("~suites.second")
    take_calls(tmp_path)
    run()
    assert (predicted(tmp_path), accuracy(tmp_path, "second")) == (["dark/2.png"], 1)
    add_image(tmp_path / "images/dark/0.png", 190)  # now nothing is light
    run()
    assert (accuracy(tmp_path, "first"), accuracy(tmp_path, "second")) == (2 / 4, 2 / 3)


def test_a_row_that_a_replaced_sample_has_served_is_outdated(tmp_path):
    run = with_copies(tmp_path, "spy.Referring")
    run()
    add_image(tmp_path / "images/dark/0.png", 190)
    (tmp_path / "other.txt").write_text("1")
    run("checkpoints=other.txt")
    entries = board(tmp_path / "results", "second")["entries"]
    marks = {entry["label"]: entry.get("outdatedBecause") for entry in entries}
    assert marks == {"middle": "images/dark/0.png has changed", "other": None}


def test_a_sample_that_a_worker_keeps_counts_for_its_next_suite(tmp_path):
    run = with_copies(tmp_path, "spy.Remembering")
    (tmp_path / "second.csv").write_text("scene_id,label\ndark/2.png,dark\nlight/2.png,light\n")
    for level, wanted in ((60, 1), (190, 1 / 2)):
        add_image(tmp_path / "images/dark/0.png", level)
        run("executor.workers=1", "executor.block_memory=0")
        assert accuracy(tmp_path, "second") == wanted


BY_CONDITION = """\
import json, sys

import pyarrow as pa, pyarrow.parquet as pq

samples = [json.loads(line) for line in open(sys.argv[1])]
dark = [float("night" in sample["conditions"]) for sample in samples]
columns = {"p_dark": dark, "p_light": [1 - p for p in dark]}
pq.write_table(pa.table({"scene_id": [sample["id"] for sample in samples]} | columns), sys.argv[2])
"""


def test_a_command_reuses_rows_only_in_the_same_conditions(tmp_path):
    overlapping(tmp_path, first=FIRST, second=SECOND)
    (tmp_path / "command.py").write_text(BY_CONDITION)
    suites = {}
    for name, ids, at_night in (("first", FIRST, "dark"), ("second", SECOND, "light")):
        rows = [f"{i},{'night' if i.startswith(at_night) else 'day'}" for i in ids]
        (tmp_path / f"{name}_times.csv").write_text("\n".join(["key,time", *rows]))
        suites[name] = SUITE | {"ground_truth": f"{name}.csv", "images": "images"}
        suites[name] |= {"manifest": f"{name}_times.csv", "condition_axis": "time"}
    command = [sys.executable, "command.py", "{samples}", "{output}"]
    predictor = {"_target_": "gridrank.predictors.Command", "command": command}
    keys = {"predictor": predictor | {"output": "out.parquet"}, "suites": suites, "shard_size": 8}
    gridrank.run(write_grid(tmp_path, checkpoints="middle.txt", **keys))
    assert (accuracy(tmp_path, "first"), accuracy(tmp_path, "second")) == (1, 0)


OPENING = """

class Opening(Spy):
    def __call__(self, samples):
        assert all(sample.path.read_bytes() for sample in samples)
        return super().__call__(samples)
"""


@pytest.mark.long
@pytest.mark.parametrize(("depends", "again"), [([], 6), (["!images/*.png"], 1)])
def test_samples_that_the_predictor_opens_may_move_but_not_change(tmp_path, depends, again):
    grid = spy_grid(tmp_path, predictor={"_target_": "spy.Opening", "depends": depends})
    (tmp_path / "spy.py").write_text((tmp_path / "spy.py").read_text() + OPENING)
    gridrank.run(grid)
    take_calls(tmp_path)
    add_image(tmp_path / "images/dark/0.png", 61)
    gridrank.run(grid)
    assert len(predicted(tmp_path)) == again
    (tmp_path / "images").rename(tmp_path / "moved")
    grid.write_text(grid.read_text().replace("ground_truth: images", "ground_truth: moved"))
    gridrank.run(grid)
    assert predicted(tmp_path) == []


def test_borrowed_rows_outlive_a_move_of_the_samples_that_were_opened(tmp_path):
    grid = overlapping(tmp_path, first=FIRST, second=FIRST[1:])
    (tmp_path / "spy.py").write_text((tmp_path / "spy.py").read_text() + OPENING)
    gridrank.run(grid, ["predictor._target_=spy.Opening"])
    assert predicted(tmp_path) == FIRST
    (tmp_path / "images").rename(tmp_path / "moved")
    moved = [f"suites.{name}.images=moved" for name in ("first", "second")]
    gridrank.run(grid, ["predictor._target_=spy.Opening", *moved])
    assert predicted(tmp_path) == []


def test_a_damaged_lender_gives_no_rows(tmp_path):
    grid = spy_grid(tmp_path)
    gridrank.run(grid)
    (lender,) = bundles(tmp_path / "results")
    lender.write_bytes(lender.read_bytes()[::-1])
    (tmp_path / "images/dark/1.png").unlink()
    take_calls(tmp_path)
    with pytest.raises(gridrank.CellsFailedError, match="running the grid again"):
        gridrank.run(grid)
    gridrank.run(grid)
    assert (len(predicted(tmp_path)), accuracy(tmp_path)) == (5, 1)


BOXES = """\
from pathlib import Path


def Boxes(checkpoint, device):
    def predict(samples):
        with Path(__file__).with_name("ids.txt").open("a") as file:
            print(*(sample.id for sample in samples), file=file)
        return [{"boxes": [[0, 0, 0.5, 0.5]], "scores": [1.0], "labels": [1]} for _ in samples]

    return predict
"""


def test_a_row_that_takes_its_size_from_the_labels_is_reused_only_at_that_size(tmp_path):
    (tmp_path / "boxes.py").write_text(BOXES)
    (tmp_path / "weights.txt").touch()
    suite = {"task": "bbox", "ground_truth": "truth.json", "images": "images"}
    suites = {"boxes": suite | {"options": {"box_units": "normalized"}}}
    predictor = {"_target_": "boxes.Boxes"}
    grid = write_grid(tmp_path, checkpoints="weights.txt", predictor=predictor, suites=suites)
    for widths, wanted in (([40, 40], ["1", "2"]), ([40, 400, 40], ["2", "3"])):
        truth = {"images": [], "annotations": [], "categories": [{"id": 1, "name": "thing"}]}
        for n, width in enumerate(widths, 1):
            add_image(tmp_path / f"images/{n}.png", n)
            truth["images"].append({"id": n, "file_name": f"{n}.png", "width": width, "height": 36})
            box = {"bbox": [0, 0, width / 2, 18], "area": width * 9}
            truth["annotations"].append({"id": n, "image_id": n, "category_id": 1} | box)
        (tmp_path / "truth.json").write_text(json.dumps(truth))
        assert gridrank.run(grid) == pytest.approx(1)
        assert (tmp_path / "ids.txt").read_text().split() == wanted
        (tmp_path / "ids.txt").unlink()
