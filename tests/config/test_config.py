"""The grid file as a Hydra application, and all that is refused before work starts."""

import json
import re
import subprocess
import sys

import pytest
import yaml
from omegaconf import OmegaConf

import gridrank
from gridrank.config.compose import load_grid
from support import gridrank as command
from toy import OVERALL, Toy


@pytest.mark.long
@pytest.mark.parametrize(
    ("overrides", "said"),
    [
        (["resampels=0"], "Did you mean 'resamples'?"),
        (["+resampels=0"], "Did you mean 'resamples'?"),
        (["suites.toy.groundtruth=x"], "Did you mean 'ground_truth'?"),
        (["+suites.toy.sigmas=[1]"], "go under `options`"),
        (["+suites.toy.options.clases=2"], "Did you mean 'classes'?"),
        (["executor.worker=2"], "Did you mean 'workers'?"),
        (["executor=slrum"], "Did you mean 'slurm'?"),
        (["predictor.handycap=1"], "Did you mean 'handicap'?"),
        (["+predictor.handycap=1"], "Did you mean 'handicap'?"),
        (["+predictor.batch_size=1"], "top level"),
        (["predictor._target_=toy_model.Modle"], "Modle"),
        (["predictor._target_=nowhere.Model"], "no module 'nowhere'"),
        (["batch_size=many"], "batch_size"),
        (["batch_size=0"], "Give 1 or more"),
        (["executor.stall_seconds=-1"], "executor.stall_seconds is -1.0. Give 0 or more"),
        (["resamples=3"], "Give 0, or"),
        (["checkpoints=gone/*.pt"], "nothing matches 'gone/*.pt'"),
        (["checkpoints=null"], "nothing to score"),
        (["suites.toy.task=clasification"], "Did you mean 'classification'?"),
        (["suites.toy.ground_truth=gone.csv"], "gone.csv"),
        (["suites.toy.condition_axis=wether"], "Did you mean 'weather'?"),
        (["suites.toy.headline=acuracy"], "Did you mean 'accuracy'?"),
        (["suites.toy.baseline=dya"], "Did you mean 'day'?"),
        (["suites.toy.aggregation=median"], "aggregation"),
        (["suites.toy.images=gone"], "gone: no such folder"),
        (["suites.toy.task=detection"], "Choose from 'bbox'"),
        (["suites.toy.predictions=checkpoints"], "Did you mean checkpoints/*.json?"),
        (["+predictor.part={_target_:net.Net}"], "no module 'net'"),
        (["store=truth.csv"], "this is a file"),
        (["store=${nowhere}"], "nowhere"),
        (["not an override"], "not an override"),
    ],
)
def test_a_mistake_is_named_before_any_work(toy, overrides, said):
    with pytest.raises(gridrank.InputError) as raised:
        gridrank.run(toy.grid, overrides)
    assert said in str(raised.value)
    assert not toy.store.exists()


@pytest.mark.long
@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("checkpoints:", "checkponts:", "Did you mean 'checkpoints'?"),
        ("condition_axis:", "conditon_axis:", "Did you mean 'condition_axis'?"),
        ("store: results", "store: [results", "not valid YAML"),
        ("store: results", "store: results\nstore: twice", "duplicate key"),
    ],
)
def test_a_mistake_in_the_file_exits_with_2(toy, old, new, said):
    toy.grid.write_text(toy.grid.read_text().replace(old, new))
    done = toy.run(code=2)
    assert said in done.stderr
    assert "grid.yaml" in done.stderr


@pytest.mark.long
def test_defaults_lists_and_overrides_compose(toy, tmp_path):
    (toy.folder / "executor").mkdir()
    (toy.folder / "executor/site.yaml").write_text("defaults: [slurm]\npredict: {partition: gpu}\n")
    (toy.folder / "mine.yaml").write_text("defaults: [grid, {executor: site}]\nbatch_size: 3\n")
    shown = command("run", toy.folder / "mine.yaml", "limit=4", "--cfg", "job", cwd=tmp_path)
    config = yaml.safe_load(shown.stdout)
    assert (config["batch_size"], config["limit"], config["resamples"]) == (3, 4, 20)
    assert (config["executor"]["name"], config["executor"]["predict"]["partition"]) == (
        "slurm",
        "gpu",
    )

    toy.configure(executor="ray")
    assert yaml.safe_load(toy.run("--cfg", "job").stdout)["executor"]["name"] == "ray"
    assert (
        yaml.safe_load(toy.run("executor=local", "--cfg", "job").stdout)["executor"]["name"]
        == "local"
    )
    assert not toy.store.exists()


def test_a_time_limit_is_not_read_as_a_number_in_base_60(toy):
    toy.grid.write_text(toy.grid.read_text() + "executor:\n  predict: {time: 2:00:00}\n")
    assert (
        yaml.safe_load(toy.run("--cfg", "job").stdout)["executor"]["predict"]["time"] == "2:00:00"
    )


def test_a_mistyped_condition_gets_a_warning(toy):
    rows = [f"day_{n},{'ab'[n % 2]},day" for n in range(8, 30)]
    with (toy.folder / "truth.csv").open("a") as truth:
        truth.write("\n".join([*rows, "day_30,a,dya"]))
    done = toy.run("checkpoints=checkpoints/weak.json")
    assert "'dya' has only 1 sample" in done.stderr
    assert "Did you mean 'day'?" in done.stderr
    assert "no interval" in done.stdout


