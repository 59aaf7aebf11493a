"""On a real SLURM without accounting. Every story ends in the local run's bytes."""

import os
import shutil
import signal
import subprocess

import psutil
import pytest

from study_support import CHOSEN, ToyStudy
from support import GRIDRANK, ROOT, gridrank, need
from tile_support import Tiled
from toy import Toy, assert_a_hang_fails_alone, results_of, until

pytestmark = pytest.mark.usefixtures("slurm")

SLURM = "executor=slurm", "executor.poll_seconds=2", "shard_size=2"


def ask(*command):
    return subprocess.run(
        list(map(str, command)), check=True, capture_output=True, text=True, timeout=300
    ).stdout


def queue(stage=None):
    only = [f"--name=gridrank-{stage}"] if stage else []
    return ask("squeue", "--noheader", "--array", "--format=%i", *only).split()


@pytest.fixture(autouse=True)
def empty_queue(slurm):
    yield
    ask("scancel", "--user=root")
    until(lambda: not queue())


def scripts(toy, stage):
    texts = (path.read_text() for path in sorted(toy.store.glob("runs/*/slurm/*_submission.sh")))
    return [text for text in texts if f"--job-name=gridrank-{stage}" in text]


def assert_nothing_lost_or_repeated(toy, undisturbed):
    assert results_of(toy.store) == undisturbed
    assert set(toy.predicted().values()) == {1}


def test_every_family_gives_the_local_bytes(every_family):
    for grid, expected in every_family.items():
        gridrank("run", grid, *SLURM, "shard_size=3", "store=" + grid.stem)
        assert results_of(grid.parent / grid.stem) == expected


def test_the_worked_study_chooses_by_itself_when_detached(worked_study):
    grid, expected = worked_study
    store = grid.parent / "on-slurm"
    gridrank("run", grid, "executor=slurm", "device=cpu", "store=on-slurm", "--detach")
    gridrank("status", "--follow", "--store", store)
    assert results_of(store) == expected
    assert not list(store.glob("runs/*/plan.*"))


def test_a_waiting_driver_follows_the_chosen_and_repeats_nothing(tmp_path):
    study = ToyStudy(tmp_path)
    said = study.run("executor=slurm", "executor.poll_seconds=2").stderr
    assert said.count("Submitted") == 1  # the fan-in submitted the rest
    assert study.scores("test") == CHOSEN
    assert set(study.predicted().values()) == {1}


@pytest.mark.slow
def test_a_cancelled_study_submits_no_more(tmp_path):
    study = ToyStudy(tmp_path)
    hold = study.switch("hold-wide2.2-night_03")
    study.run("executor=slurm", "--detach")
    study.held()
    study.command("cancel")
    until(lambda: not queue())
    assert not study.tested()
    hold.unlink()
    study.run("executor=slurm", "executor.poll_seconds=2")
    assert study.scores("test") == CHOSEN


def test_stages_get_their_resources_and_arrays_are_split(tmp_path, undisturbed):
    toy = Toy(tmp_path / 'it\'s $HOME "é" #1')
    shutil.copytree(ROOT / "configs/clusters/executor", toy.folder / "executor")
    toy.suite["resources"] = {"predict": {"samples_per_task": 8, "setup": ["export FROM_SETUP=1"]}}
    toy.configure()
    toy.run("executor=my_slurm", "shard_size=4", "+executor.predict.sbatch.nice=5")

    assert_nothing_lost_or_repeated(toy, undisturbed)
    assert {(b["device"], b["gpus"]) for b in toy.notes("builds")} <= {("cuda", g) for g in "01"}
    array, single = scripts(toy, "predict")  # 6 tasks, and MaxArraySize is 5
    for line in (
        "--array=0-4",
        "--gres=gpu:1",
        "--time=2:00:00",
        "--nice=5",
        "export FROM_SETUP=1",
    ):
        assert line in array
    assert "--array" not in single
    (fan_in,) = scripts(toy, "fan-in")
    assert "--partition=cpu" in fan_in
    assert "--dependency=afterany:" in fan_in


