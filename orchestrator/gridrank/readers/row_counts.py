"""See that a table has too many rows without building them, which takes gigabytes.

An odd file may be undercounted, never overcounted. The readers count exactly as they build rows.
"""

import re
from collections.abc import Sequence
from contextlib import suppress

import msgspec

_ROWS_AT_ONCE = 1000
"""Bounds the memory of a match."""


class _Record(msgspec.Struct, gc=False):
    """Any object. Its fields are skipped."""


def has_more_rows(
    text: str, separator: str, header: Sequence[str], header_line: int, most: int
) -> bool:
    """Whether over `most` rows of delimited text follow the header."""
    if len(text) <= most or max(text.count("\n"), text.count("\r")) <= most:
        return False
    title = re.match(rf"(?:[^\r\n]*+(?>\r\n?|\n)){{{header_line - 1}}}", text)
    row, position = _row_pattern(separator, header), title.end() if title else 0
    for counted in range(0, most + 1, _ROWS_AT_ONCE):
        rows = re.compile(f"{row}{{{min(_ROWS_AT_ONCE, most + 1 - counted)}}}")
        if (found := rows.match(text, position)) is None:
            return False
        position = found.end()
    return True


def _row_pattern(separator: str, header: Sequence[str]) -> str:
    """One row as the csv module cuts it, after any that may be blank or the header again."""
    between = re.escape(separator)
    cell = rf' *+(?>(?:"[^"]*+")*)[^{between}\r\n]*+'
    row = rf'(?>(?:[^"\r\n]*+|{cell}(?:{between}{cell})*)(?:[\r\n]++|\Z))'
    first_word = re.findall(r"\w+", " ".join(header))[0]
    has_data = rf"[^\w\r\n]*+(?!{first_word}\b)\w"
    return rf"(?>(?={has_data}){row}|(?:(?!{has_data}){row}){{1,100}}(?={has_data}){row})"


def has_more_records(text: str, most: int) -> bool:
    """Whether JSON has over `most` objects: one to a line, or in a list."""
    if len(text) <= most or text.count("{") <= most:
        return False
    # With no comma between them, two objects can only be at the top level.
    if text.count("}\n{") + text.count("}\r\n{") >= most:
        return True
    with suppress(msgspec.DecodeError, RecursionError, UnicodeError):
        return len(msgspec.json.decode(text, type=list[_Record])) > most
    return False
