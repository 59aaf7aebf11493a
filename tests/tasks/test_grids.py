"""Every family through `gridrank run`, and the worked grids in configs/."""

import json
import math
import shutil
import subprocess
import sys

import pytest

from family_cases import near
from family_grids import COCO, RIGHT, SUITES, write_grids
from support import ROOT, gridrank

pytestmark = pytest.mark.long


def leaderboard(store):
    return json.loads(gridrank("leaderboard", "--store", store, "--emit", "json").stdout)


@pytest.fixture(scope="module", params=[0, 1], ids=["bundles", "predictor"])
def store(request, tmp_path_factory):
    grid = write_grids(tmp_path_factory.mktemp("grids"))[request.param]
    gridrank("run", grid, "shard_size=3", "batch_size=2")
    return grid.with_suffix("")


@pytest.fixture(scope="module")
def boards(store):
    return {board["suite"]["slug"]: board for board in leaderboard(store)["boards"]}


def by_hand(name, share):
    """A condition's headline, when this share of its outputs is right."""
    if name in COCO:  # precision 1 at each of the 101 recall levels that is reached
        return (100 * share + 1) / 101
    return {
        "angular": 40 * (1 - share),
        "vector": 10 * math.log10(1 - share) if share < 1 else -300,
        "caption": 100 * share,
        "semantic": share / (2 - share),
    }.get(name, share)


@pytest.mark.parametrize("name", SUITES)
def test_every_family_ranks_and_names_the_weakest_condition(boards, name):
    board = boards[name]
    lower_is_better = name in ("angular", "vector")
    assert board["suite"]["headline"]["direction"] == ("min" if lower_is_better else "max")
    assert board["unranked"] == []
    found = [(e["rank"], e["label"], e["summary"]["worst"]["condition"]) for e in board["entries"]]
    assert found == [(1, "sharp", "storm"), (2, "blunt", "calm")]
    for entry in board["entries"]:
        expected = {c: by_hand(name, right / 4) for c, right in RIGHT[entry["label"]].items()}
        assert entry["conditions"] == near(expected)
        assert entry["summary"]["gap"] == near(abs(expected["calm"] - expected["storm"]) / 2)


def test_the_store_holds_the_very_bytes_that_the_writer_gives(store):
    written = [path.read_bytes() for path in store.parent.glob("*/*.parquet")]
    assert len(written) == len(SUITES) * len(RIGHT)
    assert {path.read_bytes() for path in store.rglob("*.parquet")} == set(written)


def test_camvid_is_weakest_at_dusk(shared, tmp_path):
    data = shared / "data" / "camvid-day-dusk"
    folder = shutil.copytree(ROOT / "configs" / "camvid", tmp_path / "camvid", ignore=generated)
    (folder / "data").symlink_to(data)
    gridrank("run", folder / "grid.yaml")
    (entry,) = leaderboard(folder / "results")["entries"]
    expected = json.loads((data / "expected.json").read_text())
    assert entry["conditions"] == near({name: expected[name]["mIoU"] for name in ("day", "dusk")})
    assert [round(entry["conditions"][name], 3) for name in ("day", "dusk")] == [0.222, 0.111]
    assert entry["summary"]["worst"]["condition"] == "dusk"


def generated(_folder, _names):
    return ["data", "results", "__pycache__"]


def test_five_weathers_ranks_on_a_suite_in_visins_format(tmp_path):
    folder = shutil.copytree(ROOT / "configs" / "five-weathers", tmp_path / "w", ignore=generated)
    subprocess.run([sys.executable, folder / "make_data.py"], check=True)
    gridrank("run", folder / "grid.yaml")
    board = leaderboard(folder / "results")
    assert (board["suite"]["headline"]["key"], board["unranked"]) == ("mIoU_foreground", [])
    entries = {entry["label"]: entry for entry in board["entries"]}
    assert list(entries) == ["all_weathers", "fair_days", "only_background"]
    assert {entry["evidenceLevel"] for entry in entries.values()} == {"observed"}
    assert len(entries["fair_days"]["conditions"]) == 5
    assert entries["fair_days"]["conditions"]["day_fair"] > 0.95
    assert entries["fair_days"]["summary"]["worst"]["condition"] != "day_fair"
    # Chance is the share of the pixels that a class covers, which is under a tenth.
    assert entries["only_background"]["metrics"]["overall"]["mean_ap"] < 0.1
    assert entries["only_background"]["summary"]["headline"]["value"] == 0
