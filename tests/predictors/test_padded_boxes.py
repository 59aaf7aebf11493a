"""A detector's boxes come back to the image, however its processor pads."""

import numpy as np
import pytest
from PIL import Image

from gridrank.models.predictor import SuiteInfo
from gridrank.predictors import TransformersDetector
from predict_support import sample_of
from support import need

need("torch", "torchvision", "timm", "transformers")
import transformers  # noqa: E402

PADDED = {
    "size": {"max_height": 64, "max_width": 64},
    "do_pad": True,
    "pad_size": {"height": 64, "width": 64},
    "do_convert_annotations": True,
}
CORNERS = [100, 300, 300, 450]


def perfect_detector(folder, processor, image):
    """Saves a model that returns the very box that the processor would train it to."""
    box = {"bbox": [100, 300, 200, 150], "category_id": 0, "area": 1, "iscrowd": 0}
    annotations = {"image_id": 0, "annotations": [box]}
    inputs = processor(Image.fromarray(image), annotations=annotations, return_tensors="pt")
    sizes = {"hidden_size": 4, "intermediate_size": 4, "num_attention_heads": 1}
    config = transformers.YolosConfig(
        **sizes, num_hidden_layers=1, image_size=[32, 32], num_detection_tokens=1, num_labels=1
    )
    model = transformers.YolosForObjectDetection(config)
    last = model.bbox_predictor.layers[-1]
    last.weight.data.zero_()
    last.bias.data = inputs["labels"][0]["boxes"][0].logit()
    model.save_pretrained(folder)
    processor.save_pretrained(folder)


def box_of(folder, image, **settings):
    detector = TransformersDetector(folder, "cpu", SuiteInfo("bbox", {}), **settings)
    found = detector([sample_of(image)])[0]
    return found["boxes"][0].tolist()


@pytest.mark.long
@pytest.mark.parametrize("kind", ["Detr", "ConditionalDetr", "DeformableDetr", "Yolos", "RTDetr"])
@pytest.mark.parametrize("shape", [(480, 640, 3), (640, 320, 3)])
def test_a_box_is_where_training_had_it(tmp_path, kind, shape):
    image = np.zeros(shape, np.uint8)
    perfect_detector(tmp_path, getattr(transformers, f"{kind}ImageProcessorPil")(**PADDED), image)
    assert box_of(tmp_path, image) == pytest.approx(CORNERS, abs=0.01)
    assert box_of(tmp_path, image, size=128) == pytest.approx(CORNERS, abs=0.01)


def test_a_pad_size_that_training_did_not_have_needs_the_setting(tmp_path, caplog):
    image = np.zeros((480, 640, 3), np.uint8)
    unpadded = transformers.DetrImageProcessorPil(**PADDED | {"do_pad": False})
    perfect_detector(tmp_path, unpadded, image)
    assert box_of(tmp_path, image) == pytest.approx(CORNERS, abs=0.01)
    transformers.DetrImageProcessorPil(**PADDED).save_pretrained(tmp_path)
    assert box_of(tmp_path, image, box_frame="image") == pytest.approx(CORNERS, abs=0.01)

    unconverted = transformers.DetrImageProcessorPil(**PADDED | {"do_convert_annotations": False})
    unconverted.save_pretrained(tmp_path)
    assert box_of(tmp_path, image, box_frame="padded") == pytest.approx([100, 400, 300, 600], 1e-4)
    assert not caplog.messages
    assert box_of(tmp_path, image) == pytest.approx(CORNERS, abs=0.01)
    assert "Set `predictor.box_frame`" in caplog.text
