"""What crosses between a device and the host, and how often the host waits."""

from types import SimpleNamespace

import numpy as np
import pytest

from gridrank import InputError
from gridrank.predict.batches import Batcher
from gridrank.transfers import map_tensors
from predict_support import sample_of
from support import need

need("torch")
import torch  # noqa: E402

CLASSES = {"3": "red", "7": "other"}
LABELS = {"0": "red", "1": "other", "2": "other"}
NOISE = [sample_of(image) for image in np.random.default_rng(0).integers(0, 256, (4, 8, 12, 3))]


def segmenter(batch):
    return 4 * batch - 1


def masker(images):
    return [{"masks": image[:2, None], "scores": image[:2, 0, 0]} for image in images]


@pytest.mark.parametrize(
    ("module", "task", "settings", "size"),
    [
        (lambda batch: batch.mean((2, 3)), "classification", {"labels": LABELS}, 3 * 4),
        (segmenter, "semantic", {"labels": LABELS}, 96),
        (segmenter, "semantic", {"labels": LABELS, "probabilities": True}, 3 * 96 + 4),
        (masker, "segm", {}, 2 * 96 + 2 * 4 + 4),
        (masker, "bbox", {}, 2 * 4),
    ],
)
def test_the_device_is_never_asked_for_a_value_and_sends_little(
    predictor, module, task, settings, size
):
    """On the meta device tensors have no values, so whatever would wait for a GPU raises."""
    settings |= {"size": 4, "normalize": "imagenet", "for_bundle": True}
    predict = predictor(module, task, CLASSES, "meta", **settings)
    sizes = []
    launched = predict._launch(predict._stacked(list(map(predict.prepare_sample, NOISE))), NOISE)
    map_tensors(lambda tensor: sizes.append(tensor.nbytes), launched)
    assert sum(sizes) == len(NOISE) * size


def test_a_segmenter_reduced_on_the_device_gives_what_a_bundle_keeps(predictor):
    settings = {"labels": LABELS, "probabilities": True, "for_bundle": True}
    (found,) = predictor(segmenter, "semantic", CLASSES, **settings)(NOISE[:1])
    weights = np.exp(4 * (NOISE[0].image / 255))
    red = weights[..., 0] / weights.sum(axis=-1)
    assert found["labels"].tolist() == np.where(red >= 0.5, 3, 7).tolist()
    assert found["probabilities"].tolist() == np.rint(255 * np.stack([red, 1 - red])).tolist()


def test_even_shares_of_many_classes_are_not_taken_for_one_hot(predictor):
    classes = {str(number): str(number) for number in range(300)}
    settings = {"probabilities": True, "for_bundle": True}
    predict = predictor(lambda _: torch.zeros(1, 300, 8, 12), "semantic", classes, **settings)
    assert predict(NOISE[:1])[0]["probabilities"].unique().tolist() == pytest.approx([1 / 255])


def test_masks_are_cut_at_a_half_and_logits_are_still_refused(predictor):
    (found,) = predictor(masker, "segm", for_bundle=True)(NOISE[:1])
    assert found.keys() == {"masks", "scores"}
    assert found["masks"][:, 0].tolist() == (NOISE[0].image.transpose(2, 0, 1)[:2] > 127).tolist()
    with pytest.raises(InputError, match=r"'a' holds -2\.\d+\. Return probabilities"):
        predictor(masker, "segm", for_bundle=True, normalize="imagenet")(NOISE)


def test_a_module_may_use_one_buffer_for_every_shape_in_a_batch(predictor):
    buffer = torch.zeros(1, 1)
    samples = [sample_of(np.zeros((2, width, 3))) for width in (4, 5)]
    found = predictor(lambda batch: buffer.fill_(batch.shape[-1]), "vector")(samples)
    assert [output["vector"].item() for output in found] == [4, 5]


def test_any_predictors_tensors_come_back_in_one_wait_and_are_not_read_before(monkeypatch):
    queued, waits = [], []

    class OnGpu:
        is_cuda, device, nbytes = True, "cuda:1", 4

        def __init__(self, value):
            self.value = value

        def detach(self):
            return self

        def to(self, device, non_blocking):
            queued.append((torch.zeros(1, dtype=torch.bfloat16), self.value))
            return queued[-1][0]

    def stream(device):
        waits.append(device)
        return SimpleNamespace(synchronize=lambda: [t.fill_(value) for t, value in queued])

    monkeypatch.setattr(torch.cuda, "current_stream", stream)
    batcher = Batcher(lambda _: [{"a": OnGpu(n), "b": [OnGpu(-n)]} for n in range(4)], 4)
    (outputs,) = batcher.predict(NOISE)
    assert outputs == [{"a": n, "b": [-n]} for n in range(4)]
    assert waits == ["cuda:1"]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_gives_the_cpus_label_maps_without_a_hidden_wait(predictor):
    settings = {"labels": LABELS, "size": 4, "for_bundle": True}
    on_cpu, on_gpu = (
        predictor(segmenter, "semantic", CLASSES, d, **settings) for d in ("cpu", "cuda")
    )
    inputs = list(map(on_gpu.prepare_sample, NOISE))
    torch.cuda.set_sync_debug_mode("error")
    try:
        on_gpu._launch(on_gpu._stacked(inputs), NOISE)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    for found, expected in zip(on_gpu(NOISE), on_cpu(NOISE), strict=True):
        assert found["labels"].tolist() == expected["labels"].tolist()
