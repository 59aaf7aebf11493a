"""Any torch module as a predictor."""

import dataclasses
import json
import math
import shutil
import subprocess
import sys

import numpy as np
import pytest

import gridrank
from gridrank import InputError, Sample
from gridrank.config.compose import load_grid
from gridrank.models.predictor import SuiteInfo
from gridrank.plan.models import find_models
from gridrank.plan.planner import Planner
from gridrank.predictors import TorchModule
from predict_support import SUITE, board, sample_of, write_grid, write_images
from support import need

need("torch", "torchvision")
import torch  # noqa: E402
import torchvision  # noqa: E402

TARGET = "gridrank.predictors.TorchModule"
NETWORKS = """\
import torch


class Shade(torch.nn.Module):
    def __init__(self, classes):
        super().__init__()
        self.head = torch.nn.Linear(1, classes)

    def forward(self, batch):
        return self.head(batch.mean((1, 2, 3))[:, None])


def inverted(sample, top):
    return (top - sample.image) / top
"""


def shade_grid(folder, **settings):
    write_images(folder / "images")
    (folder / "networks.py").write_text(NETWORKS)
    head = {"head.weight": torch.tensor([[1.0], [0], [-1]]), "head.bias": torch.tensor([0, 9.0, 1])}
    torch.save({"state_dict": {f"module.{k}": v for k, v in head.items()}}, folder / "best.pt")
    module = {"_target_": "networks.Shade", "classes": 3}
    predictor = {"_target_": TARGET, "module": module} | settings
    return write_grid(folder, checkpoints="best.pt", predictor=predictor, suites={"shades": SUITE})


@pytest.mark.long
def test_a_module_and_a_state_dict_run_through_a_grid(tmp_path):
    # The first output grows with the mean, and the third falls. The preprocessing swaps them.
    preprocess = {"_target_": "networks.inverted", "top": 255}
    grid = shade_grid(tmp_path, labels={0: "dark", 2: "light"}, preprocess=preprocess)
    assert gridrank.run(grid) == 1
    assert board(tmp_path / "results")["entries"][0]["label"] == "best"


@pytest.mark.long
@pytest.mark.parametrize("preprocess", [None, {"_target_": "networks.inverted", "top": 255}])
def test_rows_are_reused_from_a_copy_unless_the_users_code_sees_the_paths(tmp_path, preprocess):
    grid = shade_grid(tmp_path, labels={0: "dark", 2: "light"}, preprocess=preprocess)
    gridrank.run(grid)
    shutil.copytree(tmp_path / "images", tmp_path / "copy")
    (tmp_path / "copy/dark/0.png").unlink()
    planner = Planner([find_models(load_grid(grid, ["suites.shades.ground_truth=copy"]))])
    assert bool(planner.plan.cells[0].lenders) == (preprocess is None)


@pytest.mark.long
def test_an_edit_of_the_labels_file_outdates_the_row(tmp_path):
    grid = shade_grid(tmp_path, labels="names.txt")
    (tmp_path / "names.txt").write_text("light\nother\ndark\n")
    assert gridrank.run(grid) == 1
    (tmp_path / "names.txt").write_text("dark\nother\nlight\n")
    planner = Planner([find_models(load_grid(grid))])
    assert not planner.store.is_done(planner.plan.cells[0].key)
    planner.save()
    document = board(tmp_path / "results")
    (earlier,), (waiting,) = document["entries"], document["unranked"]
    assert earlier["outdatedBecause"] == "names.txt has changed"
    assert earlier["label"][:-8] == waiting["label"][:-8] == "best labels=names.txt#"


def test_a_list_that_is_longer_than_the_outputs_gets_a_warning(predictor, tmp_path, caplog):
    (path := tmp_path / "names.txt").write_text("Pets\ncat\ndog\n")
    built = predictor(
        lambda x: x.mean((2, 3))[:, :2], "classification", {"cat": "cat"}, labels=str(path)
    )
    built([Sample("a", None, np.zeros((2, 2, 3), np.uint8))])
    assert "has 2 outputs, and `predictor.labels` lists 3 names" in caplog.text


