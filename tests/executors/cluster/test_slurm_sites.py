"""On a real SLURM that is set up as sites set theirs up. The `site` fixture has the details."""

import os
import pwd
import shutil

import psutil
import pytest
from msgspec.structs import replace

import gridrank
from executors.cluster.test_slurm import SLURM, ask, assert_nothing_lost_or_repeated, queue
from gridrank.api.detached import end_detached_run
from gridrank.api.status import cell_statuses
from gridrank.config.schema import Resources
from gridrank.errors import GridrankError
from gridrank.executors.runs import read_runs
from gridrank.executors.slurm import commands
from gridrank.executors.slurm.cores import with_cores_for_gpus
from gridrank.executors.slurm.executor import Slurm
from gridrank.store import sealed
from gridrank.store.layout import Layout
from gridrank.store.schema import JobRecord
from toy import Toy, until

slow = pytest.mark.slow
HELD = *SLURM, "+executor.predict.sbatch.hold=true", "--detach"
TWO_TASKS = "executor.predict.samples_per_task=24"
BANNER = "echo 'Welcome! Your job 1 of 50 | node | hours | left | today'"
NEW_COMMENT = 'exec "$real" --comment="billed | to the lab" "$@"'


@pytest.fixture(autouse=True)
def empty_queue(site):
    yield
    ask("scancel", "--user=root")
    until(lambda: not queue())


@pytest.fixture
def wrap(tmp_path, monkeypatch):
    """Put a script in front of a SLURM command, which it knows as `$real`."""
    folder = tmp_path / "wrappers"
    folder.mkdir()
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)

    def write(command, *lines):
        real = shutil.which(command)
        (folder / command).write_text("\n".join(["#!/bin/bash", f"real={real}", *lines, ""]))
        (folder / command).chmod(0o755)

    return write


def queued_jobs(toy):
    return Slurm(end_detached_run).activity(read_runs(Layout(toy.store))).jobs


def job_logs(toy):
    return [path.read_text() for path in sorted(toy.store.glob("runs/*/slurm/*.out"))]


QUIRKS = {
    "whole nodes": ["executor.predict.partition=whole", "executor.predict.cpus=2"],
    "hyper-threads": ["executor.score.cpus=1"],
    "SBATCH_EXPORT": [],
    "--export": ["+executor.predict.sbatch.export=NONE"],
    "two nodes": ["executor.fan_in.partition=all", "+executor.fan_in.sbatch.nodes=2"],
    "a wrapper": [],
}


@pytest.mark.parametrize(
    "quirks",
    [
        pytest.param(list(QUIRKS), id="all at once"),
        *(pytest.param([quirk], id=quirk, marks=slow) for quirk in QUIRKS),
    ],
)
def test_each_task_runs_once_whatever_the_site(toy, undisturbed, wrap, quirks):
    if "a wrapper" in quirks:
        wrap("sbatch", BANNER, NEW_COMMENT)
        wrap("squeue", BANNER, 'exec "$real" "$@"')
    overrides = [override for quirk in quirks for override in QUIRKS[quirk]]
    environment = {"SBATCH_EXPORT": "NONE"} if "SBATCH_EXPORT" in quirks else {}
    toy.run(*SLURM, TWO_TASKS, *overrides, env=environment)
    assert [log.count("Starting with") for log in job_logs(toy)] == [1, 1, 1, 1]
    assert_nothing_lost_or_repeated(toy, undisturbed)


@pytest.mark.parametrize(
    ("asked", "cores"),
    [
        ({}, 4),
        ({"gpus": None, "sbatch": {"gpus_per_node": 2}}, 4),
        ({"qos": "modest"}, 3),
        ({"partition": "little_memory"}, 3),
        ({"partition": "little_memory", "memory": "1G"}, 4),
        ({"cpus": 1}, 1),
        # SLURM's default stands. With hyper-threading that is one GPU's share already.
        ({"gpus": 1}, None),
        ({"gpus": 0}, None),
        ({"qos": "short"}, None),
        ({"qos": None}, None),  # it could be any that the user has
        ({"partition": "few_cores"}, None),
        ({"partition": "whole"}, None),
        ({"partition": "absent"}, None),
        ({"sbatch": {"cpus-per-gpu": 1}}, None),
    ],
)
def test_a_gpu_job_asks_for_its_share_of_the_cores_within_the_sites_limits(asked, cores):
    resources = Resources(**{"partition": "gpu", "gpus": 2, "qos": "normal"} | asked)
    assert with_cores_for_gpus(resources).cpus == cores
    assert not ask("squeue", "--noheader")


