"""Read split lists: one sample name per line."""

from collections import Counter
from pathlib import Path

from gridrank.errors import log, some
from gridrank.readers import limits
from gridrank.readers.text import decode, read_bytes


def read_split(path: Path) -> list[str]:
    """The names in the file's order, repeats included, because a suite's digest counts them."""
    data = read_bytes(path, limits.TABLE_BYTES)
    # The names are hashed, so a guessed encoding could pin a suite to the wrong samples.
    text = decode(data, path, allow_cp1252=False)
    if text.encode() != data:
        log.warning(
            f"{path}: read without its BOM or UTF-16 encoding, so Visin's digest of this file "
            "would differ. Save it as plain UTF-8 if both tools must agree."
        )
    names = [name for line in text.splitlines() if (name := line.strip())]
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        log.warning(f"{path}: {some(repeated)} is listed more than once. Each is scored once.")
    return names
