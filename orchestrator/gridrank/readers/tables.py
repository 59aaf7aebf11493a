"""Read delimited text as spreadsheets and data frames save it."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from gridrank.errors import InputError, some, suggest
from gridrank.readers import limits
from gridrank.readers.row_counts import has_more_rows
from gridrank.readers.text import read_text

_SEPARATORS = ",;\t|"
_HEADER_WITHIN_ROWS = 50
_END = "\0"  # no text that was read holds it
_INDEX_COLUMN = re.compile(r"|unnamed: ?\d+", re.IGNORECASE)
_NUMBER = re.compile(r"[+-]?((\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)", re.IGNORECASE)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([,.'\s]\d{3})+")
# With both marks, as in 1,234.5 and 1.234,5, the last one is the decimal mark.
_GROUPED_DECIMAL = re.compile(r"[+-]?[1-9]\d{0,2}([,.'\s])\d{3}(?:\1\d{3})*(?!\1)[.,]\d+")
_MISSING = {"", "na", "n/a", "#n/a", "null", "none", "-"}


def column_key(name: str) -> str:
    """A column's name in lower case, with `_` for any spaces and hyphens."""
    return re.sub(r"[\s_-]+", "_", name.strip()).casefold()


def find_column(columns: Collection[str], name: str) -> str | None:
    """The column that is `name`, apart from case and spacing."""
    if name in columns:
        return name
    return next((c for c in columns if column_key(c) == column_key(name)), None)


@dataclass(frozen=True)
class Table:
    """Trimmed text cells under their header. `lines` gives each row's line in the file."""

    path: Path
    columns: dict[str, list[str]]
    lines: list[int]
    unit: str = "line"

    def find(self, name: str) -> str | None:
        """The header as the file spells it."""
        return find_column(self.columns, name)

    def texts(self, name: str) -> list[str]:
        found = self.find(name)
        if found is None:
            nearest = suggest(name, self.columns)
            if not nearest.endswith("?"):
                nearest = f"It has {some(self.columns, 30)}. Add the column, or rename one."
            raise InputError(f"{self.path}: no column {name!r}. {nearest}")
        return self.columns[found]

    def numbers(self, name: str) -> list[float | None]:
        """A numeric column. An empty cell is None, and `41%` is 0.41."""
        cells = self.texts(name)
        return [self._number(cell, name, row) for row, cell in enumerate(cells)]

    def counts(self, name: str) -> list[int | None]:
        """A column of whole numbers, where `5,000` can only mean five thousand."""
        values: list[int | None] = []
        for row, cell in enumerate(self.texts(name)):
            grouped = _GROUPED.fullmatch(cell)
            value = self._number(re.sub(r"\D", "", cell) if grouped else cell, name, row)
            if value is not None and not value.is_integer():
                raise self.error(row, f"{name} is {some([cell])}. Give a whole number.")
            values.append(None if value is None else int(value))
        return values

    def error(self, row: int, message: str) -> InputError:
        return InputError(f"{self.path}, {self.unit} {self.lines[row]}: {message}")

    @cached_property
    def _decimal_comma(self) -> bool:
        """Whether some cell, such as `0,5`, shows that a comma is the decimal mark."""
        cells = itertools.chain.from_iterable(self.columns.values())
        return any(re.fullmatch(r"[+-]?\d*,\d+", c) and not _GROUPED.fullmatch(c) for c in cells)

    def _number(self, cell: str, name: str, row: int) -> float | None:
        if cell.casefold() in _MISSING:
            return None
        text = cell.removesuffix("%").strip().replace("\N{MINUS SIGN}", "-")
        if grouped := _GROUPED_DECIMAL.fullmatch(text):
            text = text.replace(grouped[1], "").replace(",", ".")
        if "," in text and _GROUPED.fullmatch(text) and not self._decimal_comma:
            raise self.error(
                row,
                f"{name} is {some([cell])}, where the comma may mark decimals or thousands. "
                "Write it with a decimal point and no thousands separator.",
            )
        text = text.replace(",", ".")
        if not _NUMBER.fullmatch(text):
            raise self.error(row, f"{name} is {some([cell])}. Give a plain number, such as 0.41.")
        if cell.endswith("%"):
            # Moving the point in the text gives exactly the double that 0.41 gives.
            return float(text) / 100 if re.search("[a-zA-Z]", text) else float(f"{text}e-2")
        return float(text)


