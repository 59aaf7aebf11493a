"""Run a Detectron2 checkpoint on gridrank's samples, and write COCO results.

This runs in Detectron2's environment, which does not need gridrank.
"""

import argparse
import json
from pathlib import Path

import torch
from detectron2.checkpoint import DetectionCheckpointer
from detectron2.config import get_cfg
from detectron2.data import DatasetMapper
from detectron2.evaluation.coco_evaluation import instances_to_coco_json
from detectron2.modeling import build_model


class StrictCheckpointer(DetectionCheckpointer):
    """Detectron2 only logs the weights that do not fit, and leaves those layers random."""

    def _load_model(self, checkpoint):
        problems = super()._load_model(checkpoint)
        if names := problems.missing_keys + [name for name, *_ in problems.incorrect_shapes]:
            raise SystemExit(f"No weights fit {names[:5]}. Give the config that trained them.")
        return problems


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("config", "checkpoint", "samples", "output", "device"):
        parser.add_argument(name)
    parser.add_argument("overrides", nargs="*", help="pairs such as INPUT.MIN_SIZE_TEST 600")
    arguments = parser.parse_args()

    config = get_cfg()
    config.merge_from_file(arguments.config)
    config.merge_from_list([*arguments.overrides, "MODEL.DEVICE", arguments.device])
    model = build_model(config).eval()
    StrictCheckpointer(model).load(arguments.checkpoint)
    prepare = DatasetMapper(config, is_train=False)

    results = []
    for line in Path(arguments.samples).read_text(encoding="utf-8").splitlines():
        sample = json.loads(line)
        with torch.no_grad():
            [found] = model([prepare({"file_name": sample["path"]})])
        # Its classes count from 0, which the grid's `category_map` declares.
        results += instances_to_coco_json(found["instances"].to("cpu"), sample["id"])
    Path(arguments.output).write_text(json.dumps(results))


if __name__ == "__main__":
    main()
