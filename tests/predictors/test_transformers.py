"""Real models from the Hugging Face Hub."""

import json
import socket

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from gridrank import InputError
from gridrank.models import hub
from gridrank.models.predictor import SuiteInfo
from gridrank.predictors import TransformersClassifier, TransformersDetector
from predict_support import board, bundles, sample_of, write_grid
from support import ROOT, need, unavailable
from support import gridrank as command

need("torch", "torchvision", "timm", "transformers")
import torch  # noqa: E402
import transformers  # noqa: E402

CONFIGS = ROOT / "configs" / "detr"
DETR, RESNET, TIMM = "facebook/detr-resnet-50", "microsoft/resnet-50", "timm/resnet18.a1_in1k"
# COCO's names for four ImageNet classes, with their numbers there.
IMAGENET = {"laptop": 620, "orange": 950, "toilet": 861, "umbrella": 879}
BOXES = SuiteInfo("bbox", {})


def snapshot(name):
    try:
        return hub.fetch(hub.pin(f"hf://{name}")[0])
    except InputError as error:
        unavailable(str(error))


@pytest.fixture(scope="module")
def detr():
    return snapshot(DETR)


@pytest.fixture(scope="module")
def coco(shared):
    return shared / "data" / "coco-val2017-50"


@pytest.fixture
def no_network(monkeypatch):
    """Notes attempts too, since a library may shrug off the refusal."""
    attempts = []

    def refuse(*arguments, **_):
        attempts.append(arguments)
        raise OSError("no network")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "send", refuse)
    yield
    assert not attempts


