"""A checkpoint: weights in a local file or folder, or at a commit on the Hugging Face Hub."""

import msgspec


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
