"""What a bare module's scores mean, and which class each of them is for."""

import numpy as np
import pytest
from PIL import Image

from gridrank import InputError
from gridrank.config.compose import load_grid
from gridrank.plan.models import find_models
from gridrank.plan.planner import Planner
from gridrank.predictors.labels import match_labels
from predict_support import SUITE, sample_of, write_grid
from support import need

need("torch")
import torch  # noqa: E402
from torch.nn import functional  # noqa: E402

TWO = {"0": "off", "1": "on"}
LEVELS = [0, 140, 153, 255]
SAMPLES = [sample_of(np.full((2, 2, 3), level)) for level in LEVELS]
LOGITS = np.array(LEVELS) / 255 * 8 - 4  # two of them lie between 0 and 1


def logit(batch):
    return functional.conv2d(batch[:, :1], torch.full((1, 1, 1, 1), 8.0), torch.tensor([-4.0]))


def pair(z):
    return torch.cat([torch.zeros_like(z), z], 1)


ENDINGS = {
    "none": lambda z: z,
    "layer": torch.nn.Sigmoid(),
    "function": torch.sigmoid,
    "in place": lambda z: z.sigmoid_(),
    "by hand": lambda z: 1 / (1 + torch.exp(-z)),
    "by tanh": lambda z: ((z / 2).tanh() + 1) * 0.5,
    "flipped and averaged": lambda z: (z.sigmoid() + z.flip(3).sigmoid().flip(3)) / 2,
    "stacked and averaged": lambda z: torch.stack([z.sigmoid()] * 2).mean(0),
    "resized": lambda z: functional.interpolate(z.sigmoid(), scale_factor=2).clamp(1e-6, 1),
    "with its opposite": lambda z: torch.cat([1 - z.sigmoid(), z.sigmoid()], 1),
    "log": functional.logsigmoid,
    "softmax": lambda z: pair(z).softmax(1),
    "softmax by hand": lambda z: pair(z).exp() / pair(z).exp().sum(1, keepdim=True),
    "log softmax": lambda z: functional.log_softmax(pair(z), dim=1),
    "one plane of a softmax": lambda z: pair(z).softmax(1)[:, 1:],
    "only a gate": lambda z: z + 0 * z.sigmoid(),
    "undone": lambda z: z.sigmoid().logit(),
}


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("task", ["classification", "semantic"])
def test_any_ending_gives_the_same_probabilities_in_any_batch(predictor, task, ending, caplog):
    def module(batch):
        scores = ENDINGS[ending](logit(batch))
        return {"out": scores} if task == "semantic" else scores.mean((2, 3))

    def shares(samples):
        found = predictor(module, task, TWO, probabilities=True)(samples)
        return [float(output["probabilities"][1].mean()) for output in found]

    expected = 1 / (1 + np.exp(-LOGITS))
    np.testing.assert_allclose(shares(SAMPLES), expected, atol=1e-5)
    assert not caplog.messages
    np.testing.assert_allclose(shares(SAMPLES[1:2]), expected[1:2], atol=1e-5)


def test_a_sigmoid_is_cut_at_a_half_after_resizing(predictor):
    predict = predictor(lambda x: (100 * logit(x)).sigmoid(), "semantic", TWO, size=[1, 2])
    image = np.zeros((1, 8, 3))
    image[:, 4:] = 255
    assert predict([sample_of(image)])[0]["labels"].tolist() == [[0] * 4 + [1] * 4]


def test_a_sigmoid_for_each_class_is_scaled_to_sum_to_one(predictor):
    logits = torch.tensor([[0.6, 0.9]]).logit()
    (found,) = predictor(lambda _: logits.sigmoid(), "classification", TWO)(SAMPLES[:1])
    assert found["probabilities"].tolist() == pytest.approx([0.4, 0.6])


