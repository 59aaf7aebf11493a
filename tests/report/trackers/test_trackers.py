"""The real clients, in their local and offline modes or against a stand-in server."""

import json
import socket
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from gridrank.report.trackers.rows import ExportRow
from gridrank.report.trackers.send import without_credentials
from report_support import boards_of, record, suite_document
from support import GRIDRANK, ROOT, need

pytestmark = pytest.mark.long

LABELS = ["epoch_7 size=1", "epoch_7 size=2"]


def query(workplace, statement):
    """MLflow's own database, read directly, as its client takes seconds to import."""
    with closing(sqlite3.connect(workplace.folder / "runs.db")) as database, database:
        return database.execute(statement).fetchall()


def assert_private(text, store):
    for private in ("hunter2", str(store.parent), sys.prefix, f'"{socket.gethostname()}"'):
        assert private not in text


def spooled(workplace):
    files = (workplace.folder / ".visin" / "runs").glob("*.jsonl")
    bodies = [json.loads(line)["body"] for file in files for line in file.read_text().splitlines()]
    return sorted(bodies, key=lambda body: body["checkpoint"].get("label", ""))


def test_a_row_names_its_scores_safely_and_leaves_out_the_undefined(tmp_path):
    suite = suite_document("toy", ["a/b", "a?b", ".."], heldOut=["absent"])
    [board] = boards_of(record(tmp_path, suite, {"m": {"a/b": 0.25, "a?b": 0.5, "..": 0.75}}))
    metrics = ExportRow(board, board.entries[0]).metrics()
    conditions = {name: v for name, v in metrics.items() if name.startswith("condition/")}
    assert list(conditions.values()) == [0.25, 0.5, 0.75]
    assert [name.split("/")[1][:3] for name in conditions] == ["a_b", "a_b", "_.-"]
    assert metrics.keys() - conditions.keys() == {"overall/ap", "weakest/value", "weakest/gap"}


def test_a_row_keeps_its_id_until_its_scores_change(tmp_path):
    def ids(scores):
        [board] = boards_of(record(tmp_path, suite_document("toy", ["day"]), scores))
        return {entry.label: ExportRow(board, entry).id for entry in board.entries}

    first = ids({"m": {"day": 0.5}})["m"]
    assert ids({"better": {"day": 0.9}})["m"] == first
    assert ids({"m": {"day": 0.6}})["m"] != first


def test_tags_are_sent_and_leave_the_id_alone(tmp_path):
    [board] = boards_of(record(tmp_path, suite_document("toy", ["day"]), {"ep_3": {"day": 0.5}}))
    row = ExportRow(board, board.entries[0])
    untagged, known_as = row.parameters(), row.id
    assert (untagged["step"], [name for name in untagged if "tag" in name]) == ("3", [])
    row.entry.model.tags.update(model="wide", iter="0900")
    assert row.parameters() == untagged | {"step": "900", "tag/model": "wide", "tag/iter": "0900"}
    assert row.id == known_as


def test_visin_gets_tags_in_the_provenance(workplace, seeded_store):
    need("visin")
    workplace.export("visin", seeded_store, "test", "--project", "demo", VISIN_MODE="offline")
    [body] = [body for body in spooled(workplace) if body["checkpoint"]["label"] == "w1-2"]
    tags = json.loads(body["provenance"]["gridrank"]["tags"])
    assert tags == {"recipe": "wide", "seed": "1", "step": "2"}


def test_mlflow_gets_each_row_once(workplace, sweep):
    need("mlflow", "sqlalchemy", "alembic")
    options = "--experiment", "trial", "--tracking-uri", "sqlite:///runs.db"
    assert "2 sent." in workplace.export("mlflow", sweep, *options).stdout
    runs = query(workplace, "select run_uuid, name from runs order by name")
    assert [name for _, name in runs] == LABELS
    (one, other), (metrics, _), (tags, _) = (
        [
            dict(query(workplace, f"select key, value from {t} where run_uuid = '{r}'"))
            for r, _ in runs
        ]
        for t in ("params", "metrics", "tags")
    )
    assert one["checkpoint_key"] == other["checkpoint_key"]
    assert one["model_key"] != other["model_key"]
    assert (one["step"], one["weakest_condition"]) == ("7", "fog & rain")
    assert (metrics["overall/accuracy"], metrics["condition/day/accuracy"]) == (0.75, 0.9)
    assert metrics["interval/low"] < 0.75 < metrics["interval/high"]
    assert set(tags) == {"gridrank.id", "mlflow.runName"}
    assert_private(json.dumps([one, other, tags]), sweep)

    # As if the export had been killed during this run.
    query(workplace, f"update runs set status = 'RUNNING' where name = '{LABELS[0]}'")
    again = workplace.export("mlflow", sweep, *options).stdout
    assert "1 already there" in again
    assert "1 sent" in again
    active = "select name, status from runs where lifecycle_stage = 'active' order by name"
    assert query(workplace, active) == [(label, "FINISHED") for label in LABELS]


