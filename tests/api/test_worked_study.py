"""The study in configs/, from training to the paper's table, against a plain loop."""

import json
import shlex
import subprocess
import sys

import numpy as np
import pytest

from study_support import trained_example
from support import gridrank, need

PLAIN_LOOP = """
import json, numpy as np, torch
from PIL import Image
from shapes import haze, network
from train import CLASSES, DATA, WIDTHS

def accuracy(model, split, transform=lambda image, rng: image):
    paths = sorted((DATA / split).glob("*/*.png"))
    pixels = np.stack([transform(np.asarray(Image.open(path)), None) for path in paths])
    guesses = model(torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255).argmax(1)
    return np.mean([CLASSES[g] == path.parent.name for g, path in zip(guesses, paths)])

def best(recipe, seed):
    models = [network(WIDTHS[recipe]) for _ in range(4)]
    for epoch, model in enumerate(models, 1):
        model.load_state_dict(torch.load(DATA / f"runs/{recipe}/seed_{seed}/epoch_{epoch}.pt"))
    return max(models, key=lambda model: accuracy(model, "val"))

print(json.dumps({r: [accuracy(best(r, s), "test", haze) for s in range(3)] for r in WIDTHS}))
"""


@pytest.mark.long
def test_one_grid_gives_the_papers_table_and_figure(tmp_path):
    need("matplotlib")
    grid = trained_example(tmp_path)
    for line in grid.read_text().splitlines():
        if line.startswith("#   gridrank leaderboard"):
            gridrank(*shlex.split(line)[2:], cwd=tmp_path)
    status = json.loads(gridrank("status", "test", "--emit", "json", cwd=tmp_path).stdout)
    assert len(status["cells"]) == 6
    assert len(list(tmp_path.glob("results/bundles/*/*.parquet"))) == 24 + 6 * 4

    loop = subprocess.check_output([sys.executable, "-c", PLAIN_LOOP], cwd=tmp_path)
    board = json.loads((tmp_path / "results/leaderboards/test@1.json").read_text())
    table = (tmp_path / "results/table.tex").read_text()
    assert len(board["groups"]) == 2
    for group in board["groups"]:
        seeds = json.loads(loop)[group["label"]]
        assert group["conditions"]["haze"] == pytest.approx(np.mean(seeds))
        assert group["conditionStds"]["haze"] == pytest.approx(np.std(seeds, ddof=1))
        rows = [line for line in table.splitlines() if line.startswith(group["label"])]
        assert f"{100 * group['conditions']['haze']:.1f}" in " ".join(rows)
    assert (tmp_path / "results/figure.pdf").read_bytes().startswith(b"%PDF")
