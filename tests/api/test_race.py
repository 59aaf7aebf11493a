"""A race stops the models that are plainly behind, and changes nothing about the others."""

import csv
import io
import json
import os
import re
import shutil
import signal
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gridrank
from gridrank.api.racing import Racing
from gridrank.api.status import cancel_runs, store_status
from gridrank.errors import CellsFailedError, InputError
from race_support import FIELD, FINISHERS, SAMPLES, ToyRace
from toy import files_of, results_of, until

pytestmark = pytest.mark.long

WORKER = ["executor.workers=1"]
TUNED = """\
import json

from toy_model import HERE, Model


class Tuned(Model):
    def __init__(self, checkpoint, device):
        super().__init__(checkpoint, device)
        self.handicap = json.loads((HERE / "tuning.json").read_text()).get(self.name, 0)
"""
WHOLE = """\
import json, pathlib, sys

import pyarrow as pa, pyarrow.parquet as pq

checkpoint, samples, output = map(pathlib.Path, sys.argv[1:])
ids = [json.loads(line)["id"] for line in samples.open()]
with pathlib.Path(__file__).with_name("calls.txt").open("a") as calls:
    print(len(ids), file=calls)
p_b = [0.9 if int(i.split("_")[1]) % 2 == (checkpoint.stem == "best") else 0.1 for i in ids]
pq.write_table(pa.table({"scene_id": ids, "p_a": [1 - p for p in p_b], "p_b": p_b}), output)
"""


def run(toy, *overrides):
    return gridrank.run(toy.grid, [*WORKER, *overrides])


@pytest.fixture
def again(raced, tmp_path):
    """A copy of the project after its race, with the record of what was predicted."""
    toy = ToyRace(tmp_path / "toy")
    shutil.copytree(raced.folder, toy.folder, dirs_exist_ok=True)
    return toy


def test_the_weak_are_stopped_and_say_where_and_behind_whom(raced):
    counts, stopped = raced.counts(), raced.stopped()
    assert raced.scores() == pytest.approx(FINISHERS)
    assert counts["best"] == counts["close"] == SAMPLES
    assert stopped.keys() == {"fair", "weak"}
    for name, stop in stopped.items():
        assert stop["samples"] == counts[name] < SAMPLES / 2 < stop["sampleCount"] == SAMPLES
        assert [leader["label"] for leader in stop["trails"]] in (["best"], ["close"])
        seen = [i.split("_") for model, i in raced.predicted() if model == name]
        shares = []
        for weather, right in zip(("day", "night"), FIELD[name], strict=True):
            numbers = [int(n) for w, n in seen if w == weather]
            shares.append(sum(n < right for n in numbers) / len(numbers))
        by_hand = pytest.approx(sum(shares) / 2)
        assert stop["estimate"] == {"key": "accuracy", "by": "overall", "value": by_hand}
    assert raced.states() == {"best": "done", "close": "done", "fair": "stopped", "weak": "stopped"}


def test_every_format_tells_of_a_stop_and_gives_it_no_score(raced):
    board, stop = gridrank.leaderboard(raced.store), raced.stopped()["weak"]
    where, estimate = f"{stop['samples']} of 240", stop["estimate"]["value"]
    for text in (raced.printed.stdout, board.render("md").decode(), board.render("latex").decode()):
        assert where in text
        assert f"{estimate:.3f}" in text
        assert "A race stopped 2 models as not the best in accuracy" in text
        assert "ot ranked" not in text
    paper = board.render("md", paper=True).decode()
    assert ("A race stopped 2 models" in paper, "weak" in paper) == (True, False)
    rows = {row["model"]: row for row in csv.DictReader(io.StringIO(board.render("csv").decode()))}
    weak, leader = rows["weak"], stop["trails"][0]["label"]
    assert (weak["state"], weak["rank"], weak["overall"]) == ("stopped", "", "")
    assert (int(weak["stopped_at"]), weak["trails"]) == (stop["samples"], leader)
    (tidy,) = [row for row in board.to_arrow().to_pylist() if row["model"] == "weak"]
    assert float(weak["stopped_estimate"]) == tidy["stopped_estimate"] == estimate
    assert tidy["value"] is None


def test_running_it_again_does_nothing(again):
    run(again)  # it records that the store was copied
    before = files_of(again.store)
    assert "4 cells: 2 stored, 2 stopped, 0 to run." in again.run().stderr
    assert files_of(again.store) == before
    dry_run = again.run("--dry-run")
    assert dry_run.stdout.count("stopped") == 2
    assert "Again" not in dry_run.stdout + dry_run.stderr
    again.run("--fan-in")


