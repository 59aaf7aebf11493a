"""Split a template off the `gridrank` command, so that driver and workers share their imports."""

import ctypes
import gc
import glob
import importlib
import io
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from gridrank.executors.forking import server, shared
from gridrank.executors.forking.template import Template, can_fork, socket_pair
from gridrank.executors.worker.environment import one_core_environment

_CHOICE = re.compile(r"""\b(?:task|executor|name)["']?[:=] *["']?([\w-]+)""")
_ELSEWHERE = {"slurm", "ray"}
_GLANCE = 1 << 16
_MALLOPT = {"MALLOC_TRIM_THRESHOLD_": -1, "MALLOC_MMAP_THRESHOLD_": -3}


def split_off_template() -> None:
    """Call this first in the command. In the forks of the template, it ends in `SystemExit`."""
    if not (can_fork() and _is_untouched()) or (words := _words_of_the_grid()) & _ELSEWHERE:
        return
    # A fork lacks Python's -P, so the processes that it spawns would import these by mistake.
    if sys.stdlib_module_names & {name.removesuffix(".py") for name in glob.glob("*")}:
        return
    environment = one_core_environment()
    inherited = [int(name) for name in os.listdir("/proc/self/fd")]
    inherited = [number for number in inherited if os.path.exists(f"/proc/self/fd/{number}")]
    with _imports_of_a_worker(environment):
        tasks = _import_what_both_need(words)
    if not (server.has_one_thread() and {0, 1, 2} <= {*inherited}):
        return
    gc.freeze()
    try:
        ours, theirs = socket_pair()
        pid = os.fork()
    except OSError:
        return
    if pid:
        theirs.close()
        shared.keep(Template(pid, ours, environment), tasks)
        return
    ours.close()
    _leave_the_command(environment, inherited)
    server.serve(theirs)


def _words_of_the_grid() -> set[str]:
    """A guess at its tasks and executor, long before Hydra knows. A wrong one costs only time."""
    texts = sys.argv[2:]
    for path in (path for path in sys.argv[2:] if os.path.isfile(path)):
        with suppress(OSError), open(path, errors="replace") as file:
            texts.append(file.read(_GLANCE))
    return set(_CHOICE.findall("\n".join(texts)))


def _import_what_both_need(words: set[str]) -> list[str]:
    """Returns the words that are tasks."""
    importlib.import_module("gridrank.plan.context")
    from gridrank.tasks.registry import is_built_in
    from gridrank.tasks.warming import warm_up_reading

    tasks = sorted(filter(is_built_in, words))
    for task in tasks:
        warm_up_reading(task)
    return tasks


def _is_untouched() -> bool:
    """Whether Python has run just our command, with no flag, debugger or script around it."""
    plain = len(sys.orig_argv) - len(sys.argv) == 1 or sys.orig_argv[1:3] == ["-m", "gridrank"]
    command = sys.argv[0].endswith(("/gridrank", "/gridrank/__main__.py"))
    watched = sys.gettrace() or sys.getprofile()
    return plain and command and not watched and "numpy" not in sys.modules


@contextmanager
def _imports_of_a_worker(environment: Mapping[str, str]) -> Iterator[None]:
    """Libraries read their settings as they load. A worker's path lacks the working folder."""
    ours, first = dict(os.environ), sys.path[: not sys.flags.safe_path]
    os.environ.update(environment)
    del sys.path[: len(first)]
    try:
        yield
    finally:
        sys.path[:0] = first
        for name in environment.keys() - ours.keys():
            del os.environ[name]
        os.environ.update(ours)


def _leave_the_command(environment: Mapping[str, str], inherited: list[int]) -> None:
    """Become what `Template.started` would have started."""
    os.setpgid(0, 0)
    os.environ.update(environment)
    del sys.path[: not sys.flags.safe_path]
    with open(os.devnull, "r+b") as nowhere:
        for descriptor in inherited:
            os.close(descriptor) if descriptor > 2 else os.dup2(nowhere.fileno(), descriptor)
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        old = getattr(sys, name)
        raw = open(number, "wb" if number else "rb", 0 if number else -1, closefd=False)  # noqa: SIM115
        new = io.TextIOWrapper(raw, old.encoding, old.errors, write_through=True)
        new.mode = old.mode  # type: ignore[misc]
        setattr(sys, name, new)
        setattr(sys, f"__{name}__", new)
    # The C library read these variables when the process began.
    with suppress(AttributeError, ValueError):
        for variable, option in _MALLOPT.items():
            ctypes.CDLL(None).mallopt(option, int(environment[variable]))
