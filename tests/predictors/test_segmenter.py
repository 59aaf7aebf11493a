"""transformers' segmenters, against the library's own post-processing."""

import numpy as np
import pytest
from PIL import Image

from gridrank import InputError
from gridrank.models.predictor import SuiteInfo
from gridrank.predictors import TransformersSegmenter
from predict_support import sample_of
from support import need

need("torch", "torchvision", "timm", "transformers")
import torch  # noqa: E402
import transformers as hf  # noqa: E402

from tiny_transformers import (  # noqa: E402
    IMAGES,
    NAMES,
    SQUARE,
    VIT,
    backbone,
    mask2former,
    saved,
    segformer,
)

CLASSES = {"7": "Sky", "8": "road", "9": "car"}
IDS = np.array([8, 9, 7])


def upernet():
    config = hf.UperNetConfig(
        backbone_config=backbone(), hidden_size=8, use_auxiliary_head=False, id2label=NAMES
    )
    return hf.UperNetForSemanticSegmentation(config), hf.SegformerImageProcessorPil(size=SQUARE)


def eomt():
    sizes = {"num_hidden_layers": 2, "num_blocks": 1, "num_queries": 6, "num_upscale_blocks": 1}
    config = hf.EomtConfig(**VIT, **sizes, id2label=NAMES)
    size = {"shortest_edge": 32, "longest_edge": None}
    processor = hf.EomtImageProcessorPil(size=size, do_split_image=True)
    return hf.EomtForUniversalSegmentation(config), processor


def mobilenet():
    config = hf.MobileNetV2Config(depth_multiplier=0.1, output_stride=8, id2label=NAMES)
    processor = hf.MobileNetV2ImageProcessorPil(size={"shortest_edge": 80}, crop_size=SQUARE)
    return hf.MobileNetV2ForSemanticSegmentation(config), processor


def their_labels(model, processor, image, target=None, **settings):
    outputs = model(**processor(Image.fromarray(image), return_tensors="pt", **settings))
    found = processor.post_process_semantic_segmentation(outputs, [target or image.shape[:2]])[0]
    assert len(found.unique()) > 1
    return found.numpy()


def our_labels(folder, classes=CLASSES, **settings):
    segmenter = TransformersSegmenter(folder, "cpu", SuiteInfo("semantic", classes), **settings)
    return np.stack([found["labels"] for found in segmenter(list(map(sample_of, IMAGES)))])


@pytest.mark.long
@pytest.mark.parametrize(
    ("make", "seed"), [(segformer, 0), (upernet, 0), (mask2former, 6), (eomt, 23)]
)
def test_the_labels_are_the_librarys_own(tmp_path, make, seed):
    model, processor = saved(tmp_path, make, seed)
    expected = IDS[np.stack([their_labels(model, processor, image) for image in IMAGES])]
    assert np.mean(our_labels(tmp_path) == expected) > 0.999  # a tie may round either way


def test_padding_is_cut_off(tmp_path):
    model, processor = saved(tmp_path, mask2former, 4, pad_size={"height": 128, "width": 96})
    expected = IDS[their_labels(model, processor, IMAGES[0], target=(100, 120))[:50, :80]]
    assert np.mean(our_labels(tmp_path)[0] == expected) > 0.95  # we resize once more


def test_the_whole_image_is_seen_in_place_of_a_crop(tmp_path):
    model, processor = saved(tmp_path, mobilenet)
    expected = IDS[their_labels(model, processor, IMAGES[0], do_center_crop=False, size=SQUARE)]
    assert np.mean(our_labels(tmp_path)[0] == expected) > 0.999


def test_probabilities_are_the_softmax_of_the_resized_logits(tmp_path):
    model, processor = saved(tmp_path, segformer)
    logits = model(**processor(Image.fromarray(IMAGES[0]), return_tensors="pt")).logits
    shares = torch.nn.functional.interpolate(logits, (50, 80), mode="bilinear")[0].softmax(0)
    suite = SuiteInfo("semantic", CLASSES)
    (found,) = TransformersSegmenter(tmp_path, "cpu", suite, probabilities=True)(
        [sample_of(IMAGES[0])]
    )
    torch.testing.assert_close(found["probabilities"], shares[[2, 0, 1]])


@pytest.mark.parametrize(
    ("values", "ids", "is_in_doubt"),
    [("123", [1, 2, 3], False), ("0123", [1, 2, 3], False), ("012", [0, 1, 2], True)],
)
def test_reduced_labels_go_back_to_the_masks_values(tmp_path, values, ids, is_in_doubt, caplog):
    model, processor = saved(tmp_path, segformer, do_reduce_labels=True)
    expected = their_labels(model, processor, IMAGES[0])
    found = our_labels(tmp_path, {value: value for value in values})[0]
    assert np.mean(found == np.array(ids)[expected]) > 0.999
    assert ("do_reduce_labels" in caplog.text) == is_in_doubt
    assert np.mean(our_labels(tmp_path)[0] == IDS[expected]) > 0.999  # names need no shift


def test_names_that_were_not_reduced_with_the_labels_are_in_doubt(tmp_path, caplog):
    names = {0: "background", 1: "road", 2: "car"}
    model, processor = saved(tmp_path, segformer, names=names, do_reduce_labels=True)
    our_labels(tmp_path)
    assert "yet its first label is 'background'" in caplog.text
    caplog.clear()
    found = our_labels(tmp_path, labels={0: "road", 1: "car", 2: "sky"})[0]
    assert np.mean(found == IDS[their_labels(model, processor, IMAGES[0])]) > 0.999
    assert not caplog.messages


def test_one_logit_stands_for_the_class_that_it_names(tmp_path):
    model, processor = saved(tmp_path, segformer, names={0: "crack"})
    logits = model(**processor(Image.fromarray(IMAGES[0]), return_tensors="pt")).logits
    is_crack = torch.nn.functional.interpolate(logits, (50, 80), mode="bilinear")[0, 0].numpy() > 0
    assert np.mean(our_labels(tmp_path, {"0": "wall", "1": "crack"})[0] == is_crack) > 0.999
    assert np.mean(our_labels(tmp_path, {"0": "crack", "1": "wall"})[0] != is_crack) > 0.999


def test_a_model_that_needs_a_prompt_is_refused(tmp_path):
    hf.OneFormerConfig().save_pretrained(tmp_path)
    with pytest.raises(InputError, match="OneFormer needs a prompt"):
        our_labels(tmp_path)
