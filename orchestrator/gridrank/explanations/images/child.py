"""Apply the user's transforms in a process of their own, as a worker does.

The caller may be a notebook that holds an earlier version of the module, and whatever the code
prints must stay out of the page.
"""

import os
import pickle
import subprocess
import sys
import weakref
from contextlib import suppress
from typing import IO, cast

from gridrank.errors import InputError
from gridrank.samples.sample import Image
from gridrank.samples.views import View

_MAIN = f"from {__name__} import serve; serve()"


class Child:
    """Starts at its first use, and ends with this object."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def apply(self, view: View, pixels: Image, sample_id: str) -> Image:
        if self._process is None:
            command, pipe = [sys.executable, "-P", "-c", _MAIN], subprocess.PIPE
            self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe)
            weakref.finalize(self, _end, self._process)
        requests, answers = cast(tuple[IO[bytes], ...], (self._process.stdin, self._process.stdout))
        try:
            pickle.dump((view, pixels, sample_id), requests)
            requests.flush()
            answer: Image | str = pickle.load(answers)
        except (OSError, EOFError, pickle.UnpicklingError):
            answer, self._process = "it ended its process", None
        if isinstance(answer, str):
            raise InputError(
                f"{view.condition} failed here ({answer}), so its images are shown without the "
                "transform. Run this command where the grid's code runs."
            )
        return answer


def serve() -> None:
    with os.fdopen(os.dup(1), "wb") as answers, suppress(EOFError):
        os.dup2(2, 1)
        while True:
            view, pixels, sample_id = pickle.load(sys.stdin.buffer)
            try:
                answer = view.apply(pixels, sample_id)
            except Exception as error:
                answer = f"{type(error).__name__}: {error}"
            pickle.dump(answer, answers)
            answers.flush()


def _end(process: "subprocess.Popen[bytes]") -> None:
    process.kill()
    with suppress(OSError):
        process.communicate()
