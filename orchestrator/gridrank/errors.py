"""The errors that users see, and the helpers that word them."""

import difflib
import errno
import importlib.util
import itertools
import logging
import os
import re
import shlex
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType

log = logging.getLogger("gridrank")

_FULL = "Free some space and run it again: finished work is kept."
_ADVICE = {
    errno.ENOSPC: _FULL,
    errno.EDQUOT: _FULL,
    errno.EROFS: "If it is in the store, work on a copy: only reading results needs no writing.",
    errno.EACCES: "Check its permissions. A store must be writable, except for reading results.",
}


class GridrankError(Exception):
    """Something did not hold. The command line prints the message and exits with 1."""


class InputError(GridrankError):
    """Bad input or config. The command line prints the message and exits with 2."""


class PredictionSchemaError(InputError):
    """Predictions break the bundle contract."""


class CellsFailedError(GridrankError):
    """Some cells of a grid have no evaluation. The leaderboards are written all the same."""


def changed_since_planned(path: object) -> InputError:
    return InputError(f"{path} has changed since the run was planned. Run it again.")


def file_problem(error: OSError) -> str:
    """A sentence for what the system says of a full disk or a closed folder, or nothing."""
    advice = _ADVICE.get(error.errno or 0)
    return f"{error.filename}: {error.strerror}. {advice}" if error.filename and advice else ""


def check_utf8(paths: Iterable[object]) -> None:
    """A name that goes into the store must be text. Python gives odd bytes as surrogates."""
    for path in filter(re.compile("[\udc80-\udcff]").search, map(str, paths)):
        spelt = os.fsencode(path).decode(errors="backslashreplace")
        raise InputError(f"{spelt}: this name is not UTF-8. Rename it.")


@contextmanager
def without_warnings() -> Iterator[None]:
    """For reading again what has already been warned about."""
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)


@contextmanager
def each_message_once() -> Iterator[None]:
    """For reading the same files in several ways."""
    said: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        count_before = len(said)
        said.add(record.getMessage())
        return len(said) > count_before

    log.addFilter(is_new)
    try:
        yield
    finally:
        log.removeFilter(is_new)


def some(items: Collection[object], most: int = 5) -> str:
    """The first few items for a message: `'a', 'b' and 7 more`."""
    shown = ", ".join(repr(item)[:120] for item in itertools.islice(items, most))
    return shown if len(items) <= most else f"{shown} and {len(items) - most} more"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 0):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"


def printable(text: str) -> str:
    """Users' text with its control characters spelt out, so that it cannot drive a terminal."""
    odd = (c for c in set(text) if not c.isprintable() and c not in "\n\t")
    return text.translate({ord(c): ascii(c)[1:-1] for c in odd})


def suggest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str:
    """A sentence that offers the nearest choice, or lists them."""
    known = list(choices)
    if close := difflib.get_close_matches(word, known, n=1, cutoff=cutoff):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from {some(known, 30)}." if known else "There are none to choose from."


def hint(command: str, store: os.PathLike[str] | str) -> str:
    """A command to paste in the working folder, with the `--store` that it needs there."""
    path = min(os.path.relpath(store), os.path.abspath(store), key=len)
    path = f"./{path}" if path.startswith("-") else path
    option = "" if path == "results" else f" --store {shlex.quote(path)}"
    return f"`gridrank {command}{option}`"


def with_store(sentence: str, store: os.PathLike[str] | None) -> str:
    """The sentence with a `hint` for each command that it names."""
    command = re.compile("`gridrank (leaderboard|status|withdraw)`")
    return command.sub(lambda match: hint(match[1], store), sentence) if store else sentence


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"This needs {error.name}, which is not installed. Run: pip install 'gridrank[{extra}]'"
        ) from error


def require_extra(extra: str, *modules: str) -> None:
    """Say how to install what is missing, without the seconds that importing it would take."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            import_extra(module, extra)
