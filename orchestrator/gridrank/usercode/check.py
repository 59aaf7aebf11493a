"""Check that the user's predictors and transforms import, and accept their settings.

The check runs as a process of its own, so that these imports never slow or crash the driver.
"""

import inspect
import pickle
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, get_args, get_origin, get_type_hints

import msgspec

from gridrank.errors import InputError, log, some, suggest
from gridrank.usercode.modules import Code

_NOT_INSTALLED = 3
"""The check's exit code when a module is missing, as may be right on a login node."""


class Call(msgspec.Struct, frozen=True):
    """A target, its settings, and the names of the arguments that we will add."""

    code: Code
    target: str
    settings: dict[str, Any]
    supplied: list[str]
    built_in: bool = False


Shortcut = Callable[[str, bytes], tuple[int, bytes] | None]
"""A quicker way to run a module on some input. It gives the exit code and the output, or None."""


def check_calls(
    calls: Sequence[Call], *, same_environment: bool, shortcut: Shortcut | None = None
) -> None:
    """Without `same_environment`, a missing package is only a warning: workers may have it."""
    given = pickle.dumps(calls)
    code, output = (shortcut and shortcut(__name__, given)) or _run_afresh(given)
    if code:
        _, said, problem = output.decode(errors="replace").rpartition("\0")
        problem = problem.strip() if said else f"Importing {calls[0].target} ended its process."
        if same_environment or code != _NOT_INSTALLED:
            raise InputError(problem)
        log.warning(f"{problem} Going on, as the workers' environment may have it.")


def _run_afresh(given: bytes) -> tuple[int, bytes]:
    done = subprocess.run([sys.executable, "-P", "-m", __name__], input=given, capture_output=True)
    return done.returncode, done.stdout


def check_arguments(target: Any, settings: Mapping[str, Any], supplied: Sequence[str] = ()) -> None:
    """Refuse settings that `target` could not be called with, beside those that we supply."""
    signature = inspect.signature(target)
    try:
        signature.bind(**dict.fromkeys(supplied), **settings)
    except TypeError as error:
        known = [name for name in signature.parameters if name not in supplied]
        unknown = [name for name in settings if name not in signature.parameters]
        if unknown and all(p.kind != p.VAR_KEYWORD for p in signature.parameters.values()):
            problem = f"it has no setting {unknown[0]!r}. {suggest(unknown[0], known)}"
        else:
            problem = f"{error}. It is called with {' and '.join([*supplied, 'its settings'])}."
        raise InputError(problem) from error


def _check(call: Call) -> None:
    target = call.code.load(call.target)
    check_arguments(target, call.settings, call.supplied)
    if call.built_in:
        _check_types(call.settings, get_type_hints(target.__init__, include_extras=True))
        target.check_settings(**call.settings)


def _check_types(settings: Mapping[str, Any], types: Mapping[str, Any]) -> None:
    for name, value in settings.items():
        try:
            msgspec.convert(value, types[name])
        except msgspec.ValidationError as error:
            choices = get_args(types[name]) if get_origin(types[name]) is Literal else ()
            advice = f"Give one of {some(choices)}" if choices else error
            raise InputError(f"{name} is {some([value])}. {advice}.") from error


def main() -> int:
    report, sys.stdout = sys.stdout, sys.stderr
    for call in pickle.load(sys.stdin.buffer):
        try:
            _check(call)
        except Exception as error:
            kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
            print(f"\n\0{call.target}: {kind}{error}", file=report)
            absent = isinstance(error.__cause__ or error, ImportError)
            return _NOT_INSTALLED if absent else 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
