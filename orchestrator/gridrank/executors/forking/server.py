"""The template's own side: import libraries, fork when asked, and report how each fork ended.

It never runs the user's code, so a fork is as a new process would be after the same imports.
"""

import gc
import importlib
import os
import pkgutil
import signal
import socket
import sys
from collections.abc import Sequence
from typing import NoReturn

import msgspec

from gridrank.process import collect_rarely

MESSAGE_BYTES = 1 << 16
_MOST_DESCRIPTORS = 8
_IDLE_SECONDS = 60


class Load(msgspec.Struct, tag=True):
    """Import these modules, and warm up the families of these tasks. There is no answer."""

    modules: list[str]
    tasks: list[str]


class Fork(msgspec.Struct, tag=True):
    """Call a module's `main` in a fork. The answer is its pid.

    The message brings stdin, stdout, stderr, and any pipes, whose numbers go before `arguments`.
    """

    module: str
    arguments: list[str]


class Poll(msgspec.Struct, tag=True):
    """The answer is the fork's exit code, or None while it runs."""

    pid: int


class Ping(msgspec.Struct, tag=True):
    """Answered when all that was asked before is done."""


Message = Load | Fork | Poll | Ping


def has_one_thread() -> bool:
    """Also counts those that Python does not know of, such as CUDA's."""
    return len(os.listdir("/proc/self/task")) == 1


def serve(connection: socket.socket) -> NoReturn:
    """Any failure just ends it. A worker that is then started afresh says what is wrong."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it is ignored, exit codes are lost
    try:
        fork, descriptors = _serve_until_forked(connection)
    except BaseException:
        os._exit(1)
    connection.close()
    sys.exit(_become(fork, descriptors))


def _serve_until_forked(connection: socket.socket) -> tuple[Fork, list[int]]:
    """Returns only in a fork."""
    children: set[int] = set()
    while True:
        connection.settimeout(None if children else _IDLE_SECONDS)
        data, descriptors, *_ = socket.recv_fds(connection, MESSAGE_BYTES, _MOST_DESCRIPTORS)
        answer = None
        match message := msgspec.json.decode(data, type=Message):
            case Load():
                _load(message)
                continue
            case Fork() if has_one_thread():
                gc.freeze()  # a collection would write to every page, and so copy it
                if not (answer := os.fork()):
                    return message, descriptors
                os.setpgid(answer, answer)
                children.add(answer)
            case Poll(pid):
                # Only now is it reaped, so until now no other process could get its pid.
                ended, status = os.waitpid(pid, os.WNOHANG)
                children.discard(ended)
                answer = os.waitstatus_to_exitcode(status) if ended else None
        for descriptor in descriptors:
            os.close(descriptor)
        connection.send(msgspec.json.encode(answer))


def _load(message: Load) -> None:
    from gridrank.tasks.warming import warm_up

    for module in message.modules:
        importlib.import_module(module)
    for task in message.tasks:
        warm_up(task)


def _become(fork: Fork, descriptors: Sequence[int]) -> int:
    """As `python -u -m MODULE`."""
    os.setpgid(0, 0)
    for standard, descriptor in enumerate(descriptors[:3]):
        os.dup2(descriptor, standard)
        os.close(descriptor)
    # Python reseeds only its own `random`. All forks would draw the same numbers from these.
    if random := sys.modules.get("numpy.random"):
        random.seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()
    importlib.invalidate_caches()
    module = sys.modules["__main__"] = pkgutil.resolve_name(fork.module)
    sys.argv = [module.__file__, *map(str, descriptors[3:]), *fork.arguments]
    return int(module.main())


if __name__ == "__main__":
    collect_rarely()
    serve(socket.socket(fileno=int(sys.argv[1])))
