"""Compare what `--dry-run` estimates after a trial with what the whole run then takes.

    python benchmarks/estimate.py [GRID.yaml [OVERRIDES]]

Without a grid, it tries DETR on 50 COCO images, and a ResNet-18 on 1,600 photo-sized JPEGs. Each
starts with an empty store. Run it on an idle machine.
"""

import argparse
import json
import tempfile
from pathlib import Path

import gridrank
import prediction
from gridrank.api.run import Mode, run_grids
from gridrank.config.compose import load_grid
from gridrank.executors.runs import read_runs
from gridrank.executors.usage import read_attempts
from gridrank.store.layout import Layout

DETR = Path(__file__).resolve().parent.parent / "configs/detr/grid.yaml"


def resnet_grid():
    prediction.WORK.mkdir(parents=True, exist_ok=True)
    prediction.write_weights()
    suite = {"task": "classification", "ground_truth": prediction.write_images(1600).name}
    grid = {
        "checkpoints": "weights.pt",
        "predictor": prediction.RESNET,
        "suites": {"resnet": suite},
    }
    path = prediction.WORK / "resnet.yaml"
    path.write_text(json.dumps(grid))
    return path


def stored_bytes(layout):
    return sum(
        p.stat().st_size for p in [*layout.bundles.glob("*/*"), *layout.evaluations.glob("*/*")]
    )


def compare(grid, overrides):
    with tempfile.TemporaryDirectory() as folder:
        layout, overrides = Layout(Path(folder)), [*overrides, f"++store={folder}"]
        gridrank.run(grid, [*overrides, "++limit=8"])
        estimate = run_grids([load_grid(grid, overrides)], Mode(dry_run=True)).estimate
        before = stored_bytes(layout)
        gridrank.run(grid, overrides)
        steps = read_attempts(read_runs(layout)[-1].layout)
        seconds = sum(step.seconds for step in steps if step.stage == "predict")
        size = stored_bytes(layout) - before
    print(f"{grid}, {estimate.samples:,} samples on {', '.join(estimate.devices)}:")
    rows = [
        ("workers' seconds", estimate.worker_seconds, seconds),
        ("bytes", estimate.disk_bytes, size),
    ]
    for name, estimated, taken in rows:
        error = estimated / taken - 1
        print(f"  {name}: {estimated:,.0f} estimated, {taken:,.0f} taken, {error:+.0%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("grid", type=Path, nargs="?")
    parser.add_argument("overrides", nargs="*")
    options = parser.parse_args()
    for grid in [options.grid] if options.grid else [DETR, resnet_grid()]:
        compare(grid, options.overrides)
    print("The target for the time is within 30%.")
