"""Scores by class and condition in the formats that programs read."""

import csv
import io
import json
from itertools import chain

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gridrank
from gridrank import InputError
from gridrank.rank.board import Group
from gridrank.report.leaderboard import Leaderboard
from gridrank.store.schema import Study
from report_support import HOSTILE, boards_of
from support import gridrank as command

# Its mistakes are the first 0, 1 and 3 samples, which take turns as cats and dogs, ten of each.
RECALLS = {"overall": [0.9, 29 / 30], "day": [1, 1], "fog": [0.9, 1], "night": [0.8, 0.9]}


def test_each_format_gives_the_recalls_only_when_asked(weather, tmp_path):
    plain = gridrank.leaderboard(weather).to_dict()
    emits = [f"--emit={kind}={tmp_path}/a.{kind}" for kind in ("json", "csv", "parquet")]
    command("leaderboard", "--store", weather, "--classes", *emits)

    document = json.loads((tmp_path / "a.json").read_text())
    assert (document.pop("classMeasure"), document.pop("classNames")) == ("recall", ["cat", "dog"])
    best, *_ = [entry.pop("classes") for entry in document["entries"]]
    assert best == {name: pytest.approx(values) for name, values in RECALLS.items()}
    assert document == json.loads(json.dumps(plain))

    rows = pq.read_table(tmp_path / "a.parquet").to_pylist()
    assert len(rows) == 4 * 4 * 2
    assert [row["value"] for row in rows[:8]] == pytest.approx([*chain(*RECALLS.values())])
    assert rows[7] == {
        "suite": "weather@1",
        "rank": 1,
        "model": "a/epoch_10",
        "outdated": False,
        "metric": "recall",
        "condition": "night",
        "class_index": 1,
        "class_name": "dog",
        "value": 0.9,
    }
    texts = csv.DictReader((tmp_path / "a.csv").read_text().splitlines())
    assert [(r["model"], r["class_name"], float(r["value"])) for r in texts] == [
        (r["model"], r["class_name"], r["value"]) for r in rows
    ]


def test_two_classes_of_one_name_stay_apart_in_a_group(weather):
    [board] = boards_of(weather, metric="macro_f1")
    pair = [entry for entry in board.entries if entry.label.endswith("epoch_10")]
    board.class_names, board.groups = ["pet", "pet"], [Group("late", {}, "late", pair, [])]
    board.study = Study(replicates=["seed"])
    # At night one model gets 0.8 and 0.9, and the other 0.9 and 1.
    [group] = Leaderboard([board]).to_dict(classes=True)["groups"]
    assert group["classes"]["night"] == pytest.approx([0.85, 0.95])
    assert group["classStds"]["night"] == pytest.approx([0.1 / 2**0.5] * 2)
    rows = Leaderboard([board]).to_arrow(groups=True).to_pylist()
    night = [r for r in rows if (r["level"], r["condition"]) == ("class", "night")]
    assert {r["class_index"]: r["mean"] for r in night} == pytest.approx({0: 0.85, 1: 0.95})
    assert {r["metric"] for r in night} == {"recall"}


def test_names_stay_text(hostile):
    board = gridrank.leaderboard(hostile)
    cells = {*chain(*csv.reader(io.StringIO(board.render("csv", classes=True).decode())))}
    assert "'=1+1" in cells
    assert "=1+1" not in cells
    table = pq.read_table(pa.BufferReader(board.render("parquet", classes=True)))
    assert table["class_name"].unique().to_pylist() == HOSTILE


def test_recorded_scores_have_no_classes(errors, weather):
    with pytest.raises(InputError, match="no scores by class on 'errors@1'"):
        gridrank.leaderboard(errors).render("csv", classes=True)
    with pytest.raises(InputError, match="It is for json, csv, parquet"):
        gridrank.leaderboard(weather).render("md", classes=True)
    boards = Leaderboard([*boards_of(errors), *boards_of(weather)]).to_dict(classes=True)["boards"]
    assert [board["classMeasure"] for board in boards] == [None, "recall"]
    assert boards[0]["entries"][0]["classes"] is None
