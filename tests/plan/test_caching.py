"""A rerun does what is missing, and nothing else."""

import json
import os
import shutil
import time

import pytest

import gridrank
from gridrank.store import digest_cache
from toy import OVERALL, Toy, files_of


@pytest.mark.long
def test_a_first_run_ranks_and_a_second_does_no_work(toy):
    first = toy.run()
    assert toy.scores() == OVERALL
    assert set(toy.predicted().values()) == {1}
    assert len(toy.predicted()) == 3 * 16
    before = files_of(toy.store)
    toy.forget()

    second = toy.run()

    assert "3 stored, 0 to run" in second.stderr
    assert second.stdout == first.stdout
    assert not toy.notes("builds")
    assert files_of(toy.store) == before


def test_a_rerun_reads_no_weights(toy, monkeypatch):
    time.sleep(0.05)  # a file written within the clock's last tick is not remembered
    gridrank.run(toy.grid)
    monkeypatch.setattr(digest_cache, "digest_file", lambda path: pytest.fail(f"read {path}"))
    assert gridrank.run(toy.grid) == 0.75


def test_only_new_bytes_are_predicted(toy):
    gridrank.run(toy.grid)
    toy.forget()
    toy.checkpoint("late", 8, 8)
    (toy.folder / "checkpoints/weak.json").rename(toy.folder / "checkpoints/renamed.json")

    gridrank.run(toy.grid)

    assert {model for model, _ in toy.predicted()} == {"late"}
    assert toy.scores() == {"late": 1.0, "steady": 0.75, "diurnal": 0.625, "renamed": 0.3125}


def test_new_bytes_under_an_old_name_replace_the_row_and_old_ones_bring_it_back(tmp_path):
    toy = Toy(tmp_path, {})
    path = toy.checkpoint("a", 2, 2, file="best")
    gridrank.run(toy.grid)
    stamp = path.stat()
    toy.checkpoint("b", 4, 4, file="best")
    os.utime(path, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))  # as `cp -p` would leave it
    gridrank.run(toy.grid)
    assert toy.scores() == {"best": 0.5}
    assert sorted(toy.scores(show_all=True).values()) == [0.25, 0.5]

    toy.forget()
    toy.checkpoint("a", 2, 2, file="best")
    gridrank.run(toy.grid)
    assert toy.scores() == {"best": 0.25}
    assert not toy.predicted()


@pytest.mark.long
def test_editing_code_that_the_predictor_imports_predicts_again(toy):
    gridrank.run(toy.grid)
    toy.forget()
    (toy.folder / "unrelated.py").write_text("x = 1\n")
    gridrank.run(toy.grid)
    assert not toy.predicted()

    (toy.folder / "toy_helper.py").write_text("CERTAINTY = 0.25\n")
    gridrank.run(toy.grid)
    assert toy.scores() == {name: 1 - value for name, value in OVERALL.items()}

    toy.forget()
    gridrank.run(toy.grid, ["+predictor.revision=2"])
    assert len(toy.predicted()) == 3 * 16
    assert len(toy.scores()) == 3


def test_how_and_where_a_grid_runs_is_in_no_key(toy, tmp_path):
    gridrank.run(toy.grid)
    moved = shutil.copytree(toy.folder, tmp_path / "moved [é] $x")
    before = files_of(moved / "results")
    gridrank.run(
        moved / "grid.yaml", ["batch_size=5", "device=cpu", "shard_size=3", "executor.workers=1"]
    )
    new = files_of(moved / "results").items() - before.items()
    assert {path.parent.name for path, _ in new} <= {"journal"}  # which notes the folder's new name


def test_a_new_metric_or_new_labels_rescore_without_predicting(toy):
    gridrank.run(toy.grid)
    digest = toy.board()["suite"]["digest"]
    toy.forget()

    gridrank.run(toy.grid, ["suites.toy.headline=brier"])
    assert toy.board()["suite"]["headline"] == {"key": "brier", "direction": "min"}
    assert list(toy.scores()) == ["steady", "diurnal", "weak"]

    truth = toy.folder / "truth.csv"
    truth.write_text(truth.read_text().replace("day_0,a", "day_0,b"))
    gridrank.run(toy.grid)
    assert toy.scores() == {name: value - 1 / 16 for name, value in OVERALL.items()}
    assert toy.board()["suite"]["digest"] != digest
    assert not toy.predicted()


