"""Remember file digests by size, times and inode, so that a rerun reads no weights."""

import os
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from gridrank.digests import Stamp, digest_file, digest_value, stamp_of
from gridrank.errors import InputError, check_utf8
from gridrank.readers.folders import files_under
from gridrank.store import sealed
from gridrank.store.facts import Facts
from gridrank.store.layout import Layout

_Known = dict[str, tuple[Stamp, str]]
_READERS = 8


class DigestCache:
    def __init__(self, layout: Layout, suffix: str = "") -> None:
        self._layout, self._path = layout, layout.cache(f"digests{suffix}")
        self._known = self._load()
        self._learnt: _Known = {}
        self.facts = Facts(layout, suffix)
        self._apart: dict[str, DigestCache] = {}

    def apart(self, name: str) -> "DigestCache":
        """A cache of its own for many files, so that each worker need not load them with ours."""
        suffix = f"-{digest_value(name)[:16]}"
        if suffix not in self._apart:
            self._apart[suffix] = DigestCache(self._layout, suffix)
        return self._apart[suffix]

    def files(self, paths: Sequence[Path]) -> list[str]:
        try:
            found = [self._recall(path) for path in paths]
            unknown = [path for path, digest in zip(paths, found, strict=True) if digest is None]
            with ThreadPoolExecutor(_READERS) as pool:
                read = pool.map(self._read, unknown)
                return [digest or next(read) for digest in found]
        except OSError as error:
            raise InputError(f"{error.filename}: {error.strerror}. Check the path.") from error

    def file(self, path: Path) -> str:
        return self._recall(path) or self._read(path)

    @contextmanager
    def reading_ahead(self, paths: Sequence[Path]) -> Iterator[None]:
        """Digest these files on other cores while the block runs."""
        with ThreadPoolExecutor(_READERS) as pool:
            for path in paths:
                pool.submit(self.file, path)
            try:
                yield
            except BaseException:  # a refusal should not wait for them
                pool.shutdown(cancel_futures=True)
                raise

    def content(self, location: Path) -> str:
        """The digest of a file, or of the names and digests of a folder's files."""
        if location.is_file():
            return self.files([location])[0]
        files = files_under(location)
        if not files:
            raise InputError(f"{location}: no file there. Check the path.")
        check_utf8(files.values())
        return digest_value(dict(zip(files, self.files(list(files.values())), strict=True)))

    def save(self) -> None:
        self.facts.save()
        while self._apart:
            self._apart.popitem()[1].save()
        if self._learnt:
            sealed.write(self._path, self._load() | self._learnt)
            self._learnt = {}

    def _load(self) -> _Known:
        return sealed.read(self._path, _Known) or {}

    def _recall(self, path: Path) -> str | None:
        stamp, digest = self._known.get(_name(path), (None, None))
        return digest if stamp == stamp_of(path) else None

    def _read(self, path: Path) -> str:
        stamp, started = stamp_of(path), time.time_ns()
        digest = digest_file(path)
        # A write within the same tick of the file system's clock would leave the stamp as it is.
        tick = 20_000_000 if stamp.changed % 1_000_000_000 else 2_000_000_000
        if started - stamp.changed > tick and stamp == stamp_of(path):
            self._known[_name(path)] = self._learnt[_name(path)] = stamp, digest
        return digest


def _name(path: Path) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")
