"""The examples of recording scores and of a submission run."""

import pyarrow as pa
import pyarrow.parquet as pq

from manual_support import blocks, shell


def test_recording_scores(tmp_path):
    (tmp_path / "road.json").write_text(blocks("reference/suites", "json")[0])
    (tmp_path / "scores.csv").write_text(blocks("reference/suites", "csv")[0])
    assert (
        shell(blocks("reference/suites", "sh")[1], tmp_path).stdout == "published_net: eligible\n"
    )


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
