"""A bundle's file, with the hash that pins it."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from gridrank.digests import digest_file
from gridrank.errors import PredictionSchemaError

HOLDOUT = "HOLDOUT"


@dataclass(frozen=True)
class PredictionBundle:
    """`rows` is the Parquet file, and `prediction_bundle_hash` the SHA-256 of its bytes."""

    task_id: str
    split: str
    rows: Path
    prediction_bundle_hash: str

    @classmethod
    def from_file(cls, rows: str | os.PathLike[str], task_id: str, split: str = HOLDOUT) -> Self:
        """Hash a file as it stands, whoever wrote it. Its content is not checked."""
        try:
            return cls(task_id, split, Path(rows), digest_file(Path(rows)))
        except OSError as error:
            raise PredictionSchemaError(f"{rows}: {error.strerror}. Check the path.") from error
