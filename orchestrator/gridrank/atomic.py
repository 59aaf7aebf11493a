"""Write files so that they appear whole or not at all, also on NFS and Lustre."""

import errno
import os
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

TEMPORARY_MARK = ".tmp."
_MOST_CLAIMS = 3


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
        return _publish_without_links(temporary, path)
    return True


def _publish_without_links(temporary: Path, path: Path) -> bool:
    """Claim the name with a folder, since renaming one fails if the target has anything in it.

    The claim holds the finished file, which any writer may put in place. So nobody waits for a
    writer that was killed. A file that loses is given back.
    """
    claim = path.with_name(f"{path.name[:100]}{TEMPORARY_MARK}claim")
    name = uuid.uuid4().hex
    offer = make_folder(path.with_name(f"offer{TEMPORARY_MARK}{name}"))
    temporary.rename(offer / name)
    for _ in range(_MOST_CLAIMS):
        with suppress(OSError):  # another writer has the claim, and each system words that its way
            offer.rename(claim)
        _honour(claim, path)
        if path.exists():
            break
    else:
        (offer / name).rename(temporary)
        offer.rmdir()
        raise OSError(f"{path.parent}: can neither link files nor rename folders. Use another.")
    won = True
    for folder in (offer, claim):
        with suppress(FileNotFoundError):
            (folder / name).rename(temporary)
            won = False
        with suppress(OSError):
            folder.rmdir()
    return won


def _honour(claim: Path, path: Path) -> None:
    # In this order: a later claim can only be made once the first one's file is in place.
    with suppress(FileNotFoundError):
        for name in os.listdir(claim):
            if not path.exists():
                (claim / name).rename(path)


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
        # The sticky bit, which no umask hides, tells other writers that it is about to be opened.
        path.mkdir(0o777 if _group_of(path.parent) is None else 0o1755, exist_ok=True)
        share_with_group(path)
    return path


def share_with_group(path: Path) -> None:
    """In a group's folder, override a personal umask so that colleagues can use what we add."""
    if (group := _group_of(path.parent)) is None:
        return
    mode = stat.S_IRWXG | stat.S_ISGID if path.is_dir() else stat.S_IRGRP | stat.S_IWGRP
    try:
        if path.stat().st_gid != group:
            os.chown(path, -1, group)
    except PermissionError:  # the group is not ours
        mode = 0
    with suppress(PermissionError):  # somebody else made it first
        path.chmod((stat.S_IMODE(path.stat().st_mode) | mode) & ~stat.S_ISVTX)


def _group_of(folder: Path) -> int | None:
    """The group that shares the folder, or will once `make_folder` has finished with it."""
    found = folder.stat()
    if not found.st_mode & stat.S_ISVTX:
        return found.st_gid if found.st_mode & stat.S_IWGRP else None
    is_like_tmp = found.st_mode & (stat.S_IWGRP | stat.S_IWOTH) or folder == folder.parent
    return None if is_like_tmp else _group_of(folder.parent)


def _finish(temporary: Path) -> None:
    share_with_group(temporary)
    _sync(temporary)


def _sync(temporary: Path) -> None:
    with temporary.open("rb") as file:
        os.fsync(file.fileno())
