"""Ultralytics' checkpoints and exports, against what its own `val()` finds.

The models are tiny and untrained, since equal detections say more than an equal AP does.
"""

import json
import os
import runpy
import shutil
import subprocess
import sys
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
import yaml
from PIL import Image
from pycocotools import mask as rle
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import gridrank
from gridrank.models.predictor import SuiteInfo
from gridrank.predictors import Onnx, Ultralytics
from gridrank.predictors.quiet import import_ultralytics
from predict_support import sample_of
from support import ROOT, need

need("ultralytics", "onnx", "onnxruntime")
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:Converting a tensor")

DRAWING = runpy.run_path(str(ROOT / "configs/ultralytics/draw.py"))
NAMES = DRAWING["NAMES"]
CLASSES = {str(number): name for number, name in enumerate(NAMES, 1)}
TASKS = {"detect": "bbox", "segment": "segm", "pose": "keypoints", "classify": "classification"}
SIDE, MOST = 96, 12
BACKBONE = [[-1, 1, "Conv", [32, 3, 2]] for _ in range(5)]
HEADS = {
    "detect": [[2, 3, 4], 1, "Detect", ["nc"]],
    "segment": [[2, 3, 4], 1, "Segment", ["nc", 8, 8]],
    "pose": [[2, 3, 4], 1, "Pose", ["nc", [3, 3]]],
    "classify": [-1, 1, "Classify", ["nc"]],
    "rt-detr": [[2, 3, 4], 1, "RTDETRDecoder", ["nc", 32, 20, 2, 2, 1, 32]],
}


class Project:
    """A drawn set, and a checkpoint that Ultralytics saved with random weights."""

    def __init__(self, folder, head):
        import torch

        self.folder, self.task = folder, "detect" if head == "rt-detr" else head
        self.data = DRAWING["draw"](folder, self.task, train=6, val=6)
        described = {"nc": 3, "backbone": BACKBONE, "head": [HEADS[head]], "kpt_shape": [3, 3]}
        described |= {"reg_max": 3, "end2end": head == "detect"}  # boxes smaller than the image
        (folder / "tiny.yaml").write_text(yaml.safe_dump(described))
        torch.manual_seed(0)
        library = import_ultralytics()
        kind = library.RTDETR if head == "rt-detr" else library.YOLO
        yolo = kind(str(folder / "tiny.yaml"))
        # As they start, the weights give the same scores everywhere.
        for layer in yolo.model.modules():
            if isinstance(layer, torch.nn.Conv2d) and layer.weight.requires_grad:
                torch.nn.init.normal_(layer.weight, std=1.7 / layer.weight[0].numel() ** 0.5)
                if layer.bias is not None and layer.out_channels == len(NAMES):
                    torch.nn.init.constant_(layer.bias, -2)
        yolo.model.names = dict(enumerate(NAMES))
        yolo.ckpt = {"train_args": {"imgsz": SIDE, "task": self.task}}
        self.checkpoint = folder / "best.pt"
        yolo.save(self.checkpoint)
        files = sorted(folder.glob("images/val/*.png")) or sorted(folder.glob("val/*/*.png"))
        self.samples = [sample_of(Image.open(file), file.stem) for file in files]

    def yolo(self, path=None):
        return import_ultralytics().YOLO(path or self.checkpoint, task=self.task)

    def export(self, **settings):
        return self.folder / self.yolo().export(format="onnx", simplify=False, **settings)

    def validated(self, path=None, **settings):
        """What `val(save_json=True)` writes."""
        places = {"data": self.data, "project": self.folder, "name": "out", "exist_ok": True}
        with pytest.MonkeyPatch.context() as patch:  # its COCO evaluator is not installed
            patch.setattr("ultralytics.models.yolo.detect.DetectionValidator.eval_json", _unscored)
            for task in ("segment.SegmentationValidator", "pose.PoseValidator"):
                patch.setattr(f"ultralytics.models.yolo.{task}.eval_json", _unscored)
            self.yolo(path).val(save_json=True, batch=1, plots=False, **places, **settings)
        return json.loads((self.folder / "out/predictions.json").read_text())

    def predicted(self, kind, path=None, classes=CLASSES, **settings):
        suite = SuiteInfo(TASKS[self.task], classes)
        return kind(path or self.checkpoint, "cpu", suite, **settings)(self.samples)


def _unscored(self, stats):
    return stats


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        import_ultralytics()
        patch.setattr("ultralytics.data.utils.check_font", lambda *_: None)  # it would download
        patch.chdir(tmp_path_factory.mktemp("work"))
        yield cache(lambda head: Project(tmp_path_factory.mktemp(head), head))


