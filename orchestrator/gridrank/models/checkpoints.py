"""A checkpoint: weights in a local file or folder, or at a commit on the Hugging Face Hub."""

from pathlib import Path

import msgspec

from gridrank.readers.folders import files_under


class LocalCheckpoint(msgspec.Struct, frozen=True):
    path: str
    sha256: str


class HubCheckpoint(msgspec.Struct, frozen=True):
    """`reference` is as the user wrote it. `file` is empty for a whole repository."""

    reference: str
    repo: str
    commit: str
    file: str
    path: str = ""
    """Where the driver has downloaded it, which it does only if the checkpoint has to run."""


Checkpoint = LocalCheckpoint | HubCheckpoint


def checkpoint_bytes(checkpoint: Checkpoint) -> int:
    """Its size on disk, which is 0 for one that has yet to be downloaded."""
    if not checkpoint.path:
        return 0
    path = Path(checkpoint.path)
    files = [path] if path.is_file() else files_under(path).values()
    return sum(file.stat().st_size for file in files)
