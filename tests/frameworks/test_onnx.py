"""Plain ONNX models, against the torch modules that they were exported from."""

import io
import json
import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import gridrank
from gridrank.models.predictor import SuiteInfo
from gridrank.predictors import Onnx
from gridrank.predictors.quiet import import_onnxruntime
from predict_support import sample_of, write_grid, write_images
from support import need

need("onnx", "onnxruntime", "torch", "torchvision", "transformers")
pytestmark = pytest.mark.filterwarnings("ignore")

ANIMALS = {name: name for name in ("cat", "dog", "fox")}
LAND = {"0": "road", "5": "sky", "7": "tree"}
RNG = np.random.default_rng(0)
SAMPLES = [
    sample_of(RNG.integers(0, 256, (*size, 3)), str(size))
    for size in [(40, 60), (61, 37), (40, 60), (32, 32), (40, 60)]
]
FREE = {"input": {0: "batch", 2: "height", 3: "width"}}


@pytest.fixture
def torch():
    import torch

    torch.manual_seed(0)
    with torch.no_grad():
        yield torch


@pytest.fixture
def export(torch, tmp_path):
    def exported(module, example, *further, **settings):
        settings = {"input_names": ["input"], "dynamo": False} | settings
        torch.onnx.export(module.eval(), (example, *further), tmp_path / "model.onnx", **settings)
        return tmp_path / "model.onnx"

    return exported


def predicted(path, task, classes, samples=SAMPLES, device="cpu", **settings):
    Onnx.check_settings(**settings)
    return Onnx(path, device, SuiteInfo(task, classes), **settings)(samples)


def probabilities(*arguments, **settings):
    return np.array([found["probabilities"] for found in predicted(*arguments, **settings)])


def batch_of(sample, *steps, after=()):
    from torchvision import transforms

    pipeline = transforms.Compose([*steps, transforms.ToTensor(), *after])
    return pipeline(Image.fromarray(sample.image))[None]


def classifier(torch, outputs=3, channels=3):
    layers = torch.nn.Conv2d(channels, 4, 5, 4), torch.nn.Flatten(), torch.nn.Linear(100, outputs)
    return torch.nn.Sequential(*layers)


def module_of(torch, function, inner):
    module = torch.nn.Module()
    module.inner, module.forward = inner, function
    return module


@pytest.mark.parametrize("ending", ["Identity", "Softmax", "LogSoftmax", "Sigmoid"])
@pytest.mark.parametrize("batch", [1, 3, "free"])
def test_a_classifier_of_any_batch_size_and_ending(torch, export, ending, batch):
    from torchvision.transforms import CenterCrop, Normalize, Resize

    module = classifier(torch)
    whole = torch.nn.Sequential(module, getattr(torch.nn, ending)(), torch.nn.Flatten())
    axes = {"input": [0]} if batch == "free" else None
    path = export(whole, torch.zeros(2 if axes else batch, 3, 24, 24), dynamic_axes=axes)
    scaling = [Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])]
    logits = module(
        torch.cat([batch_of(s, Resize(28), CenterCrop(24), after=scaling) for s in SAMPLES])
    )
    # Sigmoids keep their proportions.
    shares = logits.sigmoid() if ending == "Sigmoid" else logits.exp()
    expected = (shares / shares.sum(1, keepdim=True))[:, [2, 0, 1]]
    settings = {"size": 28, "crop": 24, "normalize": "imagenet", "labels": ["dog", "fox", "cat"]}
    found = probabilities(path, "classification", ANIMALS, **settings)
    assert found == pytest.approx(expected.numpy(), abs=1e-5)


@pytest.mark.parametrize("ending", ["Identity", "Sigmoid"])
def test_one_output_is_the_second_of_two_classes(torch, export, ending):
    from torchvision.transforms import Grayscale, Resize

    module = classifier(torch, outputs=1, channels=1)
    path = export(
        torch.nn.Sequential(module, getattr(torch.nn, ending)()), torch.zeros(1, 1, 24, 24)
    )
    expected = module(torch.cat([batch_of(s, Resize((24, 24)), Grayscale()) for s in SAMPLES]))
    found = probabilities(path, "classification", {"no": "no", "yes": "yes"})
    assert found[:, 1] == pytest.approx(expected.sigmoid().numpy().ravel(), abs=1e-5)


