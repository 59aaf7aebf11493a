"""The `gridrank` command. Each subcommand is imported only when it is called."""

import atexit
import gc
import io
import logging
import os
import pkgutil
import sys

import click

from gridrank._version import __version__
from gridrank.errors import GridrankError, InputError, file_problem, log, printable
from gridrank.process import collect_rarely

_COMMANDS = {
    "demo": "run:demo",
    "init": "init:init",
    "run": "run:run",
    "status": "status:status",
    "logs": "status:logs",
    "cancel": "status:cancel",
    "leaderboard": "leaderboard:leaderboard",
    "compare": "compare:compare",
    "explain": "explain:explain",
    "predictions": "predictions:predictions",
    "export": "export:export",
    "record": "record:record",
    "withdraw": "record:withdraw",
    "suites": "suites:suites",
    "eval": "coco:evaluate",
    "aggregate": "coco:aggregate",
    "bundle": "bundle:bundle",
    "submit": "audit:submit",
    "verify": "audit:verify",
    "clean": "upkeep:clean",
    "merge": "upkeep:merge",
}
_WITHOUT_WORKERS = {"-h", "--help", "--cfg", "--dry-run", "--detach", "--fan-in"}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = pkgutil.resolve_name(f"{__name__}.{_COMMANDS[cmd_name]}")
        return command


class _Stderr(logging.Handler):
    """Looks up stderr at each message, because a progress bar replaces it while it is shown."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + printable(record.getMessage()), file=sys.stderr, flush=True)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="gridrank")
def _root() -> None:
    """Run a checkpoint x suite grid, and rank the models with their weakest conditions."""


def _split_off_template() -> None:
    try:
        from gridrank.executors.forking.early import split_off_template

        split_off_template()
    except KeyboardInterrupt:
        sys.exit(130)


def main() -> None:
    collect_rarely()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin, and we need none
    atexit.register(gc.freeze)  # spares the last collection
    if sys.argv[1:2] in (["run"], ["demo"]) and _WITHOUT_WORKERS.isdisjoint(sys.argv):
        _split_off_template()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a job's locale may be ASCII
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    log.addHandler(_Stderr())
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        sys.exit(_root.main(prog_name="gridrank", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:
        print("Interrupted. Finished work is kept: run it again to go on.", file=sys.stderr)
        sys.exit(130)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (GridrankError, OSError) as error:
        said = isinstance(error, OSError) and file_problem(error)
        print(f"error: {printable(said or str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
