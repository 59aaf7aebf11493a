"""State dicts, as training scripts save them."""

import argparse
import os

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
        (network(), "Python object torch.nn"),
    ],
)
def test_weights_that_do_not_fit_are_refused(tmp_path, saved, said):
    with pytest.raises(InputError, match=said):
        loaded(tmp_path, saved)


def test_unused_weights_are_warned_of(tmp_path, caplog):
    assert loaded(tmp_path, state(2) | {"aux.weight": torch.ones(1)}) == 2
    assert "no use for 1 tensor: 'aux.weight'" in caplog.text


def test_a_checkpoint_never_runs_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(InputError, match="could run code"):
        loaded(tmp_path, {"model": state(1), "extra": Payload()})
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["cut.pt", "cut.safetensors"])
def test_a_damaged_file_is_named(tmp_path, name):
    (tmp_path / name).write_bytes(b"PK\x03\x04 and no more")
    with pytest.raises(InputError, match=f"{name}: not a state dict"):
        load_weights(network(), tmp_path / name, None)