def test_a_failing_mlflow_server_is_reported_without_the_password(workplace, sweep):
    need("mlflow")
    options = "--url", "http://me:hunter2@{address}"
    hurry = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0"}
    done = workplace.export("mlflow", sweep, *options, answer="none", code=1, **hurry)
    assert "The export to MLflow stopped after 0 of 2 results" in done.stderr
    assert "http://127.0.0.1" in done.stderr
    assert "hunter2" not in done.stdout + done.stderr


def test_a_password_in_a_query_is_hidden():
    shown = without_credentials("postgresql://me:p@ss@db/runs?password=hunter2&port=1")
    assert shown == "postgresql://db/runs?password=(hidden)&port=1"


def test_wandb_gets_each_row_once(workplace, sweep):
    need("wandb")
    assert "2 written" in workplace.export("wandb", sweep, WANDB_MODE="offline").stdout
    assert "2 already there" in workplace.export("wandb", sweep, WANDB_MODE="offline").stdout
    folders = list(workplace.folder.glob("wandb/offline-run-*"))
    logs = [next(run.glob("*.wandb")).read_bytes().decode("latin-1") for run in folders]
    assert sorted(label for log in logs for label in LABELS if label in log) == LABELS
    for log in logs:
        assert "0.75" in log.partition("overall/accuracy")[2][:12]
        assert_private(log, sweep)
    assert [path for run in folders for path in run.glob("files/*")] == []
    other = workplace.export("wandb", sweep, "--project", "team/other", WANDB_MODE="offline")
    assert "2 written" in other.stdout


def test_a_deleted_wandb_run_is_sent_again_once(workplace, sweep):
    need("wandb")
    state = workplace.folder / "state.json"

    def export(status, **runs):
        state.write_text(json.dumps(runs))
        server = [sys.executable, Path(__file__).with_name("wandb_server.py"), state, status]
        command = [*GRIDRANK, "export", "wandb", "--store", sweep, "--url", "http://{address}"]
        done = workplace.run(*server, *command, WANDB_API_KEY="a" * 40, WANDB_INIT_TIMEOUT="3")
        return done.stdout, json.loads(state.read_text())["live"]

    _, (deleted, kept) = export(410, live=[], deleted=[])
    # The client tries a 409 again until its time is up, and gives up on a 410 at once.
    said, live = export(409, live=[kept], deleted=[deleted])
    assert "1 sent" in said
    assert "1 already there" in said
    assert (len(live), kept in live) == (2, True)
    said, later = export(410, live=live, deleted=[deleted])
    assert ("2 already there" in said, later) == (True, live)


def test_wandb_without_a_key_fails_plainly(workplace, sweep):
    need("wandb")
    done = workplace.export("wandb", sweep, "--url", "http://{address}", answer=401, code=1)
    assert "The export to W&B stopped after 0 of 2 results" in done.stderr
    assert "API key" in done.stderr


