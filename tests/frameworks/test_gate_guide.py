"""The guide's gate on an ONNX and a half-precision export runs as it is printed."""

import pytest

from manual_support import blocks, shell
from predict_support import write_images
from support import need

need("onnx", "onnxruntime", "torch")
pytestmark = pytest.mark.filterwarnings("ignore")

GUIDE = "guides/gate"
PROJECT = """
import torch

def Net():
    pool = torch.nn.AdaptiveAvgPool2d(1)
    return torch.nn.Sequential(pool, torch.nn.Flatten(), torch.nn.Linear(3, 2, bias=False))
"""


def test_faithful_exports_pass_and_one_without_its_normalisation_fails(tmp_path):
    import torch

    exec(PROJECT, names := {})
    net = names["Net"]().eval()
    net.load_state_dict({"2.weight": torch.tensor([[-1.0] * 3, [1.0] * 3])})
    (weights := tmp_path / "weights").mkdir()
    torch.save(net.state_dict(), weights / "model.pt")
    torch.onnx.export(net, (torch.zeros(1, 3, 224, 224),), weights / "model.onnx", dynamo=False)
    (tmp_path / "my_project.py").write_text(PROJECT)
    write_images(tmp_path / "photos", each=20)
    grid, script = blocks(GUIDE, "yaml")[1], blocks(GUIDE, "sh")[1]

    (tmp_path / "export.yaml").write_text(grid)
    assert shell(script, tmp_path).stdout.count("Gate passed") == 2

    (tmp_path / "export.yaml").write_text(grid.replace(", normalize: imagenet}", "}"))
    assert "is worse by more than 0.005" in shell(script, tmp_path, code=1).stdout
