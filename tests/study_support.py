"""A study on the toy project: 2 recipes x 3 seeds x 2 steps, with `val` and `test` suites.

A checkpoint gets its first `day` and `night` samples right. `val` has samples 0 to 3 of each
condition, and `test` has all 8 under other names, so each score is a share of 8 or of 16.
"""

import shutil
import subprocess
import sys

from support import ROOT, gridrank, need
from toy import Toy

RUNS = {
    # Each step's (day, night). The best on val is marked.
    ("narrow", 0): [(1, 1), (2, 2)],  # 2
    ("narrow", 1): [(3, 2), (8, 0)],  # 1, though step 2 is better on test
    ("narrow", 2): [(1, 2), (3, 3)],  # 2
    ("wide", 0): [(2, 2), (6, 4)],  # 2
    ("wide", 1): [(4, 1), (2, 2)],  # 1 by the overall score, and 2 by the weakest condition
    ("wide", 2): [(5, 4), (8, 7)],  # a tie, which goes to the earlier step
}
CHOSEN = {
    "narrow/seed_0/step_2": 4 / 16,
    "narrow/seed_1/step_1": 5 / 16,
    "narrow/seed_2/step_2": 6 / 16,
    "wide/seed_0/step_2": 10 / 16,
    "wide/seed_1/step_1": 5 / 16,
    "wide/seed_2/step_1": 9 / 16,
}


class ToyStudy(Toy):
    def __init__(self, folder, runs=RUNS, **config):
        super().__init__(folder, {})
        rows = [f"{w}_0{n},{'ab'[n % 2]},{w}" for w in ("day", "night") for n in range(4)]
        (self.folder / "val.csv").write_text("\n".join(["scene_id,label,weather", *rows, ""]))
        for (recipe, seed), steps in runs.items():
            for step, right in enumerate(steps, 1):
                self.step(recipe, seed, step, *right)
        del self.config["checkpoints"]
        pattern = "checkpoints/%s/seed_{seed}/step_{step}.json"
        study = {
            "models": {recipe: {"checkpoints": pattern % recipe} for recipe, _ in runs},
            "suites": {"val": self.suite | {"ground_truth": "val.csv"}, "test": self.suite},
            "select": {"suite": "val", "over": "step"},
            "replicates": "seed",
            "batch_size": 8,
        }
        self.configure(**study | config)

    def step(self, recipe, seed, step, day, night):
        (self.folder / "checkpoints" / recipe).mkdir(exist_ok=True)
        file = f"{recipe}/seed_{seed}/step_{step}"
        return self.checkpoint(f"{recipe}{seed}.{step}", day, night, file)

    def tested(self):
        """The models that have predicted on `test`, as `wide0.2`."""
        return {model for model, sample in self.predicted() if sample == "day_7"}

    def groups(self, suite="test", **options):
        return {group["label"]: group for group in self.board(suite, **options)["groups"]}


def trained_example(folder):
    """Copy configs/study, train its networks and run its grid, which is returned."""
    need("torch")
    litter = shutil.ignore_patterns("data", "results")
    shutil.copytree(ROOT / "configs/study", folder, ignore=litter, dirs_exist_ok=True)
    subprocess.run([sys.executable, folder / "train.py"], check=True)
    gridrank("run", folder / "grid.yaml", "device=cpu", "executor.workers=1")
    return folder / "grid.yaml"
