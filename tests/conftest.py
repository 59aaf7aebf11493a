import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from race_support import ToyRace
from support import ROOT, unavailable
from toy import OVERALL, Toy, results_of

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def processes_without_pandas():
    """Hide pandas from the processes that tests start, as an install of gridrank alone would.

    Arrow imports pandas wherever it finds it, which is a quarter of the cost of a small run.
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(ROOT / "tests/tools/without_pandas"), prepend=os.pathsep)
        yield


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and test vectors, which is not part of the repository."""
    folder = Path(os.environ.get("GRIDRANK_SHARED", ROOT.parent / "shared"))
    if not (folder / "data").is_dir():
        skip = pytest.skip if os.environ.get("GRIDRANK_WITHOUT_SHARED") else unavailable
        skip(f"needs the reference data in {folder}")
    return folder


@pytest.fixture
def toy(tmp_path):
    return Toy(tmp_path / "toy")


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory):
    """The bundles and leaderboards of the toy project after one quiet local run."""
    project = Toy(tmp_path_factory.mktemp("undisturbed"))
    project.run("executor.workers=1")
    assert project.scores() == OVERALL
    return results_of(project.store)


@pytest.fixture(scope="session")
def raced(tmp_path_factory):
    """The toy race after one quiet local run. Tests only read it."""
    project = ToyRace(tmp_path_factory.mktemp("raced") / "toy")
    project.printed = project.run("executor.workers=1")
    return project
