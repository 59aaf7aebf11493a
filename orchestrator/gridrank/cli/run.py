"""`gridrank run` and `gridrank demo`."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gridrank.cli import next_step
from gridrank.cli.options import PATH, examples, use_colour
from gridrank.errors import InputError, hint, log

if TYPE_CHECKING:
    from gridrank.rank.board import Board


def _share(_context: click.Context, _option: object, text: str | None) -> tuple[int, int] | None:
    match = re.fullmatch(r"(\d+)/(\d+)", text or "")
    if text is not None and not (match and int(match[1]) < int(match[2])):
        raise click.BadParameter(f"{text!r} is not I/N with I from 0 to N-1.")
    return (int(match[1]), int(match[2])) if match else None


@click.command(
    context_settings={"ignore_unknown_options": True},
    epilog=examples(
        "run grid.yaml --dry-run", "run grid.yaml limit=4", "run grid.yaml executor=slurm --detach"
    ),
)
@click.argument("grid", type=PATH, metavar="GRID.yaml")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="[HYDRA ARGUMENTS]")
@click.option("-m", "--multirun", is_flag=True, help="Sweep over overrides such as a.b=1,2.")
@click.option("--dry-run", is_flag=True, help="List the cells, and what would run.")
@click.option("--detach", is_flag=True, help="Submit everything to SLURM, and return.")
@click.option("--watch", is_flag=True, help="Go on evaluating checkpoints as they appear.")
@click.option("--share", metavar="I/N", callback=_share, help="Run only share I of N, from 0.")
@click.option("--fan-in", is_flag=True, help="Run nothing: check the cells, and write the boards.")
def run(grid: Path, arguments: Sequence[str], multirun: bool, watch: bool, **flags: Any) -> None:
    """Run every model of a grid on every suite, and rank them.

    Only what is missing is done, so run it again after a change or a crash.
    Hydra's arguments work here: overrides such as executor=slurm or limit=8, and `--cfg job`.
    """
    from gridrank.api import fan_in, hydra_app
    from gridrank.api.run import Mode, compatible_groups, run_grids
    from gridrank.report.dry_run import dry_run_text
    from gridrank.store.folder import Store

    mode = Mode(**flags)
    if sum([mode.dry_run or mode.detach, watch, mode.share is not None, mode.fan_in]) > 1:
        raise InputError("Give only one of --detach or --dry-run, --watch, --share and --fan-in.")
    arguments = [*arguments, *["--multirun"] * multirun]
    launched = hydra_app.launch(grid, arguments, run_each=mode == Mode() and not watch)
    if launched.store:
        _print(boards := fan_in.fan_in(launched.store), launched.store)
        if not launched.failure:
            next_step.after_run(boards, launched.store)
    if launched.failure:
        raise launched.failure
    if watch and launched.grids:
        from gridrank.api.watch import watch as watch_grids

        for result in watch_grids(launched.grids):
            _print(result.boards, Path(result.plan.store))
    results = [run_grids(grids, mode) for grids in compatible_groups(launched.grids)]
    for result in results:
        store = Store(Path(result.plan.store))
        if mode.dry_run:
            foreseen = result.reasons, result.estimate, use_colour(), result.stopped
            sys.stdout.write(dry_run_text(result.plan, store.is_done, *foreseen))
        elif result.boards:
            _print(result.boards, store.layout.root)
        elif mode.detach:
            follow = hint("status --follow", store.layout.root)
            log.info(f"Follow it with {follow}. The report will be {store.layout.report}")
    for result in results:
        result.check()
    if mode.dry_run:
        next_step.say_next("run it without --dry-run")
    elif results:
        next_step.after_run(results[-1].boards, Path(results[-1].plan.store))


@click.command(epilog=examples("demo my_demo"))
@click.argument("folder", type=PATH, default="demo", metavar="[DIR]")
@click.pass_context
def demo(context: click.Context, folder: Path) -> None:
    """Write a small example on synthetic data, and run it."""
    from gridrank.demo import write_demo

    grid = write_demo(folder)
    log.info(f"The scenes and checkpoints in {folder} are synthetic. Edit {grid} into your own.")
    context.invoke(run, grid=grid, arguments=())


def _print(boards: Sequence["Board"], store: Path) -> None:
    from gridrank.report.terminal import ROWS_AFTER_A_RUN, terminal
    from gridrank.store.layout import Layout

    print(terminal(boards, colour=use_colour(), most=ROWS_AFTER_A_RUN), end="", flush=True)
    log.info(f"Report: {Layout(store).report}")
