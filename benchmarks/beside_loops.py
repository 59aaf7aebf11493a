"""A grid on five conditions beside the peers' loops, as the LVIS and panoptic benchmarks run it."""

import argparse
import contextlib
import json
import sys

import coco
from coco import agree, best, our_grid, run, show, target

MODELS = 10


def main(script, write_workload, loop, *, task, ways, images):
    """`loop(folder, models, *way)` gives each model's scores by weather. A way starts with a peer.

    The workload and the loops run in processes of their own, since a child inherits its peak.
    """
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__.splitlines()[0])
    parser.add_argument("--images", type=int, default=images)
    parser.add_argument("--job", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        name, *arguments = options.job
        with contextlib.redirect_stdout(sys.stderr):
            result = {"write": write_workload, "loop": loop}[name](*arguments)
        return print("\n" + json.dumps(result))

    folder = coco.HERE / "work" / f"{script.stem}-{options.images}"

    def job(name, *arguments):
        return run(script, "--job", json.dumps([name, str(folder), *arguments]))

    if not (folder / "manifest.csv").exists():
        job("write", options.images)
    trials = {way: job("loop", 1, *way) for way in ways}
    for way, trial in trials.items():
        _show(f"{', '.join(way)}: one model", trial)
    fastest = min(trials, key=lambda way: trials[way].seconds)
    theirs = best(2, lambda: job("loop", MODELS, *fastest))
    _show(f"{fastest[0]}'s loop", theirs)
    for label, overrides in ("without error bars", ["resamples=0"]), ("with them", []):
        ours = best(2, lambda overrides=overrides: our_grid(folder, "json", *overrides, task=task))
        agree(ours.result, theirs.result, fastest[0])
        for way, trial in trials.items():
            agree(ours.result["model_000"], trial.result["model_000"], way[0])
        _show(f"gridrank, {label}", ours)
        target("  the loop / gridrank", theirs.seconds / ours.seconds, least=1)
    sys.exit(f"\nMissed: {'; '.join(coco.missed)}" if coco.missed else 0)


def _show(label, measured):
    show(label, f"{measured.seconds:7.2f} s {measured.peak_mib:7.0f} MiB")
