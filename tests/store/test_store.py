"""The store as shared state: old formats, several writers, and a Unix group."""

import errno
import json
import os
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import gridrank
from gridrank import atomic
from gridrank.store import journal, sealed
from gridrank.store.folder import NewBundle, Store
from gridrank.store.schema import Failure
from support import gridrank as command
from toy import OVERALL, files_of

FORMAT_1 = Path(__file__).with_name("format-1")


@pytest.fixture
def old(tmp_path):
    """A project whose store the first release wrote. It is never written again."""
    return shutil.copytree(FORMAT_1, tmp_path / "old")


@pytest.mark.long
def test_a_store_of_format_1_opens_whole(old):
    boards = {
        b["suite"]["slug"]: b for b in gridrank.leaderboard(old / "results").to_dict()["boards"]
    }
    values = {
        slug: {entry["label"]: entry["summary"]["headline"]["value"] for entry in board["entries"]}
        for slug, board in boards.items()
    }
    assert values["toy"] == {"steady": 0.75, "diurnal": 0.625}
    assert values["road"] == {"paper": 0.375}
    assert values["boxes"] == {"exact": pytest.approx(1)}
    assert boards["toy"]["entries"][0]["summary"]["headline"]["interval"]
    assert "bad weights" in boards["toy"]["unranked"][0]["reasons"][0]["detail"]
    assert "3 evaluations scored again" in command("verify", "--store", old / "results").stdout
    status = json.loads(command("status", "--store", old / "results", "--emit", "json").stdout)
    assert status["counts"] == {"done": 4, "running": 0, "queued": 0, "failed": 1, "lost": 0}


def test_keys_of_format_1_still_find_their_work(old):
    before = files_of(old / "results")
    gridrank.run(old / "grid.yaml")
    assert not (old / "calls.log").read_text().count("steady")
    assert before.items() <= files_of(old / "results").items()
    assert len(list(old.glob("results/evaluations/*/*"))) == 5  # only the failed cell is new


def test_the_predictions_of_format_1_can_be_explained(old):
    found = gridrank.explain("diurnal", "toy", store=old / "results").to_dict()
    assert (found["headline"]["value"], found["headline"]["against"]) == (2 / 8, 8 / 8)
    assert [sample["id"] for sample in found["samples"]] == [f"night_{n}" for n in range(2, 8)]


def test_a_newer_format_is_refused_and_left_alone(old):
    (old / "results/gridrank-format-1").rename(old / "results/gridrank-format-2")
    before = files_of(old / "results")
    assert "Upgrade gridrank" in command("run", old / "grid.yaml", code=2).stderr
    assert files_of(old / "results") == before


def test_a_sound_record_of_a_later_release_is_not_taken_for_damage(old):
    (old / "results/journal/000000099.json").write_bytes(sealed.seal({"type": "novelty"}))
    assert "later gridrank" in command("leaderboard", "--store", old / "results", code=2).stderr


def test_a_folder_that_is_no_store_is_named(tmp_path):
    assert "no gridrank store" in command("leaderboard", "--store", tmp_path, code=2).stderr


def test_the_first_bundle_for_a_key_wins(tmp_path):
    store = Store(tmp_path).create()
    first = store.put_bundle("ab" * 32, lambda path: path.write_text("first") and NewBundle())
    late = store.put_bundle("ab" * 32, lambda path: path.write_text("late") and NewBundle())
    assert late == first == store.bundle("ab" * 32)
    assert store.layout.bundle(late.sha256).read_text() == "first"


def test_writers_at_the_same_time_each_get_a_journal_number(tmp_path):
    layout = Store(tmp_path).create().layout
    with ThreadPoolExecutor(8) as pool:
        list(
            pool.map(lambda n: journal.append(layout, Failure(str(n), "r", "score", "")), range(64))
        )
    assert len(journal.Journal(layout).failures) == 64
    assert sorted(os.listdir(layout.journal)) == [f"{n:09}.json" for n in range(1, 65)]


@pytest.fixture
def no_hard_links(monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)


@pytest.mark.long
def test_without_hard_links_no_journal_entry_is_lost(tmp_path, no_hard_links):
    layout = Store(tmp_path).create().layout
    failures = [Failure(str(n), "r", "score", "") for n in range(160)]
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda failure: journal.append(layout, failure), failures))
    assert len(journal.Journal(layout).failures) == 160
    assert sorted(os.listdir(layout.journal)) == [f"{n:09}.json" for n in range(1, 161)]


