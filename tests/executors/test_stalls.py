"""A step that hangs is killed and fails alone. One that is only slow is left to work."""

import os
import signal
import sys
import time

import psutil
import pytest

import gridrank
from predict_support import SPY, SUITE, board, spy_grid, write_grid, write_images
from support import gridrank as command
from toy import OVERALL, assert_a_hang_fails_alone, until

pytestmark = pytest.mark.long

ONE_SECOND = {"workers": 1, "retries": 0, "stall_seconds": 1}


def cause(store):
    (row,) = board(store)["unranked"]
    return row["reasons"][0]["detail"]


def test_a_hung_checkpoint_fails_alone_and_the_others_do_not_wait_for_its_retry(toy):
    assert_a_hang_fails_alone(toy, "executor.workers=1")
    built = [build["model"] for build in toy.notes("builds")]
    assert built == ["diurnal", "steady", "weak", "diurnal"]


HOLDS_THE_GIL = """
class Stuck(Spy):
    def __init__(self, checkpoint, device):
        import ctypes

        while True:
            print("still waiting for the lock")
            ctypes.PyDLL(None).sleep(600)
"""


def test_a_hang_that_never_lets_go_of_the_interpreter_is_found_too(tmp_path):
    grid = spy_grid(tmp_path, predictor={"_target_": "spy.Stuck"}, executor=ONE_SECOND)
    (tmp_path / "spy.py").write_text(SPY + HOLDS_THE_GIL)
    with pytest.raises(gridrank.CellsFailedError):
        gridrank.run(grid)
    line = len((SPY + HOLDS_THE_GIL).splitlines())
    assert f"hung at spy.py:{line}, in __init__" in cause(tmp_path / "results")
    assert "after it began to load the model" in cause(tmp_path / "results")


STUCK_TRANSFORM = """
def blur(image, rng):
    import subprocess

    helper = subprocess.Popen(["sleep", "600"], start_new_session=True)
    CALLS.with_name("helper").write_text(str(helper.pid))
    helper.wait()
"""


def test_a_hang_in_a_transform_is_found_and_leaves_no_process(tmp_path):
    suite = {"transforms": {"blurred": {"_target_": "spy.blur"}}}
    grid = spy_grid(tmp_path, suite=suite, executor=ONE_SECOND | {"stall_seconds": 5})
    (tmp_path / "spy.py").write_text(SPY + STUCK_TRANSFORM)
    with pytest.raises(gridrank.CellsFailedError):
        gridrank.run(grid)
    line = len((SPY + STUCK_TRANSFORM).splitlines())
    assert f"hung at spy.py:{line}, in blur" in cause(tmp_path / "results")
    helper = int((tmp_path / "helper").read_text())
    until(lambda: not psutil.pid_exists(helper) or psutil.Process(helper).status() == "zombie", 10)


def test_time_spent_suspended_is_no_stall(toy):
    hold = toy.switch("hold-diurnal-day_0")
    with toy.started("executor.workers=1", "executor.stall_seconds=3", "executor.retries=0") as run:
        toy.held()
        os.kill(run.pid, signal.SIGSTOP)
        time.sleep(3.5)
        os.kill(run.pid, signal.SIGCONT)
        time.sleep(0.3)
        hold.unlink()
        assert run.wait(120) == 0
    assert toy.scores() == OVERALL


COMMAND = """
import json, sys, time
from pathlib import Path
import pyarrow as pa, pyarrow.parquet as pq

checkpoint, samples, output = map(Path, sys.argv[1:])
habit, end = checkpoint.read_text(), time.monotonic() + 3
while time.monotonic() < end or habit == "hangs":
    if habit == "prints":
        print("working", flush=True)
    if habit == "writes":
        Path("partial").write_text(str(time.monotonic()))
    if habit != "computes":
        time.sleep(0.2)
ids = [json.loads(line)["id"] for line in samples.open()]
pq.write_table(pa.table({"scene_id": ids, "p_dark": [1.0] * 6, "p_light": [0.0] * 6}), output)
"""


def test_a_command_makes_progress_while_it_prints_writes_or_computes(tmp_path):
    write_images(tmp_path / "images")
    (tmp_path / "command.py").write_text(COMMAND)
    for habit in ("prints", "writes", "computes", "hangs"):
        (tmp_path / f"{habit}.txt").write_text(habit)
    arguments = [sys.executable, "command.py", "{checkpoint}", "{samples}", "{output}"]
    grid = write_grid(
        tmp_path,
        checkpoints="*.txt",
        predictor={"_target_": "gridrank.predictors.Command", "command": arguments}
        | {"output": "output.parquet"},
        suites={"shades": SUITE},
        executor=ONE_SECOND | {"workers": 4, "stall_seconds": 2},
    )
    with pytest.raises(gridrank.CellsFailedError):
        gridrank.run(grid)
    ranked = {entry["label"] for entry in board(tmp_path / "results")["entries"]}
    assert ranked == {"prints", "writes", "computes"}
    assert "after it began its command" in cause(tmp_path / "results")


CHATTY = """
class Chatty(Spy):
    def __call__(self, samples):
        print("the first words")
        for number in range(20_000):
            print(number, "\\x1b[2J" + "é" * 400)
        raise RuntimeError("the last words")
"""


def test_a_log_keeps_its_head_and_its_tail(tmp_path):
    grid = spy_grid(tmp_path, predictor={"_target_": "spy.Chatty"})
    (tmp_path / "spy.py").write_text(SPY + CHATTY)
    command("run", grid, code=1)
    (log,) = tmp_path.glob("results/runs/*/logs/*")
    assert 2 << 20 <= log.stat().st_size <= 3 << 20  # of the 16 MB that it printed
    printed = command("logs", "middle", cwd=tmp_path).stdout
    assert printed.startswith(f"==> {log}\nthe first words\n0 \\x1b[2Jéé")
    assert printed.endswith("RuntimeError: the last words\n")
    assert printed.count("The middle of this log was cut") == 1
    assert "\n19999 " in printed
    assert printed.count("\ufffd") <= 2  # only the cut may split a character
