"""Checkpoints that training libraries wrote, and the hyper-parameters in them."""

import argparse
import logging
from pathlib import Path

import pytest
from omegaconf import OmegaConf

from gridrank import InputError
from gridrank.models.predictor import SuiteInfo
from gridrank.predictors import TorchModule
from gridrank.predictors.weights import load_weights
from support import need

need("torch")
import torch  # noqa: E402
from torch import nn  # noqa: E402

NUMPY_1 = Path(__file__).with_name("data") / "numpy-1.26.pt"
"""`torch.save` wrote it under NumPy 1.26.4, with scalars and an array beside a Linear(3, 2)."""
LINEAR, KEEPER = "torch.nn.Linear", f"{__name__}.Keeper"


class Keeper(nn.Module):
    def __init__(self, **arguments):
        super().__init__()
        self.arguments = arguments


def built(checkpoint, module, **settings):
    TorchModule.check_settings(module)
    return TorchModule(checkpoint, "cpu", SuiteInfo("vector", {}), module, **settings)._module


def kept(tmp_path, saved, **arguments):
    torch.save(saved, tmp_path / "best.pt")
    return built(tmp_path / "best.pt", {"_target_": KEEPER} | arguments).arguments


@pytest.mark.filterwarnings("ignore")
def test_lightning_with_a_hydra_config_and_averaged_weights(tmp_path, caplog):
    need("lightning")
    import lightning
    from lightning.pytorch.callbacks import WeightAveraging

    class Task(lightning.LightningModule):
        def __init__(self, cfg, net):
            super().__init__()
            self.save_hyperparameters(logger=False)
            self.net = net

        def training_step(self, batch):
            return self.net(batch).sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 1)

    model = {"_target_": "unknown.Part", "in_features": 3, "out_features": 2, "lr": "${lr}"}
    task = Task(OmegaConf.create({"lr": 1, "model": model}), nn.Linear(3, 2))
    nn.init.zeros_(task.net.weight)
    quiet = dict.fromkeys(["logger", "enable_progress_bar", "enable_model_summary"], False)
    trainer = lightning.Trainer(
        accelerator="cpu",
        max_epochs=1,
        default_root_dir=tmp_path,
        callbacks=WeightAveraging(),
        **quiet,
    )
    trainer.fit(task, torch.utils.data.DataLoader(torch.ones(3, 3)))

    # Each step takes 1 from every weight, so they go through -1, -2 and -3.
    (checkpoint,) = tmp_path.glob("checkpoints/*.ckpt")
    module = {"_target_": LINEAR, "_checkpoint_": "hyper_parameters.cfg.model"}
    assert built(checkpoint, module).weight.tolist() == [[-2] * 3] * 2
    assert "the averaged 'state_dict.net' are used" in caplog.text
    assert built(checkpoint, module, weights="current_model_state").weight.mean() == -3


def test_mmengine_has_its_averaged_weights_under_state_dict(tmp_path, caplog):
    need("mmengine")
    from mmengine.model import BaseModel
    from mmengine.runner import Runner

    class Model(BaseModel):
        def __init__(self):
            super().__init__()
            self.head = nn.Linear(3, 2)
            nn.init.zeros_(self.head.weight)

        def forward(self, inputs, mode):
            return {"loss": self.head(inputs).sum()}

    handlers = logging.root.handlers[:]
    Runner(
        Model(),
        str(tmp_path),
        train_dataloader=torch.utils.data.DataLoader([{"inputs": torch.ones(3)}] * 3),
        train_cfg={"by_epoch": True, "max_epochs": 1},
        optim_wrapper={"optimizer": {"type": "SGD", "lr": 1}},
        custom_hooks=[{"type": "EMAHook", "momentum": 0.5}],
        log_level="ERROR",
    ).train()
    logging.root.handlers[:] = handlers

    def weight(entry):
        caplog.clear()
        load_weights(module := Model(), tmp_path / "epoch_1.pth", entry)
        return module.head.weight.mean()

    # The weights go through -1, -2 and -3, and their average through -1, -1.5 and -2.25.
    assert weight(None) == -2.25
    assert weight("state_dict") == -2.25
    assert not caplog.messages
    assert weight("ema_state_dict") == -3
    assert ["without averaging" in message for message in caplog.messages] == [True]
    with pytest.raises(InputError, match="EMA weights under 'state_dict'"):
        weight("ema")


def test_numpy_1_scalars_and_arrays(caplog):
    assert built(NUMPY_1, {"_target_": LINEAR, "_checkpoint_": "args"}).weight.mean() == 2
    module = {"_target_": KEEPER, "_checkpoint_": "args", "best": {"_checkpoint_": "best"}}
    expected = {"in_features": 3, "out_features": 2, "mean": [[0.5, 0.25]], "best": 0.9}
    assert built(NUMPY_1, module).arguments == expected


@pytest.mark.parametrize("kind", [dict, argparse.Namespace, lambda **k: OmegaConf.create(k)])
def test_saved_settings_become_arguments_and_the_grids_own_win(tmp_path, kind):
    saved = {"args": kind(width=8, depths=[1, 2], out=Path("runs/a"), head={"drop": None})}
    found = kept(tmp_path, saved, _checkpoint_="args", width=4)
    assert found == {"width": 4, "depths": [1, 2], "out": Path("runs/a"), "head": {"drop": None}}
    assert kept(tmp_path, saved, sizes=[{"_checkpoint_": "args.width"}]) == {"sizes": [8]}
    for whole in ({"_checkpoint_": "args"}, {"_checkpoint_": "args", "out": None}):
        config = kept(tmp_path, saved, cfg=whole)["cfg"]
        assert (config.width, config["depths"], config.head.drop) == (8, [1, 2], None)


@pytest.mark.parametrize(
    ("value", "said"),
    [
        (
            {"_target_": "unknown.Part"},
            "cfg.part has a _target_, and a checkpoint may not choose code",
        ),
        ([OmegaConf.create({"a": {"_target_": "unknown.Part"}})], r"cfg.part.0.a has a _target_"),
        ("${oc.env:HOME}", "nothing in a checkpoint is interpolated"),
        (nn.ReLU(), "the Python object torch.nn.modules.activation.ReLU"),
        (nn.ReLU, "the Python object torch.nn.modules.activation.ReLU"),
    ],
)
def test_saved_settings_are_only_data(tmp_path, value, said):
    saved = {"cfg": {"part": value, "width": 8}}
    with pytest.raises(InputError, match=said):
        kept(tmp_path, saved, _checkpoint_="cfg")
    assert kept(tmp_path, saved, _checkpoint_="cfg", part=1) == {"part": 1, "width": 8}


def test_the_grid_may_name_the_class_of_a_saved_part(tmp_path):
    saved = {"cfg": {"part": {"_target_": "unknown.Part", "p": 0.25}}}
    part = {"_target_": "torch.nn.Dropout", "_checkpoint_": "cfg.part"}
    assert kept(tmp_path, saved, part=part)["part"].p == 0.25


def test_a_misspelt_setting_is_named(tmp_path):
    with pytest.raises(InputError, match=r"has no 'args\.widht'.*Did you mean 'width'"):
        kept(tmp_path, {"args": {"width": 8}}, width={"_checkpoint_": "args.widht"})
