"""The digest that a dependency has now: of a file's bytes, or of the names in a folder."""

import fnmatch
import os
from pathlib import Path

from gridrank.digests import digest_value, stamp_of
from gridrank.readers.folders import is_content
from gridrank.store.digest_cache import DigestCache
from gridrank.store.folder import Store
from gridrank.store.schema import ABSENT


def digest_now(store: Store, digests: DigestCache, path: str, before: int | None = None) -> str:
    """A listing is spelt with a last `/`, as `prompts/*/` or `prompts/*.txt/`.

    It leaves out what predictors write, and any file that has changed since the time `before`.
    """
    try:
        if not path.endswith("/"):
            return digests.file(Path(path)) if os.path.isfile(path) else ABSENT
        folder, pattern = listing_parts(path)
        names = [name for name in fnmatch.filter(os.listdir(folder), pattern) if is_content(name)]
        if written := store.written.names():
            names = [n for n in names if store.written.name(f"{folder}/{n}") not in written]
        if before and stamp_of(folder).changed >= before:
            names = [n for n in names if os.lstat(f"{folder}/{n}").st_ctime_ns < before]
        return digest_value(sorted(map(os.fsencode, names)))
    except OSError:
        return ABSENT


def listing_parts(path: str) -> tuple[str, str]:
    """Its folder and its pattern."""
    return os.path.split(path.removesuffix("/"))


def on_disk(path: str) -> str:
    """The file, or for a listing its folder."""
    return listing_parts(path)[0] if path.endswith("/") else path
