"""Recorded scores, and the rules of ranking, on numbers that can be checked by eye."""

import csv
import json

import pytest

import gridrank
from gridrank.api.record import record_scores
from suites_support import body, save, suite
from support import gridrank as command
from toy import Toy

HEADER = "model,condition,sample_count,ap,err\n"


class Project:
    def __init__(self, folder):
        self.folder, self.store = folder, folder / "store"
        self.suite = save(folder / "suite.json", suite())

    def record(self, content, **options):
        path = self.folder / ("scores.csv" if isinstance(content, str | bytes) else "scores.json")
        content = json.dumps(content) if path.suffix == ".json" else content
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return record_scores(path, str(self.suite), self.store, **options)

    def table(self, **models):
        rows = [
            f"{m},day,30,{day!r},{1 - day}\n{m},night,10,{night!r},{1 - night}\n"
            for m, (day, night) in models.items()
        ]
        return self.record(HEADER + "".join(rows))

    def board(self, **options):
        return gridrank.leaderboard(self.store, **options).to_dict()

    def ranks(self, **options):
        return [(entry["rank"], entry["label"]) for entry in self.board(**options)["entries"]]

    def value(self):
        return [entry["summary"]["headline"]["value"] for entry in self.board()["entries"]]


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_an_entry_has_its_weakest_condition_and_gap(project):
    project.table(a=(0.75, 0.25), b=(0.375, 0.375))
    a, b = project.board()["entries"]
    assert a["summary"]["worst"] == {"condition": "night", "value": 0.25}
    assert (a["summary"]["gap"], a["conditions"]) == (0.25, {"day": 0.75, "night": 0.25})
    assert b["summary"]["worst"]["condition"] == "day"  # the first listed of equals
    assert [a["summary"]["behindPeers"]["condition"], b["summary"]["behindPeers"]["condition"]] == [
        "night",
        "day",
    ]
    assert [a[key] for key in ("rankRange", "tiedWithBest", "conditionIntervals")] == [None] * 3


def test_ranking_by_the_worst_case_or_by_a_metric_where_lower_is_better(project):
    project.table(a=(0.75, 0.25), b=(0.375, 0.375))
    assert project.ranks(rank_by="worst") == [(1, "b"), (2, "a")]
    first = project.board(metric="err")["entries"][0]
    assert (first["label"], first["summary"]["gap"]) == ("a", 0.25)
    assert first["summary"]["worst"] == {"condition": "night", "value": 0.75}
    with pytest.raises(gridrank.InputError, match="Did you mean 'err'"):
        project.board(metric="error")


def test_ties_are_measured_from_the_first_of_their_group(project):
    values = {"a": 0.9, "b": 0.5, "c": 0.5 - 0.8e-9, "d": 0.5 - 1.6e-9, "e": 0.1, "f": 0.1}
    project.table(**{name: (value, value) for name, value in values.items()})
    assert [rank for rank, _ in project.ranks()] == [1, 2, 2, 4, 5, 5]
    keys = [entry["modelKey"] for entry in project.board()["entries"][-2:]]
    assert keys == sorted(keys)


def test_the_latest_eligible_attempt_ranks(project):
    for value in (0.75, 0.25):
        project.table(a=(value, value))
    assert project.value() == [0.25]  # the latest, not the best
    project.table(a=(0.75, 0.75))
    assert project.value() == [0.75]
    project.table(a=(75, 75))
    assert project.value() == [0.75]
    project.record(body(status="failed", label="a", supersedesId="x"))
    assert project.value() == [0.25]


def test_the_unranked_show_their_reason_and_fix(project):
    project.record(HEADER + "half,day,30,0.5,1\nwhole,day,30,0.5,1\nwhole,night,10,0.5,1\n")
    assert project.board()["unranked"][0]["reasons"] == [
        {"code": "missing-condition", "detail": "night"}
    ]
    for form in ("text", "md"):
        shown = command("leaderboard", "--store", project.store, "--emit", form).stdout
        assert "missing-condition(night)" in shown
        assert "Give predictions or scores" in shown
    table = command("leaderboard", "road@1", "--store", project.store, "--emit", "csv").stdout
    assert [(r["model"], r["rank"]) for r in csv.DictReader(table.splitlines())] == [
        ("whole", "1"),
        ("half", ""),
    ]