def test_logits_that_happen_to_sum_to_one_are_logits(predictor):
    weight = torch.tensor([[0.25], [0.75]])
    predict = predictor(lambda x: functional.linear(x[:, 0, 0, :1], weight), "classification", TWO)
    assert predict(SAMPLES[3:])[0]["probabilities"][1] == pytest.approx(1 / (1 + np.exp(-0.5)))


def written_into(z):
    z[:, 0] = z[:, 0].sigmoid()
    return z


@pytest.mark.parametrize("hidden", [written_into, lambda z: torch.tensor(z.sigmoid().tolist())])
def test_an_ending_that_cannot_be_seen_names_the_setting(predictor, hidden, caplog):
    def labels(**settings):
        caplog.clear()
        found = predictor(lambda x: hidden(logit(x)), "semantic", TWO, **settings)(SAMPLES)
        return [output["labels"].max() for output in found]

    assert labels() == labels(returns="logits") == [1, 1, 1, 1]
    assert labels(returns="probabilities") == [0, 1, 1, 1]
    assert not caplog.messages
    labels()
    assert "Set `predictor.returns`" in caplog.text


def best_class(predictor, classes, outputs, scores, **settings):
    logits = torch.zeros(1, outputs)
    logits[0, list(scores)] = torch.tensor(list(scores.values()), dtype=torch.float32)
    classes = {str(name): str(name) for name in classes}
    (found,) = predictor(lambda _: logits, "classification", classes, **settings)(SAMPLES[:1])
    return list(classes)[found["probabilities"].argmax()]


def test_numbered_folders_are_in_doubt_until_their_order_is_stated(predictor, tmp_path, caplog):
    need("torchvision")
    from torchvision.datasets import ImageFolder

    for number in range(12):
        (tmp_path / f"images/{number}").mkdir(parents=True)
        Image.new("RGB", (1, 1)).save(tmp_path / f"images/{number}/a.png")
    for name, output in ImageFolder(tmp_path / "images").class_to_idx.items():
        assert best_class(predictor, range(12), 12, {output: 5}, class_order="text") == name
    assert best_class(predictor, range(12), 12, {2: 5}, class_order="number") == "2"

    for stated in ({}, {"class_order": "number"}):
        caplog.clear()
        settings = {"_target_": "gridrank.predictors.TorchModule", "module": {}} | stated
        grid = write_grid(
            tmp_path, checkpoints="weights.pt", predictor=settings, suites={"s": SUITE}
        )
        Planner([find_models(load_grid(grid))])
        assert ("ImageFolder sorts them as text" in caplog.text) == (not stated)


@pytest.mark.parametrize(
    "classes", [[6, 11, 13], ["006", "011", "013"], ["n01498041", "n01531178", "n01534433"]]
)
def test_an_imagenet_model_is_scored_on_a_subset_of_its_classes(predictor, classes):
    need("timm")
    for name, output in zip(classes, [6, 11, 13], strict=True):
        assert best_class(predictor, classes, 1000, {0: 9, output: 5}) == str(name)


@pytest.mark.parametrize("classes", [range(10), range(1, 103), [0, 1, 2, 4, 5, 9]])
def test_another_data_sets_numbers_are_no_subset_of_imagenet(predictor, classes):
    with pytest.raises(InputError, match=r"set `predictor\.class_order: number`"):
        best_class(predictor, classes, 1000, {2: 5})
    assert best_class(predictor, classes, 1000, {2: 5, 999: 9}, class_order="number") == "2"


def test_nor_are_they_taken_in_silence_for_a_model_with_imagenets_names(caplog):
    names = dict(enumerate(["tench, Tinca tinca", *(f"class {n}" for n in range(1, 1000))]))
    assert match_labels(names, {"006": "006", "011": "011"}, None) == {6: "006", 11: "011"}
    assert not caplog.messages
    match_labels(names, {str(number): str(number) for number in range(10)}, None)
    assert "If they are another data set's, the scores mean nothing" in caplog.text
