"""Options that several commands share."""

import functools
import sys
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

import click

from gridrank import atomic
from gridrank.errors import InputError

_Command = TypeVar("_Command", bound=Callable[..., Any])

PATH = click.Path(path_type=Path)


def _suite(_context: click.Context, _argument: object, text: str | None) -> str | None:
    if text and text.endswith((".yaml", ".yml")):
        raise InputError(f"{text} stands where a suite's name goes. Write --store {text}.")
    return text


suite_argument = click.argument("suite", required=False, callback=_suite)


def examples(*commands: str) -> str:
    """The end of a command's help. The `\\b` keeps click from wrapping its lines."""
    title = "Example:" if len(commands) == 1 else "Examples:"
    return "\n".join(["\b", title, *(f"  gridrank {command}" for command in commands)])


def use_colour() -> bool:
    return sys.stdout.isatty()


def _store_folder(_context: click.Context, _option: object, path: Path) -> Path:
    if not path.is_file():  # the usual case needs no Hydra
        return path
    from gridrank.api.stores import store_folder

    return store_folder(path)


_store = functools.partial(
    click.option,
    "--store",
    type=PATH,
    default="results",
    show_default=True,
    metavar="DIR",
    help="The folder of results, or a grid file that names it.",
)
store_option = _store(callback=_store_folder)
store_or_grid_option = _store()
"""For a command that has a use for the grid itself."""


def study_options(command: _Command) -> _Command:
    """Flags that take the place of a grid's keys, passed on as `select` and `replicates`."""

    @click.option("--select", metavar="SUITE", help="Choose each run's best model on this suite.")
    @click.option("--over", metavar="TAGS", help="What differs within a run.  [default: step]")
    @click.option(
        "--by",
        type=click.Choice(["overall", "worst"]),
        help="Choose by the overall score, or by the weakest condition's.  [default: overall]",
    )
    @click.option("--replicates", metavar="TAGS", help="Group models that differ only in these.")
    @functools.wraps(command)
    def with_study(select: str | None, over: str | None, by: str | None, **options: Any) -> Any:
        if (over or by) and not select:
            raise InputError("--over and --by say how to choose. Add --select SUITE.")
        rule = {"suite": select, "over": over, "by": by} if select else select
        return command(select=rule, **options)

    return cast(_Command, with_study)


class Emit(NamedTuple):
    """One `--emit FORMAT[=PATH]`."""

    format: str
    path: Path | None

    @property
    def colour(self) -> bool:
        return self.path is None and use_colour()

    def write(self, content: str | bytes) -> None:
        data = content.encode() if isinstance(content, str) else content
        if self.path is None:
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
        elif self.path.exists() and not self.path.is_file():
            self.path.write_bytes(data)  # a pipe or a device must not be renamed over
        else:
            atomic.write(self.path, data)


def emit_option(
    formats: Collection[str], folders: Collection[str] = ()
) -> Callable[[_Command], _Command]:
    """A repeatable `--emit`, passed as `emits`. The first of `formats` is the default.

    Those among `folders` are written as a folder.
    """
    default = next(iter(formats))

    def parse(_context: click.Context, _option: object, values: Sequence[str]) -> list[Emit]:
        emits = []
        for value in values or [default]:
            name, _, target = value.partition("=")
            if name not in formats:
                if (kind := Path(name).suffix[1:]) in formats:
                    raise InputError(f"--emit takes a format first. Write --emit {kind}={name}.")
                # The nearest name can mislead: whoever types `tex` does not want `text`.
                raise InputError(
                    f"--emit has no format {name!r}. Choose from {', '.join(formats)}."
                )
            path = Path(target).expanduser() if target not in ("", "-") else None
            if name in folders and path is None:
                raise InputError(f"--emit {name} makes a folder. Write --emit {name}=FOLDER.")
            if name not in folders and path and (path.is_dir() or not path.parent.is_dir()):
                raise InputError(f"--emit {value}: name a file in a folder that exists.")
            emits.append(Emit(name, path))
        if len({emit.path for emit in emits}) < len(emits):
            raise InputError("Two --emit options write to one place. Give each its own =PATH.")
        return emits

    return click.option(
        "--emit",
        "emits",
        multiple=True,
        callback=parse,
        metavar="FORMAT[=PATH]",
        help=f"{', '.join(formats)}. May be repeated.  [default: {default}]",
    )
