"""Keys and seeds that users' stores depend on. Every expected value comes from commit 8cd2fbb."""

import csv
import hashlib
import io
import json
import shutil

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

import gridrank
from gridrank.digests import digest_value
from gridrank.models import hub
from gridrank.plan.keys import hub_checkpoint_key
from gridrank.rank.ranking import rank_store
from gridrank.report.trackers.rows import ExportRow
from gridrank.store.folder import Store
from gridrank.tasks.family import type_name
from predict_support import seen, spy_grid, take_calls
from store.write_fixture import MODELS, OUTPUTS, SKILLS, STEPS, pixels
from support import ROOT, need
from support import gridrank as command
from toy import files_of

FIXTURE = ROOT / "tests/store/format-1-full"
WORK = ("bundles", "predictions", "evaluations", "suites", "shards", "runs")


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(FIXTURE, tmp_path / "project")


def stored_work(project):
    return {folder: files_of(project / "results" / folder) for folder in WORK}


# The release measured this from the mean of the peers, net of a model's level, and so called the
# best model behind. These are worked out by hand from the median, and all other rows have none.
BEHIND_PEERS = {
    ("photos@1", "classifier"): ("day", -0.4),
    ("pinned@1", "recall skill=0.4"): ("night", -0.2),
    ("theirs@2", "sent"): ("night", -0.125),
    ("theirs@2", "paper"): ("day", -0.05),
}


def with_corrected_peers(document):
    for board in document["boards"]:
        suite = "{slug}@{version}".format_map(board["suite"])
        for entry in board["entries"]:
            found = BEHIND_PEERS.get((suite, entry["label"]))
            entry["summary"]["behindPeers"] = found and {"condition": found[0], "delta": found[1]}
    return document


def csv_with_corrected_peers(text):
    head, *rows = csv.reader(text.splitlines())
    at = head.index("behind_peers_condition")
    for row in rows:
        row[at : at + 2] = map(str, BEHIND_PEERS.get((row[0], row[2]), ("", "")))
    csv.writer(corrected := io.StringIO(), lineterminator="\n").writerows([head, *rows])
    return corrected.getvalue()


def boards_now_and_as_released(project):
    """Without `tags`, which entries have gained. Only the one sweep gives any, once it has run."""

    def untagged(fields):
        assert fields.pop("tags", {}).keys() <= {"skill"}
        return fields

    printed = command(*OUTPUTS["leaderboard.json"], cwd=project).stdout
    released = (project / "expected/leaderboard.json").read_text()
    return json.loads(printed, object_hook=untagged), with_corrected_peers(json.loads(released))


def test_the_released_store_gives_the_released_outputs(project):
    now, released = boards_now_and_as_released(project)
    assert json.dumps(now) == json.dumps(released)
    for name in OUTPUTS.keys() - {"leaderboard.json"}:
        printed = command(*OUTPUTS[name], cwd=project).stdout
        expected = (project / "expected" / name).read_text()
        expected = csv_with_corrected_peers(expected) if name == "leaderboard.csv" else expected
        assert printed == expected, name


def test_no_grid_predicts_or_scores_again_and_the_boards_are_the_same(project):
    before = stored_work(project)
    assert len(before["evaluations"]) == 30
    for step in STEPS:
        said = command(*step, cwd=project).stderr
        assert step[0] == "record" or " 0 to run." in said, step
    assert stored_work(project) == before
    now, released = boards_now_and_as_released(project)
    assert now == released


@pytest.mark.long
def test_the_released_store_passes_its_audit(project):
    said = command("verify", cwd=project).stdout
    assert said == "No drift: 147 files hashed and 25 evaluations scored again.\n"


