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

_COMMANDS_BY_JOB = {
    "Get started": {"demo": "run:demo", "init": "init:init"},
    "Run a grid": {
        "run": "run:run",
        "status": "status:status",
        "logs": "status:logs",
        "cancel": "status:cancel",
    },
    "Read the results": {
        "leaderboard": "leaderboard:leaderboard",
        "compare": "compare:compare",
        "explain": "explain:explain",
        "predictions": "predictions:predictions",
        "export": "export:export",
    },
    "Share suites and results": {
        "suites": "suites:suites",
        "record": "record:record",
        "submit": "audit:submit",
        "bundle": "bundle:bundle",
        "merge": "upkeep:merge",
    },
    "Look after a store": {
        "withdraw": "record:withdraw",
        "verify": "audit:verify",
        "clean": "upkeep:clean",
    },
    "Score COCO files": {"eval": "coco:evaluate", "aggregate": "coco:aggregate"},
}
_COMMANDS = {name: place for job in _COMMANDS_BY_JOB.values() for name, place in job.items()}
_WITHOUT_WORKERS = {"-h", "--help", "--cfg", "--dry-run", "--detach", "--fan-in"}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _command(cmd_name) if cmd_name in _COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for job, names in _COMMANDS_BY_JOB.items():
            with formatter.section(job):
                # Padded names give all sections one column.
                formatter.write_dl(
                    [(f"{name:11}", _command(name).get_short_help_str(100)) for name in names]
                )


def _command(name: str) -> click.Command:
    command: click.Command = pkgutil.resolve_name(f"{__name__}.{_COMMANDS[name]}")
    return command


class _Stderr(logging.Handler):
    """Looks up stderr at each message, because a progress bar replaces it while it is shown."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + printable(record.getMessage()), file=sys.stderr, flush=True)


@click.group(
    cls=_Commands,
    epilog="Start with `gridrank demo`. Each command's --help has an example.",
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="gridrank")
def _root() -> None:
    """Test many checkpoints, and rank them with each one's weakest condition.

    A grid is a YAML file that names the models and the test suites. Its results are kept in a
    folder, the store.
    """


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