@pytest.mark.long
@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"module": {"classes": 3}}, "module needs a _target_"),
        ({"size": "large"}, "size is 'large'"),
        ({"precision": "fp16"}, "Give one of 'float32', 'float16', 'bfloat16'"),
        ({"normalise": "imagenet"}, "Did you mean 'normalize'"),
        ({"normalize": {"mean": [0, 0, 0]}}, "Give `mean` and `std`"),
        ({"labels": {"cat": "dark"}}, "have only numbers"),
        ({"size": 8, "preprocess": {"_target_": "networks.inverted"}}, "place of 'size'"),
    ],
)
def test_bad_settings_are_refused_before_any_work(tmp_path, settings, said):
    with pytest.raises(InputError, match=said):
        gridrank.run(shade_grid(tmp_path, **settings))
    assert not (tmp_path / "results").exists()


def test_preprocessing_is_torchvisions(predictor):
    from torchvision import transforms

    pixels = np.random.default_rng(0).integers(0, 256, (50, 77, 3), dtype=np.uint8)
    theirs = [transforms.ToPILImage(), transforms.Resize(32), transforms.CenterCrop(28)]
    theirs += [
        transforms.ToTensor(),
        transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    ]
    predict = predictor(lambda x: x, "vector", size=32, crop=28, normalize="imagenet")
    expected = transforms.Compose(theirs)(pixels).flatten()
    torch.testing.assert_close(predict([sample_of(pixels)])[0]["vector"], expected)


@pytest.mark.parametrize(
    ("output", "labels", "expected"),
    [
        (torch.tensor([[0, math.log(3)]]), None, [0.25, 0.75]),
        (torch.tensor([[0.1, 0.9]]), None, [0.1, 0.9]),
        (torch.tensor([[math.log(4)]]), None, [0.2, 0.8]),
        ({"logits": torch.zeros(1, 2), "loss": torch.tensor(1)}, None, [0.5, 0.5]),
        (torch.tensor([[1, 9, 3.0]]).log(), ["Dog", "cow", "cat"], [0.75, 0.25]),
        (torch.tensor([[1, 2, 5.0]]).log(), {"0": "cat", "1": "dog", "2": "cat"}, [0.75, 0.25]),
    ],
)
def test_a_classifiers_output_becomes_the_suites_probabilities(predictor, output, labels, expected):
    predict = predictor(
        lambda _: output, "classification", {"cat": "cat", "dog": "dog"}, labels=labels
    )
    (found,) = predict([sample_of(np.zeros((4, 4, 3)))])
    assert found["probabilities"].tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("task", "output", "said"),
    [
        ("classification", torch.zeros(1, 5), "scores 5 classes, and the suite has 2"),
        ("classification", torch.zeros(3, 2), r"the shape \(3, 2\)"),
        ("semantic", {"mask": torch.zeros(1, 2, 4, 4)}, "the keys 'mask'"),
        ("bbox", torch.zeros(1, 4), "As in torchvision"),
        ("qa", torch.zeros(1, 4), "Return a mapping"),
    ],
)
def test_an_output_of_the_wrong_shape_is_explained(predictor, task, output, said):
    predict = predictor(lambda _: output, task, {"0": "a", "1": "b"})
    with pytest.raises(InputError, match=said):
        predict([sample_of(np.zeros((4, 4, 3)))])


def test_a_segmenters_logits_become_class_ids_at_the_images_size(predictor):
    pixels = np.zeros((8, 12, 3))
    pixels[:, :4, 0] = pixels[:, 4:, 1] = 255
    classes = {"3": "red", "7": "green", "9": "blue"}

    def segmenter(batch):
        return {"out": 20 * batch, "aux": batch}

    (found,) = predictor(segmenter, "semantic", classes, size=4)([sample_of(pixels)])
    assert found["labels"].tolist() == [[3] * 4 + [7] * 8] * 8
    predict = predictor(segmenter, "semantic", classes, probabilities=True)
    planes = predict([sample_of(pixels)])[0]["probabilities"]
    np.testing.assert_allclose(planes, pixels.transpose(2, 0, 1) / 255, atol=1e-6)


