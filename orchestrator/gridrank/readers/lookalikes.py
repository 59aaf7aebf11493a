"""Find names that are probably one name mistyped, such as `Fog` beside `fog`."""

import unicodedata
from collections.abc import Iterable

from gridrank.errors import log, some
from gridrank.readers.tables import column_key


def lookalikes(names: Iterable[str]) -> list[str]:
    """The names that differ from another only in case, spacing, width or final punctuation."""
    spellings: dict[str, list[str]] = {}
    for name in sorted(set(names)):
        plain = unicodedata.normalize("NFKC", name).casefold().strip().rstrip(".,;")
        # The hyphen of a negative number is no spacing.
        spellings.setdefault(column_key(plain) if plain[:1].isalpha() else plain, []).append(name)
    return [name for group in spellings.values() if len(group) > 1 for name in group]


def warn_of_lookalikes(subject: str, values: Iterable[str]) -> None:
    if alike := lookalikes(values):
        log.warning(
            f"{subject} has the values {some(alike)}, which look alike and are kept apart. "
            "If they mean the same, spell them the same."
        )
