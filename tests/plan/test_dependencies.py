"""Predictions hold only while the files that they were made from stay as they are."""

import os
import shutil

import pytest
from PIL import Image

import gridrank
from dependency_support import PAIR, handicapped, predicted_by_a_run, project, write

pytestmark = pytest.mark.long

READERS = {
    "setting": ("open(config).read()", "model.cfg", "{}"),
    "setting, by another process": ("subprocess.getoutput('cat <' + config)", "model.cfg", "{}"),
    "not named anywhere": ("(HERE / 'deep/table.txt').read_text()", "deep/table.txt", "{}"),
    "outside the grid's folder": ("(HERE / '../far.txt').read_text()", "../far.txt", "{}"),
    "importlib": ("importlib.import_module('dyn').K", "dyn.py", "K = {}"),
    "sys.path": (
        "sys.path.insert(0, str(HERE / 'src')) or __import__('hidden').K",
        "src/hidden.py",
        "K = {}",
    ),
    "a script that it starts": (
        "subprocess.check_output([sys.executable, str(HERE / 'tool.py')])",
        "tool.py",
        "print({})",
    ),
    "os.system": ("os.system('exit $(cat code.txt)') >> 8", "code.txt", "{}"),
    "a name that is not UTF-8": ("(HERE / 'caf\\udce9%41').read_text()", "caf\udce9%41", "{}"),
}


@pytest.mark.parametrize(("expression", "name", "content"), READERS.values(), ids=READERS)
def test_a_file_that_the_predictor_reads(tmp_path, monkeypatch, expression, name, content):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    files = {"model.cfg": "", name: content.format(0)}
    toy = project(tmp_path, handicapped(expression), files=files, config="model.cfg")
    monkeypatch.chdir(toy.folder)
    assert gridrank.run(toy.grid) == 0.75

    before = (toy.folder / name).stat()
    write(toy, {name: content.format(2)})
    os.utime(toy.folder / name, ns=(before.st_atime_ns, before.st_mtime_ns))  # fools bytecode
    assert gridrank.run(toy.grid) == 0.5
    assert [entry["outdated"] for entry in toy.board()["entries"]] == [False]

    write(toy, {name: content.format(0)})
    assert not predicted_by_a_run(toy)
    assert toy.scores() == {"steady": 0.75}


def test_a_dry_run_says_why(tmp_path):
    code = handicapped("(HERE / 'model.cfg').read_text()")
    toy = project(tmp_path, code, PAIR, {"model.cfg": "0"})
    assert "Again" not in toy.run("--dry-run").stdout
    toy.run()
    truth = (toy.folder / "truth.csv").read_text()
    edits = {
        "the labels have changed": {"truth.csv": truth.replace("day_0,a", "day_0,b")},
        "model.cfg has changed": {"model.cfg": "1"},
        "the predictor's code (toy_helper.py) has changed": {"toy_helper.py": "CERTAINTY = 1"},
    }
    for reason, files in edits.items():
        write(toy, files)
        assert f"Again, as {reason}: steady, strong." in toy.run("--dry-run").stdout


def test_a_file_that_appears_or_goes_and_a_folder_that_grows(tmp_path):
    code = """
    class Mine(Model):
        def __init__(self, checkpoint, device):
            try:
                extra = int(open(HERE / "override").read())
            except FileNotFoundError:
                extra = 0
            super().__init__(checkpoint, device, extra + len(os.listdir(HERE / "burdens")))
    """
    toy = project(tmp_path, code, files={"burdens/one": ""})
    assert gridrank.run(toy.grid) == 5 / 8
    write(toy, {"override": "2"})
    assert gridrank.run(toy.grid) == 3 / 8
    write(toy, {"burdens/two": ""})
    assert gridrank.run(toy.grid) == 2 / 8
    (toy.folder / "override").unlink()
    assert gridrank.run(toy.grid) == 4 / 8


