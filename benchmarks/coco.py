"""Run gridrank and its peers side by side on the same cores, and check that they agree.

    python benchmarks/coco.py [grid] [warm] [resample] [memory] [cold]
    python benchmarks/coco.py --quick

Workloads are written to benchmarks/work on first use. The exit status is 1 if a target is missed.
"""

import argparse
import functools
import json
import os
import subprocess
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
CORES = len(os.sched_getaffinity(0))
MODELS = 20
PEERS = ("hotcoco", "ultrafast", "vernier")
# The ways in which each peer can score conditions: one evaluation each, or slices of one.
WAYS = {"hotcoco": ("each", "sliced"), "ultrafast": ("each",), "vernier": ("sliced",)}

missed = []


class Measured(NamedTuple):
    seconds: float
    peak_mib: float
    """Of the largest process among it and its descendants."""
    output: str

    @property
    def result(self):
        return json.loads(self.output.splitlines()[-1])


def run(*arguments, **environment):
    """Measure a whole Python process. This one stays small, since a child inherits its peak."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            stdout=output,
            stderr=errors,
            env=os.environ | environment,
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, status
        output.seek(0), errors.seek(0)
        if status:
            sys.exit(f"{' '.join(map(str, arguments))} failed:\n{errors.read()[-3000:]}")
        return Measured(seconds, usage.ru_maxrss / 1024, output.read())


def job(name, folder, *arguments):
    return run(HERE / "coco_jobs.py", name, folder, json.dumps(arguments))


def best(repeats, measure):
    return min((measure() for _ in range(repeats)), key=lambda measured: measured.seconds)


@functools.cache
def workload(kind="bbox", images=5000, models=1):
    written = run(HERE / "workload.py", "--kind", kind, "--images", images, "--models", models)
    folder = Path(written.output.strip())
    job("prepare", folder, kind, models)
    return folder


def agree(ours, theirs, who):
    """Peers sum in other orders, so they may differ in the last digits."""
    if isinstance(theirs, dict):
        for key in ours.keys() | theirs.keys():
            agree(ours[key], theirs[key], who)
    elif isinstance(theirs, list):
        for our_value, other in zip(ours, theirs, strict=True):
            agree(our_value, other, who)
    elif not abs(ours - theirs) <= 1e-9:
        sys.exit(f"{who} gives {theirs}, and gridrank {ours}")


def show(label, text):
    print(f"  {label:<48}{text}", flush=True)


def target(label, ratio, least=0, most=float("inf")):
    holds = least <= ratio <= most
    bound = f"at least {least:g}" if least else f"at most {most:g}"
    show(label, f"{ratio:7.2f} x  (target: {bound}) {'holds' if holds else 'MISSED'}")
    if not holds:
        missed.append(label)


def our_grid(folder, suffix, *overrides, task="bbox", **environment):
    """A whole `gridrank run` into an empty store, and each model's score by weather."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        suite = {
            "task": task,
            "ground_truth": "../gt.json",
            "manifest": "../manifest.csv",
            "condition_axis": "weather",
            "predictions": f"../model_*.{suffix}",
        }
        grid = Path(scratch, "grid.yaml")
        grid.write_text(json.dumps({"store": "results", "suites": {"weather": suite}}))
        measured = run("-m", "gridrank", "run", grid, *overrides, **environment)
        store = Path(scratch, "results")
        board = run("-m", "gridrank", "leaderboard", "--store", store, "--emit", "json").output
    scores = {entry["label"]: entry["conditions"] for entry in json.loads(board)["entries"]}
    return measured._replace(output=json.dumps(scores))


@functools.cache
def plain_grid(suffix):
    return best(2, lambda: our_grid(workload(models=MODELS), suffix, "resamples=0"))


def grid(quick=False):
    """A 20-model bbox grid on five conditions, as a whole process, without error bars"""
    folder, peers = workload(models=MODELS), {}
    # A short trial picks each peer's fastest way, which then runs in full.
    trials = {
        peer: min((job("loop", folder, peer, way, 2, 1).seconds, way) for way in WAYS[peer])
        for peer in PEERS
    }
    for peer, (seconds, way) in trials.items():
        if quick and seconds > 2 * min(trials.values())[0]:
            show(peer, "left out: over twice as slow on two models")
        else:
            peers[peer] = job("loop", folder, peer, way, MODELS, 1), way
    fastest = min(peers, key=lambda peer: peers[peer][0].seconds)
    for peer, (measured, way) in peers.items():
        if peer == fastest:  # best of two, as for gridrank
            measured = min(measured, job("loop", folder, peer, way, MODELS, 1))
            theirs = measured.seconds
        agree(plain_grid("json").result, measured.result, peer)
        show(f"{peer}'s loop, with its own threads ({way})", f"{measured.seconds:7.2f} s")
    pool = best(2, lambda: job("loop", folder, fastest, peers[fastest][1], MODELS, CORES)).seconds
    show(f"{fastest} in a pool of {CORES} processes", f"{pool:7.2f} s")
    agree(plain_grid("json").result, plain_grid("parquet").result, "the grid from bundles")
    for source, suffix, least in (("JSON", "json", 1.5), ("bundles", "parquet", 4)):
        ours = plain_grid(suffix).seconds
        show(f"gridrank from {source}", f"{ours:7.2f} s")
        target(f"{fastest}'s loop / gridrank from {source}", theirs / ours, least)
        show(f"its pool / gridrank from {source}", f"{pool / ours:7.2f} x")


