"""A sample is prepared once for many checkpoints, and no result changes."""

import hashlib
import os
import signal
from collections import Counter

import numpy as np
import psutil
import pytest
from PIL import Image

import gridrank
from gridrank.api.run import Mode, run_grids
from gridrank.config.compose import load_grid
from gridrank.samples.block import Block, Prepared
from gridrank.samples.files import SampleFile
from predict_support import seen, take_calls
from tile_support import LEVELS, TRANSFORMED, Tiled, accuracies, take_transformed, tiled_grid
from toy import results_of, until


def digests(folder, change):
    paths = sorted((folder / "images").glob("*/*.png"))
    pixels = {f"{p.parent.name}/{p.name}": change(np.array(Image.open(p))) for p in paths}
    return [(name, hashlib.sha256(image.tobytes()).hexdigest()) for name, image in pixels.items()]


def steps_of(grid, *overrides):
    steps = run_grids([load_grid(grid, overrides)], Mode(dry_run=True)).plan.steps
    return [step for step in steps if step.stage == "predict"]


@pytest.mark.long
def test_tiles_transform_once_and_change_no_byte(tmp_path):
    grid = tiled_grid(tmp_path)
    gridrank.run(grid, ["executor.workers=2"])
    assert Counter(take_transformed(tmp_path).values()) == {1: TRANSFORMED}
    # Every model has blacked out its images, and none has seen another's doing.
    wanted = digests(tmp_path, lambda x: x) + digests(tmp_path, lambda x: 255 - x)
    wanted += digests(tmp_path, lambda x: x // 2)
    assert seen(take_calls(tmp_path)) == sorted(wanted * len(LEVELS))
    assert accuracies(tmp_path / "results") == LEVELS

    gridrank.run(grid, ["store=untiled", "executor.block_memory=0"])
    assert Counter(take_transformed(tmp_path).values()) == {len(LEVELS): TRANSFORMED}
    assert results_of(tmp_path / "untiled") == results_of(tmp_path / "results")


@pytest.mark.long
def test_a_checkpoint_that_crashes_or_hangs_fails_alone(tmp_path):
    grid = tiled_grid(tmp_path)
    (tmp_path / "levels" / "0.txt").write_text("-1")
    (tmp_path / "levels" / "1.txt").write_text("-2")
    with pytest.raises(gridrank.CellsFailedError, match="2 cells of 6"):
        gridrank.run(grid, ["executor.workers=2", "executor.stall_seconds=4"])
    assert accuracies(tmp_path / "results") == LEVELS


@pytest.mark.long
def test_a_tile_goes_on_after_its_worker_and_its_driver_are_killed(tmp_path):
    tiled = Tiled(tmp_path)
    hold = tiled.switch("hold")
    with tiled.started("executor.workers=1"):
        os.kill(first := tiled.held(), signal.SIGKILL)
        until(lambda: tiled.held() != first)
        second = psutil.Process(tiled.held())
    until(lambda: not second.is_running() or second.status() == "zombie")
    hold.unlink()
    tiled.run("executor.workers=1")
    tiled.assert_nothing_lost_or_repeated(interruptions=2)


@pytest.mark.parametrize("workers", [1, 3])
def test_blocks_fit_the_budget_and_cover_each_row_once(tmp_path, workers):
    grid = tiled_grid(tmp_path, each=101)
    steps = steps_of(grid, "executor.block_memory=200K", f"executor.workers={workers}")
    rows = Counter((s.cell.key, s.view_name, row) for s in steps for row in s.rows)
    assert Counter(rows.values()) == {1: len(LEVELS) * 3 * 202}
    blocks = {(s.tile, s.view_name, row) for s in steps if s.tile is not None for row in s.rows}
    assert len(blocks) == 2 * 202  # clean images of this size cost less than loading again
    assert max(Counter(tile for tile, *_ in blocks).values()) * 36 * 40 * 3 <= 200 * 1024
    assert all(step.rows[0] % 8 == 0 for step in steps)  # the batches are those of a plain run


def test_a_model_that_is_slow_to_load_is_not_tiled(tmp_path):
    grid = tiled_grid(tmp_path, each=2)
    assert {step.tile for step in steps_of(grid)} != {None}
    for path in (tmp_path / "levels").iterdir():
        with path.open("ab") as file:
            file.truncate(80_000_000)
    assert {step.tile for step in steps_of(grid)} == {None}


def test_many_models_go_in_bands_so_that_the_board_fills(tmp_path):
    grid = tiled_grid(tmp_path)
    for level in range(300, 426):
        (tmp_path / "levels" / f"{level}.txt").write_text(str(level))
    loads = {step.load for step in steps_of(grid)}
    assert sorted(Counter(tile for tile, _ in loads).values()) == [43, 43, 44]


def test_a_budget_that_is_no_size_is_refused(tmp_path):
    with pytest.raises(gridrank.InputError, match=r"executor\.block_memory is 'lots'"):
        gridrank.run(tiled_grid(tmp_path), ["executor.block_memory=lots"])


def test_a_block_keeps_to_its_budget_and_notices_a_touched_file(tmp_path):
    files = [SampleFile(name, str(tmp_path / name)) for name in "abc"]
    block, image = Block(budget=250), np.zeros(100, np.uint8)
    view = block.of_view("view", preparation="small")
    for file in files:
        view.keep_image(file, None, image)
        view.keep_prepared(file.id, Prepared(image[:20], used_fields=False))
    assert [view.image(file) is not None for file in files] == [True, True, False]
    assert [view.prepared(file.id) is not None for file in files] == [True, True, False]
    (tmp_path / "a").touch()
    assert view.image(files[0]) is None
    for preparation in ("large", None):
        view = block.of_view("view", preparation)
        assert view.prepared("b") is None
        assert view.image(files[1]) is not None
    view.keep_prepared("b", Prepared(image[:1], used_fields=False))
    assert view.prepared("b") is None


@pytest.mark.parametrize(
    ("overrides", "size"),
    [
        (["executor=slurm"], 8),
        (["executor=slurm", "executor.predict.gpus=1"], 32),
        (["device=cuda"], 32),
        (["device=cuda", "batch_size=8"], 8),
        (["device=cpu", "executor.predict.gpus=1"], 8),
    ],
)
def test_a_gpu_gets_larger_batches_unless_the_grid_says(tmp_path, overrides, size):
    grid = tiled_grid(tmp_path, executor={})
    (step, *_) = steps_of(grid, *overrides, "+predictor.hint=${batch_size}")
    assert step.cell.setup.batch_size == size
    assert step.cell.setup.settings["hint"] == 8