def read_table(path: Path, required: Collection[str]) -> Table:
    """Read the table whose header names the `required` columns; they also reveal the separator."""
    text = read_text(path)
    separator, header_line, seen = _find_header(text, path, required)
    width = sum(map(bool, seen))
    most_rows = min(limits.TABLE_ROWS, limits.TABLE_CELLS // width)
    if has_more_rows(text, separator, seen, header_line, most_rows):
        raise too_many_rows(path, most_rows, width)
    rows = (row for row in closed_rows(text, separator, path) if row[0] >= header_line)
    _, header = next(rows)
    while not header[-1]:
        header.pop()
    lines: list[int] = []
    body: list[str] = []  # flat: a list per row costs far more memory and time
    for line, cells in rows:
        if cells[: len(header)] == header:  # tables joined with `cat`
            continue
        if len(cells) < len(header) or any(cells[len(header) :]):
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells under a header of {len(header)}. "
                f"Give every row one cell per column, and quote cells that hold {separator!r}."
            )
        if len(lines) == most_rows:
            raise too_many_rows(path, most_rows, width)
        lines.append(line)
        body += cells[: len(header)]
    return Table(path, _named_columns(header, body, path), lines)


def first_in_header(path: Path, names: Sequence[str]) -> str:
    """The first of these names that the table's header has, or else the first of them."""
    start = read_text(path)[: limits.MIB // 16]
    rows = (itertools.islice(_rows(start, s), _HEADER_WITHIN_ROWS) for s in _SEPARATORS)
    cells = {column_key(cell) for _, row in itertools.chain(*rows) for cell in row}
    return next((name for name in names if column_key(name) in cells), names[0])


def too_many_rows(path: Path, most_rows: int, columns: int = 1) -> InputError:
    if most_rows == limits.TABLE_ROWS:
        return InputError(f"{path}: over {most_rows:,} rows. Split it.")
    return InputError(
        f"{path}: over {most_rows:,} rows of {columns:,} columns is over the limit of "
        f"{limits.TABLE_CELLS:,} cells. Split it, or drop columns."
    )


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not blank, each with the line on which it starts."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))  # a cell may hold a long vector
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    line = 1
    for row in reader:
        cells = list(map(str.strip, row))
        if any(cells):
            yield line, cells
        line = reader.line_num + 1


def closed_rows(text: str, separator: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    """As `_rows`, but a quote that is never closed may not swallow the rest of the file."""
    for line, cells in _rows(f"{text}\n{_END}{separator}{_END}", separator):
        if not cells[-1].endswith(_END):
            yield line, cells
        elif cells != [_END, _END]:
            raise InputError(
                f"{path}, line {line}: a quote is never closed. Add the closing quote."
            )


def _find_header(text: str, path: Path, required: Collection[str]) -> tuple[str, int, list[str]]:
    """The separator, and the line and cells of the header, as the start of the text shows them."""
    wanted = {column_key(name) for name in required}
    start = text[: limits.MIB // 16]
    found, nearest = [], list[str]()
    for separator in _SEPARATORS:
        for line, cells in itertools.islice(_rows(start, separator), _HEADER_WITHIN_ROWS):
            if wanted <= set(map(column_key, cells)):
                found.append((-len(cells), line, separator, cells))
            nearest = max(nearest, cells, key=len)
    if not found:
        seen = f"The widest row is {some(nearest, 12)}" if nearest else "The file is empty"
        raise InputError(
            f"{path}: no header row with {some(required)}. {seen}. "
            "Add a header, or rename its columns to match."
        )
    _, line, separator, cells = min(found)
    return separator, line, cells


def _named_columns(header: list[str], body: list[str], path: Path) -> dict[str, list[str]]:
    names = [name for name in header if not _INDEX_COLUMN.fullmatch(name)]
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise InputError(f"{path}: the header repeats {some(repeated)}. Name each column once.")
    columns: dict[str, list[str]] = {}
    for position, name in enumerate(header):
        cells = body[position :: len(header)]
        if not _INDEX_COLUMN.fullmatch(name):
            columns[name] = cells
        elif any(cells) and (columns or not all(cell.isdigit() for cell in cells)):
            raise InputError(f"{path}: column {position + 1} has values but no name. Name it.")
    return columns
