"""JSON records that carry their own checksum, so that damage shows when they are read."""

from pathlib import Path
from typing import Any

import msgspec

from gridrank import atomic
from gridrank.digests import digest_bytes
from gridrank.errors import InputError


class _Envelope(msgspec.Struct):
    sha256: str
    record: msgspec.Raw


def seal(record: object) -> bytes:
    body = msgspec.json.encode(record)
    return msgspec.json.encode(_Envelope(digest_bytes(body), msgspec.Raw(body))) + b"\n"


def read(path: Path, record_type: Any) -> Any:
    """The record, or None if its file is absent or damaged."""
    try:
        envelope = msgspec.json.decode(path.read_bytes(), type=_Envelope)
    except (FileNotFoundError, IsADirectoryError, msgspec.DecodeError, UnicodeDecodeError):
        return None
    if digest_bytes(bytes(envelope.record)) != envelope.sha256:
        return None
    try:
        return msgspec.json.decode(envelope.record, type=record_type)
    except msgspec.DecodeError as error:
        raise InputError(f"{path}: written by a later gridrank ({error}). Upgrade.") from error


def write(path: Path, record: object) -> None:
    """Store the record in place of whatever is there."""
    atomic.make_folder(path.parent)
    atomic.write(path, seal(record))


def publish(path: Path, record: Any) -> Any:
    """Store the record unless a sound one is there, and return the one that stands."""
    atomic.make_folder(path.parent)
    data = seal(record)
    if not atomic.write_once(path, data):
        if (first := read(path, type(record))) is not None:
            return first
        atomic.write(path, data)
    return record