def assert_alike(project, outputs, expected, pixels=0.01, score=2e-5, least_share=1.0):
    """Each expected detection has its like among the outputs, and there are no others."""
    by_id = dict(zip((sample.id for sample in project.samples), outputs, strict=True))
    count = sum(len(output["scores"]) for output in outputs)
    assert len(outputs) < count == pytest.approx(len(expected), rel=1 - least_share)

    def has_its_like(wanted):
        found, (x, y, width, height) = by_id[str(wanted["image_id"])], wanted["bbox"]
        near = np.abs(found["boxes"] - [x, y, x + width, y + height]).max(1) < pixels
        near &= np.abs(found["scores"] - wanted["score"]) < score
        near &= found["labels"] == wanted["category_id"]
        if "keypoints" in wanted:
            near &= np.abs(found["keypoints"].reshape(-1, 9) - wanted["keypoints"]).max(1) < pixels
        if (mask := wanted.get("segmentation")) is not None:
            differences = (rle.decode(ours) != rle.decode(mask) for ours in found["masks"][near])
            return any(differ.sum() <= pixels * rle.area(mask) / 10 for differ in differences)
        return near.any()

    assert np.mean(list(map(has_its_like, expected))) >= least_share


@pytest.mark.parametrize(
    ("head", "settings", "theirs"),
    [
        ("detect", {}, {}),
        ("detect", {"end2end": True, "max_det": MOST}, {"nms": False, "max_det": MOST}),
        ("detect", {"imgsz": 50, "rect": False, "iou": 0.3, "agnostic_nms": True}, None),
        ("segment", {"max_det": MOST}, None),
        ("pose", {"max_det": MOST}, None),
        ("rt-detr", {}, None),
    ],
)
def test_a_checkpoint_finds_what_its_own_validation_finds(project, head, settings, theirs):
    tiny = project(head)
    expected = tiny.validated(**settings if theirs is None else theirs)
    assert_alike(tiny, tiny.predicted(Ultralytics, **settings), expected)
    if head == "segment":
        assert sum(rle.area(found["segmentation"]) for found in expected) > 200


@pytest.mark.parametrize(
    ("head", "exported"),
    [
        ("detect", {"dynamic": True}),
        ("detect", {"nms": False, "batch": 4}),
        ("segment", {}),
        ("pose", {"imgsz": [96, 128]}),
        ("rt-detr", {}),
    ],
)
def test_an_export_finds_what_ultralytics_finds_with_it(project, head, exported):
    tiny = project(head)
    path = tiny.export(**exported)
    expected = tiny.validated(path, max_det=MOST, imgsz=SIDE)
    # After two resizes, Ultralytics scales back by a ratio that ignores their rounding.
    loosely = {"pixels": 0.5, "score": 2e-4, "least_share": 0.95}
    assert_alike(tiny, tiny.predicted(Onnx, path, max_det=MOST), expected, **loosely)


def test_a_classifier_and_its_export_give_the_probabilities_of_its_validation(project):
    tiny, seen = project("classify"), []
    yolo = tiny.yolo()
    head = yolo.model.model[-1]
    head.register_forward_hook(lambda _, __, output: seen.extend(output[0].tolist()))
    yolo.val(data=tiny.data, project=tiny.folder, plots=False)
    # The suite lists its classes in another order than the model does.
    classes = {name: name for name in NAMES[::-1]}
    expected = np.array(seen[-len(tiny.samples) :])[:, ::-1]
    expected = expected[expected[:, 0].argsort()]  # it shuffles the samples
    assert expected.std(0).min() > 1e-4
    for kind, path in [(Ultralytics, None), (Onnx, tiny.export())]:
        found = [np.asarray(o["probabilities"]) for o in tiny.predicted(kind, path, classes)]
        assert np.array(sorted(found, key=lambda row: row[0])) == pytest.approx(expected, abs=2e-6)


def test_a_sample_has_the_same_result_in_any_batch(project):
    tiny = project("detect")
    predictor = Ultralytics(tiny.checkpoint, "cpu", SuiteInfo("bbox", CLASSES), max_det=MOST)
    for sample, together in zip(tiny.samples, predictor(tiny.samples), strict=True):
        [alone] = predictor([sample])
        assert alone["boxes"] == pytest.approx(together["boxes"], abs=1e-3)


def test_eighty_names_get_cocos_ids_which_run_to_ninety(project, tmp_path):
    from torchvision.models.detection import FasterRCNN_ResNet50_FPN_Weights as Weights
    from ultralytics.data.converter import coco80_to_coco91_class
    from ultralytics.utils import ROOT as LIBRARY

    tiny = project("detect")
    names = yaml.safe_load((LIBRARY / "cfg/datasets/coco.yaml").read_text())["names"]
    listed = Weights.COCO_V1.meta["categories"]
    coco = {str(i): name for i, name in enumerate(listed) if i and name != "N/A"}
    chosen = [79, 11, 62]
    plain = tiny.predicted(Ultralytics)
    renamed = tiny.predicted(Ultralytics, classes=coco, labels=[names[i] for i in chosen])
    ids = np.array(coco80_to_coco91_class())[chosen]
    assert ids.tolist() == [90, 13, 72]
    assert renamed[0]["labels"].tolist() == ids[plain[0]["labels"] - 1].tolist()