def test_visin_json_is_joined_by_checkpoint(project):
    local = {"kind": "local", "sha256": "AB" * 32, "label": "epoch_3"}
    hub = {"kind": "hf", "repo": "Acme/Net", "commit": "c" * 40}
    project.record(
        [body(checkpoint=local), {"op": "evaluation", "body": body(0.1, 0.1, checkpoint=hub)}]
    )
    project.record(body(1, 1, checkpoint=local | {"label": "final"}))
    assert [(e["label"], e["checkpointKey"]) for e in project.board()["entries"]] == [
        ("final", "sha256:" + "ab" * 32),
        ("Acme/Net @ ccccccc", f"hf:acme/net@{'c' * 40}:"),
    ]


@pytest.mark.parametrize(
    "content",
    [
        "Scores\n\n Model ;CONDITION;Sample Count;AP;err\n"
        "a;Day;30,0;0,5;1\n;;;;\na;night;10;0,25;3\n".encode("utf-16"),
        b"\xef\xbb\xbf,model,condition,sample_count,ap,err\r\n"
        b"0,a,day,30.0,50%,1\r\n1,a,night,10,2.5e-1,3\r\n",
        "err\tap\tsample_count\tcondition\tmodel\tnote\n3\t.25\t10\tnight\ta\tx\n1\t.5\t30\tday\ta\t\n",
    ],
)
def test_a_table_from_a_spreadsheet_gives_the_clean_result(project, content):
    project.record(content)
    assert project.board()["entries"][0]["conditions"] == {"day": 0.5, "night": 0.25}


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (HEADER + "a,day,30,0.5,1\na,day,30,0.6,1\n", "line 3"),
        (HEADER + "a,day,30,high,1\n", "'high'"),
        (HEADER + ",day,30,0.5,1\n", "empty"),
        ("model,condition,ap\na,day,0.5\n", "sample_count"),
        (HEADER, "no scores"),
        ([body(), body()], "names no model"),
        (body(checkpoint={"kind": "local", "sha256": "12"}), "64 hex"),
    ],
)
def test_bad_scores_are_refused_and_nothing_is_stored(project, content, said):
    with pytest.raises(gridrank.InputError, match=said):
        project.record(content)
    assert not project.store.exists()


def test_labels_that_look_alike_get_a_warning(project, caplog):
    project.record(HEADER + "é,day,30,0.5,1\ne\u0301,night,10,0.5,1\nÉ,day,30,0.5,1\n")
    assert project.ranks() == [(1, "é")]
    assert "look alike" in caplog.text


def test_a_missing_severity_makes_its_condition_missing(project):
    rows = [
        f"{m},{c},{n},0.{s},1,{s}"
        for m in "ab"
        for c, n in (("day", 30), ("night", 10))
        for s in (2, 4)
    ]
    verdicts = dict(project.record(HEADER.strip() + ",severity\n" + "\n".join(rows[:-1])))
    assert str(verdicts["b"]) == "incomplete: missing-condition(night)"
    assert project.value() == [pytest.approx(0.3)]


@pytest.mark.long
def test_recorded_rows_join_a_grids_board_and_overview(toy, project):
    gridrank.run(toy.grid, [f"store={project.store}", "suites.toy.metrics=[accuracy]"])
    table = toy.folder / "paper.csv"
    table.write_text("model,condition,sample_count,accuracy\npaper,day,8,1\npaper,night,8,1\n")
    assert (
        "paper: eligible"
        in command("record", table, "--suite", "toy", "--store", project.store).stdout
    )
    project.table(steady=(0.5, 0.5))
    assert {row["label"]: list(row["ranks"].values()) for row in project.board()["overview"]} == {
        "steady": [1, 2],
        "paper": [None, 1],
        "diurnal": [None, 3],
        "weak": [None, 4],
    }


@pytest.mark.long
def test_a_crowded_board_keeps_its_labels_readable_in_100_columns(tmp_path):
    label = "resnet50_augmix_epoch_120"
    toy = Toy(tmp_path, {label: (8, 3), "other": (7, 7)})
    truth = toy.folder / "truth.csv"
    rows = [f"night_{n},{'ab'[n % 2]},elastic_transform" for n in range(8, 14)]
    truth.write_text(truth.read_text().replace(",night", ",jpeg_compression") + "\n".join(rows))
    shown = toy.run("suites.toy.baseline=day").stdout
    (row,) = [line for line in shown.splitlines() if label in line]
    assert "elastic_transform 0.000" in row
    assert max(map(len, shown.splitlines())) <= 100