def test_classes_that_are_numbers_may_be_in_the_order_of_their_text(torch, export, caplog):
    path, digits = export(classifier(torch), torch.zeros(1, 3, 24, 24)), ["1", "2", "10"]
    classes = dict(zip(digits, digits, strict=True))
    by_number = probabilities(path, "classification", classes)
    assert "`predictor.class_order`" in caplog.text
    by_text = probabilities(path, "classification", classes, class_order="text")
    assert by_text == pytest.approx(by_number[:, [0, 2, 1]])


def test_bytes_with_the_channels_last_and_probabilities_that_the_graph_hides(torch, export, caplog):
    from torchvision.transforms import Resize

    module = classifier(torch)

    def averaged(pixels):
        logits = module(pixels.permute(0, 3, 1, 2) / 255)
        return torch.stack([logits.sigmoid(), (2 * logits).sigmoid()]).sum(0) / 2

    path = export(module_of(torch, averaged, module), torch.zeros(1, 24, 24, 3, dtype=torch.uint8))
    logits = module(torch.cat([batch_of(sample, Resize((24, 24))) for sample in SAMPLES]))
    expected = logits.sigmoid() + (2 * logits).sigmoid()
    probabilities(path, "classification", ANIMALS, SAMPLES * 2)
    assert "Set `predictor.returns`" in caplog.text
    found = probabilities(path, "classification", ANIMALS, returns="probabilities")
    assert found == pytest.approx((expected / expected.sum(1, keepdim=True)).numpy(), abs=1e-5)


SIGMOIDS = {
    "clamped": lambda z: z.sigmoid().clamp(1e-4, 1 - 1e-4),
    "weighted": lambda z: 0.6 * z.sigmoid() + 0.4 * (2 * z).sigmoid(),
    "summed": lambda z: sum([z.sigmoid(), (2 * z).sigmoid()]) / 2,
    "larger": lambda z: z.sigmoid().maximum((2 * z).sigmoid()),
    "spelt out": lambda z: 1 / (1 + (-z).exp()),
    "hidden": lambda z: z.sigmoid().sqrt(),
}


@pytest.mark.parametrize("ending", SIGMOIDS)
def test_one_output_that_is_a_probability_is_never_taken_for_a_logit(torch, export, ending):
    layer, sample = torch.nn.Conv2d(3, 1, 1), SAMPLES[3]
    module = module_of(torch, lambda pixels: SIGMOIDS[ending](layer(pixels)), layer)
    arguments = export(module, batch_of(sample)), "semantic", {"0": "no", "1": "yes"}, [sample]
    settings = {"probabilities": True}
    if ending == "hidden":
        with pytest.raises(gridrank.InputError, match=r"Set `predictor\.returns`"):
            predicted(*arguments)
        settings["returns"] = "probabilities"
    expected = module(batch_of(sample))[0, 0].numpy()
    assert predicted(*arguments, **settings)[0]["probabilities"][1] == pytest.approx(
        expected, abs=1e-5
    )


def test_a_segmenter_gives_scores_or_labels_at_any_size(torch, export):
    from torch.nn.functional import interpolate

    module, ids = torch.nn.Conv2d(3, 3, 4, 4), np.array([0, 5, 7])
    path = export(module, torch.zeros(1, 3, 16, 16), dynamic_axes=FREE)
    for sample, found in zip(
        SAMPLES, predicted(path, "semantic", LAND, probabilities=True), strict=True
    ):
        logits = interpolate(module(batch_of(sample)), sample.image.shape[:2], mode="bilinear")[0]
        assert found["probabilities"] == pytest.approx(logits.softmax(0).numpy(), abs=1e-5)
        assert (found["labels"] == ids[logits.argmax(0)]).mean() > 0.999

    choosing = module_of(torch, lambda batch: module(batch).argmax(1, keepdim=True), module)
    path = export(choosing, torch.zeros(1, 3, 16, 16), dynamic_axes=FREE)
    [found] = predicted(path, "semantic", LAND, SAMPLES[1:2], labels=["tree", "sky", "road"])
    expected = interpolate(choosing(batch_of(SAMPLES[1])).float(), (61, 37), mode="nearest-exact")
    assert (found["labels"] == ids[::-1][expected[0, 0].long()]).all()


