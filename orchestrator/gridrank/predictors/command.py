"""The command predictor: a model in another environment or container."""

import os
import re
import shlex
import signal
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import msgspec

from gridrank.errors import InputError, some
from gridrank.models.predictor import command_files

_PLACEHOLDER = re.compile(r"\{(checkpoint|suite|samples|output|device)\}")
_NO_INPUT_PATH = re.compile(r"name$|-cn$|(?<![a-z])(out|save|log\b|log_)")
"""Hydra's --config-name takes no path, and output belongs in the command's own folder."""
_SUITE, _SAMPLES, _OUTPUT = "suite.json", "samples.jsonl", "output.json"


class ListedSample(msgspec.Struct, omit_defaults=True):
    """One line of the sample list."""

    id: str
    path: str | None
    conditions: list[str]
    fields: dict[str, Any] = {}


class Command:
    """Runs `command`, a list of arguments, without a shell and in a folder of its own."""

    def __init__(
        self,
        checkpoint: Path,
        device: str,
        suite: object,
        command: Any,
        returns: str = "predictions",
        output: str = _OUTPUT,
        timeout: Annotated[float, msgspec.Meta(gt=0)] = 86_400,
    ) -> None:
        self._values = {"checkpoint": str(checkpoint), "device": device}
        self._command, self._output, self._timeout = list(map(str, command)), output, timeout

    @staticmethod
    def check_settings(
        command: object, returns: str = "predictions", output: str = _OUTPUT, **_: Any
    ) -> None:
        arguments = command if isinstance(command, list) else []
        if odd := [argument for argument in arguments if isinstance(argument, dict | list)]:
            raise InputError(
                f"command holds {some(odd)}. YAML reads bare braces as a mapping, so put each "
                'placeholder in quotes: "{output}".'
            )
        if "{output}" not in " ".join(map(str, arguments)):
            raise InputError(
                f"command is {some([command])}. Give a list of arguments, as no shell splits it, "
                "with {output} where the result's path goes."
            )
        if returns not in ("predictions", "scores"):
            raise InputError(f"returns is {returns!r}. Give `predictions` or `scores`.")
        if "/" in output or output in ("", ".", "..", _SUITE, _SAMPLES):
            raise InputError(f"output is {output!r}. Give a plain name, such as output.parquet.")

    def run(
        self, folder: Path, grid_folder: Path, suite: bytes, samples: list[ListedSample]
    ) -> Path:
        """Run in `folder`, and return the path of what the command wrote."""
        paths = {"suite": _SUITE, "samples": _SAMPLES, "output": self._output}
        values = self._values | {name: str(folder / path) for name, path in paths.items()}
        Path(values["suite"]).write_bytes(suite)
        Path(values["samples"]).write_bytes(msgspec.json.Encoder().encode_lines(samples))
        beside = command_files(self._command, grid_folder)
        # One pass, so that a placeholder inside a file's name stays text.
        arguments = [
            str(beside.get(argument) or _filled(argument, values, grid_folder))
            for argument in self._command
        ]
        program = shlex.quote(arguments[0])
        try:
            process = subprocess.Popen(arguments, cwd=folder, stdin=subprocess.DEVNULL)
        except OSError as error:
            raise InputError(f"Cannot start {program}: {error.strerror}.") from error
        try:
            code = process.wait(self._timeout)
        except subprocess.TimeoutExpired:
            _kill_tree(process.pid)
            process.wait()
            raise InputError(
                f"{program} ran past its timeout of {self._timeout:g} s. Raise `predictor.timeout`."
            ) from None
        if code:
            raise ChildProcessError(f"{program} exited with {code}. Its folder is kept: {folder}")
        if not Path(values["output"]).exists():
            raise InputError(f"{program} ended without writing its output, {values['output']}.")
        return Path(values["output"])


def _filled(argument: str, values: dict[str, str], grid_folder: Path) -> str:
    """With its placeholders filled in, or a path such as `--config=model.cfg` made absolute."""
    if _PLACEHOLDER.search(argument):
        return _PLACEHOLDER.sub(lambda match: values[match[1]], argument)
    option, equals, value = argument.rpartition("=")
    if _NO_INPUT_PATH.search(option):
        return argument
    path = grid_folder / value
    # A bare word may be a subcommand that only happens to be a folder's name too.
    if not value.startswith("/") and (
        os.path.isfile(path) or ("/" in value and os.path.isdir(path))
    ):
        return f"{option}{equals}{os.path.join(grid_folder, value)}"
    return argument


def _kill_tree(pid: int) -> None:
    """Kill a process and its children. Its process group is the worker's, so that must stay."""
    import psutil

    with suppress(psutil.NoSuchProcess):
        for child in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                child.kill()
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)