def test_a_gpu_only_qos_is_reported_and_the_advice_works(toy, undisturbed):
    profile = [*SLURM, "executor.predict.gpus=1"]
    environment = {"SBATCH_QOS": "gpu_only", "SBATCH_PARTITION": "gpu"}
    said = toy.folder / "driver.log"
    with toy.started(*profile, env=environment) as driver:
        until(lambda: "will not start: SLURM says QOSMinGRES" in said.read_text())
        score, fan_in = queued_jobs(toy)
        assert (score.stage, score.reason, len(score.cells)) == ("score", "QOSMinGRES", 3)
        assert (fan_in.stage, fan_in.reason, fan_in.advice) == ("fan-in", "Dependency", "")
        for advice in (score.advice, said.read_text()):
            assert "Set executor.score.gpus=1" in advice
            assert f"{toy.store.parent.name}/results`, and the grid again" in advice
        toy.command("cancel")
        assert driver.wait(120) == 1
    toy.run(*profile, "executor.score.gpus=1", env=environment)
    assert_nothing_lost_or_repeated(toy, undisturbed)


@slow
def test_a_fan_in_that_cannot_start_is_reported_when_every_cell_is_done(toy):
    with toy.started(*SLURM, "executor.fan_in.qos=gpu_only"):
        until(lambda: "executor.fan_in.gpus=1" in (toy.folder / "driver.log").read_text())
    assert set(toy.states().values()) == {"done"}
    assert "1 fan-in task waiting (QOSMinGRES)" in toy.command("status").stdout
    toy.command("cancel")
    toy.run(*SLURM)
    assert (toy.store / "leaderboards/report.html").exists()


@slow
@pytest.mark.parametrize(
    ("asked", "reason", "key"),
    [
        ("partition=for_gpu_qos", "QOS", "qos"),
        ("partition=for_lab", "ccount", "account"),
        ("partition=small memory=2G", "MaxMemPerLimit", "memory"),
        ("partition=small time=10", "PartitionTimeLimit", "time"),
        ("qos=short time=10", "QOSMaxWallDurationPerJobLimit", "time"),
        ("qos=short cpus=4", "QOSMaxCpuPerJobLimit", "cpus"),
        ("qos=short partition=gpu gpus=2", "QOSMaxGRESPerJob", "gpus"),
    ],
)
def test_a_job_that_can_never_start_names_the_key_to_change(toy, asked, reason, key):
    toy.run(*SLURM, *(f"executor.predict.{setting}" for setting in asked.split()), "--detach")
    # SLURM may give a vaguer reason at first.
    (job,) = until(lambda: [job for job in queued_jobs(toy) if reason in job.reason], 60)
    assert f"executor.predict.{key}" in job.advice


@slow
def test_a_job_that_need_only_wait_has_a_reason_and_no_advice(toy):
    toy.switch("hold-diurnal-night_2")
    with toy.started(*SLURM, TWO_TASKS, "executor.predict.array_parallelism=1"):
        until(lambda: "SLURM says JobArrayTaskLimit" in (toy.folder / "driver.log").read_text())
    assert [(job.stage, job.running, job.reason, job.advice) for job in queued_jobs(toy)] == [
        ("predict", True, "", ""),
        ("predict", False, "JobArrayTaskLimit", ""),
        ("score", False, "Dependency", ""),
        ("fan-in", False, "Dependency", ""),
    ]


@pytest.mark.parametrize("stage", ["score", pytest.param("predict", marks=slow)])
def test_a_lost_cell_points_to_the_job_that_failed(tmp_path, stage):
    toy = Toy(tmp_path, {"steady": (6, 6)})
    broken = f'executor.{stage}.setup=["echo no such module","exit 1"]'
    toy.run(*SLURM, broken, "executor.fan_in.setup=[]", code=1)
    (cell,) = cell_statuses(toy.store)
    assert cell.state == "lost"
    with open(cell.log) as log:
        assert "no such module" in log.read()