@pytest.mark.long
def test_no_score_from_before_a_change_of_protocol_stays_on_the_board(toy):
    gridrank.run(toy.grid)
    only_weak = "checkpoints=checkpoints/weak.json"
    gridrank.run(toy.grid, [only_weak, "suites.toy.baseline=day"])
    assert toy.scores() == {"steady": 0.75, "weak": 0.375, "diurnal": 0.25}

    shutil.rmtree(toy.store / "bundles")
    gridrank.run(toy.grid, [only_weak, "suites.toy.aggregation=pooled"])
    assert toy.scores() == {"weak": 0.3125}
    assert {row["state"] for row in toy.board()["unranked"]} == {"incompatible"}

    (toy.folder / "few.txt").write_text("day_0\n")
    other_samples = "suites.toy.condition_axis=null", "+suites.toy.splits={few:few.txt}"
    assert "will leave its board" in toy.run(only_weak, *other_samples).stderr
    assert (toy.scores(), toy.board()["unranked"]) == ({"weak": 1}, [])


def test_new_bytes_replace_the_old_whatever_else_has_changed(tmp_path):
    toy = Toy(tmp_path / "real", {"first": (2, 2)})
    gridrank.run(toy.grid)
    (toy.folder / "checkpoints/first.json").rename(toy.folder / "checkpoints/best.json")
    (tmp_path / "link").symlink_to(toy.folder)
    gridrank.run(tmp_path / "link/grid.yaml")
    toy.checkpoint("second", 8, 8, file="best")
    gridrank.run(toy.grid, ["resamples=30", "predictor.handicap=2"])
    assert (toy.scores(), toy.board()["unranked"]) == ({"best": 0.75}, [])


@pytest.mark.long
def test_a_withdrawn_row_stays_away_until_it_is_run_again(toy):
    gridrank.run(toy.grid)
    toy.command("withdraw", "weak")
    assert list(toy.scores()) == ["steady", "diurnal"]
    assert "Did you mean 'steady'" in toy.command("withdraw", "stedy", code=2).stderr
    gridrank.run(toy.grid)
    assert toy.scores() == OVERALL


def test_other_rows_are_rescored_so_that_like_ranks_with_like(toy):
    gridrank.run(toy.grid)
    toy.forget()
    gridrank.run(toy.grid, ["checkpoints=checkpoints/weak.json", "resamples=0"])
    assert toy.scores() == OVERALL
    assert not any(entry["summary"]["headline"]["interval"] for entry in toy.board()["entries"])
    assert not toy.predicted()


def test_a_row_that_cannot_be_rescored_is_unranked_with_the_reason(toy):
    gridrank.run(toy.grid)
    shutil.rmtree(toy.store / "bundles")
    gridrank.run(toy.grid, ["checkpoints=checkpoints/weak.json", "resamples=40"])
    assert toy.scores() == {"weak": 0.3125}
    assert [row["reasons"] for row in toy.board()["unranked"]] == [
        [{"code": "resampling-differs"}]
    ] * 2


def test_rows_that_saw_other_images_are_unranked(toy):
    (toy.folder / "inputs").mkdir()
    for weather in ("day", "night"):
        for n in range(8):
            (toy.folder / f"inputs/{weather}_{n}.dat").write_text("signal")
    toy.suite["images"] = "inputs"
    toy.configure()
    gridrank.run(toy.grid)
    (toy.folder / "inputs/day_3.dat").write_text("another signal")
    gridrank.run(toy.grid, ["checkpoints=checkpoints/weak.json"])
    assert list(toy.scores()) == ["weak"]
    assert {row["reasons"][0]["code"] for row in toy.board()["unranked"]} == {"images-differ"}


@pytest.mark.long
def test_deleting_pythons_bytecode_predicts_nothing_again(toy):
    writing_bytecode = {"PYTHONDONTWRITEBYTECODE": ""}
    toy.run(env=writing_bytecode)
    shutil.rmtree(toy.folder / "__pycache__")
    assert "3 stored, 0 to run" in toy.run(env=writing_bytecode).stderr


def test_twins_are_one_row_and_namesakes_grow_until_they_differ(tmp_path):
    toy = Toy(tmp_path, {}, checkpoints="checkpoints/*/*.json")
    toy.checkpoint("a", 8, 8, file="run_a/best")
    toy.checkpoint("a", 8, 8, file="run_a/last")
    toy.checkpoint("b", 4, 4, file="run_b/best")
    assert "run_a/last has the same bytes as run_a/best" in toy.run().stderr
    assert toy.scores() == {"run_a/best": 1.0, "run_b/best": 0.5}


@pytest.mark.long
def test_a_leaderboard_document_names_no_path_host_or_time(toy):
    toy.switch("raise-weak")
    toy.run(code=1)
    text = toy.command("leaderboard", "--emit", "json").stdout
    assert json.loads(text) == json.loads((toy.store / "leaderboards/toy@1.json").read_text())
    for private in (str(toy.folder), os.uname().nodename + '"', time.strftime("%Y%m%d")):
        assert private not in text
