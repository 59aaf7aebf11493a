"""Train a small YOLO from nothing on drawn shapes, export it, and score its own validation.

python configs/ultralytics/train.py [FOLDER]
"""

import json
import sys
from pathlib import Path

from draw import draw
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from ultralytics import YOLO


def average_precision(truth, results):
    coco = COCO(truth)
    evaluation = COCOeval(coco, coco.loadRes(json.loads(results.read_text())), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation.stats[0]


if __name__ == "__main__":
    folder = Path(sys.argv[1] if sys.argv[1:] else Path(__file__).parent / "data").resolve()
    common = {"data": draw(folder), "project": folder, "exist_ok": True, "plots": False}
    quickly = {"epochs": 12, "imgsz": 128, "batch": 8, "nbs": 8, "warmup_epochs": 0, "mosaic": 0}
    steadily = {"optimizer": "AdamW", "lr0": 0.002, "amp": False, "val": False, "workers": 0}
    YOLO("yolo26n.yaml").train(name="train", pretrained=False, **common, **quickly, **steadily)
    best = folder / "train/weights/best.pt"
    YOLO(best).val(name="val", save_json=True, **common)
    YOLO(best).export(format="onnx", simplify=False)
    found = average_precision(folder / "val.json", folder / "val/predictions.json")
    print(f"pycocotools gives AP {found:.5f} for what val(save_json=True) wrote.")
