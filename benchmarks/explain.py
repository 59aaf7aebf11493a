"""Time `gridrank explain` beside hotcoco's error analysis, and count how often it is right.

    python benchmarks/explain.py [speed] [causes]
    python benchmarks/explain.py grid --before CHECKOUT

`grid` times the default grid beside that of another checkout of gridrank.
The exit status is 1 if a target is missed.
"""

import argparse
import json
import logging
import os
import statistics
import sys
import tempfile
from collections import Counter
from pathlib import Path

import coco
from coco import best, run, show, target
from planted import CAUSES, Study

HOTCOCO = """
import json, sys, time
import hotcoco
start = time.perf_counter()
truth = hotcoco.COCO(sys.argv[1])
evaluation = hotcoco.COCOeval(truth, truth.loadRes(sys.argv[2]), "bbox")
evaluation.evaluate()
costs = evaluation.tide_errors()["delta_ap"]
names = ("Cls", "Loc", "Both", "Dupe", "Bkg", "Miss")
print(json.dumps({"seconds": time.perf_counter() - start, "costs": [costs[n] for n in names]}))
"""
OURS = """
import json, sys, time
import gridrank
for _ in range(2):
    start = time.perf_counter()
    document = gridrank.explain("model_000", store=sys.argv[1], **json.loads(sys.argv[2])).to_dict()
costs = [error["cost"] for error in document["errors"].values()]
print(json.dumps({"seconds": time.perf_counter() - start, "costs": costs}))
"""
_MODELS_PER_STUDY = 10
_RATES = ("recall", "precision", "f1")


def speed(_options):
    """One COCO-sized cell: as a whole process, and then without imports"""
    folder = coco.workload(models=coco.MODELS)
    theirs = best(5, lambda: run("-c", HOTCOCO, folder / "gt.json", folder / "model_000.json"))
    show("hotcoco, all images", f"{theirs.seconds:7.2f} s {theirs.result['seconds']:7.2f} s")
    weather = {"manifest": "../manifest.csv", "condition_axis": "weather"}
    cases = {
        "all images": ("000", {}, {"condition": "overall"}),
        "weakest of five conditions": ("000", weather, {}),
        "that, with label errors": ("*", weather, {}),
    }
    for label, (models, conditions, question) in cases.items():
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            suite = {"task": "bbox", "ground_truth": "../gt.json"} | conditions
            suite["predictions"] = f"../model_{models}.parquet"
            grid, store = Path(scratch, "grid.yaml"), Path(scratch, "results")
            grid.write_text(json.dumps({"store": "results", "suites": {"val": suite}}))
            run("-m", "gridrank", "run", grid)
            flags = [f"--{name}={value}" for name, value in question.items()]
            command = ["-m", "gridrank", "explain", "model_000", "--store", store, *flags]
            whole = best(5, lambda command=command: run(*command)).seconds
            warm = run("-c", OURS, store, json.dumps(question)).result
        show(f"gridrank, {label}", f"{whole:7.2f} s {warm['seconds']:7.2f} s")
        target("  whole process / hotcoco's", whole / theirs.seconds, most=2)
        target("  without imports / hotcoco's", warm["seconds"] / theirs.result["seconds"], most=2)
        if not conditions:
            pairs = zip(warm["costs"], theirs.result["costs"], strict=True)
            show("  largest difference in a cost", f"{max(abs(a - b) for a, b in pairs):7.1e}")


def grid(options):
    """The 20-model grid with its defaults, in turns with another checkout's: medians of seven"""
    folder = coco.workload(models=coco.MODELS)
    paths = os.pathsep.join(str(options.before / root) for root in ("orchestrator", "kernels"))
    for source, suffix in (("JSON", "json"), ("bundles", "parquet")):
        turns = [
            [coco.our_grid(folder, suffix, **env).seconds for env in ({"PYTHONPATH": paths}, {})]
            for _ in range(8)
        ]
        before, now = map(statistics.median, zip(*turns[1:], strict=True))  # the first compiles
        show(f"from {source}: before, and now", f"{before:7.2f} s {now:7.2f} s")
        target("  now / before", now / before, most=1.1)


def causes(options):
    """Simulated detectors in four conditions, with one fault in half of fog's images, or none"""
    for images in (25, 100):
        print(f"  {images} images in each condition")
        for fault in (None, *CAUSES):
            trials = options.trials if fault is None else options.trials // 4
            counts = sum((_trials(seed, images, fault) for seed in range(0, trials, 10)), Counter())
            shares = {name: count / counts["trials"] for name, count in counts.items()}
            if fault:
                found = f"{shares.get('named', 0):7.1%} name it"
                show(f"  {fault}", f"{found}; {shares['images']:.1%} of the worst ten have it")
            else:
                show("  none: blame a type of error", f"{shares.get('cause', 0):7.1%} of {trials}")
                show("  none: blame a type, class or confusion", f"{shares.get('blame', 0):7.1%}")
                show("  none: call the gap in AP real", f"{shares.get('gap', 0):7.1%}")
                show("  none: call recall, precision or F1 real", f"{shares.get('rate', 0):7.1%}")
                target("  blamed / 8%", shares.get("blame", 0) / 0.08, most=1)


def _trials(seed, images, fault):
    import gridrank

    counts = Counter()
    with tempfile.TemporaryDirectory() as folder:
        study = Study(folder, [seed, images], images)
        spoilt = {f"m{n}": study.add(f"m{n}", fault) for n in range(_MODELS_PER_STUDY)}
        gridrank.run(study.grid())
        for model, planted in spoilt.items():
            found = gridrank.explain(model, store=Path(folder, "results")).to_dict()
            worst = {sample["id"] for sample in found["samples"][:10]}
            changes = [*found["classes"], *found["confusions"]]
            counts.update(
                trials=1,
                cause=bool(found["cause"]),
                blame=bool(found["cause"]) or any(change["beyondNoise"] for change in changes),
                gap=bool(found["headline"]["beyondNoise"]),
                rate=any(found["detection"][key]["beyondNoise"] for key in _RATES),
                named=found["condition"] == "fog" and found["cause"] == CAUSES.get(fault),
                images=len(worst & planted) / 10,
            )
    return counts


def main():
    sections = {section.__name__: section for section in (speed, causes, grid)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", help="default: speed and causes")
    parser.add_argument("--before", type=Path, help="the other checkout, for `grid`")
    parser.add_argument("--trials", type=int, default=400, help="how many, with no fault")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(sections):
        parser.error(f"there is no section {', '.join(unknown)}")
    if "grid" in options.sections and not options.before:
        parser.error("grid needs --before")
    logging.getLogger("gridrank").setLevel(logging.ERROR)
    for name in options.sections or ("speed", "causes"):
        print(f"\n{name}: {sections[name].__doc__}", flush=True)
        sections[name](options)
    sys.exit(f"\nMissed: {'; '.join(coco.missed)}" if coco.missed else 0)


if __name__ == "__main__":
    main()
