"""`gridrank clean`: what goes, what stays, and what a job or a kill may do meanwhile."""

import copy
import itertools
import os
import shutil
import time
from pathlib import Path

import pytest

import gridrank
from gridrank.api.status import cell_logs, cell_statuses
from gridrank.api.verify import Audit
from gridrank.api.withdraw import withdraw_models
from gridrank.executors.runs import read_runs
from gridrank.plan.planner import Planner
from gridrank.store import journal, removal, sealed
from gridrank.store.folder import Store
from gridrank.store.schema import RunRecord
from toy import OVERALL, Toy, files_of

LEFT = {"steady": 0.75, "weak": 0.5}


@pytest.fixture(scope="module")
def _untidy(tmp_path_factory):
    """`weak` was replaced and `diurnal` withdrawn. `broken` fails, and so did its old weights."""
    toy = Toy(tmp_path_factory.mktemp("untidy"), shard_size=8, executor={"workers": 1})
    source = toy.folder / "toy_model.py"
    failing = 'if self.name == "broken" and samples[0].id.startswith("night"):'
    source.write_text(
        source.read_text().replace('if (HERE / f"raise-{self.name}").exists():', failing)
    )
    toy.checkpoint("broken", 1, 1)
    run(toy, "executor.retries=0", fails=True)
    toy.checkpoint("weak", 4, 4)
    toy.checkpoint("broken", 3, 1)
    run(toy, "executor.retries=0", fails=True)
    withdraw_models(toy.store, "diurnal", None, failed=False)
    toy.forget()
    return toy


@pytest.fixture
def untidy(_untidy, tmp_path):
    return copy_of(_untidy, tmp_path / "untidy")


def copy_of(toy, folder):
    twin = copy.copy(toy)
    twin.folder = shutil.copytree(toy.folder, folder)
    twin.store, twin.grid = folder / "results", folder / "grid.yaml"
    return twin


def run(toy, *overrides, fails=False):
    if not fails:
        return gridrank.run(toy.grid, overrides)
    with pytest.raises(gridrank.CellsFailedError):
        return gridrank.run(toy.grid, overrides)


def only(*names):
    return f"checkpoints=[{','.join(f'checkpoints/{name}.json' for name in names)}]"


def held(toy):
    """The models on the board whose bundles are all there."""
    store = Store(toy.store)
    (board,) = journal.Journal(store.layout).boards.values()
    rows = [listings[-1] for listings in board.current()]
    return {r.model.label for r in rows if all(map(store.bundle, r.prediction_keys.values()))}


def found(result):
    return {kind: number for kind, number in result.counts.items() if number}


def lasting_names(toy):
    """Without what is kept for an hour, in case that its writer lives."""
    names = {str(path.relative_to(toy.store)) for path in files_of(toy.store)}
    return {name for name in names if ".tmp." not in name and not name.startswith("runs/")}


def age(path, hours):
    then = time.time() - hours * 3600
    os.utime(path, (then, then))
    return path


@pytest.mark.long
def test_it_lists_and_then_removes_what_no_row_needs(untidy):
    for name, hours in (("a", 2), ("b", 0)):
        (untidy.store / f"shards/new.tmp.{name * 32}").write_bytes(b"x" * 1500)
        age(untidy.store / f"shards/new.tmp.{name * 32}", hours)
    (untidy.store / "runs/my_training").mkdir()
    age(untidy.store / "runs/my_training", 48)
    before, boards = files_of(untidy.store), untidy.board(show_all=True)
    sizes = {path: path.stat().st_size for path in before}

    said = untidy.command("clean", cwd=untidy.folder.parent).stdout
    for line in ("1 bundle of replaced", "1 bundle of withdrawn", "1 folder of ended runs"):
        assert line in said
    assert "1.5 kB  1 temporary file" in said
    assert "`gridrank clean --yes --store untidy/results` would free" in said
    assert files_of(untidy.store) == before

    result = gridrank.clean(untidy.store, remove=True)
    gone = before.keys() - files_of(untidy.store).keys()
    assert sum(result.bytes.values()) == sum(sizes[path] for path in gone)
    assert len(list(untidy.store.glob("bundles/*/*"))) == 2
    assert len(list(untidy.store.glob("shards/*/*.parquet"))) == 1  # the day of `broken`
    assert [path.name[-1] for path in untidy.store.glob("shards/new*")] == ["b"]
    assert (untidy.store / "runs/my_training").exists()
    assert untidy.board(show_all=True) == boards
    assert held(untidy) == set(LEFT)
    assert list(Audit(untidy.store).drift()) == []
    assert found(gridrank.clean(untidy.store)) == {}

    untidy.checkpoint("weak", 2, 3)
    run(untidy, only(*OVERALL))
    assert untidy.scores() == OVERALL
    assert not untidy.predicted()


def test_the_log_of_a_cell_that_is_still_failed_stays(untidy):
    run(untidy, only("steady"), "limit=2")
    assert found(gridrank.clean(untidy.store, remove=True))["runs"] == 1
    assert "bad weights" in cell_logs(untidy.store, "broken", None)[-1].read_text()
    withdraw_models(untidy.store, "broken", None, failed=False)
    assert found(gridrank.clean(untidy.store, remove=True)).keys() == {"shards", "runs"}
    assert len(os.listdir(untidy.store / "runs")) == 1


