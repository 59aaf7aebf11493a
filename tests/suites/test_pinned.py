"""Grids that are held to a suite file."""

import json

import pytest

import gridrank
from support import gridrank as command
from toy import OVERALL

pytestmark = pytest.mark.long


@pytest.fixture
def pinned(toy):
    for weather in ("day", "night"):
        (toy.folder / f"{weather}.txt").write_text("".join(f"{weather}_{n}\n" for n in range(8)))
    del toy.suite["condition_axis"]
    toy.suite["splits"] = {"day": "day.txt", "night": "night.txt"}
    toy.configure()
    command("suites", "freeze", toy.grid, "-o", toy.folder / "suite.json")
    toy.suite["file"] = "suite.json"
    toy.configure()
    return toy


def edit(toy, **protocol):
    path = toy.folder / "suite.json"
    document = json.loads(path.read_text())
    path.write_text(json.dumps(document | {"protocol": document["protocol"] | protocol}))


def reasons(toy):
    return {(row["state"], *(r["code"] for r in row["reasons"])) for row in toy.board()["unranked"]}


def test_a_frozen_suite_is_the_inline_one(pinned):
    pinned.run("suites.toy.file=null")
    inline = pinned.board()
    assert "3 stored" in pinned.run().stderr
    assert pinned.board() == inline
    assert {entry["evidenceLevel"] for entry in inline["entries"]} == {"observed"}
    lists = [f"{weather}={pinned.folder}/{weather}.txt" for weather in ("day", "night")]
    digest = json.loads(command("suites", "manifest", *lists).stdout)["manifestSha256"]
    assert digest in (pinned.folder / "suite.json").read_text()

    command(
        "suites", "freeze", pinned.grid, "toy", "--version", "2", "-o", pinned.folder / "two.yaml"
    )
    pinned.run("suites.toy.file=two.yaml")
    assert pinned.board("toy")["suite"]["version"] == 2
    assert pinned.board("toy@1") == inline


@pytest.mark.parametrize("spoil", [lambda path: path.unlink(), lambda path: path.write_text("\n")])
def test_a_missing_split_list_is_a_warning_and_the_rest_is_stored(pinned, spoil):
    spoil(pinned.folder / "night.txt")
    assert "night.txt: absent or empty" in pinned.run().stderr
    assert reasons(pinned) == {("incomplete", "missing-condition")}
    assert len(pinned.predicted()) == 3 * 8
    pinned.run("suites.toy.file=null", "store=inline", code=2)


def test_other_samples_or_labels_are_incompatible(pinned):
    day, truth = pinned.folder / "day.txt", pinned.folder / "truth.csv"
    listed = day.read_text()
    day.write_text(listed.replace("day_0", "night_0"))
    assert "stored as incompatible" in pinned.run().stderr
    assert reasons(pinned) == {("incompatible", "data-mismatch")}

    day.write_text(listed)
    truth.write_text(truth.read_text().replace("day_0,a", "day_0,b"))
    pinned.run()
    assert reasons(pinned) == {("incompatible", "protocol-mismatch")}

    command("suites", "freeze", pinned.grid, "-o", pinned.folder / "suite.json")
    assert gridrank.run(pinned.grid) == 0.75 - 1 / 16
    assert pinned.board("toy")["suite"]["version"] == 2


def test_a_run_on_the_wrong_labels_does_not_unseat_the_right_ones(pinned):
    gridrank.run(pinned.grid)
    truth = pinned.folder / "truth.csv"
    truth.write_text(truth.read_text().replace("day_0,a", "day_0,b"))
    assert gridrank.run(pinned.grid) is None
    assert pinned.scores() == OVERALL


def test_labels_that_the_suite_does_not_pin_are_still_compared(pinned):
    edit(pinned, settings={})
    gridrank.run(pinned.grid)
    truth = pinned.folder / "truth.csv"
    truth.write_text(truth.read_text().replace("day_0,a", "day_0,b"))
    gridrank.run(pinned.grid, ["checkpoints=checkpoints/weak.json"])
    assert pinned.scores() == {name: value - 1 / 16 for name, value in OVERALL.items()}


def test_another_evaluator_is_refused_with_the_two_ways_out(pinned):
    edit(pinned, evaluator={"package": "visin-fusion"})
    said = pinned.run(code=2).stderr
    assert "command predictor" in said
    assert "pin a new version" in said


def test_a_pinned_version_never_changes(pinned):
    gridrank.run(pinned.grid)
    edit(pinned, aggregation="pooled")
    with pytest.raises(gridrank.InputError, match="new version"):
        gridrank.run(pinned.grid)
    assert pinned.scores() == OVERALL


def test_a_repeated_sample_is_scored_once_and_an_unknown_one_is_named(pinned):
    day = pinned.folder / "day.txt"
    day.write_text(day.read_text() + "day_0\n")
    assert "more than once" in pinned.run("suites.toy.file=null").stderr
    assert pinned.scores() == OVERALL
    day.write_text("day_0\nday_99\n")
    assert "'day_99' names no single sample" in pinned.run(code=2).stderr


def test_only_counted_conditions_enter_the_overall(toy):
    gridrank.run(toy.grid, ["suites.toy.baseline=day"])
    summaries = {entry["label"]: entry["summary"] for entry in toy.board()["entries"]}
    assert toy.scores() == {"steady": 0.75, "weak": 0.375, "diurnal": 0.25}
    assert summaries["weak"]["rPC"] == 1.5  # the highest, and no reason to rank first
    assert summaries["weak"]["worst"]["condition"] == "night"
