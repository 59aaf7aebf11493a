"""SHA-256 of bytes, files and plain values. `plan.keys` builds the keys from these."""

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

FileDigests = Callable[[Sequence[Path]], list[str]]
"""Gives the digests of files, perhaps from a cache."""


class Stamp(NamedTuple):
    """What changes whenever a file does. `cp -p` keeps `modified`, but nothing keeps `changed`."""

    size: int
    modified: int
    changed: int
    inode: int


def stamp_of(path: Path | str) -> Stamp:
    status = os.stat(path)
    return Stamp(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)


def stamp_if_file(path: str) -> Stamp | None:
    try:
        return stamp_of(path) if os.path.isfile(path) else None
    except OSError:
        return None


def digest_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def digest_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest_array(values: Any, dtype: str) -> str:
    """Digest a NumPy array as `dtype`, such as `<f8`, row by row, however it is held in memory."""
    return digest_bytes(values.astype(dtype, copy=False).tobytes())


def canonical_json(*values: object) -> bytes:
    """Equal for equal JSON-like values, whatever the order of a mapping's keys."""
    try:
        plain = msgspec.to_builtins(values, str_keys=True)
    except TypeError:  # msgspec cannot spell the key of `{true: 1}`
        plain = json.loads(json.dumps(msgspec.to_builtins(values)))
    return msgspec.json.encode(plain, order="sorted")


def digest_value(*values: object) -> str:
    return digest_bytes(canonical_json(*values))
