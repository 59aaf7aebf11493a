"""Real SLURM and real Ray. `make test-cluster` runs these where there is only loopback."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from support import ROOT, need, unavailable

# Small limits make array splitting and forgotten jobs cheap to reach.
SLURM_CONF = "MaxArraySize=5\nMinJobAge=2\nMaxJobCount=60\nEnforcePartLimits=ALL"


@pytest.fixture(scope="module")
def slurm():
    if not shutil.which("sbatch") or os.geteuid() != 0:
        unavailable("needs root, and Debian's slurm-wlm and munge")
    sandbox, folder = ROOT / "tests/tools/slurm-sandbox", tempfile.mkdtemp(dir="/tmp")
    environment = os.environ | {"SLURM_SANDBOX_CONF": SLURM_CONF}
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
        subprocess.run([ray, "get-auth-token", "--generate"], check=True, capture_output=True)
        yield


def is_up(interface):
    import psutil

    return psutil.net_if_stats()[interface].isup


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