def warm():
    """One warm evaluation from files: reading the ground truth too, and with it kept in memory"""
    for iou_type in ("bbox", "segm", "boundary", "keypoints"):
        folder = workload("segm" if iou_type == "boundary" else iou_type)
        entries = [("gridrank", "model_000.parquet")]
        for peer in PEERS if iou_type != "boundary" else ("vernier",):
            boxed = peer == "vernier" and iou_type != "bbox"
            entries.append((peer, "boxed.json" if boxed else "model_000.json"))
            entries += [(peer, "model_000.npy")] * (iou_type == "bbox")
        results = [job("warm", folder, tool, iou_type, file).result for tool, file in entries]
        for (tool, file), timing in zip(entries, results, strict=True):
            agree(results[0]["stats"], timing["stats"], f"{tool} on {iou_type}")
            times = f"{timing['read']:7.2f} s {timing['kept']:7.2f} s"
            show(f"{iou_type}: {tool} from {Path(file).suffix}", times)
        for truth in ("read", "kept"):
            ratio = min(timing[truth] for timing in results[1:]) / results[0][truth]
            target(f"{iou_type}: fastest peer / gridrank, truth {truth}", ratio, 1)


def resample():
    """Error bars: CPU time for one resample of 500,000 detections, and the cost in a grid"""
    folder = workload(models=MODELS)
    ours = job("resample", folder, "gridrank", 200).result
    theirs = job("resample", folder, "hotcoco", 20).result
    show("gridrank, headline AP", f"{ours * 1000:7.2f} ms")
    show("hotcoco.compare, per model", f"{theirs * 1000:7.2f} ms")
    target("hotcoco / gridrank", theirs / ours, 100)
    for source, suffix in (("JSON", "json"), ("bundles", "parquet")):
        measured = best(2, functools.partial(our_grid, folder, suffix))
        agree(plain_grid(suffix).result, measured.result, "the grid with error bars")
        show(f"grid from {source} with default error bars", f"{measured.seconds:7.2f} s")
        target("with / without", measured.seconds / plain_grid(suffix).seconds, most=2)


def memory():
    """Peak memory of the largest process in a grid, and growth at ten times the images"""
    small, large = workload(), workload(images=50_000)
    theirs = min(job("loop", small, "hotcoco", way, 1, 1).peak_mib for way in WAYS["hotcoco"])
    show("hotcoco", f"{theirs:7.0f} MiB")
    grids = [our_grid(folder, "json") for folder in (small, large)]
    for label, measured in zip(("5,000", "50,000"), grids, strict=True):
        show(
            f"gridrank run, {label} images",
            f"{measured.peak_mib:7.0f} MiB {measured.seconds:7.2f} s",
        )
    target("gridrank / hotcoco", grids[0].peak_mib / theirs, most=2)
    target("growth in memory", grids[1].peak_mib / grids[0].peak_mib, most=12)
    target("growth in time", grids[1].seconds / grids[0].seconds, most=12)
    # Start-up flatters the ratio above.
    few, many = (job("warm", f, "gridrank", "bbox", "model_000.parquet") for f in (small, large))
    target("growth in time, warm evaluation", many.result["read"] / few.result["read"], most=12)


def cold():
    """One whole process on bbox results in JSON, and compilation on first use"""
    folder = workload()

    def evaluate(folder, iou_type, **environment):
        files = ["--gt", folder / "gt.json", "--dt", folder / "model_000.json"]
        options = ["--iou-type", iou_type, "--emit", "json"]
        return run("-m", "gridrank", "eval", *files, *options, **environment)

    show("gridrank --help", f"{best(3, lambda: run('-m', 'gridrank', '--help')).seconds:7.2f} s")
    ours = best(3, lambda: evaluate(folder, "bbox"))
    show("gridrank eval", f"{ours.seconds:7.2f} s")
    for peer in PEERS:
        theirs = best(2, functools.partial(job, "once", folder, peer, "bbox", "model_000.json"))
        agree(ours.result["stats"], theirs.result, peer)
        show(peer, f"{theirs.seconds:7.2f} s  (gridrank takes {ours[0] / theirs[0]:.2f} x that)")
    with tempfile.TemporaryDirectory() as cache:
        for iou_type in ("bbox", "segm", "boundary", "keypoints"):
            type_folder = workload("segm" if iou_type == "boundary" else iou_type)
            first, again = (
                evaluate(type_folder, iou_type, NUMBA_CACHE_DIR=cache) for _ in range(2)
            )
            label = "compiling, for bbox" if iou_type == "bbox" else f"and then for {iou_type}"
            show(label, f"{first.seconds - again.seconds:7.2f} s, once")


def main():
    sections = {section.__name__: section for section in (grid, warm, resample, memory, cold)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(sections)} (default: all)")
    parser.add_argument("--quick", action="store_true", help="only grid, without far slower peers")
    options = parser.parse_args()
    if options.quick and options.sections:
        parser.error("--quick takes no sections")
    chosen = ["grid"] if options.quick else options.sections or list(sections)
    if unknown := set(chosen) - set(sections):
        parser.error(f"there is no section {', '.join(unknown)}")
    packages = ("gridrank", "hotcoco", "ultrafast-pycocotools", "vernier")
    print(f"{CORES} cores; " + ", ".join(f"{name} {version(name)}" for name in packages))
    for name in chosen:
        print(f"\n{name}: {sections[name].__doc__}", flush=True)
        grid(quick=True) if options.quick else sections[name]()
    sys.exit(f"\nMissed: {'; '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
