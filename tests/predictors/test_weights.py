"""State dicts, as training scripts save them."""

import argparse
import os
import sys
from collections import deque
from pathlib import Path

import numpy as np
import pytest

from gridrank import InputError
from gridrank.predictors.weights import load_weights
from support import need

need("torch", "safetensors")
import torch  # noqa: E402
from safetensors.torch import save_file, save_model  # noqa: E402
from torch import nn  # noqa: E402


def network(value=0.0):
    module = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3))
    nn.init.constant_(module[0].weight, value)
    return module


def state(value, prefix=""):
    return {prefix + key: tensor for key, tensor in network(value).state_dict().items()}


def loaded(tmp_path, saved, entry=None):
    torch.save(saved, tmp_path / "best.pt")
    load_weights(module := network(), tmp_path / "best.pt", entry)
    return module[0].weight.mean().item()


@pytest.mark.parametrize(
    "saved",
    [
        state(2),
        state(2, "module."),
        state(2, "_orig_mod.module."),
        {"state_dict": state(2, "model."), "epoch": 3},
        {"model": state(2, "module."), "optimizer": {"state": {0: {"step": torch.ones(1)}}}},
        {"model_state_dict": state(2), "args": argparse.Namespace(lr=1), "best": np.float64(0.5)},
        {"model": state(2), "args": argparse.Namespace(out=Path("runs")), "log": deque([1])},
        {"model": network(2)},
        network(2),
        {"ema": state(2, "module.") | {"n_averaged": torch.tensor(9)}},
        {key: value.half() for key, value in state(2).items() if "tracked" not in key},
    ],
)
def test_the_usual_wrappings_load_quietly(tmp_path, saved, caplog):
    assert loaded(tmp_path, saved) == 2
    assert not caplog.messages


@pytest.mark.parametrize(
    ("saved", "entry"),
    [
        ({"model": state(1), "model_ema": state(2, "module.")}, "model"),
        ({"state_dict": state(1), "state_dict_ema": state(2)}, "state_dict"),
        ({"state_dict": state(1, "net.") | state(2, "ema_net.")}, "state_dict.net"),
    ],
)
def test_averaged_weights_are_preferred_aloud_unless_others_are_chosen(
    tmp_path, saved, entry, caplog
):
    assert loaded(tmp_path, saved, entry) == 1
    assert not caplog.messages
    assert loaded(tmp_path, saved) == 2
    assert "`predictor.weights` chooses" in caplog.text


def test_other_rival_weights_need_a_choice(tmp_path):
    saved = {"student": state(1), "teacher": state(2)}
    with pytest.raises(InputError, match="under 'student', 'teacher'"):
        loaded(tmp_path, saved)
    with pytest.raises(InputError, match="Did you mean 'teacher'"):
        loaded(tmp_path, saved, "teachr")


def test_safetensors_load_from_a_file_or_its_folder(tmp_path):
    save_file(state(2, "module."), tmp_path / "model.safetensors")
    torch.save(state(1), tmp_path / "optimizer.pt")
    for checkpoint in (tmp_path, tmp_path / "model.safetensors"):
        load_weights(module := network(), checkpoint, None)
        assert module[0].weight.mean() == 2


def test_tied_weights_that_were_saved_once_are_not_missing(tmp_path):
    def tied():
        return nn.Sequential(*[nn.Linear(2, 2)] * 2)

    save_model(trained := tied(), tmp_path / "a.safetensors")
    load_weights(module := tied(), tmp_path / "a.safetensors", None)
    assert torch.equal(module[1].weight, trained[0].weight)


@pytest.mark.parametrize(
    ("saved", "said"),
    [
        ({k: v for k, v in state(1).items() if k != "0.bias"}, "no weights for '0.bias'"),
        ({"epoch": 1}, "It holds no tensor"),
        (state(1) | {"0.bias": torch.ones(7)}, "size mismatch for 0.bias"),
    ],
)
def test_weights_that_do_not_fit_are_refused(tmp_path, saved, said):
    with pytest.raises(InputError, match=said):
        loaded(tmp_path, saved)


def test_unused_weights_are_warned_of(tmp_path, caplog):
    assert loaded(tmp_path, state(2) | {"aux.weight": torch.ones(1)}) == 2
    assert "no use for 1 tensor: 'aux.weight'" in caplog.text


