"""Find the row or the group that a user names."""

from collections.abc import Sequence

from gridrank.errors import InputError, some
from gridrank.rank.board import Board, Group, Row
from gridrank.rank.labels import named
from gridrank.store.schema import RECIPE, Model

_SHORTEST_KEY = 6


def positions_named(name: str, models: Sequence[Model], labels: Sequence[str]) -> list[int]:
    """By label, else by a longer or shorter form of it, else by key."""
    keyed = enumerate(models if len(name) >= _SHORTEST_KEY else ())
    return named(name, models, labels) or [n for n, model in keyed if model.key.startswith(name)]


def find_row(board: Board, name: str) -> Row | None:
    rows = board.rows
    positions = positions_named(name, [row.model for row in rows], [row.label for row in rows])
    found = [rows[position] for position in positions]
    _refuse_several(board, name, [row.label for row in found])
    return found[0] if found else None


def is_in_folder(row: Row, name: str) -> bool:
    """As `erm/best` is in `erm`. A folder that holds only one model may stand for it."""
    return f"/{name}/" in f"/{row.label}"


def find_group(board: Board, name: str) -> Group | None:
    """By its label, else by some of its tags, as in `wide lr=0.1` or `recipe=wide`."""

    def fits(group: Group) -> bool:
        words = {f"{tag}={text}" for tag, text in group.tags.items()} | {group.tags.get(RECIPE)}
        return bool(name.strip()) and words.issuperset(name.replace(",", " ").split())

    found = [group for group in board.groups if group.label == name]
    found = found or list(filter(fits, board.groups))
    _refuse_several(board, name, [group.label for group in found])
    return found[0] if found else None


def _refuse_several(board: Board, name: str, labels: list[str]) -> None:
    if len(labels) > 1:
        raise InputError(f"On {board.suite.reference}, {name!r} could be {some(labels)}. Name one.")
