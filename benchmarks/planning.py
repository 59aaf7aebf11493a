"""How the CPU for planning a SLURM run, and for starting all of its tasks, grows with the grid.

    python benchmarks/planning.py [--checkpoints 20] [--images 5000]

The grid has N and then 10N checkpoints on 76 views: clean, and 15 corruptions at 5 severities.
Nothing is submitted. Each task reads its part of the plan twice, in the job and in its worker, and
a sample of the tasks is timed at that. The exit status is 1 if ten times the checkpoints cost over
twelve times the CPU.
"""

import argparse
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

WORK = Path(__file__).resolve().parent / "work" / "planning"
TIMED_TASKS = 40
TARGET = 12


def write_grid(checkpoints, images):
    from PIL import Image

    shutil.rmtree(WORK, ignore_errors=True)
    for name in ("checkpoints", "images/0", "images/1"):
        (WORK / name).mkdir(parents=True)
    for number in range(checkpoints):
        (WORK / f"checkpoints/{number}.txt").write_text(str(number))
    Image.new("RGB", (500, 375)).save(WORK / "photo.png")
    for number in range(images):
        shutil.copyfile(WORK / "photo.png", WORK / f"images/{number % 2}/{number}.png")
    (WORK / "idle.py").write_text("def Idle(checkpoint, device): ...")
    suite = {"task": "classification", "ground_truth": "images", "corruptions": "benchmark"}
    grid = {"checkpoints": "checkpoints/*.txt", "predictor": {"_target_": "idle.Idle"}}
    grid |= {"executor": "slurm", "suites": {"photos": suite | {"severities": [1, 2, 3, 4, 5]}}}
    (WORK / "grid.yaml").write_text(json.dumps(grid))


def plan_and_start():
    """Prints the driver's CPU seconds, the tasks, one task's CPU seconds, and the plan's size."""
    import resource

    from gridrank.config.compose import load_grid
    from gridrank.executors.runs import started_run
    from gridrank.executors.slurm.packing import packed
    from gridrank.plan.file import PlanFile
    from gridrank.plan.models import find_models
    from gridrank.plan.planner import Planner
    from gridrank.plan.steps import missing_steps

    planner = Planner([find_models(load_grid(WORK / "grid.yaml"))])
    plan = planner.plan
    plan.steps = missing_steps(plan, plan.cells, planner.store, workers=16)
    planner.save()
    with started_run(planner.store.layout, plan, planner.tasks, detaches=True) as run:
        groups = [*packed(plan, "predict"), *packed(plan, "score")]
    tasks, planned = [task for _, packs in groups for task in packs], time.process_time()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    del plan, planner
    timed, started = tasks[:: max(1, len(tasks) // TIMED_TASKS)], time.process_time()
    for task in timed * 2:
        PlanFile(run.layout.plan).part(task)
    each = (time.process_time() - started) / len(timed)
    print(json.dumps([planned, len(tasks), each, run.layout.plan.stat().st_size, peak]))


def main(checkpoints, images):
    print("checkpoints  driver, s  driver, MiB  plan, MB    tasks  a task, s  in all, s")
    totals = []
    for count in (checkpoints, 10 * checkpoints):
        write_grid(count, images)
        printed = subprocess.check_output([sys.executable, __file__, "--plan"])
        driver, tasks, each, size, peak = json.loads(printed)
        totals.append(driver + tasks * each)
        print(
            f"{count:>11}{driver:>11.1f}{peak / 1024:>13.0f}{size / 1e6:>10.1f}{tasks:>9,}"
            f"{each:>11.3f}{totals[-1]:>11.0f}",
            flush=True,
        )
    print(f"Ten times the checkpoints cost {totals[1] / totals[0]:.1f} times (at most {TARGET}).")
    sys.exit(totals[1] > TARGET * totals[0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--checkpoints", type=int, default=20, help="N")
    parser.add_argument("--images", type=int, default=5000)
    parser.add_argument("--plan", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.plan:
        plan_and_start()
    else:
        main(options.checkpoints, options.images)