def test_without_hard_links_a_killed_writer_holds_nobody_up(tmp_path, no_hard_links):
    layout = Store(tmp_path).create().layout
    claim = layout.journal / "000000001.json.tmp.claim"
    claim.mkdir(parents=True)
    (claim / "entry").write_bytes(sealed.seal(Failure("killed", "r", "score", "")))
    journal.append(layout, Failure("next", "r", "score", ""))
    assert list(journal.Journal(layout).failures) == ["killed", "next"]
    assert sorted(os.listdir(layout.journal)) == ["000000001.json", "000000002.json"]


@pytest.mark.long
def test_a_store_that_is_moved_alone_still_knows_its_files(toy):
    gridrank.run(toy.grid)
    moved = Path(shutil.move(toy.store, toy.folder.parent / "elsewhere"))
    assert "3 evaluations scored again" in command("verify", "--store", moved).stdout
    toy.checkpoint("weak", 4, 4)
    gridrank.run(toy.grid, [f"store={moved}", "checkpoints=checkpoints/weak.json"])
    shutil.rmtree(toy.folder)  # the journal has the move by now
    toy.store = moved
    entries = toy.board()["entries"]
    assert [(entry["label"], entry["outdated"]) for entry in entries] == [
        ("steady", False),
        ("diurnal", False),
        ("weak", False),
    ]
    assert toy.scores() == OVERALL | {"weak": 0.5}


def test_a_project_that_is_copied_whole_goes_by_its_own_files(toy):
    gridrank.run(toy.grid, ["checkpoints=checkpoints/weak.json"])
    toy.folder = shutil.copytree(toy.folder, toy.folder.parent / "deep" / "copy")
    toy.store = toy.folder / "results"
    toy.checkpoint("weak", 4, 4)
    gridrank.run(toy.folder / "grid.yaml", ["checkpoints=checkpoints/weak.json"])
    assert toy.scores() == {"weak": 0.5}


@pytest.mark.long
def test_a_groups_store_is_open_to_the_group_whatever_the_umask(toy):
    group = 4242 if os.geteuid() == 0 else os.getegid()
    toy.store.mkdir()
    os.chown(toy.store, -1, group)
    toy.store.chmod(0o770)
    toy.switch("raise-weak")
    umask = os.umask(0o077)
    try:
        toy.run("executor.retries=0", code=1)
        toy.switch("raise-weak").unlink()
        toy.run("-m", "predictor.handicap=0")
    finally:
        os.umask(umask)
    assert toy.scores() == OVERALL
    closed = [
        path
        for path in toy.store.rglob("*")
        if path.stat().st_gid != group
        or ~path.stat().st_mode & (stat.S_IRWXG if path.is_dir() else stat.S_IRGRP)
    ]
    assert [
        path
        for path in closed
        if path.parent.parent.name != "sweeps" and path.parent.name != "sweeps"
    ] == []


def test_what_goes_into_a_folder_that_another_worker_is_opening_is_open_too(tmp_path, monkeypatch):
    def be_overtaken(path):
        monkeypatch.undo()
        atomic.make_folder(path / "inner")
        atomic.share_with_group(path)

    tmp_path.chmod(0o770)
    monkeypatch.setattr(atomic, "share_with_group", be_overtaken)
    umask = os.umask(0o077)
    try:
        outer = atomic.make_folder(tmp_path / "outer")
    finally:
        os.umask(umask)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (outer, outer / "inner")] == [0o2770] * 2


@pytest.mark.long
@pytest.mark.parametrize("store", ["unrecorded", "recorded"])
def test_stored_predictions_are_kept_and_then_follow_their_files(tmp_path, monkeypatch, store):
    """`unrecorded` was written by commit 8cd2fbb, which kept no record of a predictor's files."""
    monkeypatch.chdir(shutil.copytree(FORMAT_1.with_name("format-1-files"), tmp_path / "project"))
    assert " 0 to run" in command("run", "grid.yaml", f"store={store}").stderr
    for name in ("model.cfg", "checkpoints/run/.hydra/config.yaml", "extra.txt"):
        copy = shutil.copytree(Path.cwd(), tmp_path / Path(name).name)
        (copy / name).write_text("3")
        assert gridrank.run(copy / "grid.yaml", [f"store={store}"]) == 6 / 8
    assert gridrank.run("grid.yaml", [f"store={store}"]) == 4 / 8


def test_stored_rows_without_a_record_are_marked_when_their_code_changes(old):
    (old / "toy_helper.py").write_text("CERTAINTY = 0.9\n")
    gridrank.run(old / "grid.yaml", ["checkpoints=checkpoints/weak.json"])
    entries = gridrank.leaderboard(old / "results", "toy").to_dict()["entries"]
    assert [entry["outdated"] for entry in entries] == [True, True, False]