def test_what_was_loaded_once_counts_for_every_checkpoint_and_suite(tmp_path):
    code = """
    import functools
    load = functools.cache(lambda: int((HERE / "model.cfg").read_text()))
    class Mine(Model):
        def answer(self, sample):
            self.handicap = load()
            return super().answer(sample)
    """
    toy = project(tmp_path, code, PAIR, {"model.cfg": "0", "few.txt": "day_5\nday_7\n"})
    few = {"task": "classification", "ground_truth": "truth.csv", "splits": {"few": "few.txt"}}
    toy.configure(suites={"toy": toy.suite, "few": few})
    gridrank.run(toy.grid)
    write(toy, {"model.cfg": "2"})
    gridrank.run(toy.grid)
    assert toy.scores("toy") == {"strong": 0.75, "steady": 0.5}
    assert toy.scores("few") == {"strong": 0.5, "steady": 0}


@pytest.mark.parametrize("inside", [True, False])
def test_each_checkpoints_own_config(tmp_path, inside):
    code = """
    class Mine(Model):
        def __init__(self, checkpoint, device):
            run = checkpoint if checkpoint.is_dir() else checkpoint.parent
            handicap = int((run / ".hydra/config.yaml").read_text())
            super().__init__(run / "weights.json", device, handicap)
    """
    toy = project(tmp_path, code, {}, {f"checkpoints/{n}/.hydra/config.yaml": "0" for n in "abc"})
    for name in "abc":
        toy.checkpoint(name, 6, 6, file=f"{name}/weights")
    toy.configure(checkpoints="checkpoints/*" if inside else "checkpoints/*/weights.json")
    gridrank.run(toy.grid)

    write(toy, {"checkpoints/a/.hydra/config.yaml": "2"})
    assert predicted_by_a_run(toy) == {"a"}
    assert sorted(toy.scores().values()) == [0.5, 0.75, 0.75]

    shutil.rmtree(toy.folder / "checkpoints/a")
    (toy.folder / "checkpoints/b").rename(toy.folder / "checkpoints/renamed")
    assert not predicted_by_a_run(toy)
    assert [entry["outdated"] for entry in toy.board()["entries"]] == [False] * 3


@pytest.mark.parametrize(
    "read",
    [
        "(HERE / 'lidar' / f'{sample.id}_points.txt').read_text()",
        "os.popen('cat <$0' .replace('$0', repr(str(HERE)) + '/$(echo %s | rev)' % "
        "sample.fields['lidar'][::-1])).read()",
    ],
    ids=["by its id", "by a column, unseen"],
)
def test_a_second_file_for_each_sample(tmp_path, read):
    code = f"""
    class Mine(Model):
        def answer(self, sample):
            self.handicap = int({read})
            return super().answer(sample)
    """
    ids = [f"{weather}_{n}" for weather in ("day", "night") for n in range(8)]
    toy = project(tmp_path, code, files={f"lidar/{id_}_points.txt": "0" for id_ in ids})
    head, *rows = (toy.folder / "truth.csv").read_text().split()
    rows = [f"{row},lidar/{id_}_points.txt" for row, id_ in zip(rows, ids, strict=True)]
    write(toy, {"truth.csv": "\n".join([f"{head},lidar", *rows]), "days.txt": "day_0\nday_1\n"})
    days = {"task": "classification", "ground_truth": "truth.csv", "splits": {"d": "days.txt"}}
    toy.configure(suites={"toy": toy.suite, "days": days})
    gridrank.run(toy.grid, ["~suites.toy"])
    assert gridrank.run(toy.grid) == 12 / 16

    write(toy, {"lidar/night_3_points.txt": "8"})
    toy.forget()
    assert gridrank.run(toy.grid) == 11 / 16
    assert sum(toy.predicted().values()) == 14  # the suite without it is left alone, and lends two


def test_a_transforms_file(tmp_path):
    code = """
    class Mine(Model):
        def answer(self, sample):
            self.handicap = int(sample.image[0, 0, 0])
            return super().answer(sample)
    """
    lens = "def tint(image, rng, table):\n    return image + int(open(table).read())\n"
    toy = project(tmp_path, code, files={"lens.py": lens, "tint.txt": "1", "images/.keep": ""})
    for row in (toy.folder / "truth.csv").read_text().split()[1:]:
        Image.new("RGB", (2, 2)).save(toy.folder / f"images/{row.split(',')[0]}.png")
    tint = {"_target_": "lens.tint", "table": str(toy.folder / "tint.txt")}
    suite = {"task": "classification", "ground_truth": "truth.csv", "images": "images"}
    toy.configure(suites={"toy": suite | {"transforms": {"tint": tint}}})
    assert gridrank.run(toy.grid) == 5 / 8
    write(toy, {"tint.txt": "3"})
    toy.forget()
    assert gridrank.run(toy.grid) == 3 / 8
    assert sum(toy.predicted().values()) == 16  # not the clean pass