@pytest.mark.long
def test_the_best_keep_their_bundles_and_all_keep_their_scores(untidy, caplog):
    board = untidy.board()
    result = gridrank.clean(untidy.store, remove=True, keep_best=1)
    assert (result.beyond_best, held(untidy)) == (["weak"], {"steady"})
    assert untidy.board() == board
    assert {cell.model: cell.state for cell in cell_statuses(untidy.store)}["weak"] == "done"
    assert "has dropped the bundles: 1 row." in untidy.command("verify").stdout
    run(untidy, only(*LEFT))
    assert not untidy.predicted()

    run(untidy, only("steady"), "resamples=0")
    assert "`gridrank clean` has dropped the bundles: 'weak'" in caplog.text
    (reason,) = untidy.board()["unranked"][1]["reasons"]
    assert "bundle was dropped" in reason["detail"]
    run(untidy, only("steady"))  # the earlier scores count again
    assert untidy.scores() == LEFT
    assert not untidy.predicted()

    run(untidy, only(*LEFT), "resamples=0")
    assert "Scoring weak needs bundles that `gridrank clean` has dropped" in caplog.text
    assert {model for model, _ in untidy.predicted()} == {"weak"}
    assert (untidy.scores(), held(untidy)) == (LEFT, set(LEFT))
    assert "dropped" not in str(untidy.board(show_all=True))  # of the rows that were replaced


def test_a_row_that_shows_an_earlier_attempt_keeps_that_bundle(untidy):
    (untidy.folder / "toy_helper.py").write_text("CERTAINTY = None\n")
    run(untidy, only("weak"), "executor.retries=0", fails=True)
    gridrank.clean(untidy.store, remove=True, keep_best=0)
    audit = Audit(untidy.store)
    assert (list(audit.drift()), audit.rescored) == ([], 1)
    assert untidy.scores() == LEFT


@pytest.mark.long
def test_cleaning_while_a_grid_runs_costs_it_nothing(untidy):
    untidy.checkpoint("late", 7, 7)
    hold = untidy.switch("hold-late-night_0")
    with untidy.started(only("late", *LEFT)) as driver:
        untidy.held()
        withdraw_models(untidy.store, "late", None, failed=False)
        assert "shards" in found(gridrank.clean(untidy.store, remove=True))
        hold.unlink()
        while driver.poll() is None:
            gridrank.clean(untidy.store, remove=True)
    assert driver.returncode == 0, (untidy.folder / "driver.log").read_text()
    assert sorted(untidy.predicted().values()) == [1] * 16
    assert untidy.scores(show_all=True)["late"] == 0.875
    assert held(untidy) == set(LEFT)


def test_a_run_that_is_out_of_sight_keeps_its_files(untidy):
    """It is queued on another cluster, where it works on rows that have since left the board."""
    first = read_runs(Store(untidy.store).layout)[0]
    record = RunRecord(first.record.id, "ray", "another-host", 1, 0, first.record.cells)
    first.layout.record.write_bytes(sealed.seal(record))
    first.layout.plan.touch()
    first.layout.heartbeat.touch()
    assert found(gridrank.clean(untidy.store, remove=True)) == {}


def test_a_grid_that_was_planned_before_the_cleaning_predicts_what_has_gone(untidy, monkeypatch):
    def clean_and_save(planner, save=Planner.save):
        assert found(gridrank.clean(untidy.store, remove=True))["withdrawn"] == 1
        return save(planner)

    monkeypatch.setattr(Planner, "save", clean_and_save)
    assert run(untidy, only("diurnal"), "resamples=0") == 0.625
    assert held(untidy) == {"diurnal", *LEFT}


def test_a_row_that_is_listed_at_the_last_moment_keeps_its_bundle(untidy, monkeypatch):
    def list_and_set_aside(layout, path):
        monkeypatch.undo()
        run(untidy, only("diurnal"))
        return removal.set_aside(layout, path)

    monkeypatch.setattr(removal, "set_aside", list_and_set_aside)
    assert found(gridrank.clean(untidy.store, remove=True)).keys() == {"replaced", "shards", "runs"}
    assert held(untidy) == {"diurnal", *LEFT}
    assert not untidy.predicted()


@pytest.mark.long
def test_a_kill_at_any_point_loses_nothing(untidy, tmp_path, killed_at):
    def clean(toy):
        return gridrank.clean(toy.store, remove=True, keep_best=1)

    board, whole = untidy.board(), copy_of(untidy, tmp_path / "whole")
    clean(whole)
    for point in itertools.count():
        toy = copy_of(untidy, tmp_path / str(point))
        if not killed_at(point, lambda toy=toy: clean(toy)):
            break
        assert toy.board() == board
        assert "steady" in held(toy)
        assert sorted(cell.state for cell in cell_statuses(toy.store)) == ["done", "done", "failed"]
        clean(toy)
        assert lasting_names(toy) == lasting_names(whole)
    assert point > 20


def test_nothing_is_removed_on_the_word_of_a_damaged_journal(untidy):
    (untidy.store / "journal/000000001.json").write_text("{")
    with pytest.raises(gridrank.InputError, match=r"000000001\.json: damaged"):
        gridrank.clean(untidy.store, remove=True)


def test_the_bundles_of_rows_that_the_journal_has_lost_stay(untidy):
    shutil.rmtree(untidy.store / "journal")
    bundles = [age(path, 48) for path in untidy.store.glob("bundles/*/*")]
    gridrank.clean(untidy.store, remove=True)
    assert [path.exists() for path in bundles] == [True] * 4


def test_a_released_store_is_cleaned_whole(tmp_path):
    project = shutil.copytree(Path(__file__).parents[1] / "store/format-1-full", tmp_path / "old")
    store = project / "results"
    boards = gridrank.leaderboard(store, show_all=True).to_dict()
    assert gridrank.clean(store, remove=True, keep_best=0).counts["beyond_best"] > 10
    assert gridrank.leaderboard(store, show_all=True).to_dict() == boards
    assert {cell.state for cell in cell_statuses(store)} <= {"done", "failed"}
