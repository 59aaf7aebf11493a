import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from support import ROOT, unavailable

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and test vectors, which is not part of the repository."""
    folder = Path(os.environ.get("GRIDRANK_SHARED", ROOT.parent / "shared"))
    if not (folder / "data").is_dir():
        unavailable(f"needs the reference data in {folder}")
    return folder
