"""Depth and panoptic models, against transformers' own post-processing and by hand."""

import numpy as np
import pytest
from PIL import Image

import gridrank
from gridrank import InputError, TaskFamily
from gridrank.models.predictor import SuiteInfo
from gridrank.predictors import (
    TransformersDepthEstimator,
    TransformersPanopticSegmenter,
    TransformersSegmenter,
)
from gridrank.predictors.segments import merged
from panoptic_support import save_set
from predict_support import sample_of
from support import need

need("torch", "torchvision", "timm", "transformers")
import torch  # noqa: E402
import transformers as hf  # noqa: E402

from tiny_transformers import IMAGES, NAMES, SQUARE, VIT, backbone, mask2former, saved, segformer  # noqa: E402

SAMPLES = list(map(sample_of, IMAGES))
SIZE = IMAGES[0].shape[:2]
DEPTH = SuiteInfo("depth", {})
CLASSES = {"7": "Sky", "8": "road", "9": "car"}
CATEGORIES = (8, 9, 7)
NECK = {"neck_hidden_sizes": [8] * 4, "fusion_hidden_size": 8}


def dinov2():
    sizes = VIT | {"num_hidden_layers": 4, "out_indices": [1, 2, 3, 4]}
    return hf.Dinov2Config(**sizes, reshape_hidden_states=False)


def depth_anything(**settings):
    sizes = NECK | {"reassemble_hidden_size": 8, "head_hidden_size": 8, "patch_size": 8}
    config = hf.DepthAnythingConfig(backbone_config=dinov2(), **sizes, **settings)
    processor = hf.DPTImageProcessorPil(size=SQUARE, keep_aspect_ratio=True, ensure_multiple_of=8)
    return hf.DepthAnythingForDepthEstimation(config), processor


def midas():
    sizes = VIT | NECK | {"num_hidden_layers": 4, "intermediate_size": 8}
    config = hf.DPTConfig(**sizes, backbone_out_indices=[0, 1, 2, 3])
    return hf.DPTForDepthEstimation(config), hf.DPTImageProcessorPil(size=SQUARE)


def padding_dpt():
    processor = hf.DPTImageProcessorPil(do_resize=False, do_pad=True, size_divisor=32)
    return hf.DPTForDepthEstimation(hf.DPTConfig(backbone_config=dinov2(), **NECK)), processor


def zoedepth():
    sizes = NECK | {"bottleneck_features": 8, "bin_embedding_dim": 8, "num_relative_features": 8}
    config = hf.ZoeDepthConfig(backbone_config=dinov2(), **sizes)
    return hf.ZoeDepthForDepthEstimation(config), hf.ZoeDepthImageProcessorPil(size=SQUARE)


def eomt(**settings):
    sizes = {"num_hidden_layers": 2, "num_blocks": 1, "num_queries": 6, "num_upscale_blocks": 1}
    size = {"shortest_edge": 32, "longest_edge": 32}
    processor = hf.EomtImageProcessorPil(size=size, do_pad=True, **settings)
    return hf.EomtForUniversalSegmentation(hf.EomtConfig(**VIT, **sizes, id2label=NAMES)), processor


def detr():
    sizes = {"d_model": 128, "encoder_layers": 1, "decoder_layers": 1, "num_queries": 6}
    sizes |= {"encoder_ffn_dim": 8, "decoder_ffn_dim": 8}
    config = hf.DetrConfig(backbone_config=backbone(), **sizes, id2label=NAMES)
    return hf.DetrForSegmentation(config), hf.DetrImageProcessorPil(size=SQUARE)


def outputs_of(model, processor, image):
    return model(processor(Image.fromarray(image), return_tensors="pt")["pixel_values"])


@pytest.mark.long
@pytest.mark.parametrize(
    ("make", "settings", "kind"),
    [
        (depth_anything, {}, "relative-inverse-depth"),
        (depth_anything, {"depth_estimation_type": "metric"}, "depth"),
        (midas, {}, "relative-inverse-depth"),
        (zoedepth, {}, "depth"),
    ],
)
def test_depth_is_the_librarys_own(tmp_path, make, settings, kind):
    model, processor = saved(tmp_path, make, **settings)
    estimator = TransformersDepthEstimator(tmp_path, "cpu", DEPTH)
    for image, found in zip(IMAGES, estimator(SAMPLES), strict=True):
        outputs = outputs_of(model, processor, image)
        expected = processor.post_process_depth_estimation(outputs, [SIZE])[0]["predicted_depth"]
        assert found["kind"] == kind
        assert (found["depth"] - expected).abs().max() < expected.std() / 100


