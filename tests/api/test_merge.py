"""`gridrank merge`, and the audit of a store that another was copied over."""

import itertools
import shutil
from pathlib import Path

import pytest
import yaml

import gridrank
from gridrank.api.status import cell_logs, cell_statuses
from gridrank.api.verify import Audit
from gridrank.api.withdraw import withdraw_models
from support import gridrank as command
from toy import OVERALL, Toy, files_of

FIXTURES = Path(__file__).parents[1] / "store"


@pytest.fixture(scope="module")
def _project(tmp_path_factory):
    """The store `a` has `steady`. `b` has the other two, and `broken`, which failed."""
    toy = Toy(tmp_path_factory.mktemp("two-stores"), executor={"workers": 1, "retries": 0})
    toy.checkpoint("broken", 1, 1)
    toy.switch("raise-broken")
    run("a", "steady", folder=toy.folder)
    with pytest.raises(gridrank.CellsFailedError):
        run("b", "diurnal", "weak", "broken", folder=toy.folder)
    (toy.folder / "calls.log").unlink()
    return toy.folder


@pytest.fixture(autouse=True)
def project(_project, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(_project, tmp_path / "project"))


def run(store, *models, folder=Path(), overrides=()):
    files = ",".join(f"checkpoints/{name}.json" for name in models)
    return gridrank.run(
        folder / "grid.yaml", [f"store={store}", f"checkpoints=[{files}]", *overrides]
    )


def retrain(name, right):
    text = f'{{"name": "{name}", "day": {right}, "night": {right}}}'
    Path(f"checkpoints/{name}.json").write_text(text)


def scores(store, suite=None, **options):
    entries = gridrank.leaderboard(store, suite, **options).to_dict()["entries"]
    return {entry["label"]: entry["summary"]["headline"]["value"] for entry in entries}


def merge(store, other):
    """Merge, and see that the other store is only read and that a second merge does nothing."""
    theirs, result = files_of(Path(other)), gridrank.merge(store, other)
    ours, again = files_of(Path(store)), gridrank.merge(store, other)
    assert (files_of(Path(store)), files_of(Path(other))) == (ours, theirs)
    assert again == gridrank.MergeResult(conflicts=again.conflicts)
    assert list(Audit(Path(store)).drift()) == []
    return result


@pytest.mark.long
def test_two_stores_become_one():
    assert command("merge", "b", "--store", "a").stdout.splitlines() == [
        "Added to toy@1: diurnal, weak, broken.",
        "Copied 2 evaluations and 2 bundles from b to a.",
    ]
    assert merge("a", "b") == gridrank.MergeResult()
    shutil.rmtree("b")
    assert scores("a") == OVERALL
    assert Path("a/leaderboards/toy@1.json").read_text().count('"rank":') == 3
    gridrank.clean("a", remove=True)
    assert "bad weights" in cell_logs(Path("a"), "broken", None)[-1].read_text()
    run("a", *OVERALL)
    assert not Path("calls.log").exists()


def test_a_copy_that_went_on_brings_its_changes():
    shutil.copytree("b", "later")
    retrain("weak", 4)
    Path("toy_helper.py").write_text("CERTAINTY = 0.25\n")  # every answer is the other one
    run("later", "weak", "diurnal")
    shutil.copytree("b", "earlier")
    result = merge("b", "later")
    assert scores("b") == scores("later") == {"weak": 0.5, "diurnal": 0.375}
    assert (result.added, result.replaced) == ({"toy@1": ["weak"]},) * 2
    assert (result.updated, result.conflicts) == ({"toy@1": ["diurnal"]}, [])

    assert "weak on toy@1: replaced or withdrawn" in merge("later", "earlier").conflicts[0]
    assert scores("later") == {"weak": 0.5, "diurnal": 0.375}
    assert gridrank.clean("b", remove=True).counts["replaced"] == 2
    assert merge("b", "later") == gridrank.MergeResult()

    Path("toy_helper.py").write_text("CERTAINTY = 0.75\n")
    run("b", "diurnal")
    merge("b", "later")
    assert scores("b")["diurnal"] == 0.625


def test_different_weights_from_one_path_are_both_kept():
    retrain("steady", 8)
    run("b", "steady")
    (conflict,) = merge("a", "b").conflicts
    assert "both are on the board" in conflict
    assert list(scores("a").values()) == [1, 0.75, 0.625, 0.3125]


def test_what_was_withdrawn_in_one_store_is_not_decided_by_the_other():
    merge("a", "b")
    withdraw_models(Path("a"), "weak", None, failed=False)
    withdraw_models(Path("b"), "diurnal", None, failed=False)
    assert [said.split()[0] for said in merge("a", "b").conflicts] == ["diurnal", "weak"]
    assert scores("a") == {"steady": 0.75, "diurnal": 0.625}
    merge("new", "b")
    assert scores("new") == {"weak": 0.3125}
    assert scores("new", show_all=True) == {"diurnal": 0.625, "weak": 0.3125}


def test_rows_of_another_protocol_are_listed_and_then_scored_again():
    run("a", "steady", overrides=["+suites.toy.aggregation=pooled"])
    (conflict,) = merge("a", "b").conflicts
    assert conflict.startswith("diurnal, weak on toy@1: not ranked on the joined board (protocol")
    assert scores("a") == {"steady": 0.75}
    gridrank.clean("a", remove=True)
    run("a", "steady", overrides=["+suites.toy.aggregation=pooled"])
    assert scores("a") == OVERALL
    assert not Path("calls.log").exists()