def test_a_detached_run_ends_by_itself_and_is_not_submitted_twice(toy, undisturbed):
    hold = toy.switch("hold-steady-night_2")
    toy.run(*SLURM, "--detach")
    toy.held()
    jobs = queue()
    assert "3 already queued" in toy.run(*SLURM, "--detach").stderr
    assert queue() == jobs
    assert toy.states() == {"diurnal": "queued", "steady": "running", "weak": "queued"}
    assert not any("--time" in script or "--mem" in script for script in scripts(toy, "predict"))
    hold.unlink()
    until(lambda: not queue())
    assert_nothing_lost_or_repeated(toy, undisturbed)
    assert (toy.store / "leaderboards/report.html").exists()


def test_bad_cells_do_not_take_down_those_packed_with_them(toy, undisturbed):
    switches = [toy.switch("crash-diurnal"), toy.switch("raise-steady")]
    toy.run(*SLURM, "executor.retries=0", code=1)
    assert toy.states() == {"diurnal": "failed", "steady": "failed", "weak": "done"}
    assert "RuntimeError: bad weights" in toy.command("logs", "steady").stdout
    for switch in switches:
        switch.unlink()
    toy.run(*SLURM)
    assert_nothing_lost_or_repeated(toy, undisturbed)


@pytest.mark.parametrize("how", ["kill the worker", "kill the driver", "requeue", "pre-empt"])
def test_the_chain_survives_without_a_rerun(toy, undisturbed, how):
    hold = toy.switch("hold-steady-night_2")
    with toy.started(*SLURM) as driver:
        worker, (job,) = toy.held(), queue("predict")
        if how == "kill the driver":
            driver.kill()
        else:
            if how == "kill the worker":
                os.kill(worker, signal.SIGKILL)
            else:
                ask(
                    *(
                        ["scontrol", "requeue"]
                        if how == "requeue"
                        else ["scancel", "--signal=USR2"]
                    ),
                    job,
                )
            until(lambda: toy.held(180) != worker, 180)
        hold.unlink()
        assert driver.wait(180) == (-9 if how == "kill the driver" else 0)
    until(lambda: not queue())
    assert_nothing_lost_or_repeated(toy, undisturbed)


def test_a_tile_goes_on_after_a_killed_worker_and_a_requeue(tmp_path):
    tiled = Tiled(tmp_path)
    hold = tiled.switch("hold")
    with tiled.started("executor=slurm", "executor.poll_seconds=2") as driver:
        os.kill(first := tiled.held(), signal.SIGKILL)
        until(lambda: tiled.held() != first)
        second, (job,) = tiled.held(), queue("predict")
        ask("scancel", "--signal=USR2", job)
        until(lambda: tiled.held(180) != second, 180)
        hold.unlink()
        assert driver.wait(180) == 0
    tiled.assert_nothing_lost_or_repeated(interruptions=2)


def test_a_hung_checkpoint_fails_alone(toy):
    assert_a_hang_fails_alone(
        toy, *SLURM, "executor.predict.partition=gpu", "executor.predict.gpus=1"
    )
    (run,) = toy.status()["runs"]
    assert (run["samples_done"], run["devices"]) == (16 + 16 + 10, ["cuda"])
    assert len(run["job_ids"]) == 3
    assert 2 * 2 / 3600 < run["gpu_hours"] < run["worker_hours"]  # both hangs count, and no scoring


def test_requeueing_one_task_leaves_the_rest_of_its_array_alone(toy, undisturbed):
    hold = toy.switch("hold-weak-night_2")  # the last task, whose job id is also the array's
    with toy.started(*SLURM, "executor.predict.samples_per_task=16") as driver:
        worker = toy.held()
        (job,) = until(lambda: len(jobs := queue("predict")) == 1 and jobs)
        ask("scancel", "--signal=USR2", job)
        until(lambda: toy.held(180) != worker, 180)
        hold.unlink()
        assert driver.wait(180) == 0
    assert_nothing_lost_or_repeated(toy, undisturbed)
    logs = sorted(toy.store.glob("runs/*/slurm/*_?_0_log.out"))
    assert [log.read_text().count("Starting with") for log in logs] == [1, 1, 2]


