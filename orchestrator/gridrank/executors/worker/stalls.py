"""Say where a step hung, from the stacks that `faulthandler` printed."""

import os
import re
import signal
import sysconfig

from gridrank.errors import duration
from gridrank.usercode.ownership import is_users

STACK_SIGNAL = signal.SIGVTALRM
"""Makes a worker print its stacks. SLURM and training libraries have uses for USR1 and USR2."""

_FRAME = re.compile(r'^  File "(/.*)", line (\d+) in (.*)$', re.MULTILINE)
_ABOVE_PACKAGE = re.compile(r".*(-packages/|/(?=gridrank(_kernels)?/))")


def stall_message(seconds: float, began: str, stacks: str) -> str:
    place = _place(stacks)
    return (
        f"It hung{f' at {place}' if place else ''}: there was no progress for {duration(seconds)} "
        f"after it began {began}. If it is only slow, raise executor.stall_seconds."
    )


def _place(stacks: str) -> str | None:
    """The innermost line of the user's code, or else of a library."""
    # The main thread is printed last, and each thread's innermost call first.
    frames = [frame for thread in stacks.split("\n\n")[::-1] for frame in _FRAME.findall(thread)]
    standard = sysconfig.get_path("stdlib")
    frames = [f for f in frames if not f[0].startswith(standard) or "-packages/" in f[0]]
    users = [frame for frame in frames if is_users(frame[0], os.getcwd())]
    for path, line, function in users or frames:
        name = os.path.basename(path) if users else _ABOVE_PACKAGE.sub("", path)
        return f"{name}:{line}, in {function}"
    return None