@pytest.mark.long
def test_a_dry_run_lists_what_is_stored_and_what_would_run(toy, tmp_path):
    assert toy.run("--dry-run").stdout.count("predict 16 samples, score") == 3
    assert not toy.store.exists()
    toy.run("checkpoints=checkpoints/weak.json", cwd=tmp_path)
    rows = {line.split()[0]: line for line in toy.run("--dry-run").stdout.splitlines() if line}
    assert "stored" in rows["weak"]
    assert "predict 16 samples" in rows["steady"]
    assert [path.name for path in tmp_path.iterdir()] == ["toy"]


@pytest.mark.long
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_grid_saved_on_windows_runs(toy, encoding):
    toy.grid.write_bytes(toy.grid.read_text().replace("\n", "\r\n").encode(encoding))
    assert gridrank.run(toy.grid) == 0.75


@pytest.mark.long
def test_a_sweep_gives_each_setting_its_own_row(tmp_path):
    toy = Toy(tmp_path, {"steady": (6, 6)})
    done = toy.run("-m", "predictor.handicap=0,2")
    assert toy.scores() == {"steady handicap=0": 0.75, "steady handicap=2": 0.5}
    assert len({entry["checkpointKey"] for entry in toy.board()["entries"]}) == 1
    assert done.stdout.count("toy@1") == 1
    assert len(list(toy.store.glob("runs/*"))) == 1


@pytest.mark.long
def test_a_grid_may_use_hydras_own_settings(tmp_path):
    hydra = {"mode": "MULTIRUN", "sweeper": {"params": {"predictor.handicap": "0,2"}}}
    toy = Toy(tmp_path, {"steady": (6, 6)}, hydra=hydra)
    toy.run()
    assert toy.scores() == {"steady handicap=0": 0.75, "steady handicap=2": 0.5}


def test_a_sweep_over_protocols_is_refused(toy):
    said = toy.run("-m", "suites.toy.headline=accuracy,brier", code=2).stderr
    assert "cannot share a board" in said


def test_run_takes_a_mapping_and_returns_the_headline(toy, monkeypatch):
    monkeypatch.chdir(toy.folder)
    assert gridrank.run(OmegaConf.create(toy.config), ["predictor.handicap=2"]) == 0.5
    assert gridrank.run(toy.config) == 0.75
    assert gridrank.run(toy.config, ["checkpoints=checkpoints/weak.json"]) == 0.3125


@pytest.mark.long
def test_odd_names_stay_text(tmp_path):
    names = ['it\'s "x"', "${store}", "$(touch pwned)", "a..b [1]", "é {model}"]
    toy = Toy(tmp_path / "a 'b' ${c} [d]", {name: (n, n) for n, name in enumerate(names)})
    toy.run(cwd=tmp_path)
    assert toy.scores() == {name: n / 8 for n, name in enumerate(names)}
    toy.run("checkpoints={up:checkpoints/a..b*}")
    toy.configure(checkpoints={"../../out": "checkpoints/a..b [1].json"})
    toy.run()
    assert toy.scores()["../../out"] == 3 / 8
    assert [path.name for path in tmp_path.iterdir()] == [toy.folder.name]


@pytest.mark.long
def test_several_suites_get_a_board_each_and_an_overview(toy):
    (toy.folder / "night.txt").write_text("".join(f"night_{n}\n" for n in range(8)))
    dark = {"task": "classification", "ground_truth": "truth.csv", "splits": {"night": "night.txt"}}
    toy.configure(suites={"toy": toy.suite, "After_Dark": dark})
    assert "Rank on each suite" in toy.run().stdout
    document = json.loads(command("leaderboard", "--store", toy.grid, "--emit", "json").stdout)
    assert list(document) == ["leaderboard_version", "boards", "overview"]
    assert {row["label"]: row["ranks"] for row in document["overview"]} == {
        "steady": {"after-dark@1": 1, "toy@1": 1},
        "diurnal": {"after-dark@1": 3, "toy@1": 2},
        "weak": {"after-dark@1": 2, "toy@1": 3},
    }
    assert toy.scores("toy@1") == OVERALL
    assert "Did you mean 'toy@1'?" in toy.command("leaderboard", "toy@2", code=2).stderr


SWEEPER = """
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper


class Optimiser(BasicSweeper):
    def sweep(self, arguments):
        print("returned", [job.return_value for job in super().sweep(arguments)[0]])
"""

APPLICATION = """
import hydra
import gridrank


@hydra.main(".", "grid", version_base="1.3")
def main(config):
    print("returned", gridrank.run(config))


main()
"""


@pytest.mark.long
def test_a_sweeper_gets_each_settings_headline(tmp_path):
    toy = Toy(tmp_path, {"steady": (6, 6)})
    (tmp_path / "hydra_plugins").mkdir()
    (tmp_path / "hydra_plugins/optimiser.py").write_text(SWEEPER)
    sweeper = "hydra.sweeper._target_=hydra_plugins.optimiser.Optimiser"
    done = toy.run("-m", "predictor.handicap=0,2", sweeper, env={"PYTHONPATH": str(tmp_path)})
    assert "returned [0.75, 0.5]" in done.stdout
    assert done.stdout.count("toy@1") == 1


@pytest.mark.long
def test_run_works_inside_a_users_own_hydra_application(toy):
    (toy.folder / "app.py").write_text(APPLICATION)
    sweep = [sys.executable, "app.py", "-m", "predictor.handicap=0,2"]
    done = subprocess.run(sweep, cwd=toy.folder, capture_output=True, text=True, check=True)
    assert re.findall(r"returned (\S+)", done.stdout) == ["0.75", "0.5"]


@pytest.mark.parametrize(("text", "seconds"), [("null", None), ("0", 0), ("0.5", 0.5)])
def test_the_stall_limit_may_be_short_or_off(toy, text, seconds):
    grid = load_grid(toy.grid, [f"executor.stall_seconds={text}"])
    assert grid.config.executor.stall_seconds == seconds