def test_padding_is_cut_off_a_depth_map(tmp_path):
    model, processor = saved(tmp_path, padding_dpt)
    outputs = outputs_of(model, processor, IMAGES[0])
    padded = processor.post_process_depth_estimation(outputs, [(64, 96)])[0]["predicted_depth"]
    (found,) = TransformersDepthEstimator(tmp_path, "cpu", DEPTH)(SAMPLES[:1])
    assert found["kind"] == "depth"
    assert np.corrcoef(found["depth"].ravel(), padded[7:57, 8:88].ravel())[0, 1] > 0.98


def by_pixel(found, category_of):
    """Each segment's category and pixels, whatever its id."""
    return sorted(
        (category_of(segment), np.flatnonzero(found["segmentation"] == segment["id"]).tolist())
        for segment in found["segments_info"]
    )


@pytest.mark.long
@pytest.mark.parametrize(
    ("make", "seed", "least"), [(mask2former, 0, 2), (eomt, 3, 3), (detr, 0, 1)]
)
def test_segments_are_the_librarys_own(tmp_path, make, seed, least):
    model, processor = saved(tmp_path, make, seed)
    suite = SuiteInfo("panoptic", CLASSES)
    segmenter = TransformersPanopticSegmenter(tmp_path, "cpu", suite, threshold=0.3)
    (found,) = segmenter(SAMPLES[:1])
    (expected,) = processor.post_process_panoptic_segmentation(
        outputs_of(model, processor, IMAGES[0]), target_sizes=[SIZE], threshold=0.3
    )
    assert len(expected["segments_info"]) >= least
    ours = by_pixel(found, lambda segment: segment["category_id"])
    assert ours == by_pixel(expected, lambda segment: CATEGORIES[segment["label_id"]])
    assert np.count_nonzero(found["segmentation"]) == sum(len(pixels) for _, pixels in ours)


def test_the_suite_says_which_classes_are_stuff(tmp_path):
    def categories(**stuff):
        suite = SuiteInfo("panoptic", CLASSES, **stuff)
        (found,) = TransformersPanopticSegmenter(tmp_path, "cpu", suite, threshold=0.3)(SAMPLES[:1])
        return [segment["category_id"] for segment in found["segments_info"]]

    saved(tmp_path, eomt, 3)
    assert categories().count(7) > categories(stuff={"7"}).count(7) == 1


@pytest.mark.long
def test_a_grid_tells_the_predictor_which_classes_are_stuff(tmp_path):
    (model := tmp_path / "model").mkdir()
    saved(model, eomt, 3)
    Image.fromarray(IMAGES[0]).save(tmp_path / "1.png")
    categories = [{"id": int(n), "name": name, "isthing": n != "7"} for n, name in CLASSES.items()]
    frames = [(np.ones(SIZE, int), {1: 7})]
    truth = save_set(tmp_path / "truth.json", frames, categories=categories)
    predictor = {"_target_": "gridrank.predictors.TransformersPanopticSegmenter", "threshold": 0.3}
    suite = {"task": "panoptic", "ground_truth": str(truth), "images": str(tmp_path)}
    grid = {"checkpoints": str(model), "predictor": predictor, "suites": {"val": suite}}
    gridrank.run(grid | {"store": str(tmp_path / "results"), "resamples": 0})
    found = gridrank.predictions("model", store=tmp_path / "results").to_arrow()
    assert found["category_ids"][0].as_py().count(7) == 1


def test_stuff_becomes_one_segment_and_a_label_that_the_suite_lacks_becomes_void():
    listed = [{"id": n, "label_id": label} for n, label in enumerate([2, 1, 0, 3, 1])]
    found = {"segmentation": torch.tensor([[0, 1, 2, 3, 4, -1]]), "segments_info": listed}
    found = merged(found, {1: "9", 2: "7", 3: "7"}, stuff={"7"})
    assert found["segmentation"].tolist() == [[1, 2, 0, 1, 3, 0]]
    assert [(s["id"], s["category_id"]) for s in found["segments_info"]] == [(1, 7), (2, 9), (3, 9)]


