"""The guide to explanations runs as it is printed, and prints what it quotes."""

import csv
import json

import pytest

from gridrank.demo import write_demo
from manual_support import blocks, shell

GUIDE = "guides/why-a-model-fails"


@pytest.mark.long
def test_explaining_the_demos_models_and_taking_their_predictions(tmp_path):
    write_demo(tmp_path).write_text(blocks(GUIDE, "yaml")[0])
    for checkpoint in tmp_path.glob("checkpoints/*/*.json"):
        if checkpoint.stem != "seed_0" or checkpoint.parent.name not in ("all_weather", "plain"):
            checkpoint.unlink()

    *explanations, export = blocks(GUIDE, "sh")
    for script, quoted in zip(explanations, blocks(GUIDE, "text"), strict=True):
        assert quoted in shell(script, tmp_path).stdout
    assert (tmp_path / "why.html").read_text().count("<img") == 10

    shell(export, tmp_path)
    detections = json.loads((tmp_path / "rain.json").read_text())
    assert {found["image_id"] for found in detections} == set(range(121, 161))
    rows = list(csv.DictReader((tmp_path / "scores.csv").read_text().splitlines()))
    assert len(rows) == 160
    assert {"background", "missed"} <= rows[0].keys()
