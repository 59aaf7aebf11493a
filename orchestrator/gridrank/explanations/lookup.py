"""Find the stored row that a user names."""

from collections.abc import Sequence

from gridrank.errors import InputError, some
from gridrank.explanations.row import StoredRow, StoredSuite
from gridrank.rank.board import Board, Entry, Group
from gridrank.rank.sides import Side, SideFinder
from gridrank.store.folder import Store


def find_rows(store: Store, names: Sequence[str], suite: str | None) -> list[StoredRow]:
    """Each name's row, all on one suite: the named one, or the only one that has them."""
    finder = SideFinder(store, suite, None, {})
    by_board = zip(finder.boards, *map(finder.find, names), strict=True)
    found = [(board, sides) for board, *sides in by_board if all(sides)]
    ranked = [(b, sides) for b, sides in found if all(isinstance(s, Entry) for s in sides)]
    if not found:
        raise InputError(f"No suite has both {' and '.join(map(repr, names))}.")
    if len(ranked) > 1:
        slugs = [board.suite.slug for board, _ in ranked]
        references = [board.suite.reference for board, _ in ranked]
        choices = slugs if len(set(slugs)) == len(slugs) else references
        raise InputError(f"{names[0]!r} is on several suites: {some(choices)}. Name one after it.")
    board, sides = (ranked or found)[0]
    entries = [_entry(board, side) for side in sides]
    stored = StoredSuite(store, board, entries[0])
    return [StoredRow(stored, entry) for entry in entries]


def _entry(board: Board, side: Side) -> Entry:
    if isinstance(side, Entry):
        return side
    if isinstance(side, Group):
        labels = [entry.label for entry in side.members] or [m.label for m in side.missing]
        raise InputError(f"{side.label!r} is a group. Name one of its models: {some(labels)}.")
    raise InputError(
        f"{side.label} is not ranked on {board.suite.reference} "
        f"({', '.join(map(str, side.reasons))}). `gridrank leaderboard` gives the fix."
    )
