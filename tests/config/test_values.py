"""What a user writes is what arrives, and a secret is neither in a row nor left behind."""

import json
import os
import signal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

import gridrank
from predict_support import spy_grid
from support import gridrank as command
from toy import Toy, until

pytestmark = pytest.mark.long

ECHO = """\
from toy_model import HERE, Model

class Echo(Model):
    def __init__(self, checkpoint, device, **settings):
        super().__init__(checkpoint, device)
        (HERE / "settings.txt").write_text(repr(settings))
"""
SECRET = "hunter2-77aa"


def echo(folder, **settings):
    toy = Toy(folder, {"steady": (6, 6)}, predictor={"_target_": "echo.Echo"} | settings)
    (toy.folder / "echo.py").write_text(ECHO)
    return toy


def test_settings_reach_the_predictor_as_they_were_written(tmp_path):
    settings = {"ids": {0: 1, 2.5: [{False: None}]}, "top": float("inf"), "seed": 2**70}
    toy = echo(tmp_path, **settings)
    toy.run()
    assert (toy.folder / "settings.txt").read_text() == repr(settings)
    journal = sorted(toy.store.glob("journal/*"))
    assert " 0 to run" in toy.run().stderr
    assert sorted(toy.store.glob("journal/*")) == journal


def test_settings_that_json_writes_alike_are_told_apart(tmp_path):
    toy = echo(tmp_path, top=1, ids={"0": 1})
    toy.run("-m", "predictor.top=inf,-inf,null")
    assert sorted(toy.scores()) == ["steady top=-inf", "steady top=inf", "steady top=null"]
    toy.configure(predictor={"_target_": "echo.Echo", "top": None, "ids": {0: 1}})
    toy.run()
    assert (toy.folder / "settings.txt").read_text() == "{'top': None, 'ids': {0: 1}}"
    assert len(toy.scores()) == 3


def test_settings_reach_a_transform_as_they_were_written(tmp_path):
    fill = {"_target_": "lens.fill", "levels": {0: 255}, "severities": [float("inf")]}
    grid = spy_grid(tmp_path, 1, suite={"transforms": {"fill": fill}})
    lens = (
        "def fill(image, rng, levels, severity):\n    return image * 0 + min(levels[0], severity)\n"
    )
    (tmp_path / "lens.py").write_text(lens)
    assert gridrank.run(grid) == 0.5


def test_a_time_is_text_wherever_it_stands(toy):
    executor = "{predict: {time: '${vars.wall}', sbatch: {time-min: 1:30:00}}}"
    more = (
        f"vars:\n  wall: 2:00:00  # 3:00\n  kept: ['4:30', at 5:00, 16:9]\nexecutor: {executor}\n"
    )
    toy.grid.write_text(toy.grid.read_text() + more)
    config = yaml.safe_load(toy.run("--cfg", "job", "--resolve").stdout)
    assert config["executor"]["predict"]["time"] == "2:00:00"
    assert config["executor"]["predict"]["sbatch"] == {"time-min": "1:30:00"}
    assert config["vars"]["kept"] == ["4:30", "at 5:00", "16:9"]


def test_run_returns_the_score_on_the_suite_that_is_named_first(tmp_path):
    toy = Toy(tmp_path, {"steady": (6, 6)})
    ids = [f"{weather}_{n}" for weather in ("day", "night") for n in range(8)]
    right = {"scene_id": ids, "p_a": [1.0, 0.0] * 8, "p_b": [0.0, 1.0] * 8}
    pq.write_table(pa.table(right), toy.folder / "oracle.parquet")
    files = toy.suite | {"predictions": "oracle.parquet"}
    toy.configure(suites={"toy": toy.suite, "published": files})
    assert gridrank.run(toy.grid, ["predictor.handicap=2"]) == 0.5
    toy.configure(suites={"published": files, "toy": toy.suite})
    assert gridrank.run(toy.grid) == 1


@pytest.mark.parametrize("declared_first", [True, False])
def test_a_setting_without_effect_predicts_nothing_again(tmp_path, declared_first):
    toy = echo(tmp_path, hub={"token": "${oc.env:MY_KEY}", "name": "x"})
    declared = "+predictor.no_effect=[hub.token]"
    toy.run(*[declared] * declared_first, env={"MY_KEY": "first"})
    assert (toy.folder / "settings.txt").read_text() == "{'hub': {'token': 'first', 'name': 'x'}}"
    for value in ("second", "third"):
        assert " 0 to run" in toy.run(declared, env={"MY_KEY": value}).stderr
        assert toy.scores() == {"steady": 0.75}
    toy.run(declared, "predictor.hub.name=y", env={"MY_KEY": "third"})
    assert sorted(toy.scores()) == ["steady hub.name=x", "steady hub.name=y"]
    said = toy.run("+predictor.no_effect=[hub.tokn]", env={"MY_KEY": ""}, code=2).stderr
    assert "Did you mean 'token'?" in said


def holding_the_secret(toy):
    files = [path for path in toy.store.rglob("*") if path.is_file()]
    return [path.name for path in files if path.exists() and SECRET.encode() in path.read_bytes()]


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_plan_does_not_outlive_its_killed_driver(tmp_path, how):
    toy = echo(tmp_path, token="${oc.env:MY_KEY}")
    toy.switch("hold-steady-day_0")
    with toy.started(env={"MY_KEY": SECRET}) as driver:
        toy.held()
        assert holding_the_secret(toy)
        driver.send_signal(how)
    until(lambda: not list(toy.store.glob("runs/*/plan.*")), 10)
    assert not holding_the_secret(toy)


@pytest.mark.parametrize("next_command", ["run", "status", "cancel"])
def test_a_plan_that_was_left_is_deleted_by_the_next_command(tmp_path, next_command):
    toy = echo(tmp_path)
    toy.run()
    (run,) = toy.store.glob("runs/*")
    (run / "plan.json").write_text(SECRET)  # as when the whole machine went down
    toy.run() if next_command == "run" else toy.command(next_command)
    assert not holding_the_secret(toy)


def written_scores(store):
    path = store / "leaderboards/toy@1.json"
    entries = json.loads(path.read_text())["entries"] if path.exists() else []
    return [entry["summary"]["headline"]["value"] for entry in entries]


def test_watching_serves_every_store_and_sees_a_rewrite_that_keeps_size_and_time(tmp_path):
    toy = Toy(tmp_path, {"best": (2, 2)}, settle_seconds=0.2)
    stores = [toy.folder / "one", toy.folder / "two"]
    with toy.started("--watch", "-m", "store=one,two"):
        until(lambda: list(map(written_scores, stores)) == [[0.25]] * 2, 60)
        before = (toy.folder / "checkpoints/best.json").stat()
        os.utime(toy.checkpoint("best", 4, 4), ns=(before.st_atime_ns, before.st_mtime_ns))
        until(lambda: list(map(written_scores, stores)) == [[0.5]] * 2, 60)


def test_a_sweeper_writes_the_boards_of_every_store(tmp_path):
    toy = Toy(tmp_path, {"steady": (6, 6)})
    (tmp_path / "hydra_plugins").mkdir()
    sweeper = "from hydra._internal.core_plugins.basic_sweeper import BasicSweeper\n"
    (tmp_path / "hydra_plugins/own.py").write_text(f"{sweeper}class Own(BasicSweeper): pass\n")
    own = "hydra.sweeper._target_=hydra_plugins.own.Own"
    command("run", toy.grid, "-m", "store=one,two", own, env={"PYTHONPATH": str(tmp_path)})
    assert [written_scores(tmp_path / name) for name in ("one", "two")] == [[0.75]] * 2