def test_without_the_race_the_rest_finish_and_nothing_is_repeated(again, raced, tmp_path):
    gridrank.clean(again.store, remove=True)
    run(again, "race=null")
    assert again.counts() == dict.fromkeys(FIELD, SAMPLES)
    full = ToyRace(tmp_path / "full", race=None)
    run(full)
    assert results_of(again.store) == results_of(full.store)
    bundles = {name: data for name, data in results_of(raced.store).items() if "parquet" in name}
    assert len(bundles) == 2
    assert bundles.items() <= results_of(full.store).items()
    for survivor, entry in zip(raced.board()["entries"], full.board()["entries"], strict=False):
        for field in ("label", "metrics", "conditionIntervals"):
            assert survivor[field] == entry[field]
    run(again)  # a race takes no finished row's rank away
    assert results_of(again.store) == results_of(full.store)


def test_keeping_more_takes_the_race_up_again(again):
    run(again, "race.keep=3")
    assert again.scores().keys() == {"best", "close", "fair"}
    assert len(again.stopped()["weak"]["trails"]) == 3
    assert again.counts()["fair"] == SAMPLES


def test_those_that_failed_leaders_had_stopped_go_on(raced, tmp_path):
    toy = ToyRace(tmp_path)
    late = raced.sample_of("best", but="weak")
    with toy.started(*WORKER, "executor.retries=0") as driver:
        holds = [toy.switch(f"hold-{name}-{late}") for name in FINISHERS]
        toy.held()
        assert toy.stopped().keys() == {"fair", "weak"}
        switches = [toy.switch(f"raise-{name}") for name in FINISHERS]
        for hold in holds:
            hold.unlink()
        assert driver.wait(120) == 1
    assert toy.states() == {"best": "failed", "close": "failed", "fair": "done", "weak": "stopped"}
    assert toy.stopped()["weak"]["trails"][0]["label"] == "fair"
    for switch in switches:
        switch.unlink()
    run(toy)
    assert toy.scores().keys() == {"best", "close", "fair"}
    assert toy.stopped() == {"weak": raced.stopped()["weak"]}


def test_a_stop_lapses_when_its_leaders_leave_the_board(again):
    for name in FINISHERS:
        again.command("withdraw", name)
        (again.folder / f"checkpoints/{name}.json").unlink()
    reasons = {row["label"]: row["reasons"] for row in again.board()["unranked"]}
    assert reasons == {name: [{"code": "race-reopened"}] for name in ("fair", "weak")}
    assert again.states() == {"fair": "lost", "weak": "lost"}
    run(again)
    assert (list(again.scores()), list(again.stopped())) == (["fair"], ["weak"])


def test_killing_the_worker_and_then_the_driver_changes_no_byte(raced, tmp_path):
    toy = ToyRace(tmp_path)
    hold = toy.switch(f"hold-close-{raced.sample_of('best', but='weak')}")
    with toy.started("executor.workers=2", "shard_size=16"):
        os.kill(first := toy.held(), signal.SIGKILL)
        until(lambda: toy.held() != first)
    hold.unlink()
    run(toy, "shard_size=7")
    assert results_of(toy.store) == results_of(raced.store)


def test_between_two_rounds_a_race_is_still_going_and_can_be_cancelled(tmp_path, monkeypatch):
    toy, judge, seen = ToyRace(tmp_path), Racing.next_wave, []

    def look_and_cancel(*arguments, **options):
        if any(toy.store.glob("runs/*")) and not seen:
            seen.extend([store_status(toy.store), cancel_runs(toy.store)])
        return judge(*arguments, **options)

    monkeypatch.setattr(Racing, "next_wave", look_and_cancel)
    with pytest.raises(CellsFailedError):
        run(toy)
    status, cancelled = seen
    assert status.may_change
    assert {cell.state for cell in status.cells} == {"queued"}
    assert cancelled == len(list(toy.store.glob("runs/*"))) == 1
    assert not store_status(toy.store).may_change
    assert not any(toy.store.glob("runs/*/plan.*"))


def test_the_reference_and_finished_predictions_are_never_stopped(tmp_path):
    toy = ToyRace(tmp_path, {name: FIELD[name] for name in ("fair", "weak")}, reference="weak")
    ids = [line.split(",")[0] for line in (toy.folder / "truth.csv").read_text().split()[1:]]
    for name, p in (("oracle", 0.9), ("contrary", 0.1)):
        odds = [1 - p if int(i.split("_")[1]) % 2 else p for i in ids]
        table = pa.table({"scene_id": ids, "p_a": odds, "p_b": [1 - a for a in odds]})
        pq.write_table(table, toy.folder / f"{name}.parquet")
    toy.configure(models={n: {"predictions": f"{n}.parquet"} for n in ("oracle", "contrary")})
    run(toy)
    assert list(toy.scores()) == ["oracle", "weak", "contrary"]
    assert toy.stopped()["fair"]["trails"][0]["label"] == "oracle"
    assert toy.board()["mCEReference"] == "weak"


