"""Predictions hold only while the files that they were made from stay as they are.

The toy model `steady` is right about 6 of 8 samples in each condition, less its handicap.
"""

import json
import os
import shutil
import sys
import textwrap

import pytest
from PIL import Image

import gridrank
from toy import Toy, until

SOLO = {"steady": (6, 6)}
PAIR = SOLO | {"strong": (8, 8)}
HEAD = "import importlib, os, pathlib, subprocess, sys\nfrom toy_model import HERE, Model\n"


def project(folder, code, models=SOLO, files=None, **settings):
    """A toy whose predictor is the class `Mine` in `code`."""
    toy = Toy(folder / "toy", models, resamples=0, executor={"workers": 1, "retries": 0})
    write(toy, {"mine.py": HEAD + textwrap.dedent(code)} | (files or {}))
    toy.configure(predictor={"_target_": "mine.Mine"} | settings)
    return toy


def handicapped(expression):
    return f"""
    class Mine(Model):
        def __init__(self, checkpoint, device, config=None):
            super().__init__(checkpoint, device, int({expression}))
    """


def write(toy, files):
    for name, text in files.items():
        (toy.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (toy.folder / name).write_text(text)


def predicted_by_a_run(toy, *overrides):
    toy.forget()
    gridrank.run(toy.grid, overrides)
    return {model for model, _ in toy.predicted()}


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


def test_the_predictors_own_logs_and_caches_are_left_out(tmp_path):
    code = """
    class Mine(Model):
        def __init__(self, checkpoint, device, log):
            super().__init__(checkpoint, device)
            counter, cache = HERE / "counter", HERE / "cache/table"
            counter.write_text(str(int(counter.read_text()) + 1))
            if not cache.exists():
                (HERE / "cache/new").write_text("table")
                (HERE / "cache/new").rename(cache)
            cache.read_text(), os.listdir(cache.parent)
            os.system(f"echo built >>{log}")
    """
    log = str(tmp_path / "built.txt")
    toy = project(tmp_path, code, files={"counter": "0", "cache/.keep": ""}, log=log)
    gridrank.run(toy.grid)
    toy.checkpoint("later", 8, 8)
    assert predicted_by_a_run(toy) == {"later"}
    (toy.folder / "cache/table").unlink()
    os.remove(log)
    assert not predicted_by_a_run(toy)
    assert not any(entry["outdated"] for entry in toy.board()["entries"])
    assert len(list(toy.store.glob("dependencies/written/*"))) == 5  # with the toy's two logs


def test_a_relative_path_in_the_settings_works_from_any_folder(tmp_path):
    code = handicapped("open(config).read()")
    toy = project(tmp_path, code, files={"cfg/model.cfg": "2"}, config="cfg/model.cfg")
    toy.run(cwd=tmp_path)
    assert toy.scores() == {"steady": 0.5}
    # One that leads somewhere only from the working folder still does.
    toy.run("predictor.config=toy/cfg/model.cfg", "store=other", cwd=tmp_path)
    assert "0.500" in str(gridrank.leaderboard(toy.folder / "other"))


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


SCRIPT = """\
import json, os, pathlib, sys
import pyarrow as pa, pyarrow.parquet as pq
sys.path.insert(0, os.path.join(os.path.dirname(__file__), "src"))
from limits import RIGHT
options = dict(word[2:].split("=") for word in sys.argv[3:])
with open(options["log"], "a") as log:
    print("ran", file=log)
right = RIGHT - 0 - int(open(options["config"]).read())
ids = [json.loads(line)["id"] for line in open(sys.argv[1])]
p = [float((int(i[-1]) < right) == (int(i[-1]) % 2 == 0)) for i in ids]
pq.write_table(pa.table({"scene_id": ids, "p_a": p, "p_b": [1 - v for v in p]}), sys.argv[2])
"""


@pytest.mark.parametrize(
    "start",
    [
        ["sh", "run.sh"],
        ["env", "PYTHONPATH={folder}", sys.executable, "-m", "predict"],
        ["sh", "-c", f'exec {sys.executable} {{folder}}/predict.py "$@"', "sh"],
    ],
    ids=["run.sh", "python -m", "sh -c"],
)
def test_a_commands_files(tmp_path, start):
    wrapper = f'exec {sys.executable} "$(dirname "$0")/predict.py" "$@"\n'
    files = {"predict.py": SCRIPT, "run.sh": wrapper, "src/limits.py": "RIGHT = 8", "../x": "0"}
    toy, log = project(tmp_path, "", files=files), tmp_path / "ran.txt"
    command = [word.replace("{folder}", str(toy.folder)) for word in start]
    command += ["{samples}", "{output}", f"--config={tmp_path}/x", f"--log={log}"]
    settings = {"command": command, "output": "rows.parquet"}
    toy.configure(predictor={"_target_": "gridrank.predictors.Command"} | settings)
    assert gridrank.run(toy.grid) == 1
    edits = [{"../x": "1"}, {"predict.py": SCRIPT.replace("- 0", "- 2")}]
    for edit, right in zip([*edits, {"src/limits.py": "RIGHT = 7"}], (7, 5, 4), strict=True):
        write(toy, edit)
        assert gridrank.run(toy.grid) == right / 8
    gridrank.run(toy.grid)
    assert log.read_text() == "ran\n" * 4


def scores_of(accuracy):
    results = {name: {"overall": {"accuracy": accuracy}} for name in ("day", "night")}
    return json.dumps({"results": results, "sampleCounts": dict.fromkeys(results, 8)})


def test_an_evaluators_files_and_a_relative_option(tmp_path):
    toy = project(tmp_path, "", files={"score.sh": 'cp "${1#*=}" "$2"\n'})
    command = ["sh", "score.sh", "--scores=scores.json", "{output}"]
    toy.suite["metrics"] = ["accuracy"]
    settings = {"command": command, "returns": "scores"}
    toy.configure(predictor={"_target_": "gridrank.predictors.Command"} | settings)
    for value in (0.25, 0.5):
        write(toy, {"scores.json": scores_of(value)})
        assert gridrank.run(toy.grid) == value


@pytest.mark.parametrize(
    "read",
    [
        "sample.fields['weather']",
        "msgspec.json.encode(sample.fields).decode()",
        "vars(sample)['fields']['weather']",
        "pickle.loads(pickle.dumps(sample)).fields['weather']",
        "dataclasses.replace(sample, image=None).fields['weather']",
        "sample.prepared",
    ],
)
def test_a_condition_column_that_the_predictor_reads_is_predicted_again(tmp_path, read):
    code = f"""
    import dataclasses, msgspec, pickle
    class Mine(Model):
        if {read == "sample.prepared"}:
            def prepare_sample(self, sample):
                return sample.fields["weather"]

        def answer(self, sample):
            self.handicap = 8 * ("night" in {read})
            return super().answer(sample)
    """
    toy = project(tmp_path, code)
    assert gridrank.run(toy.grid) == (6 / 8 + 0) / 2
    truth = (toy.folder / "truth.csv").read_text()
    write(toy, {"truth.csv": truth.replace("night_0,a,night", "night_0,a,day")})
    assert gridrank.run(toy.grid) == pytest.approx((7 / 9 + 0) / 2)


def test_a_glob_beside_the_checkpoint_and_a_listed_folder_that_holds_a_cache(tmp_path):
    code = """
    class Mine(Model):
        def __init__(self, checkpoint, device):
            (HERE / "prompts/cache").write_text("embeddings")
            os.makedirs(HERE / f"logs/version_{len(os.listdir(HERE / 'logs'))}")
            tables, prompts = [*checkpoint.parent.glob("calib_*")], os.listdir(HERE / "prompts")
            super().__init__(checkpoint, device, len(tables) + len(prompts) - 2)
    """
    toy = project(tmp_path, code, files={"prompts/.keep": "", "logs/.keep": ""})
    assert gridrank.run(toy.grid) == 6 / 8
    for name, right in (("checkpoints/calib_1.txt", 5), ("prompts/a.txt", 4)):
        write(toy, {name: ""})
        assert gridrank.run(toy.grid) == right / 8
    toy.checkpoint("later", 1, 1)
    assert predicted_by_a_run(toy) == {"later"}
    assert not any(entry["outdated"] for entry in toy.board()["entries"])


def test_a_row_that_read_only_a_cache_depends_on_its_source(tmp_path):
    code = """
    class Mine(Model):
        def __init__(self, checkpoint, device):
            source, cache = HERE / "source", HERE / "cache"
            if not cache.exists() or cache.stat().st_mtime < source.stat().st_mtime:
                cache.write_text(source.read_text())
            super().__init__(checkpoint, device, int(cache.read_text()))
    """
    toy = project(tmp_path, code, files={"source": "0"})
    gridrank.run(toy.grid)
    toy.checkpoint("strong", 8, 8)
    gridrank.run(toy.grid)
    write(toy, {"source": "2"})
    gridrank.run(toy.grid)
    assert toy.scores() == {"strong": 0.75, "steady": 0.5}


UNSEEN_WRITES = {
    "a new file of a process": "subprocess.run(['cp', checkpoint, HERE / 'new.json'])",
    "an old file of a process": "subprocess.run(['cp', checkpoint, HERE / 'old.json'])",
    "a C library": "pyarrow.OSFile(str(HERE / 'old.json'), 'w').write(checkpoint.read_bytes())",
    "SQLite": "sqlite3.connect(db).execute(f'create table {checkpoint.stem} (seconds)')",
}


@pytest.mark.parametrize("writing", UNSEEN_WRITES.values(), ids=UNSEEN_WRITES)
def test_output_that_python_does_not_write_is_left_out(tmp_path, writing):
    code = f"""
    import pyarrow, sqlite3
    class Mine(Model):
        def __init__(self, checkpoint, device, db):
            {writing}
            for path in filter(os.path.exists, [HERE / "old.json", HERE / "new.json"]):
                path.read_text()
            super().__init__(checkpoint, device)
    """
    models = PAIR | {"weak": (1, 1)}
    toy = project(tmp_path, code, models, {"old.json": "", "times.db": ""}, db="times.db")
    gridrank.run(toy.grid)
    assert [entry["outdated"] for entry in toy.board()["entries"]] == [False] * 3
    assert not predicted_by_a_run(toy)


def test_two_edits_within_one_shard_do_not_pass_for_output(tmp_path):
    code = """
    class Mine(Model):
        def answer(self, sample):
            self.handicap = int((HERE / "model.cfg").read_text())
            return super().answer(sample)
    """
    toy = project(tmp_path, code, files={"model.cfg": "0"})
    holds = [toy.switch(f"hold-steady-{id_}") for id_ in ("day_4", "night_4")]
    with toy.started("shard_size=16") as driver:
        for handicap, hold in enumerate(holds, 1):
            until(lambda handicap=handicap: toy.held() and len(toy.predicted()) > 8 * handicap - 8)
            write(toy, {"model.cfg": str(handicap)})
            hold.unlink()
        assert driver.wait(120) == 0
    assert gridrank.run(toy.grid) == 0.5


def test_a_word_that_is_also_a_folder_does_not_decide_where_the_predictor_runs(tmp_path):
    code = handicapped("open(config['file']).read()")
    toy = project(tmp_path, code, files={"model.cfg": "2", "baseline/.keep": "", "../k": "4"})
    toy.run("+predictor.config={file:model.cfg,arch:toy}", cwd=tmp_path)
    assert toy.scores() == {"steady": 0.5}
    write(toy, {"mine.py": HEAD + textwrap.dedent(handicapped("open('k').read()"))})
    toy.run("+predictor.config={name:baseline}", "store=other", cwd=tmp_path)
    assert "0.250" in str(gridrank.leaderboard(toy.folder / "other"))


def test_a_tool_on_the_path_with_a_folder_of_configs(tmp_path, monkeypatch):
    tool = '#!/bin/sh\n[ "$1" = --config-name=a.yaml ] && cp "${2#*=}/scores.yaml" "$3"\n'
    toy = project(tmp_path, "", files={"../bin/tool": tool, "a.yaml": ""})
    (tmp_path / "bin/tool").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    command = ["tool", "--config-name=a.yaml", "--config-dir=conf/", "{output}"]
    toy.suite["metrics"] = ["accuracy"]
    settings = {"command": command, "returns": "scores"}
    toy.configure(predictor={"_target_": "gridrank.predictors.Command"} | settings)
    for value in (0.25, 0.5):
        write(toy, {"conf/scores.yaml": scores_of(value), "conf/other.json": scores_of(1)})
        assert gridrank.run(toy.grid) == value
    write(toy, {"../bin/tool": tool.replace("scores.yaml", "other.json")})
    assert gridrank.run(toy.grid) == 1


def test_a_predictor_may_treat_its_fields_as_a_dict(tmp_path):
    code = """
    import copy, dataclasses, gridrank, omegaconf, yaml
    class Mine(Model):
        def answer(self, sample):
            plain, fields = {"weather": sample.id.split("_")[0]}, sample.fields
            assert dataclasses.asdict(sample)["fields"] == copy.deepcopy(sample).fields == plain
            assert yaml.safe_load(yaml.safe_dump(fields)) == plain
            assert omegaconf.OmegaConf.create(fields) == plain
            assert gridrank.Sample(**vars(sample)).fields == plain
            return super().answer(sample)
    """
    assert gridrank.run(project(tmp_path, code).grid) == 0.75


def test_twins_whose_hidden_files_differ_are_pointed_out(tmp_path):
    code = "Mine = lambda checkpoint, device: Model(checkpoint / 'weights.json', device)"
    toy = project(tmp_path, code, {}, {f"checkpoints/{n}/.hydra/config.yaml": n for n in "ab"})
    for name in "ab":
        toy.checkpoint("same", 6, 6, file=f"{name}/weights")
    assert "Their hidden files differ" in toy.run("checkpoints=checkpoints/*").stderr
    write(toy, {"checkpoints/b/variant": ""})
    toy.run("checkpoints=checkpoints/*")
    assert sorted(toy.scores()) == ["a", "b"]
