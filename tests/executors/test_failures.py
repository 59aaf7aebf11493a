"""Whatever goes wrong on one machine, a rerun ends in the same leaderboard."""

import os
import signal
import subprocess
import sys
import textwrap

import psutil
import pytest

import gridrank
from support import GRIDRANK, unavailable
from toy import OVERALL, Toy, results_of, until

pytestmark = pytest.mark.long

SHARDS = "shard_size=2"


def gone(pid):
    return not psutil.pid_exists(pid) or psutil.Process(pid).status() == "zombie"


def test_workers_and_shards_change_no_byte(toy, undisturbed):
    toy.run("executor.workers=3", "shard_size=3", "batch_size=5")
    assert results_of(toy.store) == undisturbed
    assert {build["threads"] for build in toy.notes("builds")} == {"1"}


@pytest.mark.parametrize(
    ("switch", "cause"),
    [("raise-diurnal", "RuntimeError: bad weights"), ("crash-diurnal", "SIGSEGV")],
)
def test_a_cell_that_raises_or_dies_fails_alone(toy, undisturbed, switch, cause):
    trouble = toy.switch(switch)
    done = toy.run("executor.workers=1", "shard_size=16", code=1)

    assert toy.scores() == {"steady": 0.75, "weak": 0.3125}
    (row,) = toy.board()["unranked"]
    assert (row["label"], row["reasons"][0]["code"]) == ("diurnal", "evaluation-failed")
    assert cause in row["reasons"][0]["detail"]
    assert all(word in done.stdout for word in (cause, "log: ", "fix: "))
    assert toy.states() == {"steady": "done", "diurnal": "failed", "weak": "done"}
    assert cause in toy.command("status").stdout
    assert "toy_model.py" in toy.command("logs", "diurnal").stdout
    assert sum(build["model"] == "diurnal" for build in toy.notes("builds")) == 3  # two retries

    trouble.unlink()
    toy.run()
    assert results_of(toy.store) == undisturbed
    assert set(toy.predicted().values()) == {1}


def test_python_callers_hear_of_failed_cells(toy):
    toy.switch("raise-weak")
    with pytest.raises(gridrank.CellsFailedError):
        gridrank.run(toy.grid, ["executor.retries=0"])
    assert list(toy.scores()) == ["steady", "diurnal"]


def test_a_later_failure_does_not_displace_a_ranked_attempt(toy):
    toy.run()
    toy.switch("raise-weak")
    done = toy.run("+predictor.revision=2", "executor.retries=0", code=1)
    assert toy.scores() == OVERALL
    assert "earlier attempt" in done.stdout
    assert [entry["outdated"] for entry in toy.board()["entries"]] == [False, False, True]


def test_a_run_whose_first_cells_all_fail_alike_stops_early_and_goes_on_next_time(tmp_path):
    toy = Toy(tmp_path, {f"m{n}": (n, n) for n in range(8)})
    for n in range(6):
        toy.switch(f"raise-m{n}")
    options = "executor.workers=1", "executor.retries=0", "executor.stop_after=3"
    assert "Stopped early" in toy.run(*options, code=1).stderr
    assert len(toy.notes("builds")) == 3
    assert "lost: m3 on toy@1, and 4 more\n  Not tried" in toy.command("status").stdout
    toy.run(*options, code=1)
    toy.run(*options, code=1)
    assert list(toy.scores()) == ["m7", "m6"]


def test_a_killed_worker_is_replaced(toy, undisturbed):
    hold = toy.switch("hold-steady-night_2")
    with toy.started(SHARDS) as driver:
        os.kill(toy.held(), signal.SIGKILL)
        hold.unlink()
        assert driver.wait(120) == 0
    assert results_of(toy.store) == undisturbed
    assert set(toy.predicted().values()) == {1}


@pytest.mark.parametrize("how", ["SIGKILL", "SIGINT", "cancel"])
def test_a_stopped_driver_leaves_no_worker_and_a_store_that_resumes(toy, undisturbed, how):
    hold = toy.switch("hold-steady-night_2")
    with toy.started(SHARDS, "executor.workers=1") as driver:
        worker = toy.held()
        assert toy.states() == {"diurnal": "done", "steady": "running", "weak": "queued"}
        if how == "cancel":
            assert "Cancelled 1 run" in toy.command("cancel").stdout
        else:
            driver.send_signal(getattr(signal, how))
        assert driver.wait(60) == {"SIGKILL": -9, "SIGINT": 130, "cancel": 1}[how]
    until(lambda: gone(worker))
    assert "Traceback" not in (toy.folder / "driver.log").read_text()
    assert toy.states() == {"diurnal": "done", "steady": "lost", "weak": "lost"}

    hold.unlink()
    toy.run("shard_size=5")
    assert results_of(toy.store) == undisturbed
    assert set(toy.predicted().values()) == {1}