@pytest.mark.long
def test_scoring_the_released_bundles_again_gives_the_released_boards(project):
    """Recorded and evaluator scores are made again too. Only the predictions are kept."""
    for folder in ("evaluations", "suites", "journal"):
        shutil.rmtree(project / "results" / folder)
    predictions = files_of(project / "results/predictions")
    for step in STEPS:
        command(*step, cwd=project)
    assert files_of(project / "results/predictions") == predictions
    released, fresh = (
        {path.name: json.loads(path.read_text())["record"] for path in folder.glob(stored)}
        for stored in ["results/evaluations/*/*.json"]
        for folder in (FIXTURE, project)
    )
    assert fresh.keys() == released.keys()
    for name, record in released.items():
        # The release gave a false hint about corners to predictors, whose boxes are corners.
        warnings = [said for said in record.pop("warnings", []) if "corners" not in said]
        assert fresh[name].pop("warnings", []) == warnings
        assert fresh[name].keys() == record.keys()
        assert close(fresh[name]["attempt"]["results"], record["attempt"]["results"])
    now, released = (
        [[(row["rank"], row["label"]) for row in board["entries"]] for board in document["boards"]]
        for document in boards_now_and_as_released(project)
    )
    assert now == released


def close(fresh, released):
    """The last digits of a logarithm or a sine depend on the processor."""
    if isinstance(released, dict):
        same_keys = list(fresh) == list(released)
        return same_keys and all(close(fresh[key], released[key]) for key in released)
    return fresh == pytest.approx(released, abs=1e-12)


def pixels_given(folder, **suite):
    """The digest of each image that a predictor is given for one sample, the clean one too."""
    grid = spy_grid(folder, 1, suite=suite)
    Image.fromarray(pixels(3).astype(np.uint8)).save(folder / "images/dark/0.png")
    gridrank.run(grid)
    return [digest[:16] for sample, digest in seen(take_calls(folder)) if sample == "dark/0.png"]


@pytest.mark.long
def test_a_corruption_gives_the_released_pixels(tmp_path):
    need("imagecorruptions")
    # One draws from NumPy's global generator, and the other from the one that it is handed.
    pixel_digests = pixels_given(
        tmp_path, corruptions=["gaussian_noise", "impulse_noise"], severities=[2]
    )
    assert pixel_digests == ["bb4cf049c65a0489", "d3d52756f1bf00cd", "d646f5209250e4e6"]


def test_a_users_transform_gives_the_released_pixels(tmp_path):
    (tmp_path / "models.py").write_text(MODELS)
    (tmp_path / "skills.py").write_text(SKILLS)
    dusk = {"_target_": "models.darken", "severities": [1, 0.5], "floor": 3}
    assert pixels_given(tmp_path, transforms={"dusk": dusk}) == [
        "3cb84f8aed52dd99",
        "8a57c7d1f87bb4e4",
        "d646f5209250e4e6",
    ]


def test_a_hub_checkpoint_keeps_its_key():
    pinned, _ = hub.pin(f"hf://Org/Name@{'AB' * 20}:weights/best.pt")
    key = hub_checkpoint_key(pinned.repo, pinned.commit, pinned.file)
    assert key == f"hf:org/name@{'ab' * 20}:weights/best.pt"


def test_an_exported_result_keeps_its_id(project):
    (board,) = rank_store(Store.existing(project / "results"), "bbox")
    assert ExportRow(board, board.entries[0]).id == "e2fbe8deb4f52a5f98169885b1f0367e"


def test_values_are_hashed_as_this_exact_json():
    """Settings are in keys, so a JSON library that spelt 1e-07 otherwise would move them."""
    value = {"b": [1, 1.0, 1e-7, 1e16, 0.1, -0.0, None, True], "a": "é\n", 3: (1, 2)}
    text = '[{"3":[1,2],"a":"é\\n","b":[1,1.0,1e-7,1e16,0.1,-0.0,null,true]}]'
    assert digest_value(value) == hashlib.sha256(text.encode()).hexdigest()


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (pa.list_(pa.list_(pa.float64(), 4)), "list<item: fixed_size_list<item: double>[4]>"),
        (pa.list_(pa.field("value", pa.float32(), False)), "list<value: float not null>"),
        (pa.list_(pa.bool_()), "list<item: bool>"),
    ],
)
def test_column_types_are_spelt_as_released(kind, name):
    assert type_name(kind) == name
