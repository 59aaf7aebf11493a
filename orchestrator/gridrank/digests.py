"""SHA-256 of bytes, files and plain values. `plan.keys` builds the keys from these."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import msgspec

FileDigests = Callable[[Sequence[Path]], list[str]]
"""Gives the digests of files, perhaps from a cache."""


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
    return msgspec.json.encode(msgspec.to_builtins(values, str_keys=True), order="sorted")


def digest_value(*values: object) -> str:
    return digest_bytes(canonical_json(*values))