def variant(source, folder, **config):
    """A copy of a saved model with another config."""
    folder.mkdir()
    for name in ("model.safetensors", "preprocessor_config.json"):
        (folder / name).symlink_to(source / name)
    saved = json.loads((source / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(saved | config))
    return folder


@pytest.mark.long
def test_detr_from_the_hub_gives_the_published_boxes(detr, coco, tmp_path):
    command("run", CONFIGS / "grid.yaml", "limit=2", f"store={tmp_path}", f"vars.data={coco}")
    (entry,) = board(tmp_path)["entries"]
    assert entry["checkpointKey"].startswith(f"hf:{DETR}@1d5f47b")

    truth = COCO(coco / "instances.json")
    results = json.loads((coco / "detr_resnet50_bbox_results.json").read_text())
    rows = pq.read_table(*bundles(tmp_path)).to_pylist()
    assert len(rows) == 2
    for row in rows:
        theirs = [r for r in results if str(r["image_id"]) == row["scene_id"]]
        theirs = [r for r in theirs if r["category_id"] in truth.cats]
        assert row["labels"] == [r["category_id"] for r in theirs]
        np.testing.assert_allclose(row["scores"], [r["score"] for r in theirs], atol=1e-3)
        boxes = np.array([r["bbox"] for r in theirs])
        np.testing.assert_allclose(np.reshape(row["boxes_xywh"], (-1, 4)), boxes, atol=0.1)
    reference = COCOeval(truth, truth.loadRes(results), "bbox")
    reference.params.imgIds = [int(row["scene_id"]) for row in rows]
    for step in (reference.evaluate, reference.accumulate, reference.summarize):
        step()
    assert entry["summary"]["headline"]["value"] == pytest.approx(reference.stats[0], abs=0.002)


@pytest.mark.long
def test_the_size_sweep_gives_a_row_for_each_size(detr, coco, tmp_path):
    need("imagecorruptions")
    trial = ["limit=1", f"store={tmp_path}", f"vars.data={coco}", "executor.workers=1"]
    command("run", CONFIGS / "sizes.yaml", *trial, "-m", "predictor.size=64,128")
    entries = board(tmp_path)["entries"]
    assert {entry["label"] for entry in entries} == {"detr size=64", "detr size=128"}
    assert len({entry["checkpointKey"] for entry in entries}) == 1
    assert all(list(entry["severities"]["contrast"]) == ["2", "4"] for entry in entries)


def test_the_grid_of_all_corruptions_plans_96_passes(coco, tmp_path):
    need("imagecorruptions")
    arguments = ["--dry-run", f"store={tmp_path}", f"vars.data={coco}"]
    done = command("run", CONFIGS / "corruptions.yaml", *arguments, cwd=tmp_path)
    assert f"{50 * (1 + 19 * 5):,} samples" in done.stdout


@pytest.mark.long
def test_detr_needs_no_network_and_its_boxes_do_not_depend_on_the_batch(
    detr, coco, tmp_path, no_network
):
    # Late versions of transformers 4 saved fine-tuned models with these keys.
    backbone = {"in_chans": 3, "out_indices": [1, 2, 3, 4]}
    folder = variant(detr, tmp_path / "tuned", use_timm_backbone=True, backbone_kwargs=backbone)
    image = np.asarray(Image.open(min((coco / "images").iterdir())))
    samples = [sample_of(image), sample_of(image[:, :200]), sample_of(image[:, ::-1])]
    together = TransformersDetector(folder, "cpu", BOXES, size=96)(samples)
    detector = TransformersDetector(detr, "cpu", BOXES, size=96)
    assert min(detector.prepare_sample(samples[0])["pixel_values"].shape[1:]) == 96
    for sample, found in zip(samples, together, strict=True):
        np.testing.assert_allclose(found["boxes"], detector([sample])[0]["boxes"], atol=0.05)
    assert len(together[0]["boxes"]) == 100


@pytest.mark.long
def test_detr_in_bfloat16_keeps_its_boxes_in_float32(detr, coco):
    sample = sample_of(np.asarray(Image.open(min((coco / "images").iterdir()))))
    full, half = (
        TransformersDetector(detr, "cpu", BOXES, size=160, precision=precision)([sample])[0]
        for precision in ("float32", "bfloat16")
    )
    best = full["scores"].argmax()
    assert not torch.equal(half["boxes"], full["boxes"])
    assert (half["boxes"] - full["boxes"][best]).abs().amax(1).min() < 8
    assert len(half["boxes"].unique()) > 390  # 16 bits would give some of the 400 one value


def write_crops(coco, folder):
    truth = COCO(coco / "instances.json")
    for name in IMAGENET:
        (folder / name).mkdir(parents=True)
        annotations = truth.loadAnns(truth.getAnnIds(catIds=truth.getCatIds([name]), iscrowd=False))
        for found in sorted(annotations, key=lambda annotation: -annotation["area"])[:2]:
            x, y, width, height = found["bbox"]
            image = Image.open(coco / "images" / truth.imgs[found["image_id"]]["file_name"])
            image.convert("RGB").crop((x, y, x + width, y + height)).save(
                folder / name / f"{found['id']}.png"
            )
    return sorted(folder.glob("*/*.png"))


def plain_call(folder, crops):
    model = transformers.AutoModelForImageClassification.from_pretrained(folder)
    processor = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil")
    with torch.inference_mode():
        logits = model(**processor(list(map(Image.open, crops)), return_tensors="pt")).logits
    return logits[:, list(IMAGENET.values())].softmax(1).numpy()


@pytest.mark.long
def test_real_classifiers_run_through_a_grid_as_they_do_in_a_plain_call(coco, tmp_path):
    crops = write_crops(coco, tmp_path / "crops")
    expected = {name: plain_call(snapshot(name), crops) for name in (RESNET, TIMM)}
    predictor = {
        "_target_": "gridrank.predictors.TransformersClassifier",
        "labels": {"toilet seat": "toilet"},
    }
    suites = {"objects": {"task": "classification", "ground_truth": "crops"}}
    checkpoints = [f"hf://{name}" for name in expected]
    grid = write_grid(tmp_path, checkpoints=checkpoints, predictor=predictor, suites=suites)
    command("run", grid, env={"HF_HUB_OFFLINE": "1"})  # from what `snapshot` has downloaded

    stored = [pq.read_table(path).to_pydict() for path in bundles(tmp_path / "results")]
    stored = [np.transpose([table[f"p_{name}"] for name in IMAGENET]) for table in stored]
    truth = [list(IMAGENET).index(crop.parent.name) for crop in crops]
    for entry in board(tmp_path / "results")["entries"]:
        probabilities = expected.pop(entry["label"])
        assert any(np.allclose(stored_row, probabilities, atol=1e-4) for stored_row in stored)
        accuracy = np.mean(probabilities.argmax(1) == truth)
        assert entry["summary"]["headline"]["value"] == pytest.approx(accuracy)
        assert accuracy >= 0.7
    assert not expected


ZEBRA = SuiteInfo("classification", {"zebra": "zebra", "banana": "banana"})


@pytest.mark.parametrize("name", [RESNET, TIMM])
def test_size_sets_a_classifiers_input(name):
    classifier = TransformersClassifier(snapshot(name), "cpu", ZEBRA, size=96)
    inputs = classifier.prepare_sample(sample_of(np.zeros((3, 50, 3))))
    assert inputs["pixel_values"].shape == (3, 96, 96)


def test_a_vision_transformer_takes_another_size_than_it_was_trained_at(tmp_path):
    small = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "image_size": 32}
    config = transformers.ViTConfig(**small, id2label={0: "banana", 1: "zebra"})
    transformers.ViTForImageClassification(config).save_pretrained(tmp_path)
    transformers.ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained(tmp_path)
    classifier, sample = TransformersClassifier(tmp_path, "cpu", ZEBRA, 48), sample_of([[[0] * 3]])
    assert classifier.prepare_sample(sample)["pixel_values"].shape == (3, 48, 48)
    assert classifier([sample])[0]["probabilities"].sum() == pytest.approx(1)

    transformers.ViTModel(config).save_pretrained(tmp_path)
    with pytest.raises(InputError, match=r"no weights for 'classifier\.bias'"):
        TransformersClassifier(tmp_path, "cpu", ZEBRA)


