"""Many small cells: packed on SLURM against one job each, and a large grid planned again.

    python benchmarks/scale.py [slurm] [replan]

`slurm` uses the cluster of SLURM_CONF if that is set, and else starts the tests' private one,
which needs root. The exit status is 1 if a target is missed.
"""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import small_cells

HERE = Path(__file__).resolve().parent
SUITES = 5

# Runs the command, and counts the checkpoints that it opens.
WATCHED = """
import atexit, resource, sys
opened = []
sys.addaudithook(lambda event, a: event == "open" and "/step_" in str(a[0]) and opened.append(1))
atexit.register(lambda: print(len(opened), resource.getrusage(0).ru_maxrss // 1024))
from gridrank.cli import main
main()
"""


def fresh_grid(name, cells):
    folder = HERE / "work" / name
    shutil.rmtree(folder, ignore_errors=True)
    return small_cells.write_grid(folder, cells // SUITES, SUITES)


def timed(*arguments):
    start = time.perf_counter()
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - start, done.stdout


@contextlib.contextmanager
def cluster():
    if "SLURM_CONF" in os.environ:
        yield
        return
    sandbox = HERE.parent / "tests/tools/slurm-sandbox"
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        subprocess.run([sandbox, "up", folder], check=True, stdout=subprocess.DEVNULL)
        os.environ["SLURM_CONF"] = f"{folder}/slurm.conf"
        try:
            yield
        finally:
            subprocess.run([sandbox, "down", folder], check=True)


def one_job_each(folder, function, cells):
    import submitit

    executor = submitit.SlurmExecutor(folder / "submitit" / function.__name__)
    executor.update_parameters(time=60, setup=[f"export PYTHONPATH={HERE}"])
    start = time.perf_counter()
    jobs = executor.map_array(function, *zip(*((folder, *cell) for cell in cells), strict=True))
    for job in jobs:  # `result` would poll only once a second
        while not job.paths.result_pickle.exists():
            time.sleep(0.05)
    return time.perf_counter() - start, [job.result() for job in jobs]


def cell_by_gridrank(folder, checkpoint, suite):
    import gridrank

    grid = json.loads((folder / "grid.yaml").read_text())
    grid["suites"] = {f"suite-{suite}": grid["suites"][f"suite-{suite}"]}
    grid |= {
        "checkpoints": f"checkpoints/step_{checkpoint}.json",
        "store": f"each/{checkpoint}-{suite}",
    }
    os.chdir(folder)
    return gridrank.run(grid)


def slurm():
    grid = fresh_grid("packed", 200)
    cells = [(checkpoint, suite) for checkpoint in range(200 // SUITES) for suite in range(SUITES)]
    timed("-m", "gridrank", "run", grid, "store=warm-up", "checkpoints=checkpoints/step_0.json")
    with cluster():
        ours, _ = timed("-m", "gridrank", "run", grid, "executor=slurm")
        by_hand, expected = one_job_each(grid.parent, small_cells.cell_by_hand, cells)
        same_work, _ = one_job_each(grid.parent, cell_by_gridrank, cells)
    boards = json.loads(
        timed("-m", "gridrank", "leaderboard", "--store", grid, "--emit", "json")[1]
    )
    scores = [{e["label"]: e["conditions"] for e in b["entries"]} for b in boards["boards"]]
    if [scores[suite][f"step_{checkpoint}"] for checkpoint, suite in cells] != expected:
        sys.exit("gridrank and pycocotools disagree")
    print(f"200 cells on SLURM, packed by gridrank: {ours:.1f} s")
    print(f"  one job each, same work: {same_work:.1f} s, {same_work / ours:.1f}x (target 10x)")
    print(f"  one job each, bare pycocotools: {by_hand:.1f} s, {by_hand / ours:.1f}x")
    return same_work / ours >= 10


def replan():
    seconds = {}
    for cells in (1_000, 10_000):
        grid = fresh_grid(f"replan-{cells}", cells)
        first, _ = timed("-m", "gridrank", "run", grid)
        seconds[cells], output = min(timed("-c", WATCHED, "run", grid) for _ in range(2))
        read, peak = map(int, output.splitlines()[-1].split())
        files = sum(len(names) for _, _, names in os.walk(grid.parent / "results"))
        print(
            f"{cells:,} cells: first run {first:.0f} s; planned and ranked again in "
            f"{seconds[cells]:.1f} s and {peak} MiB, with {read} checkpoints read; "
            f"{files / cells:.2f} files a cell"
        )
    growth = seconds[10_000] / seconds[1_000]
    print(f"  ten times the cells take {growth:.1f} times as long (target at most 12)")
    return growth <= 12 and peak < 1000 and read == 0


if __name__ == "__main__":
    sections = {"slurm": slurm, "replan": replan}
    met = [sections[name]() for name in sys.argv[1:] or sections]
    sys.exit(not all(met))
