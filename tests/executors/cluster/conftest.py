"""Real SLURM and real Ray. `make test-cluster` runs these where there is only loopback."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from support import ROOT, need, unavailable

# Small limits make array splitting and forgotten jobs cheap to reach.
SLURM_CONF = "MaxArraySize=5\nMinJobAge=2\nMaxJobCount=60\nEnforcePartLimits=ALL"
SITE_CONF = """
SelectTypeParameters=CR_Core_Memory
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
PartitionName=whole Nodes=gpu1 OverSubscribe=EXCLUSIVE
PartitionName=spare Nodes=cpu1 PriorityTier=0 GraceTime=15
PartitionName=small Nodes=cpu1 MaxMemPerNode=1000 MaxTime=5
PartitionName=few_cores Nodes=gpu1 MaxCPUsPerNode=2
PartitionName=little_memory Nodes=gpu1 MaxMemPerNode=1500
PartitionName=for_gpu_qos Nodes=cpu1 AllowQos=gpu_only
PartitionName=for_lab Nodes=cpu1 AllowAccounts=lab
"""
SITE_ACCOUNTING = (
    "add qos gpu_only MinTRESPerJob=gres/gpu=1",
    "add qos short MaxWall=5 MaxTRESPerJob=cpu=2,gres/gpu=1",
    "add qos modest MaxTRESPerUser=cpu=3",
    "add account lab",
    "modify user root set qos+=gpu_only,short,modest",
)


@pytest.fixture(scope="module")
def slurm():
    with sandbox_with(CONF=SLURM_CONF):
        yield


@pytest.fixture(scope="module")
def site():
    """A SLURM as sites set it up: accounting, hyper-threading, pre-emption and picky partitions."""
    path = f"{os.environ['PATH']}:/usr/sbin"
    if not all(shutil.which(program, path=path) for program in ("slurmdbd", "mariadb-install-db")):
        unavailable("needs Debian's slurmdbd and mariadb-server")
    with sandbox_with(CONF=SITE_CONF, THREADS="2", ACCOUNTING="1"):
        for change in SITE_ACCOUNTING:
            subprocess.run(["sacctmgr", "--immediate", *change.split()], check=True, timeout=120)
        yield


@contextmanager
def sandbox_with(**settings):
    if not shutil.which("sbatch") or os.geteuid() != 0:
        unavailable("needs root, and Debian's slurm-wlm and munge")
    sandbox, folder = ROOT / "tests/tools/slurm-sandbox", tempfile.mkdtemp(dir="/tmp")
    environment = os.environ | {f"SLURM_SANDBOX_{name}": value for name, value in settings.items()}
    subprocess.run([sandbox, "up", folder], env=environment, check=True, timeout=120)
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("SLURM_CONF", f"{folder}/slurm.conf")
            patch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
            yield
    finally:
        subprocess.run([sandbox, "down", folder], check=True, timeout=120)
        shutil.rmtree(folder)


@pytest.fixture(scope="module")
def isolated():
    """Ray asks cloud metadata addresses where it is, so it starts only where that leads nowhere."""
    need("ray")
    if [name for _, name in socket.if_nameindex() if name != "lo" and is_up(name)]:
        unavailable("starts Ray, so run it with `make test-cluster`")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_TMPDIR", folder)
        patch.setenv("HOME", folder)
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        patch.setenv("RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES", "100000000")
        ray = Path(sys.executable).with_name("ray")
        environment = os.environ | {"RAY_AUTH_MODE": "token"}  # an older Ray makes none without it
        subprocess.run(
            [ray, "get-auth-token", "--generate"], check=True, capture_output=True, env=environment
        )
        yield


def is_up(interface):
    import psutil

    return psutil.net_if_stats()[interface].isup


@pytest.fixture(scope="module")
def worked_study(tmp_path_factory):
    """The grid of configs/study with its networks trained, and its results from a local run."""
    from study_support import trained_example
    from toy import results_of

    grid = trained_example(tmp_path_factory.mktemp("study"))
    return grid, results_of(grid.parent / "results")


@pytest.fixture(scope="module")
def every_family(tmp_path_factory):
    """Grids of every task family, and their results from a local run."""
    from family_grids import write_grids
    from support import gridrank
    from toy import results_of

    folder = tmp_path_factory.mktemp("families")
    expected = {}
    for grid in write_grids(folder):
        gridrank("run", grid, "store=local-" + grid.stem)
        expected[grid] = results_of(folder / f"local-{grid.stem}")
    return expected