def test_detections_return_to_the_images_pixels_and_the_suites_ids(predictor):
    found = {
        "boxes": torch.tensor([[1.0, 1, 2, 2], [0, 0, 5, 2]]),
        "scores": torch.tensor([0.9, 0.5]),
        "labels": torch.tensor([1, 2]),
        "masks": torch.ones(2, 1, 2, 5),
        "keypoints": torch.ones(2, 1, 3),
    }
    names = ["background", "cow", "cat"]
    predict = predictor(lambda _: [found], "segm", {"17": "cat"}, size=[2, 5], labels=names)
    (kept,) = predict([sample_of(np.zeros((6, 10, 3)))])
    assert (kept["labels"].tolist(), kept["scores"].tolist()) == ([17], [0.5])
    assert kept["boxes"].tolist() == [[0, 0, 10, 6]]
    assert kept["keypoints"].tolist() == [[[2, 3, 1]]]
    assert kept["masks"].shape == (1, 6, 10)


def test_only_images_of_one_shape_share_a_batch_and_their_order_is_kept(predictor):
    batches = []

    def mean(batch):
        batches.append(tuple(batch.shape))
        return batch.mean((1, 2, 3)) * 255

    samples = [sample_of(np.full((2, width, 3), n)) for n, width in enumerate([4, 5, 4])]
    found = predictor(mean, "vector")(samples)
    assert [output["vector"].item() for output in found] == pytest.approx([0, 1, 2])
    assert batches == [(2, 3, 2, 4), (1, 3, 2, 5)]


def test_a_torchvision_detector_gives_what_a_plain_call_gives(tmp_path):
    torch.manual_seed(0)
    settings = {"weights_backbone": None, "num_classes": 3, "min_size": 64, "max_size": 96}
    settings |= {"box_score_thresh": 0.0, "rpn_post_nms_top_n_test": 5}
    name = "fasterrcnn_mobilenet_v3_large_320_fpn"
    model = torchvision.models.get_model(name, **settings).eval()
    torch.save({"model": model.state_dict()}, tmp_path / "best.pt")
    module = {"_target_": f"torchvision.models.detection.{name}"} | settings
    predict = TorchModule(tmp_path / "best.pt", "cpu", SuiteInfo("bbox", {}), module)
    images = [torch.randint(256, (40, width, 3), dtype=torch.uint8) for width in (40, 60)]
    for image, found in zip(images, predict([sample_of(i) for i in images]), strict=True):
        with torch.inference_mode():
            (expected,) = model([image.permute(2, 0, 1) / 255])
        assert len(expected["boxes"])
        torch.testing.assert_close(found, expected)


