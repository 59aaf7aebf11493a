"""A forked worker is like one that was started afresh, and no run needs the fork to work."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import gridrank
from support import need
from tile_support import LEVELS, Tiled, accuracies
from toy import OVERALL, results_of, until

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks"),
]

WATCHED = """\
import os, random, sys

import numpy

from toy_model import Model as Plain, note


class Model(Plain):
    def __init__(self, checkpoint, device, handicap=0):
        super().__init__(checkpoint, device)
        state = {
            "environment": dict(os.environ),
            "path": sys.path,
            "main": sys.modules["__main__"].__file__,
            "arguments": len(sys.argv),
            "input": sys.stdin.read(),
            "unbuffered": sys.stdout.write_through,
            "descriptors": len(os.listdir("/proc/self/fd")),
            "leads_its_group": os.getpgrp() == os.getpid(),
            "folder": os.getcwd(),
        }
        draws = random.random(), numpy.random.random()
        note("states", state=state, parent=os.getppid(), draws=draws)
"""

TORCH = """\
{first}
import torch

from toy_model import Model, note

note("imports", pid=__import__("os").getpid(), draw=torch.rand(1).item(), seen=torch.SEEN)
"""

FAKE_TORCH = """\
import os, random, threading, time, types

SEEN = os.environ.get("SETTING")
with open(os.environ["TORCH_LOG"], "a") as log:
    log.write("imported\\n")
if os.environ.get("TORCH_THREAD"):
    threading.Thread(target=time.sleep, args=[600], daemon=True).start()
__version__, cuda = "0", types.SimpleNamespace(is_initialized=bool)
default_generator = random.Random()


class rand:
    def __init__(self, _):
        self.item = default_generator.random
"""


def watched(toy):
    (toy.folder / "watched.py").write_text(WATCHED)
    toy.configure(predictor={"_target_": "watched.Model"})


@pytest.mark.long
def test_a_fork_of_the_command_is_like_a_fork_of_a_new_process(toy):
    watched(toy)
    seen = []
    for flags in ([], ["-B"]):  # the command is not forked if Python has a flag
        command = [sys.executable, *flags, "-m", "gridrank", "run", toy.grid, "executor.workers=1"]
        with open(toy.grid) as spare:
            subprocess.run(
                [*command, f"store=results{len(flags)}"],
                input=b"for the driver",
                pass_fds=[spare.fileno()],
                check=True,
            )
        seen.append(toy.notes("states")[-1]["state"])
    assert seen[0] == seen[1]
    assert seen[0]["environment"]["CUDA_VISIBLE_DEVICES"] == ""
    assert (seen[0]["input"], seen[0]["leads_its_group"]) == ("", True)


@pytest.mark.long
def test_later_runs_share_a_template_until_the_environment_changes(toy, monkeypatch):
    watched(toy)
    for store in "abc":
        monkeypatch.setenv("SETTING", "new" if store == "c" else "old")
        gridrank.run(toy.grid, [f"store={store}", "executor.workers=1"])
    first, second, third = toy.notes("states")[::3]
    assert os.getpid() != first["parent"] == second["parent"] != third["parent"]
    assert not psutil.pid_exists(first["parent"])
    assert third["state"]["environment"]["SETTING"] == "new"
    assert len({*first["draws"], *second["draws"]}) == 4


def test_a_worker_with_several_threads_is_started_afresh(toy):
    watched(toy)
    gridrank.run(toy.grid, ["executor.predict.cpus=2"])
    assert {note["parent"] for note in toy.notes("states")} == {os.getpid()}


@pytest.mark.long
def test_a_run_outlives_its_template(toy, undisturbed):
    hold = toy.switch("hold-steady-night_2")
    with toy.started("executor.workers=1") as driver:
        worker = psutil.Process(toy.held())
        assert worker.ppid() != driver.pid
        worker.parent().kill()
        worker.kill()
        hold.unlink()
        assert driver.wait(120) == 0
    assert results_of(toy.store) == undisturbed


def test_a_killed_driver_leaves_no_template(toy):
    toy.switch("hold-diurnal-day_0")
    with toy.started() as driver:
        template = psutil.Process(toy.held()).parent()
        driver.send_signal(signal.SIGKILL)
    until(lambda: not template.is_running() or template.status() == "zombie", 30)


@pytest.mark.long
@pytest.mark.parametrize(
    ("first", "thread", "imports", "seen"),
    [
        ("", "", 1, None),
        ("import os; os.environ['SETTING'] = 'mine'", "", 2, "mine"),
        ("", "yes", 3, None),
    ],
    ids=["shared", "after-the-users-code", "with-a-thread"],
)
def test_torch_is_imported_once_where_that_changes_nothing(
    toy, tmp_path, first, thread, imports, seen
):
    (library := tmp_path / "site-packages").mkdir()
    (library / "torch.py").write_text(FAKE_TORCH)
    (toy.folder / "uses_torch.py").write_text(TORCH.format(first=first))
    path, log = f"{library}{os.pathsep}{os.environ['PYTHONPATH']}", tmp_path / "torch.log"
    environment = {"PYTHONPATH": path, "TORCH_LOG": str(log), "TORCH_THREAD": thread}
    toy.run("predictor._target_=uses_torch.Model", "executor.workers=1", env=environment)

    assert toy.scores() == OVERALL
    assert len(log.read_text().splitlines()) == imports
    check, worker = toy.notes("imports")
    assert check["seen"] == worker["seen"] == seen
    assert check["draw"] != worker["draw"]


@pytest.mark.long
def test_real_torch_can_be_forked(toy):
    need("torch")
    source = TORCH.format(first="").replace("torch.SEEN", "__import__('os').getppid()")
    (toy.folder / "uses_torch.py").write_text(source)
    gridrank.run(toy.grid, ["predictor._target_=uses_torch.Model", "executor.workers=1"])
    check, worker = toy.notes("imports")
    assert os.getpid() != check["seen"] == worker["seen"]
    assert check["draw"] != worker["draw"]
    assert toy.scores() == OVERALL


@pytest.mark.long
def test_a_script_that_is_named_like_a_standard_module_is_not_imported(tmp_path):
    tiled = Tiled(tmp_path)
    (tmp_path / "select.py").write_text("raise SystemExit('imported by mistake')")
    command = [Path(sys.executable).with_name("gridrank"), "run", "grid.yaml", "executor.workers=2"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert accuracies(tiled.store) == LEVELS
