"""What a run has used and will use. The model's clock is its own, so no test races the machine."""

import json
import re
import shlex
import subprocess

import msgspec
import pytest

import gridrank
from gridrank.api.run import Mode, run_grids
from gridrank.api.usage import run_status
from gridrank.config.compose import load_grid
from gridrank.executors.runs import Run
from gridrank.executors.usage import Attempt
from gridrank.report.dry_run import dry_run_text
from gridrank.store.layout import Layout
from gridrank.store.schema import RunRecord
from predict_support import SPY, spy_grid
from report_support import boards_of
from support import GRIDRANK
from support import gridrank as command

pytestmark = pytest.mark.long

CLOCKED = """
class Clocked(Spy):
    \"""Takes 100 s to load, 1,000 s to warm up and 10 s for a sample, by its worker's clock.\"""

    def __init__(self, checkpoint, device):
        super().__init__(checkpoint, device)
        Clocked.now = getattr(Clocked, "now", time.perf_counter()) + 100
        time.perf_counter = lambda: Clocked.now
        self.warm_up = 1000

    def __call__(self, samples):
        Clocked.now += self.warm_up + 10 * len(samples)
        self.warm_up = 0
        return super().__call__(samples)
"""


@pytest.fixture
def clocked(tmp_path, monkeypatch):
    """100 samples, and one GPU."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    keys = {"checkpoints": "*.txt", "batch_size": 4, "executor": {"retries": 0}}
    grid = spy_grid(tmp_path, 50, {"_target_": "spy.Clocked"}, **keys)
    (tmp_path / "spy.py").write_text(SPY + CLOCKED)
    return grid


def dry_run(grid, *overrides):
    result = run_grids([load_grid(grid, overrides)], Mode(dry_run=True))
    return result.estimate, dry_run_text(result.plan, lambda _: False, {}, result.estimate, False)


def test_a_trial_gives_the_cost_of_the_whole_run(clocked, tmp_path):
    assert "No estimate for middle on shades: no such model has been timed" in dry_run(clocked)[1]
    gridrank.run(clocked, ["limit=8"])
    (tmp_path / "alike.txt").write_text("121")
    (tmp_path / "larger.txt").write_text("122.000")

    estimate, said = dry_run(clocked)
    # The trial's model has 92 samples left, and the one like it 100.
    assert estimate.worker_seconds == pytest.approx(2 * (100 + 1000) + 192 * 10, abs=20)
    assert "predicting 192 samples: 1.14 GPU-hours (69 min of workers' time)" in said
    assert "No estimate for larger on shades" in said
    assert "too high" not in said
    on_slurm = "executor=slurm", "executor.predict.samples_per_task=20", "shard_size=20"
    each_task_loads = pytest.approx(2 * 5 * 1100 + 192 * 10, abs=20)
    assert dry_run(clocked, *on_slurm)[0].worker_seconds == each_task_loads
    assert "only a GPU has been timed" in dry_run(clocked, "device=cpu")[1]

    (tmp_path / "larger.txt").unlink()
    gridrank.run(clocked)
    store = tmp_path / "results"
    entries = boards_of(store, suite="shades")[0].entries
    files = [Layout(store).evaluation(entry.listing.evaluation_key) for entry in entries]
    size = sum(e.evaluation.bundles["clean"].size for e in entries)
    assert estimate.disk_bytes == pytest.approx(
        size + sum(f.stat().st_size for f in files), rel=0.3
    )
    report = (store / "leaderboards/report.html").read_text()
    assert len(re.findall(r'"speed":\[0\.1,"cuda",false\]', report)) == 2
    assert not re.search("seconds|speed|cuda", (store / "leaderboards/shades@1.json").read_text())


def test_an_estimate_says_what_it_lacks_and_its_advice_works(clocked, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1,2,3")
    gridrank.run(clocked, ["limit=4", "device=cpu"])
    assert "only the CPU has been timed" in dry_run(clocked, "executor.predict.gpus=1")[1]
    said = dry_run(clocked, "device=cpu")[1]
    assert "GPU-hours" not in said
    assert "far too high, as only first batches have been timed. A trial with limit=16" in said

    gridrank.run(clocked, ["limit=16"])
    estimate, said = dry_run(clocked, "executor.predict.gpus=1")
    assert estimate.gpu_seconds == pytest.approx(4 * 1100 + 84 * 10, abs=10)
    assert "too high" not in said


SLOW = """
def dawdle(image, rng):
    time.sleep(0.1)
    return image

