"""The digest of a prediction file that may name further files, as a panoptic JSON its PNGs."""

from collections.abc import Sequence
from pathlib import Path

from gridrank.bundles.parquet import is_bundle
from gridrank.digests import digest_value
from gridrank.errors import InputError
from gridrank.store.digest_cache import DigestCache
from gridrank.tasks.family import TaskFamily


def companions(path: Path, task: TaskFamily | type[TaskFamily]) -> Sequence[Path]:
    return task.companion_files(path) if path.is_file() and not is_bundle(path) else ()


def predictions_digest(path: Path, task: TaskFamily, digests: DigestCache) -> str:
    own = digests.content(path)
    if not (files := companions(path, task)):
        return own
    theirs = digests.apart(str(path))
    try:
        return digest_value(own, theirs.files(files))
    except InputError:  # reading the predictions says which is lacking, and this model fails alone
        return digest_value(own, [_digest_if_readable(file, theirs) for file in files])


def _digest_if_readable(path: Path, digests: DigestCache) -> str | None:
    try:
        return digests.file(path)
    except OSError:
        return None