@pytest.mark.parametrize(
    "how", [{}, {"_use_new_zipfile_serialization": False}, {"pickle_protocol": 5}]
)
def test_a_checkpoint_gives_its_tensors_and_never_runs_code(tmp_path, monkeypatch, how):
    class Marker:
        def __init__(self, *call):
            self.call = call

        def __reduce__(self):
            return self.call

    ran = str(tmp_path / "ran")
    (tmp_path / "trainer.py").write_text(f"open({ran!r}, 'w').close()\nclass Run: ...")
    monkeypatch.syspath_prepend(tmp_path)
    run = __import__("trainer").Run()
    markers = [Marker(os.mkdir, (ran,)), Marker(exec, (f"open({ran!r}, 'w')",)), run]
    torch.save({"extra": markers, "model": network(2)}, tmp_path / "best.pt", **how)
    os.remove(ran)
    del sys.modules["trainer"]

    load_weights(module := network(), tmp_path / "best.pt", None)
    assert module[0].weight.mean() == 2
    assert not os.path.exists(ran)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_torchscript_is_code_and_is_refused(tmp_path):
    torch.jit.trace(nn.Linear(2, 3), torch.ones(1, 2)).save(tmp_path / "script.pt")
    with pytest.raises(InputError, match="not a state dict"):
        load_weights(nn.Linear(2, 3), tmp_path / "script.pt", None)


def test_an_object_is_never_passed_off_as_a_modules_extra_state(tmp_path):
    with pytest.raises(InputError, match=r"_extra_state holds the Python object collections\.deq"):
        loaded(tmp_path, state(2) | {"_extra_state": {"seen": deque()}})


def test_the_versions_of_submodules_stay_with_their_weights(tmp_path):
    class Halving(nn.Linear):
        _version = 2

        def _load_from_state_dict(self, saved, prefix, metadata, *rest):
            if metadata.get("version") != 2:
                saved[f"{prefix}weight"] = saved[f"{prefix}weight"] / 2
            super()._load_from_state_dict(saved, prefix, metadata, *rest)

    trained = nn.Sequential(Halving(1, 1))
    wrapped = nn.ModuleDict({"net": nn.ModuleDict({"module": trained})})
    torch.save({"state_dict": wrapped.state_dict()}, tmp_path / "best.pt")
    load_weights(module := nn.Sequential(Halving(1, 1)), tmp_path / "best.pt", None)
    assert module[0].weight == trained[0].weight


def test_mnasnet_loads_with_its_version_or_without(tmp_path):
    need("torchvision")
    from torchvision.models import mnasnet0_5

    trained, module = mnasnet0_5(num_classes=2), mnasnet0_5(num_classes=2)
    torch.save({"model": nn.DataParallel(trained).state_dict()}, tmp_path / "a.pt")
    save_model(trained, tmp_path / "a.safetensors")
    for name in ("a.pt", "a.safetensors"):
        nn.init.zeros_(module.classifier[1].weight)
        load_weights(module, tmp_path / name, None)
        assert torch.equal(module.classifier[1].weight, trained.classifier[1].weight)


def test_random_damage_gives_weights_or_a_message(tmp_path):
    saved = {"args": argparse.Namespace(out=Path("runs")), "model": state(2)}
    torch.save(saved, tmp_path / "a.pt", _use_new_zipfile_serialization=False)
    whole, rng, refused = (tmp_path / "a.pt").read_bytes(), np.random.default_rng(0), 0
    for place in rng.integers(len(whole), size=150):
        (tmp_path / "a.pt").write_bytes(whole[:place] + rng.bytes(1) + whole[place + 1 :])
        try:
            load_weights(network(), tmp_path / "a.pt", None)
        except InputError:
            refused += 1
    assert refused > 50


@pytest.mark.parametrize("name", ["cut.pt", "cut.safetensors"])
def test_a_damaged_file_is_named(tmp_path, name):
    (tmp_path / name).write_bytes(b"PK\x03\x04 and no more")
    with pytest.raises(InputError, match=f"{name}: not a state dict"):
        load_weights(network(), tmp_path / name, None)
