"""See which of their own files the user's code opens, through Python's audit events.

Only Python raises them. What a C library or another process opens is not seen.
"""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib.util import source_from_cache
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

from gridrank.digests import Stamp, stamp_if_file
from gridrank.usercode.modules import drop_old_bytecode, is_bytecode
from gridrank.usercode.ownership import is_users
from gridrank.usercode.scripts import command_paths

_EVENTS = {
    *("open", "sqlite3.connect", "os.rename", "os.mkdir", "subprocess.Popen", "os.system"),
    *("os.listdir", "os.scandir", "glob.glob/2", "pathlib.Path.glob"),
}
_WRITING = os.O_WRONLY | os.O_TRUNC | os.O_APPEND | os.O_EXCL
_TAIL_BYTES = 4096


class Snapshot(NamedTuple):
    """A file before code that we cannot see into has run. `stamp` is None if it was absent."""

    stamp: Stamp | None
    tail: bytes

    @classmethod
    def of(cls, path: str) -> "Snapshot":
        stamp = stamp_if_file(path)
        return cls(stamp, _tail(path, stamp.size) if stamp else b"")

    def was_written(self, path: str) -> bool:
        """True if the file has since been created or only added to, as a log or a cache is."""
        before, now = self.stamp, stamp_if_file(path)
        if before is None or now is None:
            return now is not None
        grown = now.inode == before.inode and now.size > before.size
        return grown and _tail(path, before.size) == self.tail


@dataclass
class Seen:
    """What the user's code has done, by absolute path."""

    reads: dict[str, set[Stamp | None]] = field(default_factory=dict)
    """Each file's stamps when it was opened. None means that it was not there."""
    updatable: set[str] = field(default_factory=set)
    """Those of `reads` that were opened for writing too."""
    writes: set[str] = field(default_factory=set)
    listed: set[str] = field(default_factory=set)
    globbed: set[str] = field(default_factory=set)
    """Patterns for the files of one folder."""
    named: dict[str, Snapshot] = field(default_factory=dict)
    """Files that may have been read or written where we cannot see it."""

    def add(self, other: "Seen") -> None:
        for path, stamps in other.reads.items():
            self.reads.setdefault(path, set()).update(stamps)
        self.updatable |= other.updatable
        self.writes |= other.writes
        self.listed |= other.listed
        self.globbed |= other.globbed
        self.named = other.named | self.named


_seen = Seen()
_grid_folder: str | None = None
_thread = threading.local()


def start(grid_folder: str) -> None:
    """Watch from now on. A hook cannot be removed, so only workers call this."""
    global _grid_folder
    if _grid_folder is None:
        sys.addaudithook(_hook)
    _grid_folder = grid_folder


def take() -> Seen:
    """What has been seen since the last call."""
    global _seen
    seen, _seen = _seen, Seen()
    return seen


@contextmanager
def users_code(running: bool = True) -> Iterator[None]:
    """Say that this thread runs the user's code. The threads that it starts need not say so."""
    before, _thread.running = getattr(_thread, "running", None), running
    try:
        yield
    finally:
        _thread.running = before


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS:
        return
    running = getattr(_thread, "running", None)
    if running or (running is None and not _called_by_gridrank(sys._getframe().f_back)):
        # Whatever the hook raised would be raised in the user's code.
        with users_code(False), suppress(OSError, TypeError, ValueError):
            _note(event, arguments, sys._getframe().f_back)


def _note(event: str, arguments: tuple[Any, ...], caller: FrameType | None) -> None:
    match event, arguments:
        case "subprocess.Popen", (_, command, folder, _):
            _note_command(command if isinstance(command, list) else [command], folder)
        case "os.system", (command,):
            _note_command([command], None)
        case "glob.glob/2", (pattern, _, folder, _):
            _note_glob(folder, pattern)
        case "pathlib.Path.glob", (folder, pattern):
            _note_glob(folder, pattern)
        case "open", (name, _, flags) if path := _users(name):
            _note_open(path, flags)
        case "sqlite3.connect", (name,) if name not in ("", ":memory:") and (path := _users(name)):
            _note_open(path, os.O_RDWR)
        case "os.rename", (_, name, *_) if path := _users(name):
            _seen.writes.add(path)
        case "os.mkdir", (name, *_) if (path := _users(name)) and not os.path.exists(path):
            _seen.writes.add(path)
        case "os.listdir" | "os.scandir", (name,) if path := _users(name or "."):
            by_import = _module_of(caller).startswith(("importlib", "_frozen_importlib"))
            if not by_import and not is_bytecode(path):
                _seen.listed.add(path)


def _users(name: Any) -> str | None:
    """The absolute path, if it is that of a user's file."""
    path = _absolute(name)
    return path if is_users(path, str(_grid_folder)) else None


def _note_command(command: list[Any], folder: Any) -> None:
    arguments, start = list(map(os.fsdecode, command)), Path(_absolute(folder or "."))
    for path in command_paths(arguments, start, known=_seen.named):
        if path not in _seen.named and _users(path):
            drop_old_bytecode(path)
            _seen.named[path] = Snapshot.of(path)


def _note_glob(folder: Any, pattern: Any) -> None:
    """A pattern that spans folders shows only as the listings that it makes."""
    inner, name = os.path.split(os.fsdecode(pattern))
    path = _users(os.path.join(os.fsdecode(folder or "."), inner))
    if path and name and "**" not in name and os.path.isdir(path) and not is_bytecode(path):
        _seen.globbed.add(f"{path}/{name}")


def _note_open(path: str, flags: int) -> None:
    if path.endswith(".pyc") and not flags & _WRITING:
        drop_old_bytecode(path := source_from_cache(path))
    if flags & _WRITING:
        _seen.writes.add(path)
    elif (stamp := stamp_if_file(path)) or not os.path.exists(path):
        _seen.reads.setdefault(path, set()).add(stamp)
        if flags & os.O_RDWR:
            _seen.updatable.add(path)


def _absolute(name: Any) -> str:
    """Links are kept, so that a link to another file is a change. `..` has to follow them."""
    head, up, tail = os.fsdecode(name).rpartition("../")
    return os.path.abspath(os.path.join(os.path.realpath(head + up), tail) if up else tail)


def _called_by_gridrank(frame: FrameType | None) -> bool:
    while frame is not None and not _module_of(frame).startswith("gridrank."):
        frame = frame.f_back
    return frame is not None


def _module_of(frame: FrameType | None) -> str:
    return str(frame.f_globals.get("__name__")) if frame else ""


def _tail(path: str, size: int) -> bytes:
    with suppress(OSError), open(path, "rb") as file:
        file.seek(max(0, size - _TAIL_BYTES))
        return file.read(min(size, _TAIL_BYTES))
    return b""