def test_a_panoptic_model_that_cannot_give_segments_is_refused(tmp_path):
    suite = SuiteInfo("panoptic", CLASSES)
    model, _ = saved(tmp_path, eomt)
    model.class_predictor.bias[0] = torch.nan
    model.save_pretrained(tmp_path)
    with pytest.raises(InputError, match="gives NaN for the sample"):
        TransformersPanopticSegmenter(tmp_path, "cpu", suite)(SAMPLES)
    saved(tmp_path, eomt, do_split_image=True)
    with pytest.raises(InputError, match="cuts an image into patches"):
        TransformersPanopticSegmenter(tmp_path, "cpu", suite)


@pytest.mark.parametrize(
    "wrapped",
    [lambda x: x, lambda x: x[:, 0], lambda x: {"out": x, "aux": -x}, lambda x: {"depth": x}],
)
def test_a_modules_depth_is_resized_to_the_image(predictor, wrapped):
    predict = predictor(lambda _: wrapped(torch.tensor([[[[1.0, 5.0]]]])), "depth")
    (found,) = predict([sample_of(np.zeros((2, 4, 3)))])
    assert found["depth"].tolist() == [[1, 2, 4, 5]] * 2


@pytest.mark.parametrize(
    ("task", "module", "settings", "said"),
    [
        ("depth", lambda x: x, {}, r"depth has the shape \(3, 50, 80\)"),
        ("depth", lambda x: {"disp": x}, {}, "only 'disp'. Return a map under `depth`"),
        ("depth", lambda x: x[:, 0].byte(), {}, "holds torch.uint8"),
        ("depth", lambda x: x, {"crop": 8}, "scores whole images"),
        ("panoptic", lambda x: x, {}, "a mapping for each image"),
        ("panoptic", lambda x: {"masks": x}, {}, "a mapping for each image"),
    ],
)
def test_a_modules_wrong_output_is_explained(predictor, task, module, settings, said):
    with pytest.raises(InputError, match=said):
        predictor(module, task, **settings)(SAMPLES)


def test_a_modules_segments_are_resized_and_relabelled(predictor):
    def module(_):
        listed = [{"id": n, "label_id": label} for n, label in {5: 0, 6: 1, 7: 2, 8: 0}.items()]
        return [{"segmentation": torch.tensor([[8, 5, 6, 6, 7, 7]]), "segments_info": listed}]

    predict = predictor(module, "panoptic", CLASSES, labels=["car", "bus", "sky"])
    (found,) = predict([sample_of(np.zeros((2, 3, 3)))])
    assert found["segmentation"].tolist() == [[5, 0, 7]] * 2
    assert [(s["id"], s["category_id"]) for s in found["segments_info"]] == [(5, 9), (7, 7)]


class Shading(TaskFamily):
    pixel_columns = ("albedo", "light")


class Parts(TaskFamily):
    model_output = "pixel_scores"


def test_another_packages_family_is_served_by_what_it_declares(predictor, tmp_path, monkeypatch):
    (tmp_path / "extra-1.dist-info").mkdir()
    (tmp_path / "extra-1.dist-info/METADATA").write_text("Name: extra\nVersion: 1\n")
    points = f"[gridrank.tasks]\nshading = {__name__}:Shading\nparts = {__name__}:Parts\n"
    (tmp_path / "extra-1.dist-info/entry_points.txt").write_text(points)
    monkeypatch.syspath_prepend(tmp_path)

    def module(x):
        return {"albedo": x[:, 0], "light": x[:, 1:2], "sun": torch.ones(len(x))}

    found, _ = predictor(module, "shading", size=10)(SAMPLES)
    assert {key: value.shape for key, value in found.items()} == {
        "albedo": SIZE,
        "light": SIZE,
        "sun": (),
    }
    found, _ = predictor(lambda x: x, "parts", CLASSES)(SAMPLES)
    assert (found["labels"] == 7 + IMAGES[0].argmax(2)).all()
    saved(tmp_path / "model", segformer)
    found, _ = TransformersSegmenter(tmp_path / "model", "cpu", SuiteInfo("parts", CLASSES))(
        SAMPLES
    )
    assert found["labels"].shape == SIZE
    with pytest.raises(InputError, match="serves the task depth"):
        TransformersDepthEstimator(tmp_path / "model", "cpu", SuiteInfo("shading", {}))
