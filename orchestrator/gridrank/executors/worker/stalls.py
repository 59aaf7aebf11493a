"""Say where a step hung, from the stacks that `faulthandler` printed."""

import os
import re
import sysconfig

from gridrank.errors import duration
from gridrank.usercode.ownership import is_users

_FRAME = re.compile(r'^  File "(/.*)", line (\d+) in (.*)$', re.MULTILINE)
_FORKED = "/forking/server.py"
"""The calls outside this one were made before the worker was forked."""
_ABOVE_PACKAGE = re.compile(r".*(-packages/|/(?=gridrank(_kernels)?/))")


def stall_message(seconds: float, began: str, stacks: str, child_stacks: str) -> str:
    """`child_stacks` are those of the processes that the worker has started."""
    place = _place(stacks, child_stacks)
    return (
        f"It hung{f' at {place}' if place else ''}: there was no progress for {duration(seconds)} "
        f"after it began {began}. If it is only slow, raise executor.stall_seconds."
    )


def _place(stacks: str, child_stacks: str) -> str | None:
    """The innermost line of the user's code, or else of a library, or else of gridrank."""
    # The main thread is printed last, and each thread's innermost call first.
    *other_threads, main_thread = stacks.split("\n\n")
    main_thread = main_thread.partition(_FORKED)[0]
    frames = _FRAME.findall("\n".join([main_thread, child_stacks, *other_threads]))
    standard, places = sysconfig.get_path("stdlib"), []
    for path, line, function in frames:
        if is_users(path, os.getcwd()) and not path.startswith(standard):
            return f"{os.path.basename(path)}:{line}, in {function}"
        if not path.startswith(standard) or "-packages/" in path:
            places.append(f"{_ABOVE_PACKAGE.sub('', path)}:{line}, in {function}")
    return min(places, key=lambda place: place.startswith("gridrank/"), default=None)
