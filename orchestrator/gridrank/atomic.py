"""Write files so that they appear whole or not at all, also on NFS and Lustre."""

import errno
import os
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

TEMPORARY_MARK = ".tmp."


@contextmanager
def temporary_beside(path: Path) -> Iterator[Path]:
    """A name to write under, unique across hosts, and removed at the end."""
    temporary = path.with_name(f"{path.name[:100]}{TEMPORARY_MARK}{uuid.uuid4().hex}")
    try:
        yield temporary
    except OSError as error:
        # A failed write names no file, and the temporary name would mean nothing to the user.
        unnamed = error.filename is None and error.errno in (errno.ENOSPC, errno.EDQUOT)
        if unnamed or str(temporary) in (str(error.filename), str(error.filename2)):
            error.filename = str(path.parent)
        raise
    finally:
        with suppress(OSError):  # it is gone, or could never be made
            temporary.unlink()


def replace(temporary: Path, path: Path) -> None:
    """Put a finished file in place, over any that is there."""
    _finish(temporary)
    temporary.replace(path)


def publish(temporary: Path, path: Path) -> bool:
    """Put a finished file in place unless one is there: the first writer wins."""
    _finish(temporary)
    try:
        os.link(temporary, path)
    except FileExistsError:
        # NFS may report this for a link that worked, when it had to send the request twice.
        return temporary.stat().st_nlink == 2
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.EOPNOTSUPP, errno.ENOSYS):
            raise
        if path.exists():  # a file system without hard links: the best that can be done
            return False
        temporary.replace(path)
    return True


def write(path: Path, data: bytes) -> None:
    with temporary_beside(path) as temporary:
        temporary.write_bytes(data)
        replace(temporary, path)


def write_private(path: Path, data: bytes) -> None:
    """Write a file that only its owner can read."""
    with temporary_beside(path) as temporary:
        temporary.touch(mode=0o600)
        temporary.write_bytes(data)
        _sync(temporary)
        temporary.replace(path)


def write_once(path: Path, data: bytes) -> bool:
    with temporary_beside(path) as temporary:
        temporary.write_bytes(data)
        return publish(temporary, path)


def touch(path: Path) -> None:
    path.touch()
    share_with_group(path)


def make_folder(path: Path) -> Path:
    """Create a folder and its parents, each as open to the group as the one that it is in."""
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(exist_ok=True)
        share_with_group(path)
    return path


def share_with_group(path: Path) -> None:
    """In a group's folder, override a personal umask so that colleagues can use what we add."""
    parent = path.parent.stat()
    if parent.st_mode & stat.S_IWGRP and not parent.st_mode & stat.S_ISVTX:
        mode = stat.S_IRWXG | stat.S_ISGID if path.is_dir() else stat.S_IRGRP | stat.S_IWGRP
        with suppress(PermissionError):  # somebody else made it first, or the group is not ours
            if path.stat().st_gid != parent.st_gid:
                os.chown(path, -1, parent.st_gid)
            path.chmod(stat.S_IMODE(path.stat().st_mode) | mode)


def _finish(temporary: Path) -> None:
    share_with_group(temporary)
    _sync(temporary)


def _sync(temporary: Path) -> None:
    with temporary.open("rb") as file:
        os.fsync(file.fileno())