def test_a_rerun_takes_over_what_a_queued_run_has_lost(toy, undisturbed):
    holds = [toy.switch(f"hold-{model}-night_2") for model in ("steady", "weak")]
    toy.run(*SLURM, "executor.predict.samples_per_task=16", "--detach")
    until(lambda: toy.states() == {"diurnal": "queued", "steady": "running", "weak": "running"})
    until(lambda: len(queue("predict")) == 2)
    ask("scancel", min(queue("predict")))
    until(lambda: toy.states()["steady"] == "lost")
    holds[0].unlink()
    assert "2 already queued, 1 to run" in toy.run(*SLURM, "--detach").stderr
    until(lambda: toy.states()["steady"] == "done")
    holds[1].unlink()
    until(lambda: not queue())
    assert_nothing_lost_or_repeated(toy, undisturbed)


def test_the_profile_beats_sbatch_variables_and_a_held_job_is_reported(toy):
    held = "+executor.predict.sbatch.hold=true", "executor.predict.partition=cpu", "--detach"
    toy.run(*SLURM, *held, env={"SBATCH_PARTITION": "gpu", "SBATCH_WAIT": "1"})
    partitions = ask("squeue", "--noheader", "--sort=i", "--format=%P").split()
    assert partitions == ["cpu", "gpu", "gpu"]
    assert "waiting (JobHeldUser). Release it" in toy.command("status").stdout
    assert "JobHeldUser. Release it" in toy.run(*SLURM, "--detach").stderr


def test_a_time_limit_requeues_from_the_last_shard(toy, undisturbed):
    hold = toy.switch("hold-steady-night_2")
    with toy.started(*SLURM, "executor.predict.time=2", "executor.warning_seconds=100") as driver:
        worker = toy.held(180)
        until(lambda: toy.held(180) != worker, 180)
        hold.unlink()
        assert driver.wait(180) == 0
    assert_nothing_lost_or_repeated(toy, undisturbed)
    assert any("Requeued" in log.read_text() for log in toy.store.glob("runs/*/slurm/*.out"))


@pytest.mark.parametrize("how", ["scancel", "gridrank cancel"])
def test_cancelled_cells_are_lost_until_a_rerun(toy, undisturbed, how):
    hold = toy.switch("hold-steady-night_2")
    with toy.started(*SLURM) as driver:
        toy.held()
        if how == "scancel":
            ask("scancel", *queue("predict"))
        else:
            toy.command("cancel")
        assert driver.wait(120) == 1
    until(lambda: not queue())
    assert toy.states() == {
        "diurnal": "done" if how == "scancel" else "lost",
        "steady": "lost",
        "weak": "lost",
    }
    hold.unlink()
    toy.run(*SLURM)
    assert_nothing_lost_or_repeated(toy, undisturbed)


@pytest.mark.parametrize("how", ["scancel", "gridrank cancel"])
def test_a_plan_lasts_while_its_jobs_are_queued_and_no_longer(toy, how):
    toy.run(*SLURM, "+executor.predict.sbatch.hold=true", "--detach")
    assert set(toy.states().values()) == {"queued"}
    assert list(toy.store.glob("runs/*/plan.*"))
    if how == "scancel":
        ask("scancel", *queue("fan-in"), *queue("score"), *queue("predict"))
        until(lambda: not queue())
    toy.command("status" if how == "scancel" else "cancel")
    assert not list(toy.store.glob("runs/*/plan.*"))


def test_a_detached_run_follows_the_files_that_its_jobs_read(toy):
    model = toy.folder / "toy_model.py"
    model.write_text(model.read_text().replace('"], handicap', '"], int(open(handicap).read())'))
    (toy.folder / "model.cfg").write_text("0")
    steady = *SLURM, "predictor.handicap=model.cfg", "checkpoints=checkpoints/steady.json"
    hold = toy.switch("hold-steady-night_2")
    toy.run(*steady, "--detach")
    toy.held()
    (toy.folder / "model.cfg").write_text("2")
    hold.unlink()
    until(lambda: not queue())
    assert '"outdated": true' in (toy.store / "leaderboards/toy@1.json").read_text()
    toy.run(*steady)
    assert toy.scores() == {"steady": 0.5}


