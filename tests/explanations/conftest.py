import json

import pytest

import gridrank
from planted import CAUSES, Study


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    """A sound model, and one with each fault. `spoilt` has the images that each fault is in."""
    study = Study(tmp_path_factory.mktemp("planted"), seed=0)
    study.spoilt = {name: study.add(name, name if name in CAUSES else None) for name in MODELS}
    gridrank.run(study.grid() | {"resamples": 50})
    study.store = study.folder / "results"
    study.read = lambda name: json.loads((study.folder / name).read_text())
    return study


MODELS = ("sound", *CAUSES)
