"""The guide to a paper's table runs as it is printed."""

import json
import re

import pytest

from manual_support import blocks, page, shell
from support import need

GUIDE = "guides/paper-table"
RUN, RECORD, TABLE = blocks(GUIDE, "sh")
GRID, SUITE = blocks(GUIDE, "yaml")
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
    (tmp_path / "road.yaml").write_text(SUITE)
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


def test_the_stumbles_have_the_quoted_words_and_their_fixes_work(scored):
    out_of_range, pinned = "metric-out-of-range", "pinned to another protocol"
    assert all(f"`{words}`" in page(GUIDE) for words in (out_of_range, pinned))
    (scored / "scores.csv").write_text(re.sub(r",0\.(\d\d)", r",\1.", SCORES))
    assert out_of_range in shell(RECORD, scored).stdout
    (scored / "scores.csv").write_text(SCORES)
    assert shell(RECORD, scored).stdout.count(": eligible\n") == 6

    edited = SUITE.replace("split: test", "split: val")
    (scored / "road.yaml").write_text(edited)
    assert pinned in shell(RECORD, scored, code=2).stderr
    (scored / "road.yaml").write_text(edited.replace("version: 1", "version: 2"))
    shell(RECORD, scored)
