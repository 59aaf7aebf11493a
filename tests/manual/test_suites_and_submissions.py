"""The examples of pinning a suite, of recording scores and of a submission run."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

import gridrank
from gridrank.demo import write_demo
from manual_support import blocks, shell


@pytest.mark.long
def test_a_pinned_suite_ranks_the_demo_only_on_its_own_labels(tmp_path):
    grid = yaml.safe_load(write_demo(tmp_path).read_text())
    assert "weather@1 is valid" in shell(blocks("reference/suites", "sh")[0], tmp_path).stdout
    pinned = {"weather": grid["suites"]["weather"] | {"file": "weather.json"}}
    one_model = {"checkpoints": "checkpoints/plain/seed_0.json", "predictor": grid["predictor"]}
    (tmp_path / "grid.yaml").write_text(yaml.safe_dump(one_model | {"suites": pinned}))

    def board(store):
        gridrank.run(tmp_path / "grid.yaml", ["resamples=0", f"store={store}"])
        return gridrank.leaderboard(tmp_path / store)

    assert [entry["rank"] for entry in board("mine").to_dict()["entries"]] == [1]
    truth = json.loads((tmp_path / "truth.json").read_text())
    truth["annotations"].pop()
    (tmp_path / "truth.json").write_text(json.dumps(truth))
    assert "incompatible" in str(board("theirs"))


def test_recording_scores(tmp_path):
    (tmp_path / "road.json").write_text(blocks("reference/suites", "json")[0])
    (tmp_path / "scores.csv").write_text(blocks("reference/suites", "csv")[0])
    assert (
        shell(blocks("reference/suites", "sh")[1], tmp_path).stdout == "published_net: eligible\n"
    )


@pytest.mark.long
def test_a_submission_and_its_audit(tmp_path):
    (tmp_path / "team_a").mkdir()
    (tmp_path / "grid.yaml").write_text(blocks("reference/submissions", "yaml")[0])
    (tmp_path / "team_a/submission.json").write_text(blocks("reference/submissions", "json")[0])
    (tmp_path / "aoa.csv").write_text("scene_id,azimuth_deg,site\n1,359,roof\n")
    pq.write_table(
        pa.table({"scene_id": ["1"], "azimuth_deg": [1.0]}), tmp_path / "team_a/aoa.parquet"
    )
    said = shell("".join(blocks("reference/submissions", "sh")), tmp_path).stdout
    assert "eligible, mean_error_deg 2.000, rank 1" in said
    assert "No drift" in said
