"""On a real Ray. Every story ends in the local run's bytes."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from support import ROOT, gridrank
from tile_support import Tiled
from toy import assert_a_hang_fails_alone, results_of, until

NODE = {"object_store_memory": 100 << 20}


@pytest.fixture(scope="module")
def cluster(isolated):
    """A head with two cores, and a node with two cores and a fake GPU."""
    from ray.cluster_utils import Cluster

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_AUTH_MODE", "token")
        head = {"num_cpus": 2, "num_gpus": 0, "include_dashboard": False, **NODE}
        started = Cluster(initialize_head=True, head_node_args=head)
        try:
            started.gpu_node = started.add_node(num_cpus=2, num_gpus=1, **NODE)
            started.arguments = "executor=ray", f"executor.address='{started.address}'"
            yield started
        finally:
            started.shutdown()


def assert_nothing_lost_or_repeated(toy, undisturbed):
    assert results_of(toy.store) == undisturbed
    assert set(toy.predicted().values()) == {1}


def test_an_embedded_ray(isolated, toy, undisturbed):
    toy.run("executor=ray", "shard_size=3")
    assert_nothing_lost_or_repeated(toy, undisturbed)


def test_every_family_gives_the_local_bytes(cluster, every_family):
    for grid, expected in every_family.items():
        overrides = "shard_size=5", "executor.workers=2", "device=cpu", "store=" + grid.stem
        gridrank("run", grid, *cluster.arguments, *overrides)
        assert results_of(grid.parent / grid.stem) == expected


def test_the_worked_study_gives_the_local_bytes(cluster, worked_study):
    grid, expected = worked_study
    gridrank("run", grid, *cluster.arguments, "executor.workers=1", "device=cpu", "store=on-ray")
    assert results_of(grid.parent / "on-ray") == expected


def test_workers_share_a_gpu_keep_their_checkpoint_and_overlap_with_scoring(
    cluster, toy, undisturbed
):
    shutil.copytree(ROOT / "configs/clusters/executor", toy.folder / "executor")
    hold = toy.switch("hold-weak-night_6")
    with toy.started("executor=my_ray", cluster.arguments[1], "shard_size=2") as driver:
        toy.held()
        until(lambda: toy.states() == {"diurnal": "done", "steady": "done", "weak": "running"})
        hold.unlink()
        assert driver.wait(120) == 0
    assert_nothing_lost_or_repeated(toy, undisturbed)
    builds = toy.notes("builds")
    assert {(build["device"], build["gpus"]) for build in builds} == {("cuda", "0")}
    assert len({(build["pid"], build["model"]) for build in builds}) == len(builds) <= 2 * 3


def test_a_hung_checkpoint_fails_alone(cluster, toy):
    assert_a_hang_fails_alone(toy, *cluster.arguments, "executor.workers=2", "shard_size=16")


@pytest.mark.parametrize("shard_size", [16, 8])
def test_prediction_workers_give_way_to_scoring_rather_than_idle_or_hang_too(
    cluster, toy, shard_size
):
    holds = [toy.switch(f"hold-diurnal-{weather}_2") for weather in ("day", "night")]
    all_cores = "device=cpu", "executor.predict.cpus=2"
    with toy.started(*cluster.arguments, *all_cores, f"shard_size={shard_size}") as driver:
        toy.held()
        until(lambda: toy.states() == {"diurnal": "running", "steady": "done", "weak": "done"})
        for hold in holds:
            hold.unlink()
        assert driver.wait(120) == 0


def test_a_request_that_no_node_can_meet_fails(cluster, toy):
    done = toy.run(
        *cluster.arguments, "executor.predict.gpus=2", "executor.grace_seconds=3", code=2
    )
    assert "Waiting 3 s" in done.stderr
    assert "the largest have 2 CPUs and 1 GPUs" in done.stderr


def test_a_killed_worker_is_replaced_and_a_killed_driver_leaves_none(cluster, toy, undisturbed):
    hold = toy.switch("hold-steady-night_2")
    with toy.started(*cluster.arguments, "shard_size=2"):
        first = toy.held()
        os.kill(first, signal.SIGKILL)
        until(lambda: toy.held() != first)
        second = psutil.Process(toy.held())
    until(lambda: not second.is_running() or second.status() == "zombie")
    hold.unlink()
    toy.run(*cluster.arguments)
    assert_nothing_lost_or_repeated(toy, undisturbed)


def test_a_tile_goes_on_after_its_worker_is_killed(cluster, tmp_path):
    tiled = Tiled(tmp_path)
    hold = tiled.switch("hold")
    with tiled.started(*cluster.arguments, "executor.workers=2", "device=cpu") as driver:
        os.kill(first := tiled.held(), signal.SIGKILL)
        until(lambda: tiled.held() != first)
        hold.unlink()
        assert driver.wait(180) == 0
    tiled.assert_nothing_lost_or_repeated(interruptions=2)  # the other worker may join the tile


def test_a_node_that_cannot_see_the_store_is_reported_before_any_work(cluster, toy):
    toy.store.mkdir()
    start = [
        Path(sys.executable).with_name("ray"),
        "start",
        "--block",
        f"--address={cluster.address}",
    ]
    start += ["--num-cpus=1", "--object-store-memory=100000000", "--node-ip-address=127.0.0.2"]
    hidden = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', toy.store]
    node = subprocess.Popen(
        [*hidden, *start], env=os.environ | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1"}
    )
    try:
        done = toy.run(*cluster.arguments, "executor.nodes=3", code=2)
    finally:
        node.terminate()
        node.wait(60)
    assert "cannot see the store" in done.stderr
    assert not toy.notes("builds")


def test_work_goes_on_when_a_removed_node_is_replaced(cluster, toy, undisturbed):
    hold = toy.switch("hold-steady-night_2")
    with toy.started(*cluster.arguments, "shard_size=2") as driver:
        first = toy.held()
        cluster.remove_node(cluster.gpu_node, allow_graceful=False)
        cluster.gpu_node = cluster.add_node(num_cpus=2, num_gpus=1, **NODE)
        until(lambda: toy.held(180) != first, 180)
        hold.unlink()
        assert driver.wait(180) == 0, (toy.folder / "driver.log").read_text()
    assert_nothing_lost_or_repeated(toy, undisturbed)
