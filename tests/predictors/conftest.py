import pytest

from gridrank.models.predictor import SuiteInfo
from gridrank.predictors import TorchModule


@pytest.fixture
def predictor(tmp_path, monkeypatch):
    """Builds a `TorchModule` around a module, or around a function as a module without weights."""
    import torch

    def build(function, task, classes=(), device="cpu", for_bundle=False, **settings):
        module = function
        if not isinstance(function, torch.nn.Module):
            module = torch.nn.Module()
            module.forward = function
        monkeypatch.setattr(torch.nn, "UnderTest", lambda: module, raising=False)
        torch.save(module.state_dict(), tmp_path / "weights.pt")
        suite = SuiteInfo(task, dict(classes), for_bundle)
        target = {"_target_": "torch.nn.UnderTest"}
        return TorchModule(tmp_path / "weights.pt", device, suite, target, **settings)

    return build
