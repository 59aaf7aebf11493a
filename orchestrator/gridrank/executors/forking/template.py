"""The driver's side of a template. Whenever it cannot fork, the caller starts a process afresh."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
import psutil

from gridrank.executors.forking import server
from gridrank.executors.forking.server import Fork, Load, Message, Ping, Poll

_LOADING_SECONDS = 300
_ANSWER_SECONDS = 10
_INHERITED = ("Umask:", "Uid:", "Gid:", "Groups:", "Cpus_allowed:")


def can_fork() -> bool:
    """On macOS, the system's own libraries do not survive a fork."""
    return sys.platform == "linux" and os.path.isdir("/proc/self/task")


def socket_pair() -> tuple[socket.socket, socket.socket]:
    return socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)


class Template:
    def __init__(self, pid: int, connection: socket.socket, environment: Mapping[str, str]) -> None:
        self._environment = dict(environment)
        self.libraries: list[str] = []
        """Those of the user's libraries that it has imported."""
        self._connection, self._asking = connection, threading.Lock()
        self._inherited = _inherited()
        self._end = weakref.finalize(self, _end, psutil.Process(pid), connection, os.getpid())

    @classmethod
    def started(cls, environment: Mapping[str, str]) -> "Template":
        """One that is a new process, since our own may have threads, a GPU or the user's state."""
        ours, theirs = socket_pair()
        with theirs:
            popen = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", server.__name__, str(theirs.fileno())],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                process_group=0,
            )
        template = cls(popen.pid, ours, environment)
        popen.returncode = 0  # the template waits for it, so `subprocess` must not
        return template

    def suits(self, environment: Mapping[str, str]) -> bool:
        """Whether a fork would be as a process that we started now with this environment."""
        same = self._environment == environment and self._inherited == _inherited()
        return same and self._end.alive

    def load(self, modules: Sequence[str], tasks: Sequence[str]) -> None:
        """Returns at once, while the template imports."""
        with suppress(OSError):
            self._ask(Load(list(modules), list(tasks)))

    def is_ready(self) -> bool:
        """Wait for its imports. Call it in the main thread, where Ctrl-C ends the wait."""
        with suppress(OSError):
            self._ask(Ping(), seconds=_LOADING_SECONDS)
        return self._end.alive

    def fork(
        self, module: str, descriptors: Sequence[int], arguments: Sequence[str] = ()
    ) -> "Forked | None":
        """Run a module's `main` in a process group of its own. See `Fork`."""
        with suppress(OSError):
            if pid := self._ask(Fork(module, list(arguments)), descriptors):
                return Forked(self, pid)
        return None

    def run(self, module: str, given: bytes) -> tuple[int, bytes] | None:
        """The exit code and the output of a module that reads all of stdin before it prints."""
        (their_in, our_out), (our_in, their_out) = os.pipe(), os.pipe()
        with open(our_out, "wb") as stdin, open(our_in, "rb") as stdout:
            with open(os.devnull, "wb") as nowhere, open(their_in), open(their_out, "wb"):
                process = self.fork(module, [their_in, their_out, nowhere.fileno()])
            if process is None:
                return None
            try:
                with suppress(BrokenPipeError), stdin:
                    stdin.write(given)
                output, code = stdout.read(), process.wait()
                return (code, output) if self._end.alive else None
            except BaseException:  # Ctrl-C does not reach its group
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                raise

    def exit_code(self, pid: int) -> int | None:
        return self._ask(Poll(pid))

    def _ask(
        self, message: Message, descriptors: Sequence[int] = (), seconds: float = _ANSWER_SECONDS
    ) -> int | None:
        with self._asking:
            try:
                self._connection.settimeout(seconds)
                socket.send_fds(self._connection, [msgspec.json.encode(message)], descriptors)
                if isinstance(message, Load):
                    return None
                if not (answer := self._connection.recv(server.MESSAGE_BYTES)):
                    raise ConnectionResetError
            except BaseException:  # a late answer would be taken for that of the next question
                self._end()
                raise
        code: int | None = msgspec.json.decode(answer)
        return code


class Forked:
    """A fork, with as much of `Popen`'s interface as a supervisor needs."""

    def __init__(self, template: Template, pid: int) -> None:
        self._template, self.pid = template, pid
        self._code: int | None = None
        self._polling = threading.Lock()

    def poll(self) -> int | None:
        with self._polling:
            try:
                if self._code is None:
                    self._code = self._template.exit_code(self.pid)
            except OSError:  # the template is gone, and with it the code
                self._code = None if _is_running(self.pid) else -signal.SIGKILL
            return self._code

    def wait(self, timeout: float = float("inf")) -> int:
        deadline, pause = time.monotonic() + timeout, 0.001
        while (code := self.poll()) is None:
            if time.monotonic() >= deadline:
                raise subprocess.TimeoutExpired(str(self.pid), timeout)
            time.sleep(pause := min(1.2 * pause, 0.05))
        return code

    def send_signal(self, number: int) -> None:
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)


def _is_running(pid: int) -> bool:
    with suppress(psutil.NoSuchProcess):
        return bool(psutil.Process(pid).status() != psutil.STATUS_ZOMBIE)
    return False


def _inherited() -> list[object]:
    """What a new process would get from this one, beside its environment."""
    import resource

    status = Path("/proc/self/status").read_text(errors="replace").splitlines()
    limits = [getattr(resource, name) for name in dir(resource) if name.startswith("RLIMIT_")]
    folder = os.stat("/proc/self/cwd")
    return [
        *(os.getpid(), folder.st_dev, folder.st_ino, os.getpriority(os.PRIO_PROCESS, 0)),
        *(line for line in status if line.startswith(_INHERITED)),
        *map(resource.getrlimit, limits),
    ]


def _end(process: psutil.Process, connection: socket.socket, owner: int) -> None:
    connection.close()
    if os.getpid() == owner:  # and not a fork of the driver, such as a launcher makes
        with suppress(psutil.Error):
            process.kill()
            process.wait(_ANSWER_SECONDS)
