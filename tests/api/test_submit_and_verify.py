"""Submissions from other people, and `verify`."""

import hashlib
import json

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gridrank
from gridrank.store import sealed
from gridrank.store.schema import StoredEvaluation
from support import gridrank as command
from toy import files_of


@pytest.fixture
def contest(tmp_path):
    (tmp_path / "aoa.csv").write_text("scene_id,azimuth_deg,site\n1,359,roof\n2,10,yard\n")
    (tmp_path / "los.csv").write_text("scene_id,label\n1,los\n2,nlos\n")
    (tmp_path / "grid.yaml").write_text(
        "suites:\n"
        "  angles: {task: E-LOC-AOA, ground_truth: aoa.csv, condition_axis: site}\n"
        "  sight: {task: E-LOC-LOS, ground_truth: los.csv}\n"
    )
    (tmp_path / "team").mkdir()
    pq.write_table(
        pa.table({"scene_id": [2, 1], "azimuth_deg": [16.0, 1.0]}), tmp_path / "team/aoa.parquet"
    )
    sight = {"scene_id": ["1", "2"], "p_los": [0.9, 0.6], "p_nlos": [0.1, 0.4]}
    pq.write_table(pa.table(sight), tmp_path / "team/los.parquet")
    return tmp_path


def manifest(contest, **first):
    bundles = [
        {"task_id": "E_LOC_AOA", "split": "HOLDOUT", "rows": "aoa.parquet"} | first,
        {"task_id": "E_LOC_LOS", "split": "HOLDOUT", "rows": "los.parquet"},
    ]
    path = contest / "team/submission.json"
    path.write_text(json.dumps({"model": "Team A", "bundles": bundles}))
    return path


def test_a_submission_does_not_depend_on_the_grids_own_checkpoints(contest):
    rows = gridrank.Submission(manifest(contest)).score(contest / "grid.yaml", ["checkpoints=[]"])
    assert [row.value for row in rows] == [4, 0.5]


@pytest.mark.long
def test_a_submission_is_scored_with_its_audit_trail_and_twice_is_harmless(contest):
    sha256 = hashlib.sha256((contest / "team/aoa.parquet").read_bytes()).hexdigest()
    path = manifest(contest, prediction_bundle_hash=sha256)
    angles, sight = gridrank.Submission(path).score(contest / "grid.yaml")
    assert (angles.suite, angles.rank, angles.value, sight.value) == ("angles@1", 1, 4, 0.5)
    assert (angles.run_manifest.prediction_bundle_hash, angles.run_manifest.verdict) == (
        sha256,
        "eligible",
    )
    assert angles.data_release_hash != sight.data_release_hash
    before = files_of(contest / "results")

    again = command("submit", path, "--emit", "json", cwd=contest)
    assert (
        json.loads(again.stdout)["rows"][0]["run_manifest"]["run_id"] == angles.run_manifest.run_id
    )
    assert "Team A on sight@1: eligible" in command("submit", path, cwd=contest).stdout
    assert files_of(contest / "results") == before


def test_one_bad_bundle_means_that_none_is_scored(contest):
    bad = {"scene_id": ["1", "2"], "p_los": [0.9, 0.9], "p_nlos": [0.1, 0.4]}
    pq.write_table(pa.table(bad), contest / "team/los.parquet")
    said = command("submit", manifest(contest), cwd=contest, code=2).stderr
    assert "los.parquet, scene_id '2'" in said
    assert not (contest / "results").exists()


@pytest.mark.parametrize(
    ("first", "said"),
    [
        ({"rows": "../secret.parquet"}, "outside"),
        ({"rows": "/etc/hostname"}, "outside"),
        ({"rows": "link.parquet"}, "outside"),
        ({"rows": "*.parquet"}, "not a .parquet file"),
        ({"rows": "${oc.env:HOME}.parquet"}, "not a .parquet file"),
        ({"prediction_bundle_hash": "0" * 64}, "the manifest says"),
        ({"task_id": "E_CH_CSI"}, "no single suite"),
        ({"task_id": "E_LOC_LOS"}, "several bundles"),
        ({"row": "x"}, "Did you mean 'rows'"),
    ],
)
def test_a_bad_manifest_is_refused(contest, first, said):
    (contest / "secret.parquet").write_bytes((contest / "team/aoa.parquet").read_bytes())
    (contest / "team/link.parquet").symlink_to(contest / "secret.parquet")
    with pytest.raises(gridrank.InputError, match=said):
        gridrank.Submission(manifest(contest, **first)).score(contest / "grid.yaml")


@pytest.mark.long
def test_verify_catches_one_flipped_byte_and_a_rerun_mends_it(toy):
    gridrank.run(toy.grid)
    assert "3 evaluations scored again" in toy.command("verify").stdout
    bundle = next(toy.store.glob("bundles/*/*.parquet"))
    data = bytearray(bundle.read_bytes())
    data[len(data) // 2] ^= 1
    bundle.write_bytes(data)
    said = toy.command("verify", code=1).stdout
    assert bundle.name in said
    assert " on toy@1" in said

    bundle.unlink()
    gridrank.run(toy.grid)
    toy.command("verify")


def test_verify_names_a_score_that_its_bundle_does_not_give(toy):
    gridrank.run(toy.grid, ["checkpoints=checkpoints/weak.json"])
    (path,) = toy.store.glob("evaluations/*/*.json")
    forged = sealed.read(path, StoredEvaluation)
    forged.scores.results["night"]["overall"]["accuracy"] = 1.0
    path.write_bytes(sealed.seal(msgspec.structs.replace(forged)))
    said = toy.command("verify", code=1).stdout
    assert "weak on toy@1: night/accuracy is stored as 1.0, and scores 0.375 now" in said


@pytest.mark.long
def test_verify_says_when_the_ground_truth_has_changed(toy):
    gridrank.run(toy.grid)
    truth = toy.folder / "truth.csv"
    truth.write_text(truth.read_text().replace("day_0,a", "day_0,b"))
    assert "truth.csv has changed" in toy.command("verify", code=1).stdout
    gridrank.run(toy.grid)
    toy.command("verify")
