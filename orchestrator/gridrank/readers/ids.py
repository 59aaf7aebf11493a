"""Join sample ids across files that spell them differently."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any

from gridrank.readers import limits

_WHOLE_NUMBER = re.compile(r"\+?(-?)(\d+)(?:[.,]0*)?")
_AMBIGUOUS = -1


def id_text(value: object) -> str | None:
    """An id as text, or None for a value that cannot be one, such as `true` or 7.5."""
    if isinstance(value, str):
        return value if value.strip() else None
    if isinstance(value, int) and not isinstance(value, bool):
        return str(value)
    # Above 2**53 a float no longer says which integer was meant.
    if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53:
        return str(int(value))
    return None


def is_whole_number(text: str) -> bool:
    return _WHOLE_NUMBER.fullmatch(text.strip()) is not None


def _plain(text: str) -> str:
    text = text.strip()
    if number := _WHOLE_NUMBER.fullmatch(text):
        return number[1] + (number[2].lstrip("0") or "0")
    return unicodedata.normalize("NFC", text).replace("\\", "/")


def _extension(path: PurePosixPath) -> str:
    """The extension. A number, as in `frame.1`, is none: it tells the frames apart."""
    return "" if path.suffix[1:].isdigit() else path.suffix


def _unique(keys: Iterable[str]) -> dict[str, int]:
    positions: dict[str, int] = {}
    for position, key in enumerate(keys):
        positions[key] = _AMBIGUOUS if key in positions else position
    return positions


class IdIndex:
    """Finds a sample's position. Ids are opaque: `"007"` joins 7 only if no other id could."""

    def __init__(self, ids: Sequence[str], file_names: Sequence[str] | None = None) -> None:
        self._ids = ids
        self._file_names = file_names or ids
        self._exact = {name: position for position, name in enumerate(ids)}

    def find(self, text: str) -> int | None:
        position = self._exact.get(text)
        if position is None:
            position = self._by_plain_id.get(_plain(text))
        return None if position == _AMBIGUOUS else position

    def find_exactly(self, ids: Iterable[Any]) -> list[int] | None:
        """The positions of ids that are all spelt as ours are, which is far quicker to find."""
        try:
            return list(map(self._exact.__getitem__, ids))
        except (KeyError, TypeError):
            return None

    def find_id_or_file(self, text: str) -> int | None:
        """As `find`, but a sample may also go by its file: its path, or else its name or stem."""
        position = self.find(text)
        if position is not None:
            return position
        # The longest tail of the path that is known decides, with or without the extension.
        path = PurePosixPath(_plain(text))
        parts = path.parts[-limits.NESTING :]
        tails = ["/".join(parts[start:]) for start in range(len(parts))]
        for key in (*tails, *(tail.removesuffix(_extension(path)) for tail in tails)):
            if key in self._by_file:
                position = self._by_file[key]
                return None if position == _AMBIGUOUS else position
        return None

    @cached_property
    def _by_plain_id(self) -> dict[str, int]:
        return _unique(map(_plain, self._ids))

    @cached_property
    def _by_file(self) -> dict[str, int]:
        paths = [PurePosixPath(_plain(name)) for name in self._file_names]
        stems = [path.name.removesuffix(_extension(path)) for path in paths]
        return (
            _unique(map(_plain, stems))
            | _unique(stems)
            | _unique(path.name for path in paths)
            | _unique(str(path).removesuffix(_extension(path)) for path in paths)
            | _unique(map(str, paths))
        )
