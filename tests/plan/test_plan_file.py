"""A task reads only its own part of a plan, and tasks are packed by what is known."""

import os

import pytest
from msgspec.structs import replace

import gridrank
from gridrank import atomic
from gridrank.api.run import Mode, run_grids
from gridrank.config.compose import load_grid
from gridrank.executors.slurm.packing import packed
from gridrank.plan.file import PlanFile, write_plan
from gridrank.store import sealed
from gridrank.store.digest_cache import DigestCache
from gridrank.store.schema import Cost, StoredBundle
from predict_support import SUITE, spy_grid
from tile_support import tiled_grid
from toy import Toy


def plan_of(grid, *overrides):
    return run_grids([load_grid(grid, overrides)], Mode(dry_run=True)).plan


def test_what_a_task_reads_does_not_grow_with_the_grid(tmp_path, monkeypatch):
    read, pread = [], os.pread
    monkeypatch.setattr(os, "pread", lambda *a: read.append(a[1]) or pread(*a))
    sizes = []
    for count in (100, 1000):
        toy = Toy(tmp_path / f"{count:04}", {f"m{n:04}": (n, 0) for n in range(count)})
        plan, path = plan_of(toy.grid, "shard_size=2"), toy.folder / "plan.pkl"
        write_plan(path, plan)
        read.clear()
        part = PlanFile(path).part(range(4, 12))
        assert [step.rows for step in part.steps] == [step.rows for step in plan.steps[4:12]]
        assert [cell.key for cell in part.cells] == [cell.key for cell in plan.cells[:2]]
        assert part.cells[0].suite is part.cells[1].suite
        sizes.append((sum(read), path.stat().st_size))
    assert sizes[1][0] < 1.1 * sizes[0][0]
    assert sizes[1][1] > 8 * sizes[0][1]


def test_a_plan_of_another_version_is_refused(tmp_path):
    (tmp_path / "plan.pkl").write_bytes(b"\x80\x05N.")
    with pytest.raises(gridrank.InputError, match="another version"):
        PlanFile(tmp_path / "plan.pkl")


def tasks_of(plan):
    return [task for _, tasks in packed(plan, "predict") for task in tasks]


@pytest.mark.long
def test_tasks_are_packed_by_measured_time(toy):
    toy.run("limit=2")
    overrides = "executor=slurm", "shard_size=4"
    for path in toy.store.glob("predictions/*/*.json"):
        cost = Cost("cpu", 0, 40, samples=4, seconds=4 * 70.0)
        atomic.write(path, sealed.seal(replace(sealed.read(path, StoredBundle), costs=[cost])))
    # Each of three models lacks 12 samples. A shard takes 280 s, so two fill a task's ten minutes.
    assert list(map(len, tasks_of(plan_of(toy.grid, *overrides)))) == [2, 2, 2, 2, 1]
    stated = plan_of(toy.grid, *overrides, "executor.predict.samples_per_task=20")
    assert list(map(len, tasks_of(stated))) == [5, 4]
    assert list(map(len, tasks_of(plan_of(toy.grid, *overrides, "store=untimed")))) == [12]


def test_a_tile_is_not_cut_between_tasks(tmp_path):
    plan = plan_of(tiled_grid(tmp_path, each=400, executor={}), "executor=slurm")
    tiles = [{plan.steps[number].tile for number in task} - {None} for task in tasks_of(plan)]
    assert sum(map(bool, tiles)) > 1
    assert sum(map(len, tiles)) == len(set().union(*tiles))


def test_suites_on_the_same_images_check_each_file_once(tmp_path, monkeypatch):
    asked, files = [], DigestCache.files
    monkeypatch.setattr(
        DigestCache, "files", lambda s, paths: asked.extend(paths) or files(s, paths)
    )
    plan = plan_of(spy_grid(tmp_path, suites={"one": SUITE, "two": SUITE}))
    assert [len(suite.files) for suite in plan.suites] == [6, 6]
    assert sum(path.suffix == ".png" for path in asked) == 6