def test_two_drivers_share_a_store(toy, undisturbed):
    hold = toy.switch("hold-weak-night_6")
    with toy.started(SHARDS) as one, toy.started("shard_size=3") as other:
        toy.held()
        until(lambda: [run["active"] for run in toy.status()["runs"]] == [True, True])
        hold.unlink()
        assert (one.wait(120), other.wait(120)) == (0, 0), (toy.folder / "driver.log").read_text()
    assert results_of(toy.store) == undisturbed
    toy.command("verify")


def test_weights_that_change_while_queued_fail_their_cell(toy):
    hold = toy.switch("hold-diurnal-day_0")
    with toy.started("executor.workers=1") as driver:
        toy.held()
        toy.checkpoint("weak", 8, 8)
        hold.unlink()
        assert driver.wait(120) == 1
    assert "weak.json has changed" in toy.board()["unranked"][0]["reasons"][0]["detail"]
    assert gridrank.run(toy.grid) == 1.0


def test_a_checkpoint_that_is_deleted_once_loaded_is_still_ranked(toy):
    hold = toy.switch("hold-diurnal-day_2")
    with toy.started(SHARDS, "executor.workers=1") as driver:
        toy.held()
        (toy.folder / "checkpoints/diurnal.json").unlink()
        hold.unlink()
        assert driver.wait(120) == 0
    assert toy.scores() == OVERALL


def test_labels_that_change_while_queued_fail_the_cells(toy):
    hold, truth = toy.switch("hold-diurnal-day_0"), toy.folder / "truth.csv"
    with toy.started("executor.workers=1") as driver:
        worker = toy.held()
        truth.write_text(truth.read_text().replace("day_0,a", "day_0,b"))
        os.kill(worker, signal.SIGKILL)  # its successor has yet to load the labels
        hold.unlink()
        assert driver.wait(120) == 1
    details = {row["reasons"][0]["detail"] for row in toy.board()["unranked"]}
    assert details == {"truth.csv has changed since the run was planned. Run it again."}


@pytest.mark.parametrize(
    "pattern",
    ["bundles/*/*", "evaluations/*/*", "predictions/*/*", "journal/*", "suites/*", "cache/*"],
)
def test_a_truncated_file_is_made_again(toy, undisturbed, pattern):
    gridrank.run(toy.grid)
    path = next(toy.store.glob(pattern))
    path.write_bytes(path.read_bytes()[:40])
    toy.forget()
    gridrank.run(toy.grid)
    assert results_of(toy.store) == undisturbed
    assert len(toy.predicted()) == (16 if "bundles" in pattern else 0)


def test_a_truncated_shard_alone_is_predicted_again(toy, undisturbed):
    hold = toy.switch("hold-diurnal-night_0")
    with toy.started(SHARDS, "executor.workers=1"):
        toy.held()
    hold.unlink()
    shard = next(toy.store.glob("shards/*/2-4.*.parquet"))
    shard.write_bytes(shard.read_bytes()[:-5])
    toy.run()
    assert results_of(toy.store) == undisturbed
    assert {key for key, times in toy.predicted().items() if times > 1} == {
        ("diurnal", "day_2"),
        ("diurnal", "day_3"),
    }


def test_a_full_disk_loses_nothing(toy, undisturbed, tmp_path):
    private = ["unshare", "--mount", *["--map-root-user"] * (os.geteuid() != 0)]
    if sys.platform != "linux" or subprocess.run([*private, "true"]).returncode:
        unavailable("needs a mount namespace")
    toy.store.mkdir()
    script = textwrap.dedent("""
        mount -t tmpfs -o size=2m tmpfs results || exit 9
        touch hold-steady-night_2
        "$@" run grid.yaml shard_size=2 executor.workers=1 2>first.log & driver=$!
        until [ -e held ]; do sleep 0.1; done
        cat /dev/zero >results/filler 2>/dev/null
        rm hold-steady-night_2
        wait $driver; echo $? >first.code
        rm results/filler; cp calls.log first-calls.log; rm calls.log
        "$@" run grid.yaml && cp -r results kept
    """)
    subprocess.run(
        [*private, "sh", "-c", script, "sh", *GRIDRANK], cwd=toy.folder, check=True, timeout=300
    )
    said = (toy.folder / "first.log").read_text()
    assert "No space left on device" in said
    assert "Traceback" not in said
    assert (toy.folder / "first.code").read_text() == "1\n"
    assert results_of(toy.folder / "kept") == undisturbed
    assert len(toy.predicted()) == 6 + 16  # the rest of `steady`, and `weak`


def test_shares_cover_the_grid_and_the_fan_in_checks_them(toy, undisturbed):
    toy.run("--share", "0/2")
    toy.run("--fan-in", code=1)
    assert toy.board()["unranked"][0]["reasons"] == [{"code": "not-evaluated"}]
    toy.run("--share", "1/2")
    toy.run("--fan-in")
    assert results_of(toy.store) == undisturbed
    assert set(toy.predicted().values()) == {1}