def test_a_checkpoint_and_its_export_score_what_pycocotools_gives(project, tmp_path, caplog):
    """The objects are some of the model's own detections, so that AP is far from 0 and from 1."""
    tiny = project("detect")
    results, truth = tiny.validated(), json.loads((tiny.folder / "val.json").read_text())
    objects = [r for r in results if min(r["bbox"][2:]) > 4]
    objects = sorted(objects, key=lambda r: -r["score"])[:120:2]
    truth["annotations"] = [
        found | {"id": i, "iscrowd": 0, "area": found["bbox"][2] * found["bbox"][3]}
        for i, found in enumerate(objects, 1)
    ]
    (tmp_path / "val.json").write_text(json.dumps(truth))
    coco = COCO(tmp_path / "val.json")
    evaluation = COCOeval(coco, coco.loadRes(results), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    assert 0.2 < evaluation.stats[0] < 0.9

    (tmp_path / "train/weights").mkdir(parents=True)
    for file in (tiny.checkpoint, tiny.export(dynamic=True)):
        shutil.copy(file, tmp_path / "train/weights")
    (tmp_path / "images").symlink_to(tiny.folder / "images")
    # Classes are matched by name, so neither the entry's map nor the suite's may shift them.
    overrides = [
        *(f"vars.data={tmp_path}", f"store={tmp_path}/results", "executor.workers=1"),
        "+models.yolo.options={category_map: zero-based}",
        "+suites.shapes.options={category_map: zero-based, box_format: xywh}",
    ]
    gridrank.run(ROOT / "configs/ultralytics/grid.yaml", overrides)
    entries = gridrank.leaderboard(tmp_path / "results").to_dict()["entries"]
    found = {entry["label"]: entry["summary"]["headline"]["value"] for entry in entries}
    assert found == pytest.approx(dict.fromkeys(["yolo", "export"], evaluation.stats[0]), abs=0.005)
    assert "models.yolo.options: category_map is not needed" in caplog.text
    overrides.append("+suites.shapes.options.predicted_classes=[disc,square,triangle]")
    with pytest.raises(gridrank.InputError, match="predicted_classes would map again"):
        gridrank.run(ROOT / "configs/ultralytics/grid.yaml", overrides)


QUIETLY = """
import socket, sys
from pathlib import Path
import numpy as np, PIL.Image
from gridrank import Sample
from gridrank.models.predictor import SuiteInfo
from gridrank.predictors import Ultralytics

events, opener = [], PIL.Image.open
calls = ("socket.getaddrinfo", "socket.connect", "urllib.Request")
sys.addaudithook(lambda event, given: event in calls and events.append(given))
predictor = Ultralytics(Path(sys.argv[1]), "cpu", SuiteInfo("bbox", {"1": "disc"}))
predictor([Sample("a", None, np.zeros((40, 50, 3), np.uint8))])
from ultralytics.utils import AUTOINSTALL
from ultralytics.utils.events import events as telemetry
assert (events, AUTOINSTALL, telemetry.enabled, PIL.Image.open) == ([], False, False, opener)
"""


def test_it_calls_nobody_and_leaves_the_users_settings_alone(project, tmp_path):
    settings = tmp_path / "Ultralytics/settings.json"
    settings.parent.mkdir()
    settings.write_text('{"settings_version": "0.0.1", "sync": true}')
    # Ultralytics would take the quote out of this name, miss the file, and look for it online.
    odd = shutil.copy(project("detect").checkpoint, tmp_path / "ann's yolov5s.pth")
    environment = {k: v for k, v in os.environ.items() if k != "PYTEST_CURRENT_TEST"}
    done = subprocess.run(
        [sys.executable, "-c", QUIETLY, odd],
        env=environment | {"YOLO_CONFIG_DIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    assert settings.read_text() == '{"settings_version": "0.0.1", "sync": true}'


def test_what_cannot_run_is_named(project, tmp_path):
    import torch

    tiny, poses = project("detect"), project("pose")
    (tmp_path / "cut.pt").write_bytes(tiny.checkpoint.read_bytes()[:999])
    torch.save({"weight": torch.zeros(1)}, tmp_path / "bare.pt")
    saved = torch.load(tiny.checkpoint, weights_only=False)
    next(saved["model"].parameters()).data.fill_(float("nan"))
    torch.save(saved, tmp_path / "diverged.pt")
    masks = SimpleNamespace(task="segment", checkpoint=tiny.checkpoint, samples=[])
    for attempt, said in [
        (lambda: tiny.predicted(Ultralytics, tmp_path / "cut.pt"), "cut.pt: Ultralytics cannot"),
        (lambda: tiny.predicted(Ultralytics, tmp_path / "bare.pt"), "TorchModule for a bare"),
        (lambda: tiny.predicted(Ultralytics, tmp_path / "diverged.pt"), "NaN"),
        (lambda: tiny.predicted(Ultralytics, tmp_path / "a.onnx"), "predictors.Onnx"),
        (lambda: tiny.predicted(Onnx), "is no ONNX model"),
        (lambda: Project.predicted(masks, Ultralytics), "serves bbox, and this suite's task is"),
        (lambda: poses.predicted(Ultralytics, end2end=True), "no end-to-end head"),
        (lambda: poses.predicted(Onnx, poses.export(), size=64), "dynamic=True"),
    ]:
        with pytest.raises(gridrank.InputError, match=said):
            attempt()