def test_visin_keeps_the_rows_of_one_checkpoint_apart(workplace, sweep):
    need("visin")
    for said in ("2 written for a later sync", "2 already there"):
        done = workplace.export("visin", sweep, "--project", "demo", VISIN_MODE="offline")
        assert said in done.stdout
    [board], bodies = boards_of(sweep), spooled(workplace)
    keys = {entry.label: entry.model.key for entry in board.entries}
    assert [body["checkpoint"] for body in bodies] == [
        {"kind": "local", "sha256": keys[label], "label": label} for label in LABELS
    ]
    body = bodies[0]
    assert (body["suite"], body["projectId"]) == ("weather@1", "demo")
    assert body["results"]["day"]["overall"]["accuracy"] == 0.9
    assert body["sampleCounts"] == {"day": 20, "fog & rain": 20}
    assert body["evidence"].keys() >= {"data", "evaluator"}
    assert body["evidence"]["protocolDigest"] == board.digest
    assert list(body["provenance"]) == ["gridrank"]
    assert_private(json.dumps(bodies), sweep)
    options = "--project", "demo", "--by-checkpoint"
    done = workplace.export("visin", sweep, *options, VISIN_MODE="offline", code=2)
    assert "share a checkpoint" in done.stderr


def test_visin_gets_a_recorded_checkpoint_under_its_own_digest(workplace, tmp_path):
    need("visin")
    scores = {"known": {"day": 0.5, "fog": 0.25}, "partial": {"day": 0.5}}
    store = record(tmp_path, suite_document("toy", ["day", "fog"]), scores, {"known": "ab" * 32})
    done = workplace.export("visin", store, "toy", VISIN_MODE="offline", VISIN_PROJECT="demo")
    assert "not ranked: 1 result" in done.stderr
    [body] = spooled(workplace)
    assert body["checkpoint"] == {"kind": "local", "sha256": "ab" * 32, "label": "known"}


def test_a_visin_server_is_sent_the_same_bodies_each_time(workplace, sweep):
    need("visin")
    options = "--url", "http://{address}", "--project", "demo", "--push-suite"
    for _ in range(2):
        done = workplace.export("visin", sweep, *options, answer=200, VISIN_TOKEN="hunter2")
        assert "2 sent" in done.stdout
    requests = workplace.requests()
    assert [path for path, _ in requests[:3]] == ["/api/suites", *["/api/evaluations"] * 2]
    assert requests[3:] == requests[:3]
    assert requests[1][1]["uuid"] != requests[2][1]["uuid"]
    done = workplace.export("visin", sweep, *options[:4], answer=403, code=1, VISIN_TOKEN="hunter2")
    assert "The export to Visin stopped after 0 of 2 results" in done.stderr
    assert "hunter2" not in done.stderr


@pytest.mark.parametrize(
    ("arguments", "variables", "advice"),
    [
        (["visin"], {}, "Set VISIN_URL and VISIN_TOKEN"),
        (["visin"], {"VISIN_MODE": "offline"}, "Give --project"),
        (["mlflow", "--push-suite"], {}, "are for Visin"),
        (["mlflow", "wether"], {}, "Did you mean 'weather@1'?"),
    ],
)
def test_bad_input_says_what_to_do(workplace, sweep, arguments, variables, advice):
    need("visin")
    assert (
        advice in workplace.export(arguments[0], sweep, *arguments[1:], code=2, **variables).stderr
    )


@pytest.mark.parametrize("tracker", ["mlflow", "wandb", "visin"])
def test_a_missing_client_prints_its_install_command(workplace, sweep, tracker):
    source = f"import sys; sys.modules[{tracker!r}] = None; from gridrank.cli import main; main()"
    done = workplace.run(sys.executable, "-c", source, "export", tracker, "--store", sweep, code=2)
    assert f"[{tracker}]" in done.stderr


def test_visin_knows_a_released_result_by_the_same_uuid(workplace):
    """With another, an export after an upgrade would list each result twice. From 8cd2fbb."""
    need("visin")
    store = ROOT / "tests/store/format-1-full/results"
    for suite in ("bbox", "theirs"):
        workplace.export("visin", store, suite, "--project", "demo", VISIN_MODE="offline")
    assert sorted(body["uuid"][9:17] for body in spooled(workplace)) == [
        "486dbc2a",
        "9208d8fd",
        "a0d264b2",
        "e3b29cc4",
    ]


def test_an_outdated_row_is_not_exported(workplace, toy):
    need("mlflow")
    toy.run()
    toy.run("+predictor.revision=2", "checkpoints=checkpoints/weak.json")
    done = workplace.export("mlflow", toy.store)
    assert "Left out, as outdated: steady, diurnal." in done.stderr
    assert "1 result for" in done.stdout + done.stderr
