"""Match a path that has a `{name}` in it, and read the names' values from what it matches."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from gridrank.readers.folders import matching

NAME = re.compile(r"\{([^\W\d]\w*)\}")
NOT_TAGS = ("model", "condition")
_PIECE = re.compile(r"(\{[^\W\d]\w*\}|\*\*/|\*+|\?|\[[^/{]+?\])")
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "?": "[^/]"}
_NUMBER = r"\d+(?:\.\d+)?(?:e-?\d+)?"
_NOT_INSIDE_A_NUMBER = r"(?:(?<!\d)|(?!\d))"


class Piece(NamedTuple):
    """A stretch of a template, and of the path that matched it."""

    template: str
    text: str

    @property
    def name(self) -> str | None:
        match = NAME.fullmatch(self.template)
        return match[1] if match else None

    @property
    def varies(self) -> bool:
        return self.template != self.text


def without_formats(template: str) -> str:
    """A name may be written as training code has it, such as `{epoch:02d}`."""
    return re.sub(r"\{(\w+):[^{}/]*\}", r"{\1}", template)


def split_fixed(pattern: str, folder: Path) -> tuple[Path, str]:
    """The folder that a pattern starts with, and the rest. What exists is never a pattern."""
    *parents, last = Path(pattern).parts
    while parents and (folder / parents[0]).is_dir():
        folder /= parents.pop(0)
    return folder, "/".join([*parents, last])


def matches(template: str, folder: Path, known: Mapping[str, str]) -> Iterator[list[Piece]]:
    """Each `{name}` matches like `*`, unless its value is `known`. Twice, it is the same text."""
    parts = _PIECE.split(template)  # fixed text and wildcards in turn
    # A tag is empty only if it must be, as in `train{run}` for `train` beside `train2`.
    expressions = [_expression(parts, known, text) for text in ("[^/]+", "[^/]*")]
    for path in matching(NAME.sub("*", template), folder):
        if found := next(filter(None, (whole.fullmatch(path) for whole in expressions)), None):
            yield list(map(Piece, parts, found.groups()))


def _expression(parts: Sequence[str], known: Mapping[str, str], tag: str) -> re.Pattern[str]:
    tagged = any(name not in NOT_TAGS for name in NAME.findall("".join(parts)))
    groups: dict[str, int] = {}
    expressions = []
    for number, part in enumerate(parts, 1):
        match = NAME.fullmatch(part)
        if number % 2 or (match and match[1] in known):
            expression = re.escape(known[match[1]] if match else part)
        elif match and groups.setdefault(match[1], number) != number:
            expression = f"(?P=piece{groups[match[1]]})"
        elif match and match[1] in NOT_TAGS:
            expression = "[^/]+"
        elif match:
            # Before a `*`, as in `epoch_{step}-*.pt`, a tag takes the number and no more.
            rest = "".join(parts[number:]).partition("/")[0]
            value = f"(?:{_NUMBER}|{tag})" if "*" in rest else tag
            expression = _NOT_INSIDE_A_NUMBER + value + _NOT_INSIDE_A_NUMBER
        elif part.startswith("["):  # the glob has checked a set of characters already
            expression = f"{re.escape(part)}|[^/]"
        else:
            expression = _WILDCARDS.get(part, "[^/]*" if tagged else ".*")
        expressions.append(f"(?P<piece{number}>{expression})")
    return re.compile("".join(expressions), re.DOTALL)
