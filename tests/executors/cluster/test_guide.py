"""The guide to clusters works as it is printed, on a real SLURM and a real Ray."""

import json
import re
import shutil
import subprocess

import pytest

import gridrank
from gridrank.demo import write_demo
from manual_support import blocks, page, shell

GUIDE = "guides/cluster"
IMAGES = {*range(1, 13), *range(41, 53)}  # twelve clear ones, and twelve in fog


@pytest.fixture
def project(tmp_path):
    demo = write_demo(tmp_path / "demo").parent
    truth = json.loads((demo / "truth.json").read_text())
    truth["images"] = [image for image in truth["images"] if image["id"] in IMAGES]
    truth["annotations"] = [box for box in truth["annotations"] if box["image_id"] in IMAGES]
    (tmp_path / "val.json").write_text(json.dumps(truth))
    rows = [f"{key},{'clear' if key < 41 else 'fog'}\n" for key in sorted(IMAGES)]
    (tmp_path / "weather.csv").write_text("".join(["key,weather\n", *rows]))
    (demo / "images").rename(tmp_path / "val")
    shutil.copy(demo / "detector.py", tmp_path / "my_project.py")
    for folder in ("checkpoints", "executor"):
        (tmp_path / folder).mkdir()
    for name, recipe in {"epoch_4": "plain", "epoch_12": "all_weather"}.items():
        shutil.copy(demo / f"checkpoints/{recipe}/seed_0.json", tmp_path / f"checkpoints/{name}.pt")
    grid, profile = blocks(GUIDE, "yaml")
    (tmp_path / "grid.yaml").write_text(grid)
    (tmp_path / "executor/my_slurm.yaml").write_text(profile)
    return tmp_path


def ranking(project):
    entries = gridrank.leaderboard(project / "results", "weather").to_dict()["entries"]
    return [(entry["rank"], entry["label"]) for entry in entries]


def lines_of(status):
    """Without what varies: ids, the time, and why a job that depends on no other waits."""
    varying = r"(?<=Run )\S+|(?<=Job )\d+|\S+ s(?= so far)|(?<=predict task waiting).*"
    return set(re.sub(varying, "", status).splitlines())


def set_gpu_partition(state):
    subprocess.run(["scontrol", "update", "PartitionName=gpu", f"State={state}"], check=True)


def test_on_slurm(slurm, project):
    trial, submit, cancel, go_on, _ = blocks(GUIDE, "sh")
    assert "GPU-hours" in shell(trial, project).stdout

    set_gpu_partition("DOWN")  # it takes jobs and starts none, as a busy one would
    printed = shell(submit, project).stdout
    assert lines_of(blocks(GUIDE, "text")[0]) <= lines_of(printed), printed
    shell(cancel, project)
    assert "queued" not in shell("gridrank status", project).stdout
    set_gpu_partition("UP")

    shell(go_on, project)
    assert ranking(project) == [(1, "epoch_12"), (2, "epoch_4")]
    assert (project / "results/leaderboards/report.html").exists()


def test_a_partition_that_the_site_lacks(slurm, project):
    command = "gridrank run grid.yaml executor=my_slurm executor.predict.partition=other"
    message = "SLURM refused the predict jobs"
    assert message in page(GUIDE)
    assert message in shell(command, project, code=2).stderr


def test_on_ray(isolated, project, monkeypatch):
    from ray.cluster_utils import Cluster

    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    head = {"num_cpus": 2, "num_gpus": 1, "include_dashboard": False}
    cluster = Cluster(initialize_head=True, head_node_args=head)
    try:
        shell(blocks(GUIDE, "sh")[-1], project)
    finally:
        cluster.shutdown()
    assert ranking(project) == [(1, "epoch_12"), (2, "epoch_4")]
