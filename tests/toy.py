"""A tiny project whose scores can be worked out by hand, and whose model misbehaves on request.

It classifies 8 samples by day and 8 at night. A checkpoint says how many of each it gets right.
"""

import json
import os
import re
import signal
import subprocess
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import yaml

from gridrank import leaderboard
from support import GRIDRANK, gridrank

MODELS = {"steady": (6, 6), "diurnal": (8, 2), "weak": (2, 3)}
OVERALL = {"steady": 0.75, "diurnal": 0.625, "weak": 0.3125}

PREDICTOR = """\
import json
import os
import signal
import time
from pathlib import Path

from toy_helper import CERTAINTY

HERE = Path(__file__).parent


class Model:
    def __init__(self, checkpoint, device, handicap=0):
        self.weights = json.loads(checkpoint.read_text())
        self.name, self.handicap = self.weights["name"], handicap
        gpus, threads = os.environ.get("CUDA_VISIBLE_DEVICES"), os.environ["OMP_NUM_THREADS"]
        note("builds", model=self.name, device=device, gpus=gpus, threads=threads, pid=os.getpid())

    def __call__(self, samples):
        if (HERE / f"raise-{self.name}").exists():
            print("about to fail")
            raise RuntimeError("bad weights")
        if (HERE / f"crash-{self.name}").exists():
            os.kill(os.getpid(), signal.SIGSEGV)
        for sample in samples:
            while (HERE / f"hold-{self.name}-{sample.id}").exists():
                (HERE / "held").write_text(f"{os.getpid()}\\n")
                time.sleep(0.1)
        note("calls", model=self.name, ids=[sample.id for sample in samples])
        return [self.answer(sample) for sample in samples]

    def answer(self, sample):
        weather, n = sample.id.split("_")
        right = int(n) < self.weights[weather] - self.handicap
        p = CERTAINTY if right == (int(n) % 2 == 0) else 1 - CERTAINTY
        return {"probabilities": [p, 1 - p]}


def note(kind, **record):
    with open(HERE / f"{kind}.log", "a") as file:
        file.write(json.dumps(record) + "\\n")
"""


class Toy:
    def __init__(self, folder, models=MODELS, **config):
        self.folder, self.store = Path(folder), Path(folder, "results")
        self.grid = self.folder / "grid.yaml"
        (self.folder / "checkpoints").mkdir(parents=True)
        (self.folder / "toy_model.py").write_text(PREDICTOR)
        (self.folder / "toy_helper.py").write_text("CERTAINTY = 0.75\n")
        rows = [f"{w}_{n},{'ab'[n % 2]},{w}" for w in ("day", "night") for n in range(8)]
        (self.folder / "truth.csv").write_text("\n".join(["scene_id,label,weather", *rows, ""]))
        for name, right in models.items():
            self.checkpoint(name, *right)
        self.suite = {
            "task": "classification",
            "ground_truth": "truth.csv",
            "condition_axis": "weather",
        }
        self.config = {
            "store": "results",
            "checkpoints": "checkpoints/*.json",
            "predictor": {"_target_": "toy_model.Model", "handicap": 0},
            "suites": {"toy": self.suite},
            "resamples": 20,
            "batch_size": 2,
        }
        self.configure(**config)

    def configure(self, **config):
        self.config |= config
        self.grid.write_text(yaml.safe_dump(self.config, sort_keys=False))

    def checkpoint(self, name, day, night, file=None):
        path = self.folder / "checkpoints" / f"{file or name}.json"
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps({"name": name, "day": day, "night": night}))
        return path

    def run(self, *arguments, **options):
        return gridrank("run", self.grid, *arguments, **options)

    def command(self, name, *arguments, **options):
        return gridrank(name, *arguments, "--store", self.store, **options)

    @contextmanager
    def started(self, *arguments, env=None):
        """The driver in the background. Its output goes to `driver.log`."""
        with open(self.folder / "driver.log", "a") as log:
            command = [*GRIDRANK, "run", str(self.grid), *arguments]
            process = subprocess.Popen(
                command,
                stdout=log,
                stderr=log,
                env=os.environ | (env or {}),
                # A shell's background job, as these tests may be, inherits a deafness to Ctrl-C.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        try:
            yield process
        finally:
            process.kill()
            process.wait()

    def switch(self, name):
        """Create a file that the model looks for: raise-MODEL, crash-MODEL or hold-MODEL-SAMPLE."""
        (self.folder / name).touch()
        return self.folder / name

    def held(self, seconds=90):
        """Wait until a worker is held, and return its pid."""
        path = self.folder / "held"
        path.unlink(missing_ok=True)
        return int(until(lambda: path.exists() and path.read_text(), seconds))

    def notes(self, kind):
        path = self.folder / f"{kind}.log"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    def predicted(self):
        """How often each model has predicted each sample."""
        return Counter((call["model"], i) for call in self.notes("calls") for i in call["ids"])

    def forget(self):
        for kind in ("calls", "builds"):
            (self.folder / f"{kind}.log").unlink(missing_ok=True)

    def board(self, suite=None, **options):
        return leaderboard(self.store, suite, **options).to_dict()

    def scores(self, suite=None, **options):
        entries = self.board(suite, **options)["entries"]
        return {entry["label"]: entry["summary"]["headline"]["value"] for entry in entries}

    def status(self):
        return json.loads(self.command("status", "--emit", "json").stdout)

    def states(self):
        return {cell["model"]: cell["state"] for cell in self.status()["cells"]}


def assert_a_hang_fails_alone(toy, *arguments):
    """Run with one checkpoint that hangs on its second night sample, and is tried twice."""
    toy.switch("hold-diurnal-night_2")
    limits = "executor.stall_seconds=2", "executor.retries=1"
    done = toy.run(*arguments, *limits, code=1)

    assert toy.scores() == {"steady": 0.75, "weak": 0.3125}
    (row,) = toy.board()["unranked"]
    line = PREDICTOR.splitlines().index("                time.sleep(0.1)") + 1
    said = row["reasons"][0]["detail"]
    assert row["label"] == "diurnal"
    assert re.search(rf"hung at toy_model.py:({line}|{line - 1}|{line - 2}), in __call__", said)
    assert "the batch that starts with sample 'night_2'" in said
    assert said in done.stdout
    assert toy.command("logs", "diurnal").stdout.count('toy_model.py", line') == 2


def results_of(store):
    """The bytes of a store's bundles and leaderboards."""
    paths = [*store.glob("bundles/*/*.parquet"), *store.glob("leaderboards/*.json")]
    assert len(paths) > 1
    return {path.name: path.read_bytes() for path in paths}


def files_of(store):
    """Every lasting file, with what would show that it was written again."""
    paths = (
        p
        for p in store.rglob("*")
        if p.is_file() and p.parent.name not in ("leaderboards", "cache")
    )
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in paths}


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.1)
    return value