@slow
@pytest.mark.parametrize(
    "wrapper",
    [
        NEW_COMMENT,
        'exec "$real" --comment=billed --output=/dev/null "$@"',
        'exec "$real" --comment=billed <"$1"',
        'exec "$real" --parsable "$@"',
        'echo "Submitted batch job 999 is what you will see"; exec "$real" "$@"',
    ],
)
def test_a_wrapper_does_not_lose_us_our_jobs(toy, wrap, wrapper):
    wrap("sbatch", BANNER, wrapper)
    toy.run(*HELD, TWO_TASKS)
    assert len(queue()) == 4
    assert {job.id for job in queued_jobs(toy)} == set(queue())
    toy.command("cancel")
    until(lambda: not queue(), 20)


@slow
def test_a_wrapper_that_refuses_is_quoted(toy, wrap):
    wrap("sbatch", "echo 'Your project has expired'; exit 1")
    assert "Your project has expired" in toy.run(*SLURM, code=2).stderr


@slow
def test_an_sbatch_that_hangs_on_an_array_is_ended_and_leaves_no_job(toy, wrap, monkeypatch):
    pid = toy.folder / "pid"
    wrap("sbatch", '"$real" --hold "$@"', f"sleep 60 & echo $! >{pid}; wait")
    monkeypatch.setattr(commands, "TIMEOUT_SECONDS", 2)
    with pytest.raises(GridrankError, match="sbatch gave no answer in 4 s"):
        gridrank.run(toy.grid, [*SLURM, TWO_TASKS])
    until(lambda: not queue(), 20)
    until(lambda: not psutil.pid_exists(int(pid.read_text())), 10)


@slow
def test_a_job_id_that_is_used_again_is_not_ours(toy, tmp_path):
    other = Toy(tmp_path / "other")
    toy.run(*HELD)
    ask("scancel", *queue("fan-in"), *queue("score"), *queue("predict"))
    other.run(*HELD)
    (ours,), (theirs,) = (list(project.store.glob("runs/*/jobs")) for project in (toy, other))
    shutil.rmtree(ours)
    shutil.copytree(theirs, ours)
    assert set(toy.states().values()) == {"lost"}
    toy.command("cancel")
    assert len(queue()) == 3


@pytest.mark.parametrize(
    "record", ["today's", *(pytest.param(r, marks=slow) for r in ("older", "unknown user"))]
)
def test_squeue_asks_for_the_runs_user_whoever_looks(toy, wrap, monkeypatch, record):
    toy.run(*HELD)
    for path in toy.store.glob("runs/*/jobs/*") if record != "today's" else ():
        uid = None if record == "older" else 1 + max(user.pw_uid for user in pwd.getpwall())
        changed = replace(sealed.read(path, JobRecord), uid=uid)
        path.unlink()
        sealed.publish(path, changed)
    calls = toy.folder / "squeue.log"
    wrap("squeue", f'echo "$@" >>{calls}', 'exec "$real" "$@"')
    with monkeypatch.context() as colleague:
        colleague.setattr(os, "getuid", lambda: pwd.getpwnam("nobody").pw_uid)
        assert [job.stage for job in queued_jobs(toy)] == ["predict", "score", "fan-in"]
    (call,) = calls.read_text().splitlines()
    assert ("--user=0" in call) == (record != "unknown user")


@slow
@pytest.mark.parametrize("when", ["in the grace time", "after it"])
def test_pre_emption_with_a_grace_time_costs_no_retry(toy, undisturbed, when):
    hold = toy.switch("hold-steady-night_2")
    with toy.started(*SLURM, "executor.predict.partition=spare", "executor.retries=0") as driver:
        first = toy.held()
        (job,) = queue("predict")
        urgent = ask(
            "sbatch", "--parsable", "-c4", "--output=/dev/null", "--wrap=sleep 600"
        ).strip()
        until(lambda: toy.held() != first)  # SIGTERM opens the grace time, and ends the worker
        assert "Restarts=0" in ask("scontrol", "show", "job", job)
        if when == "in the grace time":
            hold.unlink()
        until(lambda: ask("squeue", "-h", "-o%T", f"-j{urgent}").strip() == "RUNNING", 180)
        if when == "after it":
            assert "Restarts=1" in ask("scontrol", "show", "job", job)
            assert set(toy.states().values()) == {"queued"}
            hold.unlink()
        else:
            assert len(toy.predicted()) == 3 * 16
        ask("scancel", urgent)
        assert driver.wait(180) == 0, (toy.folder / "driver.log").read_text()
    assert_nothing_lost_or_repeated(toy, undisturbed)