def test_torchvisions_detector_with_masks_and_unnamed_outputs(torch, export):
    from torch.nn.functional import interpolate
    from torchvision.models import detection
    from torchvision.ops import MultiScaleRoIAlign
    from torchvision.transforms import Resize

    backbone = torch.nn.Conv2d(3, 4, 8, 8)
    backbone.out_channels = 4
    module = detection.MaskRCNN(
        backbone,
        min_size=48,
        max_size=48,
        rpn_anchor_generator=detection.rpn.AnchorGenerator(((16,),), ((1.0,),)),
        box_roi_pool=MultiScaleRoIAlign(["0"], 2, 2),
        box_head=detection.faster_rcnn.TwoMLPHead(16, 8),
        box_predictor=detection.faster_rcnn.FastRCNNPredictor(8, 3),
        mask_roi_pool=MultiScaleRoIAlign(["0"], 4, 2),
        mask_head=torch.nn.Identity(),
        mask_predictor=detection.mask_rcnn.MaskRCNNPredictor(4, 4, 3),
        box_detections_per_img=5,
    )
    image = batch_of(SAMPLES[0], Resize((48, 48)))[0]
    path, [expected] = export(module, [image]), module([image])
    [found] = predicted(path, "segm", {"1": "cat", "2": "dog"}, SAMPLES[:1])
    assert found["labels"].tolist() == expected["labels"].tolist() != []
    assert found["scores"] == pytest.approx(expected["scores"].numpy(), abs=1e-5)
    scale = np.array([60, 40, 60, 40]) / 48
    assert found["boxes"] == pytest.approx(expected["boxes"].numpy() * scale, abs=1e-2)
    masks = interpolate(expected["masks"], (40, 60), mode="bilinear")
    assert found["masks"] == pytest.approx(masks.numpy(), abs=1e-3)


@pytest.mark.parametrize(
    ("activation", "processor"), [("softmax", "Detr"), ("sigmoid", "DeformableDetr")]
)
def test_detrs_outputs_are_read_as_transformers_reads_them(torch, export, activation, processor):
    from types import SimpleNamespace

    import transformers
    from torchvision.transforms import Resize

    module = classifier(torch, outputs=6 * 8)

    def queries(pixels, mask):
        values = module(pixels * mask[:, None]).view(-1, 6, 8)
        return values[..., :4], values[..., 4:].sigmoid()

    names = {
        "input_names": ["pixel_values", "pixel_mask"],
        "output_names": ["logits", "pred_boxes"],
    }
    mask = torch.ones(1, 24, 24, dtype=torch.long)
    path = export(module_of(torch, queries, module), torch.zeros(1, 3, 24, 24), mask, **names)
    logits, boxes = queries(batch_of(SAMPLES[1], Resize((24, 24))), mask)
    reader = getattr(transformers, f"{processor}ImageProcessorPil")()
    [expected] = reader.post_process_object_detection(
        SimpleNamespace(logits=logits, pred_boxes=boxes), threshold=0, target_sizes=[(61, 37)]
    )
    with pytest.raises(gridrank.InputError, match=r"Set `predictor\.activation`"):
        predicted(path, "bbox", LAND)
    found = predicted(path, "bbox", LAND, activation=activation)[1]
    for key in ("boxes", "scores", "labels"):
        assert found[key] == pytest.approx(expected[key].numpy(), abs=1e-4)


