"""Whatever has happened to a project, no stale row shows as current, and a run mends every row.

`GRIDRANK_HISTORIES=200 pytest tests/plan/test_histories.py` tries more than the usual few.
"""

import json
import os
import random
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

import gridrank
from predict_support import board, write_grid
from support import GRIDRANK
from toy import until

SAMPLES = 12
# A model is right about the first samples: as many as its weights and the four parts add up to.
PREDICTOR = """\
import importlib
import time
from pathlib import Path

HERE = Path(__file__).parent
CODE = {code}


class Model:
    def __init__(self, checkpoint, device, config):
        own = int(checkpoint.with_suffix(".cfg").read_text())
        shared = CODE + importlib.import_module("plug" + "in").PART + int(open(config).read())
        self.right = int(checkpoint.read_text().split()[0]) + own + shared

    def __call__(self, samples):
        while (HERE / "hold").exists() and samples[0].id == "s08":
            (HERE / "held").touch()
            time.sleep(0.02)
        numbers = [int(sample.id[1:]) for sample in samples]
        said = [n % 2 if n < self.right else 1 - n % 2 for n in numbers]
        return [{{"probabilities": [1 - label, label]}} for label in said]
"""


class Project(RuleBasedStateMachine):
    """Each step makes some edits, and runs the grid in some way. Scores are counted by hand."""

    @initialize()
    def first_run(self):
        self.folder = Path(tempfile.mkdtemp())
        self.store = self.folder / "results"
        self.parts = {"code": 0, "plugin": 0, "config": 0}
        self.flipped, self.moved = set(), set()
        self.models = {f"m{n}": [2 * n, 0] for n in range(3)}  # weights, and its own config
        self.planned_weights, self.once_ranked = {}, set()
        suite = {"task": "classification", "ground_truth": "truth.csv", "condition_axis": "site"}
        self.grid = write_grid(
            self.folder,
            checkpoints="ck/*.pt",
            predictor={"_target_": "project.Model", "config": "model.cfg"},
            suites={"s": suite},
            shard_size=4,
        )
        self.run_whole()

    def write(self):
        sites = {n: "ab"[(n < 6) == (n in self.moved)] for n in range(SAMPLES)}
        rows = [f"s{n:02},{(n + (n in self.flipped)) % 2},{sites[n]}" for n in range(SAMPLES)]
        files = {
            "truth.csv": "\n".join(["scene_id,label,site", *rows]),
            "project.py": PREDICTOR.format(code=self.parts["code"]),
            "plugin.py": f"PART = {self.parts['plugin']}",
            "model.cfg": str(self.parts["config"]),
        }
        for name, (weights, own) in self.models.items():
            files |= {f"ck/{name}.pt": f"{weights} {name}", f"ck/{name}.cfg": str(own)}
        shutil.rmtree(self.folder / "ck", ignore_errors=True)
        (self.folder / "ck").mkdir()
        for name, text in files.items():
            (self.folder / name).write_text(text)

    def score(self, weights, own):
        right = weights + own + sum(self.parts.values())
        sites = {True: [], False: []}
        for n in range(SAMPLES):
            sites[(n < 6) == (n in self.moved)].append((n < right) != (n in self.flipped))
        return sum(sum(hits) / len(hits) for hits in sites.values()) / 2

    def edit(self, chance):
        """Few values, so that a project often comes back to an earlier state."""
        name = chance.choice(sorted(self.models))
        kind = chance.choice([*self.parts, "label", "site", "weights", "own", "add", "delete"])
        if kind in self.parts:
            self.parts[kind] = 1 - self.parts[kind]
        elif kind == "label":
            self.flipped ^= {chance.choice([1, 9])}
        elif kind == "site":
            self.moved ^= {2}
        elif kind in ("weights", "own"):
            self.models[name][kind == "own"] ^= 1
        elif kind == "add":
            self.models.setdefault(f"m{chance.randrange(5)}", [chance.randrange(6), 0])
        elif len(self.models) > 1:
            del self.models[name]

    def planned(self, names):
        """A plan reads the checkpoints that it names, and the other files of every row."""
        self.planned_weights |= {name: self.models[name][0] for name in names}
        self.expected = {}
        for name, weights in self.planned_weights.items():
            # A deleted checkpoint's own config went with it, so its row may have read either.
            configs = [self.models[name][1]] if name in self.models else [0, 1]
            self.expected[name] = [self.score(weights, own) for own in configs]

    def run_whole(self):
        self.write()
        gridrank.run(self.grid)
        self.planned(self.models)

    @rule(seed=st.integers(0, 2**32))
    def edit_and_run(self, seed):
        # One seed for a whole step gives more varied steps than Hypothesis's own small draws do.
        chance = random.Random(f"{seed} {self.parts} {self.models} {self.flipped}")
        for _ in range(chance.randint(1, 3)):
            self.edit(chance)
        self.write()
        names = chance.sample(sorted(self.models), chance.randint(1, len(self.models)))
        subset = f"checkpoints=[{','.join(f'ck/{name}.pt' for name in names)}]"
        how = chance.choice(["subset", "subset", "kill", "share", "whole"])
        print(how, names, self.parts, self.models, self.flipped, self.moved)  # shown on failure
        if how == "whole":
            return self.run_whole()
        if how == "subset":
            gridrank.run(self.grid, [subset])
        else:
            self.run_and_kill(
                subset, *["--share", "0/2"] * (how == "share"), early=chance.random() < 0.4
            )
        return self.planned(names)

    def run_and_kill(self, *arguments, early):
        """In the middle of the first prediction, or if `early`, as soon as any step starts."""
        hold, held = self.folder / "hold", self.folder / "held"
        hold.touch()
        command = [*GRIDRANK, "run", self.grid, *arguments]
        before = set(self.store.glob("runs/*/running/*"))

        def it_is_time():
            return held.exists() or (early and set(self.store.glob("runs/*/running/*")) - before)

        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as driver:
            until(lambda: it_is_time() or driver.poll() is not None)
            driver.kill()
            assert driver.wait() in (0, -9), driver.stderr.read()
        hold.unlink()
        held.unlink(missing_ok=True)

    @invariant()
    def no_stale_row_shows_as_current(self):
        written = json.loads((self.store / "leaderboards/s@1.json").read_text())
        for entry in board(self.store)["entries"] + written["entries"]:
            value = entry["summary"]["headline"]["value"]
            scores = self.expected[entry["label"]]
            self.once_ranked.add(entry["modelKey"])
            assert entry["outdated"] or any(value == pytest.approx(s) for s in scores), entry

    def teardown(self):
        if not hasattr(self, "expected"):
            return
        self.run_whole()
        self.no_stale_row_shows_as_current()
        gridrank.run(self.grid, ["store=fresh"])
        kept, fresh = (
            {
                entry["label"]: (entry["modelKey"], entry["metrics"], entry["outdated"])
                for entry in board(store)["entries"]
                if entry["label"] in self.models
            }
            for store in (self.store, self.folder / "fresh")
        )
        assert kept == fresh
        assert kept.keys() == self.models.keys()
        # A deleted checkpoint's row is ranked, unless it never had a whole prediction.
        for row in board(self.store)["unranked"]:
            assert row["modelKey"] not in self.once_ranked, row
        shutil.rmtree(self.folder)


TestHistories = pytest.mark.long(Project.TestCase)
TestHistories.settings = settings(
    max_examples=int(os.environ.get("GRIDRANK_HISTORIES", "3")),
    stateful_step_count=7,
    phases=[Phase.generate],
)
