"""The guide to a paper's table runs as it is printed."""

import json
import re

import pytest

import gridrank
from manual_support import blocks, page, shell
from support import need

pytestmark = pytest.mark.long

GUIDE = "guides/paper-table"
RUN, RECORD, RECORD_RUNS, TABLE = blocks(GUIDE, "sh")
[GRID] = blocks(GUIDE, "yaml")
[SCORES] = blocks(GUIDE, "csv")


def bold_cells(folder):
    """For each row of the table that the guide writes, whether each score is bold."""
    latex = (folder / "table.tex").read_text()
    assert r"\usepackage{booktabs,graphicx}" in latex
    assert (folder / "figure.pdf").read_bytes().startswith(b"%PDF")
    rows = re.findall(r"^(\w+) & 3 & (.*)", latex, re.MULTILINE)
    return {name: ["textbf" in cell for cell in cells.split("&")] for name, cells in rows}


@pytest.fixture
def scored(tmp_path):
    (tmp_path / "scores.csv").write_text(SCORES)
    return tmp_path


def test_from_predictions(tmp_path):
    need("matplotlib")
    day, night = range(1, 101), range(101, 201)
    ids, box = [*day, *night], {"category_id": 1, "bbox": [8, 8, 40, 40]}
    truth = {
        "images": [{"id": n, "file_name": f"{n}.png", "width": 64, "height": 64} for n in ids],
        "annotations": [{"id": n, "image_id": n, "area": 1600, **box} for n in ids],
        "categories": [{"id": 1, "name": "car"}],
    }
    (tmp_path / "test.json").write_text(json.dumps(truth))
    times = "".join(f"{n},{'day' if n in day else 'night'}\n" for n in ids)
    (tmp_path / "time.csv").write_text("key,time\n" + times)
    for recipe, at_night in ("baseline", 30), ("ours", 70):
        (tmp_path / "preds" / recipe).mkdir(parents=True)
        for seed in range(3):
            found = [*day[: 80 + seed], *night[: at_night + seed]]
            results = [{"image_id": n, "score": 0.9, **box} for n in found]
            (tmp_path / f"preds/{recipe}/seed_{seed}.json").write_text(json.dumps(results))
    (tmp_path / "grid.yaml").write_text(GRID)
    assert "Ties allow for seeds and samples." in shell(RUN + TABLE, tmp_path).stdout
    assert bold_cells(tmp_path) == {"ours": [True, True, True], "baseline": [True, False, False]}


def test_from_scores(scored):
    need("matplotlib")
    assert shell(RECORD, scored).stdout.count(": eligible\n") == 6
    assert blocks(GUIDE, "text")[0] in shell(TABLE, scored).stdout
    assert bold_cells(scored) == {"ours": [True, True, True], "baseline": [True, False, False]}


def test_from_a_row_for_each_run(tmp_path):
    need("matplotlib")
    rows = [line.split(",") for line in SCORES.splitlines()[1:]]
    runs = [
        [*day[:3], day[-1], night[-1]] for day, night in zip(rows[::2], rows[1::2], strict=True)
    ]
    lines = ["Name,recipe,seed,day,night", *map(",".join, runs)]
    (tmp_path / "runs.csv").write_text("\n".join(lines))
    unsized = RECORD_RUNS.replace("--sample-count 500,200", "")
    assert "--sample-count 500,500" in shell(unsized, tmp_path, code=2).stderr
    printed = shell(RECORD_RUNS + TABLE, tmp_path).stdout
    assert all(row in printed for row in blocks(GUIDE, "text")[0].splitlines()[-2:])

    shell("gridrank record runs.csv --suite dark --minimize night --sample-count 200", tmp_path)
    best, *_ = gridrank.leaderboard(tmp_path / "results", "dark").to_dict()["entries"]
    assert (best["label"], best["conditions"]) == ("baseline_1", {"all": 0.288})


def test_a_suite_from_a_table_takes_more_rows_and_keeps_its_conditions(scored):
    shell(RECORD, scored)
    header = SCORES.splitlines()[0]
    (scored / "scores.csv").write_text(f"{header}\nnew_0,new,0,day,500,0.6\n")
    refusal = "has road@1 with other conditions or metrics"
    assert refusal in shell(RECORD, scored, code=2).stderr
    assert f"`{refusal}`" in page(GUIDE)
    added = shell(RECORD.replace("--maximize ap", ""), scored)
    assert "missing-condition(night)" in added.stdout
    assert "new_0: eligible" in shell(RECORD.replace("road", "days"), scored).stdout


def test_errors_rank_lowest_first_and_another_sample_count_does_not_rank(tmp_path):
    rows = "a,day,9,2\na,night,4,6\nb,day,9,1\nb,Night,4,5\nc,day,8,0\nc,night,4,0\n"
    (tmp_path / "s.csv").write_text("model,condition,sample_count,rmse\n" + rows)
    advice = shell("gridrank record s.csv --suite depth", tmp_path, code=2).stderr
    assert "--minimize COLUMN" in advice
    shell("gridrank record s.csv --suite depth --minimize rmse", tmp_path)
    board = gridrank.leaderboard(tmp_path / "results").to_dict()
    ranked = [(e["label"], e["summary"]["headline"]["value"]) for e in board["entries"]]
    assert ranked == [("b", 3), ("a", 4)]
    assert [row["label"] for row in board["unranked"]] == ["c"]