def test_depends_follows_what_cannot_be_seen_and_can_leave_a_file_out(tmp_path):
    code = handicapped("(HERE / '.env').read_text() and os.popen(f'cat {HERE}/t*s/*').read()")
    toy = project(tmp_path, code, files={"tables/a.txt": "0", ".env": "TOKEN=1"})
    gridrank.run(toy.grid)
    write(toy, {"tables/a.txt": "2"})
    toy.configure(predictor={"_target_": "mine.Mine", "depends": ["tables/*", "!.env"]})
    assert gridrank.run(toy.grid) == 0.5
    write(toy, {".env": "TOKEN=2"})
    assert not predicted_by_a_run(toy)
    write(toy, {"tables/0.txt": "0", "tables/a.txt": "4"})
    assert gridrank.run(toy.grid) == 0.25
    assert list(toy.scores()) == ["steady"]
    assert "nothing matches 'tabels/*'" in toy.run("predictor.depends=[tabels/*]", code=2).stderr


def test_a_file_that_is_edited_during_a_run_outdates_its_rows(tmp_path):
    code = handicapped("(HERE / 'model.cfg').read_text()")
    toy = project(tmp_path, code, PAIR, {"model.cfg": "0"})
    hold = toy.switch("hold-steady-night_2")
    with toy.started() as driver:
        toy.held()
        write(toy, {"model.cfg": "2"})
        hold.unlink()
        assert driver.wait(120) == 0
    assert "outdated already: model.cfg has changed" in (toy.folder / "driver.log").read_text()
    assert {e["label"]: e["outdated"] for e in toy.board()["entries"]}["steady"]
    gridrank.run(toy.grid)
    assert toy.scores() == {"strong": 0.75, "steady": 0.5}
    assert not any(entry["outdated"] for entry in toy.board()["entries"])


def test_shards_from_before_an_edit_are_not_joined_with_later_ones(tmp_path):
    toy = project(tmp_path, handicapped("(HERE / 'model.cfg').read_text()"))
    write(toy, {"model.cfg": "0"})
    hold = toy.switch("hold-steady-night_0")
    with toy.started("shard_size=4"):
        toy.held()
    hold.unlink()
    write(toy, {"model.cfg": "2"})
    assert gridrank.run(toy.grid) == 0.5


@pytest.mark.parametrize("lost", ["predictions", "dependencies", "cache"])
def test_a_lost_record_hides_no_change(tmp_path, lost):
    code = handicapped("sum(int((HERE / f'parts/{n}').read_text()) for n in range(12))")
    toy = project(tmp_path, code, files={f"parts/{n}": "0" for n in range(12)})
    gridrank.run(toy.grid)
    shutil.rmtree(toy.store / lost, ignore_errors=True)
    write(toy, {"parts/7": "2"})
    assert gridrank.run(toy.grid) == 0.5


def test_a_copy_of_a_project_follows_its_own_files(tmp_path):
    code = handicapped("(HERE / '../shared.cfg').read_text()")
    project(tmp_path / "first", code, files={"../shared.cfg": "0"}).run()
    copy = shutil.copytree(tmp_path / "first", tmp_path / "copy")
    (copy / "toy/calls.log").unlink()
    assert gridrank.run(copy / "toy/grid.yaml") == 0.75
    assert not (copy / "toy/calls.log").exists()
    (copy / "shared.cfg").write_text("2")
    assert gridrank.run(copy / "toy/grid.yaml") == 0.5


def test_twins_whose_hidden_files_differ_are_pointed_out(tmp_path):
    code = "Mine = lambda checkpoint, device: Model(checkpoint / 'weights.json', device)"
    toy = project(tmp_path, code, {}, {f"checkpoints/{n}/.hydra/config.yaml": n for n in "ab"})
    for name in "ab":
        toy.checkpoint("same", 6, 6, file=f"{name}/weights")
    assert "Their hidden files differ" in toy.run("checkpoints=checkpoints/*").stderr
    write(toy, {"checkpoints/b/variant": ""})
    toy.run("checkpoints=checkpoints/*")
    assert sorted(toy.scores()) == ["a", "b"]
