"""The two sides of a comparison: the model or the group that a name means on each board."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gridrank.errors import InputError, suggest
from gridrank.rank.board import Board, Entry, Group, Row
from gridrank.rank.find import find_group, find_row, is_in_folder
from gridrank.rank.ranking import rank_store
from gridrank.rank.tags import comparable
from gridrank.store.folder import Store
from gridrank.store.schema import RECIPE

Side = Row | Group


def entries_of(side: Side | None) -> list[Entry]:
    """The ranked models whose scores it has."""
    return side.members if isinstance(side, Group) else [side] if isinstance(side, Entry) else []


def left_out_of_choice(group: Group) -> list[str]:
    """The labels of the candidates that might have been chosen in place of its members."""
    return list(dict.fromkeys(label for entry in group.members for label in entry.chosen_without))


def as_group(side: Side) -> Group:
    if isinstance(side, Group):
        return side
    return Group(side.label, side.model.tags, side.model.key, entries_of(side), [], fixed=True)


class SideFinder:
    def __init__(
        self, store: Store, suite: str | None, metric: str | None, study: Mapping[str, Any]
    ) -> None:
        self._rank = functools.partial(rank_store, store, suite, metric=metric)
        self._suite, self._without_select = suite, functools.cache(self._unselected)
        self.boards = self._rank(study=study)

    def find(self, name: str) -> list[Side | None]:
        """For each of the boards."""
        sides = [self._side(board, name) for board in self.boards]
        if not any(sides):
            sides = self._by_folder(name)
        if not any(sides):
            raise InputError(self._not_found(name))
        _refuse_namesakes(name, sides)
        return sides

    def _by_folder(self, name: str) -> list[Side | None]:
        """Only if the folder means one model on every board, so never the steps of a run."""
        labels = {r.label for b in self.boards for r in b.rows if is_in_folder(r, name)}
        return [find_row(board, *labels) if len(labels) == 1 else None for board in self.boards]

    def _not_found(self, name: str) -> str:
        groups = [group.label for board in self.boards for group in board.groups]
        rows = [row for board in self.boards for row in board.rows]
        where = f"The suite {self._suite}" if self._suite else "The store"
        advice = suggest(name, dict.fromkeys([*groups, *(row.label for row in rows)]))
        if not groups and any(row.model.tags.get(RECIPE) == name for row in rows):
            advice = "That is a recipe: to compare its seeds as a group, add --replicates seed."
        for row in rows:
            if any(_is_called(origin, name) for origin in row.model.origins[1:]):
                advice = f"It has the same bytes as {row.label!r}, and shares that row. Name that."
        return f"{where} has no model {'or group ' * bool(groups)}{name!r}. {advice}"

    def _side(self, board: Board, name: str) -> Side | None:
        groups, rows = {g.label for g in board.groups}, {row.label for row in board.rows}
        group = find_group(board, name) if name in groups or name not in rows else None
        if group and len(group.members) + len(group.missing) > 1:
            return group
        if group and group.fixed:
            name = (group.members or group.missing)[0].label
        return self._row(board, name) or group or self._past_row(board, name)

    def _past_row(self, board: Board, name: str) -> Row | None:
        """A replaced model must not answer for the file that now has its name."""
        past = self._other(board, show_all=True)
        namesakes = (row for row in past.rows if name in (*row.model.names, *row.model.short_names))
        origins = {origin for row in namesakes for origin in row.model.origins}
        for row in (row for row in board.rows if origins.intersection(row.model.origins[1:])):
            raise InputError(
                f"{name!r} now has the same bytes as {row.label!r}, and shares that row. Name "
                "that, or give the modelKey of an earlier model."
            )
        return find_row(past, name)

    def _row(self, board: Board, name: str) -> Row | None:
        """A row that `select` hides has as good a claim to a name as those that it shows."""
        if board.selection and (found := find_row(self._other(board, show_all=False), name)):
            return next((row for row in board.rows if row.model.key == found.model.key), found)
        return find_row(board, name)

    def _other(self, board: Board, show_all: bool) -> Board:
        return self._without_select(show_all)[board.suite.reference]

    def _unselected(self, show_all: bool) -> dict[str, Board]:
        boards = self._rank(show_all=show_all, study={"select": None, "replicates": []})
        return {board.suite.reference: board for board in boards}


def _is_called(origin: str, name: str) -> bool:
    return any(f"/{path}".endswith(f"/{name}") for path in (origin, origin.rpartition(".")[0]))


def _refuse_namesakes(name: str, sides: Sequence[Side | None]) -> None:
    """New weights at an old path keep its label, and may not have run on every suite yet."""
    facts = {fact for side in sides if side for fact in _facts(side)}
    if len(dict(facts)) == len(facts):
        return
    if any(isinstance(side, Group) for side in sides):
        raise InputError(
            f"{name!r} is not the same group of models on every suite. "
            "Run its grid again, or choose a suite with --suite."
        )
    raise InputError(
        f"{name!r} is not the same model on every suite. "
        "Give its modelKey, or choose a suite with --suite."
    )


def _facts(side: Side) -> Iterator[tuple[object, object]]:
    """Only a checkpoint has one key on all suites. Files and recorded scores do not."""
    if isinstance(side, Group):
        yield from comparable(side.tags)
        models = (member.model for member in side.members)
        yield from ((comparable(m.tags), m.key) for m in models if m.settings)
    elif side.model.settings:
        yield None, side.model.key