@pytest.mark.long
def test_the_table_families_take_arrays_from_files(tmp_path):
    rows = [{"scene_id": "a", "azimuth_deg": 10, "beam": 1, "vector": [10, 30]}]
    rows += [{"scene_id": "b", "azimuth_deg": 50, "beam": 1, "vector": [44, 20]}]
    (tmp_path / "truth.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (tmp_path / "signals").mkdir()
    for row in rows:
        np.save(tmp_path / "signals" / row["scene_id"], np.array(row["vector"], float))
    torch.save({"weight": torch.eye(2), "bias": torch.zeros(2)}, tmp_path / "same.pt")
    module = {"_target_": "torch.nn.Linear", "in_features": 2, "out_features": 2}
    files = {"ground_truth": "truth.jsonl", "images": "signals"}
    suites = {task: {"task": task} | files for task in ("angular", "beam", "vector")}
    predictor = {"_target_": TARGET, "module": module}
    gridrank.run(write_grid(tmp_path, checkpoints="same.pt", predictor=predictor, suites=suites))
    found = {t: board(tmp_path / "results", t)["entries"][0]["metrics"]["overall"] for t in suites}
    assert found["angular"]["mean_error_deg"] == pytest.approx(3)
    assert found["beam"]["top1_accuracy"] == 0.5
    assert found["vector"]["squared_cosine_similarity"] == pytest.approx(1)


def test_a_sample_without_an_image_is_named(predictor):
    with pytest.raises(InputError, match="'q7' has no image"):
        predictor(lambda x: x, "vector")([Sample("q7", None, None)])


def test_cuda_without_a_usable_gpu_is_explained(predictor, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(InputError, match=r"The device is cuda, but torch .* set device=cpu"):
        predictor(lambda x: x, "vector", device="cuda")


@pytest.mark.parametrize(
    ("check", "extra"),
    [
        ("TorchModule.check_settings(module={})", "torch"),
        ("TransformersDetector.check_settings()", "transformers"),
    ],
)
def test_the_predictors_import_without_torch_and_say_how_to_get_it(check, extra):
    code = f"import sys; sys.modules['torch'] = None; from gridrank.predictors import *; {check}"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stderr.strip().endswith(f"pip install 'gridrank[{extra}]'")


def test_a_guessed_class_order_is_said_and_a_misspelt_argument_is_refused(predictor, caplog):
    predictor(lambda batch: batch, "classification", {"blue": "blue", "red": "red"})
    assert "'blue', 'red', in alphabetical order" in caplog.text
    with pytest.raises(InputError, match="Did you mean 'out_features'"):
        TorchModule.check_settings(
            {"_target_": "torch.nn.Linear", "in_features": 1, "out_featurs": 2}
        )


def test_modules_that_resize_alike_share_prepared_samples_and_leave_them_whole(predictor):
    def scribbling(batch):
        return batch.mul_(2)

    plain = predictor(scribbling, "vector", size=[4, 6])
    centred = {"mean": [0.5] * 3, "std": [0.25] * 3}
    normalised = predictor(scribbling, "vector", size=[4, 6], normalize=centred)
    others = [{}, {"size": 4}, {"size": [6, 4]}, {"size": [4, 6], "crop": 4}]
    keys = [predictor(scribbling, "vector", **settings).preparation_key for settings in others]
    assert plain.preparation_key == normalised.preparation_key
    assert len({plain.preparation_key, None, *keys}) == 6
    assert (
        predictor(scribbling, "vector", preprocess={"_target_": "builtins.id"}).preparation_key
        is None
    )

    sample = sample_of(np.full((8, 12, 3), 255))
    sample = dataclasses.replace(sample, prepared=plain.prepare_sample(sample))
    assert sum(value.nbytes for value in sample.prepared.values()) == 3 * 4 * 6
    for predict, expected in [(plain, 2), (normalised, 4), (plain, 2)]:
        assert predict([sample])[0]["vector"].tolist() == [expected] * 72


def test_scaling_gives_the_bits_of_float32_arithmetic(predictor):
    pixels = np.arange(256, dtype=np.uint8).repeat(3).reshape(16, 16, 3)
    mean, std = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
    expected = ((pixels.astype(np.float32) / 255 - mean) / std).transpose(2, 0, 1)
    (found,) = predictor(lambda x: x, "vector", normalize="imagenet")([sample_of(pixels)])
    assert np.asarray(found["vector"]).tobytes() == expected.tobytes()


def test_a_subclass_is_prepared_the_floats_that_the_module_gets(tmp_path):
    class Mine(TorchModule):
        pass

    torch.save({}, tmp_path / "none.pt")
    suite, module = SuiteInfo("vector", {}), {"_target_": "torch.nn.Flatten"}
    normalize = {"mean": [0.5] * 3, "std": [0.25] * 3}
    predictor = Mine(tmp_path / "none.pt", "cpu", suite, module, normalize=normalize)
    prepared = predictor.prepare_sample(sample_of([[[0, 255, 255]]]))
    assert prepared["input"].flatten().tolist() == [-2, 2, 2]
    assert predictor.preparation_key is None