def save_with_external_weights(torch, path, light):
    """A classifier that takes every image for light, or for dark."""
    import onnx

    layer, saved = torch.nn.Linear(3, 2), io.BytesIO()
    layer.weight.zero_()
    layer.bias.copy_(torch.tensor([0.0, 1.0 if light else -1.0]))
    module = module_of(torch, lambda batch: layer(batch.mean((2, 3))), layer)
    torch.onnx.export(module, (torch.zeros(1, 3, 8, 8),), saved, dynamo=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_name("weights.data").unlink(missing_ok=True)
    outside = {"save_as_external_data": True, "location": "weights.data", "size_threshold": 0}
    onnx.save(onnx.load_from_string(saved.getvalue()), path, **outside)


def test_weights_beside_the_graph_count_as_part_of_the_model(torch, tmp_path):
    def accuracies(checkpoints):
        suites = {"shades": {"task": "classification", "ground_truth": "images"}}
        predictor = {"_target_": "gridrank.predictors.Onnx"}
        gridrank.run(
            write_grid(tmp_path, checkpoints=checkpoints, predictor=predictor, suites=suites)
        )
        entries = gridrank.leaderboard(tmp_path / "results").to_dict()["entries"]
        return {entry["label"]: entry["summary"]["headline"]["value"] for entry in entries}

    write_images(tmp_path / "images", each=2)
    next(tmp_path.glob("images/dark/*")).unlink()
    first, second = tmp_path / "runs/a/model.onnx", tmp_path / "runs/b/model.onnx"
    save_with_external_weights(torch, first, light=True)
    graph = first.read_bytes()
    assert accuracies("runs/*/model.onnx") == pytest.approx({"a/model": 2 / 3})
    save_with_external_weights(torch, first, light=False)
    assert first.read_bytes() == graph
    assert accuracies("runs/*/model.onnx") == pytest.approx({"a/model": 1 / 3})

    save_with_external_weights(torch, second, light=True)
    with pytest.raises(gridrank.InputError, match=r"the same graph.*Name their folders"):
        accuracies("runs/*/model.onnx")
    found = accuracies("runs/*")
    assert (found["a"], found["b"]) == pytest.approx((1 / 3, 2 / 3))

    first.with_name("weights.data").unlink()
    with pytest.raises(gridrank.InputError, match=r"weights\.data, which is missing"):
        predicted(first, "classification", ANIMALS)


WITHOUT_TORCH = """
import sys
from pathlib import Path
import numpy as np
sys.modules["torch"] = sys.modules["cv2"] = None
from gridrank import Sample
from gridrank.models.predictor import SuiteInfo
from gridrank.predictors import Onnx

predictor = Onnx(Path(sys.argv[1]), "cpu", SuiteInfo("classification", dict(zip("123", "123"))))
[found] = predictor([Sample("a", None, np.zeros((40, 50, 3), np.uint8))])
options = predictor._session._session.get_session_options()
print(len(found["probabilities"]), options.intra_op_num_threads)
"""


def test_it_needs_no_torch_and_keeps_to_the_workers_threads(torch, export):
    path = export(classifier(torch), torch.zeros(1, 3, 24, 24))
    command = [sys.executable, "-c", WITHOUT_TORCH, path]
    done = subprocess.run(command, env=os.environ | {"OMP_NUM_THREADS": "2"}, capture_output=True)
    assert done.stdout == b"3 2\n", done.stderr


def test_a_gpu_that_cannot_be_used_is_never_swapped_for_the_cpu(torch, export, monkeypatch):
    runtime, path = import_onnxruntime(), export(classifier(torch), torch.zeros(1, 3, 24, 24))
    if "CUDAExecutionProvider" in runtime.get_available_providers():
        pytest.skip("needs an onnxruntime without CUDA")
    with pytest.raises(gridrank.InputError, match="built without CUDA"):
        predicted(path, "classification", ANIMALS, device="cuda")
    # As with a build whose CUDA libraries are missing, the runtime now only warns.
    monkeypatch.setattr(runtime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    with pytest.raises(gridrank.InputError, match="would have used the CPU"):
        predicted(path, "classification", ANIMALS, device="cuda")


@pytest.mark.parametrize(
    ("task", "settings", "said"),
    [
        ("classification", {"size": 32}, r"takes samples of the shape \(3, 24, 24\)"),
        ("classification", {"labels": ["cat", "dog", "hen", "fox"]}, "needs 4"),
        ("classification", {"conf": 0.5}, "only an Ultralytics export"),
        ("classification", {"normalize": {"mean": [0], "std": [1]}}, "of which it has 3"),
        ("classification", {"size": 9, "preprocess": {"_target_": "os.getcwd"}}, "its place"),
        ("semantic", {}, r"with scores of the shape \(classes, height, width\)"),
        ("bbox", {}, "Export it with torchvision's"),
        ("caption", {}, "predictor of your own"),
    ],
)
def test_what_does_not_fit_is_named(torch, export, task, settings, said):
    path = export(classifier(torch), torch.zeros(1, 3, 24, 24))
    with pytest.raises(gridrank.InputError, match=said):
        predicted(path, task, ANIMALS, **settings)


def test_a_damaged_file_is_refused_without_a_crash(torch, export):
    path = export(classifier(torch), torch.zeros(1, 3, 24, 24))
    whole = path.read_bytes()
    for cut in range(0, len(whole) - 8, 97):
        path.write_bytes(whole[:cut])
        with pytest.raises(gridrank.InputError, match="Export it again"):
            predicted(path, "classification", ANIMALS)


@pytest.mark.parametrize("labels", [None, ["square", "disc", "triangle"]])
def test_a_plain_detectors_numbers_are_mapped_exactly_once(torch, export, tmp_path, labels):
    """The suite's `category_map`, or else the predictor's `labels`, turns label 1 into id 20."""

    def detect(batch):
        zero = 0 * batch.mean()
        return torch.tensor([[[2.0, 4, 6, 8]]]) + zero, torch.ones(1, 1) + zero, torch.tensor([[1]])

    export(module_of(torch, detect, None), torch.zeros(1, 3, 10, 10))
    Image.new("RGB", (40, 20)).save(tmp_path / "1.png")
    truth = {
        "images": [{"id": 1, "file_name": "1.png", "width": 40, "height": 20}],
        "annotations": [
            {"id": 1, "image_id": 1, "category_id": 20, "bbox": [8, 8, 16, 8], "area": 128},
            {"id": 2, "image_id": 1, "category_id": 10, "bbox": [0, 0, 4, 4], "area": 16},
        ],
        "categories": [{"id": 10, "name": "square"}, {"id": 20, "name": "disc"}],
    }
    (tmp_path / "val.json").write_text(json.dumps(truth))
    suite = {"task": "bbox", "ground_truth": "val.json", "images": "."}
    grid = write_grid(
        tmp_path,
        checkpoints="model.onnx",
        predictor={"_target_": "gridrank.predictors.Onnx", "labels": labels},
        suites={"val": suite | {"options": {"category_map": "zero-based"}}},
    )
    gridrank.run(grid)
    [entry] = gridrank.leaderboard(tmp_path / "results").to_dict()["entries"]
    assert entry["summary"]["headline"]["value"] == pytest.approx(0.5)


@pytest.mark.parametrize("names", [["result"], ["features", "predicted_depth"]])
def test_a_depth_map_is_resized_as_torch_would(torch, export, names):
    layer = torch.nn.Conv2d(3, 1, 3, 2)
    module = module_of(torch, lambda x: (-x, layer(x))[-len(names) :], layer)
    path = export(module, torch.zeros(1, 3, 32, 32), dynamic_axes=FREE, output_names=names)
    for sample, found in zip(SAMPLES, predicted(path, "depth", {}), strict=True):
        size = sample.image.shape[:2]
        expected = torch.nn.functional.interpolate(layer(batch_of(sample)), size, mode="bilinear")
        np.testing.assert_allclose(found["depth"], expected[0, 0], atol=1e-5)