class Slow(Spy):
    def __call__(self, samples):
        time.sleep(0.2 * len(samples))
        return super().__call__(samples)
"""


@pytest.mark.parametrize(
    ("overrides", "is_bound"),
    [([], True), (["device=cpu"], False), (["predictor._target_=spy.Slow"], False)],
)
def test_a_gpu_that_waits_for_its_samples_says_so(
    tmp_path, monkeypatch, caplog, overrides, is_bound
):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.setattr("gridrank.api.input_bound._LEAST_SECONDS", 0.1)
    suite = {"transforms": {"late": {"_target_": "spy.dawdle"}}}
    grid = spy_grid(tmp_path, 12, suite=suite, batch_size=2)
    (tmp_path / "spy.py").write_text(SPY + SLOW)
    gridrank.run(grid, ["executor.predict.cpus=1", *overrides])
    said = "read and transformed. Raise executor.predict.cpus." in caplog.text
    assert said == is_bound


def test_time_left_and_gpu_hours_by_hand(tmp_path):
    """Two workers with 2 GPUs each have been busy for 1,000 s, and one step had to be redone."""
    record = RunRecord("r", "ray", "host", 1, 0.0, ["slow", "fast", "new"], [1000, 1000, 500])
    run = Run(Layout(tmp_path), record)
    workers = {
        "one": [("slow", 0, 0, 200, 30, "died"), ("slow", 0, 200, 800, 400, "done")],
        "two": [("fast", 1, 0, 600, 600, "done"), ("fast", 2, 600, 400, 400, None)],
    }
    run.layout.usage.mkdir(parents=True)
    for name, steps in workers.items():
        attempts = [
            Attempt(cell, step, "predict", "host", "job", 2, start, seconds, samples, "A100", end)
            for cell, step, start, seconds, samples, end in steps
        ]
        lines = [msgspec.json.encode(attempt).decode() for attempt in attempts]
        (run.layout.usage / name).write_text("\n".join([*lines, '{"evaluation": "torn']))

    status = run_status(run, record.cells, [], running=True, active=True)
    assert (status.samples_done, status.samples) == (1400, 2500)
    assert status.gpu_hours == pytest.approx(4000 / 3600)
    assert (status.devices, status.job_ids) == (["A100"], ["job"])
    assert status.seconds_left == pytest.approx((600 * 2 + 500 * 1800 / 1400) / 2, abs=0.1)
    hung = Attempt("new", 3, "predict", "host", "job", 0, 0, 1000, 0, "A100", "stalled")
    (run.layout.usage / "three").write_bytes(msgspec.json.encode(hung))
    assert run_status(run, record.cells, [], running=True, active=True).seconds_left is None
    ended = run_status(run, [], [], running=False, active=False)
    assert (ended.samples_done, ended.elapsed_seconds, ended.seconds_left) == (1000, 1000, None)


def test_status_follows_a_run_to_its_end(toy):
    hold = toy.switch("hold-steady-night_0")
    arguments = "executor.workers=1", "shard_size=4"
    with toy.started(*arguments, env={"CUDA_VISIBLE_DEVICES": "0"}) as driver:
        toy.held()
        follow = [*GRIDRANK, "status", "--follow", "--store", toy.store]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(follow, **pipes) as follower:
            try:
                progress = follower.stderr.readline() + follower.stderr.readline()
            finally:
                hold.unlink()
            final = follower.communicate(timeout=120)[0]
        assert (driver.wait(120), follower.returncode) == (0, 0)
    assert re.search(r"24 of 48 samples predicted, \d+ s so far, (about \d+ s|time) left", progress)
    assert "3 cells: 3 done." in final
    assert re.search(r"48 of 48 samples predicted.*\n  Used: .*GPU-hours.*on cuda", final)

    lines = [line for path in toy.store.glob("runs/*/usage/*") for line in path.open()]
    steps = [(s["stage"], s["device"], s["gpus"], s["outcome"]) for s in map(json.loads, lines)]
    assert (
        sorted(steps) == [("predict", "cuda", 1, "done")] * 12 + [("score", "cpu", 0, "done")] * 3
    )


def test_printed_hints_work_when_pasted(toy):
    toy.switch("raise-weak")
    done = toy.run("store='my results'", "executor.retries=0", code=1, cwd=toy.folder.parent)
    hints = re.findall("`gridrank ([^`]*)`", done.stdout + done.stderr)
    assert hints == [f"{name} --store 'toy/my results'" for name in ("withdraw", "status")]
    assert "1 failed" in command(*shlex.split(hints[1]), cwd=toy.folder.parent).stdout