def test_watching_races_each_newcomer_against_the_stored_leaders(tmp_path):
    toy = ToyRace(tmp_path, {}, settle_seconds=0.2)
    board = toy.store / "leaderboards/toy@1.json"

    def states():
        found = json.loads(board.read_text()) if board.exists() else {"entries": [], "unranked": []}
        return {r["label"]: r.get("state", "ranked") for r in found["entries"] + found["unranked"]}

    with toy.started("--watch", *WORKER):
        toy.checkpoint("best", *FIELD["best"], file="last")
        until(lambda: states() == {"last": "ranked"})
        toy.checkpoint("fair", *FIELD["fair"])
        until(lambda: states() == {"last": "ranked", "fair": "stopped"})
        assert toy.counts()["fair"] < SAMPLES / 2
        toy.checkpoint("weak", *FIELD["weak"], file="last")  # training writes over the leader
        until(lambda: states().get("fair") == "ranked")
    assert toy.counts()["fair"] == SAMPLES


def study_of(folder, steps):
    """Checkpoints that are named `seed/step`, on the suites val and test."""
    toy = ToyRace(folder, {})
    for file, right in steps.items():
        toy.checkpoint(file.replace("/", "."), *right, file=file)
    rows = [f"{w}_0{n},{'ab'[n % 2]},{w}" for w in ("day", "night") for n in range(120)]
    (toy.folder / "test.csv").write_text("\n".join(["scene_id,label,weather", *rows, ""]))
    suites = {"val": toy.suite, "test": toy.suite | {"ground_truth": "test.csv"}}
    toy.configure(checkpoints="checkpoints/{seed}/{step}.json", suites=suites)
    return toy


STEPS = {"0/1": FIELD["fair"], "0/2": FIELD["best"], "1/1": (70, 70), "1/2": FIELD["weak"]}


def test_with_select_each_run_has_its_own_race(tmp_path):
    toy = study_of(tmp_path, STEPS)
    toy.configure(select={"suite": "val"}, replicates="seed")
    run(toy)

    assert "2 models as not the best of their run" in repr(gridrank.leaderboard(toy.store, "val"))
    trails = {label: stop["trails"][0]["label"] for label, stop in toy.stopped("val").items()}
    assert trails == {"0/1": "0/2", "1/2": "1/1"}
    assert toy.scores("test") == pytest.approx({"0/2": 228 / SAMPLES, "1/1": 140 / SAMPLES})
    assert toy.board("test")["groups"][0]["n"] == 2
    runs = toy.board("val")["selection"]["runs"]
    assert [(r["stopped"], r["unranked"]) for r in runs] == [(["0/1"], []), (["1/2"], [])]
    # Among the first steps alone, nothing has shown that the stopped one is not its run's best.
    narrowed = toy.board("val", where={"step": "1"})["selection"]["runs"][0]
    assert (narrowed["chosen"], narrowed["unranked"]) == (None, ["0/1"])


def test_a_model_that_another_run_has_stopped_may_be_the_best_of_its_own(tmp_path):
    toy = study_of(tmp_path, STEPS)
    run(toy)
    said = repr(gridrank.leaderboard(toy.store, "val", select="val"))
    assert "3 models as not the best in accuracy" in said


def test_the_gate_objects_to_a_choice_by_a_score_that_was_not_raced_on(tmp_path):
    # The second steps lead overall, and the first ones in their weakest condition.
    toy = study_of(tmp_path, {"0/1": (60, 60), "0/2": (120, 55), "1/1": (61, 60), "1/2": (120, 54)})
    toy.configure(select={"suite": "val"}, replicates="seed")
    run(toy)
    group = toy.board("test")["groups"][0]["label"]

    def gate(by):
        select = {"suite": "val", "by": by}
        return gridrank.compare(
            "1/2", group, store=toy.store, suite="test", select=select, margin=1
        )

    assert gate("overall").passed
    found = gate("worst").to_dict()
    assert [objection["code"] for objection in found["gate"]["objections"]] == ["narrowed-choice"]
    assert found["comparisons"][0]["candidate"]["chosenWithout"] == ["0/1", "1/1"]
    assert "left out of the choice: 0/1" in repr(gate("worst"))
    run(toy, "race=null", "select.by=worst")
    assert gate("worst").passed


