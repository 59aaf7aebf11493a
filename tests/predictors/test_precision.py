"""A row's precision. Autocast works on a CPU as it does on a GPU."""

import numpy as np
import pytest

from gridrank import InputError
from gridrank.predictors.precision import without_tf32
from predict_support import sample_of
from support import need

need("torch", "torchvision")
import torch  # noqa: E402
import torchvision  # noqa: E402

WHITE = sample_of(np.full((2, 2, 3), 255))
TWO = {"0": "a", "1": "b"}


def summing(*weights):
    """Gives each weight times the red channel, which is 1 in `WHITE`."""
    layer = torch.nn.Conv2d(3, len(weights), 1, bias=False)
    layer.weight.data = torch.tensor([[w, 0.0, 0] for w in weights]).view(-1, 3, 1, 1)
    return layer


class Locator(torch.nn.Module):
    def __init__(self, backbone):
        super().__init__()
        self.backbone, self.head = backbone, torch.nn.Linear(1, 1)
        self.head.weight.data.fill_(1)
        self.head.bias.data.fill_(1000.25)

    def forward(self, batch):
        return self.head(self.backbone(batch)[:, :, 0, 0])


# 1 + 2**-9 + 2**-12 needs 13 bits. float16 has 11, and bfloat16 has 8.
ROUNDED = {"float32": 1 + 2**-9 + 2**-12, "float16": 1 + 2**-9, "bfloat16": 1}


@pytest.mark.parametrize("precision", ROUNDED)
def test_a_classifier_runs_in_the_precision_and_its_softmax_in_float32(predictor, precision):
    pool = torch.nn.AdaptiveMaxPool2d(1), torch.nn.Flatten()
    module = torch.nn.Sequential(summing(-1, ROUNDED["float32"]), *pool)
    (found,) = predictor(module, "classification", TWO, precision=precision)([WHITE])
    expected = 1 / (1 + np.exp(-1 - ROUNDED[precision]))
    assert float(found["probabilities"][1]) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("precision", ROUNDED)
def test_only_the_backbone_is_rounded_where_the_outputs_are_coordinates(predictor, precision):
    module = Locator(summing(ROUNDED["float32"]))
    (found,) = predictor(module, "vector", precision=precision)([WHITE])
    assert found["vector"].tolist() == [1000.25 + ROUNDED[precision]]


def test_a_softmax_in_16_bits_is_not_taken_for_logits(predictor):
    shares = torch.tensor([[0.1, 0.9]], dtype=torch.bfloat16)  # their sum is 0.9985
    (found,) = predictor(lambda _: shares, "classification", TWO, precision="bfloat16")([WHITE])
    assert found["probabilities"].tolist() == pytest.approx([0.1, 0.9], abs=0.002)


def test_a_torchvision_detectors_anchors_and_boxes_stay_in_float32(predictor):
    torch.manual_seed(0)
    backbone = torch.nn.Conv2d(3, 32, 64, 64)
    backbone.out_channels = 32
    anchors = torchvision.models.detection.anchor_utils.AnchorGenerator(((50,),), ((1.0,),))
    sizes = {"min_size": 64, "max_size": 1024, "score_thresh": 0.0}
    model = torchvision.models.detection.RetinaNet(backbone, 1, anchor_generator=anchors, **sizes)
    torch.nn.init.zeros_(model.head.regression_head.bbox_reg.weight)  # so the boxes are the anchors
    predict = predictor(model, "bbox", precision="bfloat16")
    (found,) = predict([sample_of(np.zeros((64, 1024, 3)))])
    assert sorted(found["boxes"][:, 2].tolist()) == [64 * n + 25 for n in range(16)]


@pytest.mark.parametrize(
    ("module", "task"), [(summing(0, 7e4), "semantic"), (Locator(summing(7e4)), "vector")]
)
def test_an_overflow_fails_the_cell(predictor, module, task):
    with pytest.raises(InputError, match=r"In float16 .* infinity\. .* bfloat16 or float32"):
        predictor(module, task, TWO, precision="float16")([WHITE])


def test_a_row_is_never_called_16_bit_when_nothing_ran_so(predictor):
    with pytest.raises(InputError, match="named `backbone` or `encoder`"):
        predictor(summing(1), "bbox", precision="float16")
    module = Locator(summing(1))
    module.forward = lambda batch: batch
    with pytest.raises(InputError, match="nothing ran in it"):
        predictor(module, "vector", precision="float16")([WHITE])


def test_tf32_is_off_inside_and_as_it_was_afterwards():
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul

    def state():
        return [owner.fp32_precision for owner in (cudnn.conv, cudnn.rnn, matmul)]

    before = state()
    matmul.fp32_precision = "tf32"  # as a user's module may set it
    try:
        with without_tf32(torch):
            assert state() == ["ieee"] * 3
            assert (cudnn.allow_tf32, matmul.allow_tf32) == (False, False)
        assert (state(), cudnn.allow_tf32) == (["tf32"] * 3, True)
    finally:
        matmul.fp32_precision = before[2]