def test_checkpoints_share_prepared_samples_only_if_their_processors_agree(tmp_path):
    small = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "image_size": 32}
    config = transformers.ViTConfig(**small, id2label={0: "banana", 1: "zebra"})
    for name, mean in {"a": 0.5, "b": 0.5, "c": 0.4}.items():
        transformers.ViTForImageClassification(config).save_pretrained(tmp_path / name)
        transformers.ViTImageProcessor(image_mean=[mean] * 3).save_pretrained(tmp_path / name)
    folders = [*(tmp_path / name for name in "abc"), snapshot(TIMM)]
    a, b, *others = (
        TransformersClassifier(folder, "cpu", ZEBRA, size).preparation_key
        for size in (None, 48)
        for folder in folders[bool(size) :]
    )
    assert a == b
    assert len({a, None, *others}) == 7


def test_a_checkpoints_own_code_never_runs(tmp_path):
    auto_map = {"AutoConfig": "own.Config", "AutoModelForObjectDetection": "own.Model"}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": auto_map}))
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(InputError, match="needs code of its own"):
        TransformersDetector(tmp_path, "cpu", BOXES)
    assert not (tmp_path / "ran").exists()


def test_the_wrong_kind_of_checkpoint_or_suite_is_explained(detr, tmp_path):
    with pytest.raises(InputError, match=r"has no config\.json"):
        TransformersDetector(tmp_path, "cpu", BOXES)
    with pytest.raises(InputError, match="AutoModelForImageClassification cannot load it"):
        TransformersClassifier(detr, "cpu", ZEBRA)
    with pytest.raises(InputError, match="serves the task bbox"):
        TransformersDetector(detr, "cpu", ZEBRA)


def test_a_hub_reference_is_pinned_to_its_commit_and_may_name_one_file(detr):
    latest, label = hub.pin(f"hf://{DETR}")
    assert (latest.repo, latest.commit[:7]) == (DETR, "1d5f47b")
    pinned, pinned_label = hub.pin(f"hf://{DETR}@{detr.name}")
    assert (pinned.commit, pinned_label) == (latest.commit, f"{label}@1d5f47b")
    one = f"hf://{DETR}:model.safetensors"
    assert hub.fetch(hub.pin(one)[0]) == detr / "model.safetensors"


@pytest.mark.parametrize("reference", ["hf://name", "hf://org/name:../up", "hf://org/name:/root"])
def test_a_malformed_reference_is_refused(reference):
    with pytest.raises(InputError, match="write it as hf://org/name"):
        hub.pin(reference)


@pytest.mark.long
def test_a_model_that_was_never_downloaded_is_explained_offline(coco, tmp_path):
    env = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    arguments = [f"store={tmp_path / 'results'}", f"vars.data={coco}"]
    done = command("run", CONFIGS / "grid.yaml", *arguments, env=env, code=2)
    assert "the Hub did not give it" in done.stderr