@pytest.mark.parametrize(
    ("overrides", "said"),
    [
        (["executor.fan_in.partition=nowhere"], "nvalid partition"),
        (["executor.score.gres=gpu:9"], "Check executor.score"),
        (["+executor.score.sbatch.dependency=afterok"], "sets the sbatch option"),
    ],
)
def test_a_refused_request_leaves_no_job(toy, overrides, said):
    assert said in toy.run(*SLURM, *overrides, code=2).stderr
    until(lambda: not queue(), 20)


@pytest.mark.slow  # sbatch tries again for two minutes when the queue is full
def test_a_submit_limit_leaves_no_job(tmp_path):
    toy = Toy(tmp_path, {f"m{n}": (n, n) for n in range(5)})
    held = (
        "+executor.predict.sbatch.hold=true",
        "executor.predict.samples_per_task=1",
        "shard_size=1",
    )
    assert "samples_per_task" in toy.run("executor=slurm", *held, code=2).stderr
    until(lambda: not queue(), 20)


def test_a_run_from_inside_a_gpu_job(toy, undisturbed):
    inner = " ".join([*GRIDRANK, "run", str(toy.grid), *SLURM])
    outer = "--partition=gpu", "--gres=gpu:1", "--mem=1G", f"--output={toy.folder}/outer.log"
    ask("sbatch", "--wait", *outer, "--wrap", inner)
    assert_nothing_lost_or_repeated(toy, undisturbed)
    assert {build["device"] for build in toy.notes("builds")} == {"cpu"}


def test_a_sweep_through_hydras_launcher_has_one_fan_in(tmp_path):
    need("hydra_plugins.hydra_submitit_launcher")
    toy = Toy(tmp_path, {"steady": (6, 6)})
    done = toy.run("-m", "predictor.handicap=0,2", "hydra/launcher=submitit_slurm")
    assert toy.scores() == {"steady handicap=0": 0.75, "steady handicap=2": 0.5}
    assert done.stdout.count("toy@1") == 1
    assert len(list(toy.store.glob("runs/*"))) == 2


def test_the_plain_array_script_and_its_fan_in(toy, undisturbed):
    logs = f"--chdir={toy.folder}"
    array = ask(
        "sbatch", "--parsable", logs, "--array=1-2", ROOT / "slurm/array.sbatch", toy.grid
    ).strip()
    ask(
        "sbatch",
        "--wait",
        logs,
        f"--dependency=afterany:{array}",
        ROOT / "slurm/fan-in.sbatch",
        toy.grid,
    )
    assert_nothing_lost_or_repeated(toy, undisturbed)


@pytest.mark.parametrize("export", ["ALL", pytest.param("a list", marks=pytest.mark.slow)])
def test_ray_inside_an_allocation(isolated, toy, undisturbed, monkeypatch, export):
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "1")
    if export != "ALL":
        export = "PATH,HOME,RAY_TMPDIR,RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"
    allocation = (
        "--partition=all",
        "--nodes=2",
        "--cpus-per-task=2",
        f"--export={export}",
        f"--output={toy.folder}/job.log",
    )
    hold = toy.switch("hold-steady-night_2")
    job = subprocess.Popen(["sbatch", "--wait", *allocation, ROOT / "slurm/ray.sbatch", toy.grid])
    # A new Ray sets the mode for its own children, so look at the processes that srun started.
    above = psutil.Process(toy.held(300)).parents()
    node = next(process for process in above if "--block" in process.cmdline())
    assert node.environ().get("RAY_AUTH_MODE") == "token"
    hold.unlink()
    assert job.wait(400) == 0, (toy.folder / "job.log").read_text()
    assert_nothing_lost_or_repeated(toy, undisturbed)
