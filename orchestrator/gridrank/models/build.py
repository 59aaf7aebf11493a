"""Build a predictor, or check beforehand that it could be built.

Run as a module, this does the check in a process of its own, so that the user's imports never
weigh on or crash the driver.
"""

import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_type_hints

import msgspec

from gridrank.errors import InputError, some, suggest
from gridrank.models.predictor import BUILT_IN, PredictorSpec
from gridrank.usercode.modules import Code

if TYPE_CHECKING:
    from gridrank.samples.loader import Sample

Predictor = Callable[[list["Sample"]], Sequence[Mapping[str, Any]]]

NOT_INSTALLED = 3
"""The check's exit code when a module is missing, as may be right on a login node."""


@dataclass(frozen=True)
class SuiteInfo:
    """What a built-in predictor is told of the suite: its task, and each class's id and name."""

    task: str
    classes: Mapping[str, str]


class Call(msgspec.Struct, frozen=True):
    """A target, its settings, and the arguments that we will add."""

    code: Code
    target: str
    settings: dict[str, Any]
    supplied: list[str]


def predictor_call(spec: PredictorSpec) -> Call:
    supplied = ["checkpoint", "device", *["suite"] * spec.built_in]
    return Call(spec.code, spec.target, spec.settings, supplied)


def build(spec: PredictorSpec, checkpoint: Path, device: str, suite: SuiteInfo) -> Any:
    extra = {"suite": suite} if spec.built_in else {}
    target = spec.code.load(spec.target)
    return target(checkpoint=checkpoint, device=device, **extra, **spec.settings)


def check_arguments(target: Any, settings: Mapping[str, Any], supplied: Sequence[str] = ()) -> None:
    """Refuse settings that `target` could not be called with, beside those that we supply."""
    signature = inspect.signature(target)
    try:
        signature.bind(**dict.fromkeys(supplied), **settings)
    except TypeError as error:
        own = [name for name in signature.parameters if name not in supplied]
        unknown = [name for name in settings if name not in signature.parameters]
        if unknown and all(p.kind != p.VAR_KEYWORD for p in signature.parameters.values()):
            problem = f"it has no setting {unknown[0]!r}. {suggest(unknown[0], own)}"
        else:
            problem = f"{error}. It is called with {' and '.join([*supplied, 'its settings'])}."
        raise InputError(problem) from error


def _check(call: Call) -> None:
    target = call.code.load(call.target)
    check_arguments(target, call.settings, call.supplied)
    if call.target.startswith(BUILT_IN):
        _check_types(call.settings, get_type_hints(target.__init__, include_extras=True))
        target.check_settings(**call.settings)


def _check_types(settings: Mapping[str, Any], types: Mapping[str, Any]) -> None:
    for name, value in settings.items():
        try:
            msgspec.convert(value, types[name])
        except msgspec.ValidationError as error:
            raise InputError(f"{name} is {some([value])}. {error}.") from error


def _main() -> int:
    report, sys.stdout = sys.stdout, sys.stderr
    for call in msgspec.json.decode(sys.stdin.buffer.read(), type=list[Call]):
        try:
            _check(call)
        except Exception as error:
            kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
            print(f"\n\0{call.target}: {kind}{error}", file=report)
            absent = isinstance(error.__cause__ or error, ImportError)
            return NOT_INSTALLED if absent else 2
    return 0


if __name__ == "__main__":
    sys.exit(_main())
