"""SHA-256 of bytes, files and plain values: every key in the store is one of these."""

import hashlib
from pathlib import Path
from typing import Any

import msgspec


def digest_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def digest_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest_array(values: Any, dtype: str) -> str:
    """Digest a NumPy array as `dtype`, such as `<f8`, row by row, however it is held in memory."""
    return digest_bytes(values.astype(dtype, copy=False).tobytes())


def digest_value(*values: object) -> str:
    """Digest JSON-like values. The order of a mapping's keys does not matter."""
    plain = msgspec.to_builtins(values, str_keys=True)
    return digest_bytes(msgspec.json.encode(plain, order="sorted"))