@pytest.mark.long
def test_predictions_that_read_another_file_never_pass_for_ours():
    """Both stores have one prediction key, and only the other has scored it on a second suite."""
    Path("toy_helper.py").write_text("CERTAINTY = float(open(__file__ + '.cfg').read())\n")
    grid = yaml.safe_load(Path("grid.yaml").read_text()) | {
        "checkpoints": "checkpoints/steady.json"
    }
    grid["suites"]["second"] = dict(grid["suites"]["toy"])
    Path("toy_helper.py.cfg").write_text("0.25")
    gridrank.run(grid | {"store": "theirs"})
    Path("toy_helper.py.cfg").write_text("0.75")
    run("ours", "steady")
    assert "different results" in merge("ours", "theirs").conflicts[0]
    assert [scores("ours", suite)["steady"] for suite in ("toy", "second")] == [0.75, 0.25]

    Path("calls.log").unlink()
    for certainty in (0.75, 0.25):
        Path("toy_helper.py.cfg").write_text(str(certainty))
        gridrank.run(grid | {"store": "ours"})
        assert [scores("ours", suite)["steady"] for suite in ("toy", "second")] == [certainty] * 2
    assert not Path("calls.log").exists()


def test_a_cell_that_came_out_otherwise_in_the_other_store_is_named(monkeypatch):
    Path("toy_helper.py").write_text("import os\nCERTAINTY = float(os.environ['LUCK'])\n")
    for store, luck in (("ours", "0.75"), ("theirs", "0.25")):
        monkeypatch.setenv("LUCK", luck)
        run(store, "steady")
    (conflict,) = merge("ours", "theirs").conflicts
    assert conflict.startswith("steady on toy@1: both stores ran it and got different scores")
    assert scores("ours") == {"steady": 0.75}


def test_dropped_bundles_stay_dropped_or_come_back_from_a_copy():
    shutil.copytree("b", "backup")
    gridrank.clean("b", remove=True, keep_best=1)
    assert merge("a", "b").bundles == 1
    assert [cell.state for cell in cell_statuses(Path("a"))].count("done") == 3
    assert merge("a", "backup") == gridrank.MergeResult(bundles=1)


def test_a_damaged_bundle_is_named_and_not_taken():
    bundle = next(Path("b").glob("bundles/*/*.parquet"))
    bundle.write_bytes(bundle.read_bytes()[::-1])
    (conflict,) = gridrank.merge("a", "b").conflicts
    assert f"{bundle.name}: damaged" in conflict
    assert not list(Path("a").rglob(bundle.name))
    assert scores("a") == OVERALL


@pytest.mark.parametrize(
    ("other", "said"), [("checkpoints", "no gridrank store"), ("a", "another")]
)
def test_what_is_no_other_store_is_refused(other, said):
    with pytest.raises(gridrank.InputError, match=said):
        gridrank.merge("a", other)


@pytest.mark.long
def test_a_kill_at_any_point_loses_nothing(killed_at):
    def names(store):
        paths = (path.relative_to(store) for path in files_of(Path(store)))
        return {path for path in paths if ".tmp." not in path.name}

    gridrank.merge(shutil.copytree("a", "whole"), "b")
    for point in itertools.count():
        store = shutil.copytree("a", f"killed-{point}")
        if not killed_at(point, lambda store=store: gridrank.merge(store, "b")):
            break
        assert scores(store) in ({"steady": 0.75}, OVERALL)
        gridrank.clean(store, remove=True)
        gridrank.merge(store, "b")
        assert gridrank.leaderboard(store).to_dict() == gridrank.leaderboard("whole").to_dict()
        assert names(store) == names("whole")
    assert point > 20


def test_the_audit_finds_rows_lost_to_a_copy_and_both_of_its_fixes_work():
    shutil.copytree("a", "backup")
    shutil.copytree("b", "a", dirs_exist_ok=True)
    assert "steady" not in scores("a")
    said = command("verify", "--store", "a", code=1).stdout
    assert said.count("is not in the journal") == 1
    assert "`gridrank merge OTHER --store a`, or run their grid" in said

    run(shutil.copytree("a", "rerun"), "steady")
    merge("a", "backup")
    assert scores("a") == scores("rerun") == OVERALL
    assert list(Audit(Path("rerun")).drift()) == []
    assert not Path("calls.log").exists()


def test_a_released_store_is_merged_whole(tmp_path):
    old = shutil.copytree(FIXTURES / "format-1-full", tmp_path / "old") / "results"
    result = gridrank.merge("new", old)
    assert gridrank.merge("new", old) == gridrank.MergeResult()
    for folder in ("bundles", "predictions", "evaluations", "suites"):
        ours, theirs = (
            {path.name: path.read_bytes() for path in files_of(store / folder)}
            for store in (Path("new"), old)
        )
        assert ours == theirs
    assert (result.evaluations, result.conflicts) == (30, [])
    for show_all in (False, True):
        ours, theirs = (gridrank.leaderboard(s, show_all=show_all).to_dict() for s in ("new", old))
        assert ours == theirs