def test_a_command_that_needs_all_samples_at_once_gets_them(tmp_path):
    toy = ToyRace(tmp_path, {name: FIELD[name] for name in ("best", "weak")})
    (toy.folder / "whole.py").write_text(WHOLE)
    command = [sys.executable, "whole.py", "{checkpoint}", "{samples}", "{output}"]
    predictor = {"_target_": "gridrank.predictors.Command", "command": command}
    predictor["output"] = "output.parquet"
    # A rival that can be stopped makes the commands take part in the rounds.
    toy.checkpoint("rival", *FIELD["weak"], file="other/rival")
    rival = {"checkpoints": "checkpoints/other/*.json", "predictor": toy.config.pop("predictor")}
    whole = {"checkpoints": toy.config.pop("checkpoints"), "predictor": predictor}
    toy.configure(models={"whole": whole, "net": rival})

    assert "set `shard_size` to let it race" in toy.run(*WORKER).stderr
    assert (toy.folder / "calls.txt").read_text().split() == [str(SAMPLES)] * 2
    assert toy.scores() == {"whole/best": 1, "whole/weak": 0}
    assert toy.stopped().keys() == {"net/rival"}

    toy.store = toy.folder / "sharded"
    run(toy, "store=sharded", "shard_size=1000")
    assert toy.stopped().keys() == {"net/rival", "whole/weak"}


def test_a_model_that_failed_once_can_be_stopped(tmp_path):
    toy = ToyRace(tmp_path, {name: FIELD[name] for name in ("best", "weak")})
    switch = toy.switch("raise-weak")
    with pytest.raises(CellsFailedError):
        run(toy, "executor.retries=0")
    switch.unlink()
    run(toy)
    assert toy.states() == {"best": "done", "weak": "stopped"}
    assert toy.stopped().keys() == {"weak"}


def test_clean_keeps_what_a_stopped_model_predicted_before_its_suite_grew(again):
    with (again.folder / "truth.csv").open("a") as truth:
        truth.write("day_120,a,day\nnight_120,a,night\n")
    run(again)
    assert again.stopped().keys() == {"fair", "weak"}
    gridrank.clean(again.store, remove=True)
    run(again, "race=null")
    assert again.counts() == dict.fromkeys(FIELD, SAMPLES + 2)


def test_a_stop_on_borrowed_rows_does_not_outlive_the_files_that_they_read(tmp_path):
    toy = ToyRace(tmp_path, {name: FIELD[name] for name in ("best", "weak")})
    (toy.folder / "tuned.py").write_text(TUNED)
    (toy.folder / "tuning.json").write_text("{}")
    toy.configure(predictor={"_target_": "tuned.Tuned"})
    run(toy, "race=null")
    rows = (toy.folder / "truth.csv").read_text().splitlines()
    (toy.folder / "truth.csv").write_text("\n".join(rows[:-1]))
    run(toy)
    assert (toy.counts(), list(toy.stopped())) == ({"best": SAMPLES, "weak": SAMPLES}, ["weak"])
    (toy.folder / "tuning.json").write_text('{"weak": -100, "best": 10}')
    run(toy)
    assert toy.scores()["weak"] == 1


def test_a_merge_brings_the_stops_and_what_they_had_predicted(again, raced):
    again.configure(store="joined")
    again.store, other = again.folder / "joined", again.store
    gridrank.merge(again.store, other)
    assert results_of(again.store) == results_of(raced.store)
    assert "No drift" in again.command("verify").stdout
    run(again, "race=null")
    assert again.counts() == dict.fromkeys(FIELD, SAMPLES)


def test_a_stopped_model_that_fails_when_finished_has_failed(again):
    again.switch("raise-weak")
    with pytest.raises(CellsFailedError):
        run(again, "race=null", "executor.retries=0")
    (row,) = again.board()["unranked"]
    assert (row["label"], row["reasons"][0]["code"]) == ("weak", "evaluation-failed")


@pytest.mark.parametrize(
    ("override", "said"),
    [
        ("race=3", "Write it as {keep: 3}"),
        ("race.keep=0", "Give 1 or more"),
        ("race.risk=5", "race.risk is 5"),
        ("race.margin=-1", "race.margin is -1"),
        ("replicates=model", "would stop a group's weaker seeds"),
    ],
)
def test_a_race_that_cannot_be_run_is_refused(tmp_path, override, said):
    toy = ToyRace(tmp_path)
    with pytest.raises(InputError, match=re.escape(said)):
        run(toy, override)
    assert not toy.store.exists()


def test_shares_cannot_race(tmp_path):
    assert "executor=slurm" in ToyRace(tmp_path).run("--share", "0/2", code=2).stderr
