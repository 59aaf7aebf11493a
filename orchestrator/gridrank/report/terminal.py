"""Leaderboards for a terminal."""

import io
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from rich import box
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from gridrank.causes import cause_of, grouped, names_text
from gridrank.errors import count, printable, with_store
from gridrank.rank.board import Board, Unranked
from gridrank.rank.fixes import fixes_for
from gridrank.rank.overview import overview
from gridrank.report import group_wording, study_notes, tag_columns, wording
from gridrank.report.wording import Column

ROWS_AFTER_A_RUN = 50
_MOST_STOPPED = 10
_WIDTH = 100
_LABEL_WIDTH = 26


def terminal(boards: Sequence[Board], *, colour: bool = False, most: int | None = None) -> str:
    """`most` caps the rows of each table."""
    width, causes_said = _page_width(colour), dict[str, str]()
    parts = [part for board in boards for part in (*_board(board, most, width, causes_said), "")]
    if len(boards) > 1:
        ranks = wording.overview_columns(overview(boards))
        parts += [text("Rank on each suite", "bold"), *matrix(ranks, most)]
        parts += [*_rest(len(ranks[0].cells), most, "more", boards[0].store), ""]
    return render(parts[:-1], colour)


def text(value: str, style: str = "") -> Text:
    """Users' text for the terminal, safe from being read as markup or control characters."""
    return Text(printable(value).replace("\n", " ").replace("\t", " "), style)


def table(columns: Sequence[Column], most: int | None = None) -> Table:
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column in columns:
        grid.add_column(
            text(column.title),
            justify="right" if column.numeric else "left",
            no_wrap=column.numeric and _width(column) <= 30,
            overflow="fold",
        )
    rows = range(len(columns[0].cells))
    for row in rows[:most]:
        grid.add_row(*(_cell(column, row) for column in columns))
    return grid


def _rest(total: int, most: int | None, what: str, store: Path | None) -> Iterable[Text]:
    if most is not None and total > most:
        line = f"and {total - most:,} {what}: see `gridrank leaderboard`"
        yield unwrapped(with_store(line, store))


def _cell(column: Column, row: int) -> Text:
    cell = text(column.cells[row])
    if column.notes and column.notes[row]:
        cell.append("\n").append(text(column.notes[row], "dim"))
    return cell


def _fitted(columns: Sequence[Column], width: int) -> tuple[list[Column], list[str]]:
    """The columns that leave the labels room, and the titles of those that had to go."""
    kept, dropped = list(columns), []
    for title in (wording.REMARK, wording.RANKS, wording.INTERVAL):
        column = next((column for column in kept if column.title == title), None)
        if column and not _fits(kept, width):
            kept.remove(column)
            if title == wording.REMARK:
                weakest = [c.title for c in kept].index(wording.WEAKEST)
                kept[weakest] = kept[weakest]._replace(notes=column.cells)
            else:
                dropped.append(title)
    return kept, dropped


def _fits(columns: Sequence[Column], width: int) -> bool:
    """Long labels may fold."""
    labels = ("model", "group")
    widths = (min(_width(c), _LABEL_WIDTH) if c.title in labels else _width(c) for c in columns)
    return sum(widths) - 2 <= width


def _with_tags(board: Board, columns: Sequence[Column], width: int) -> list[Column]:
    """Tags take only the room that is left."""
    shown: list[Column] = []
    for column in tag_columns.unsaid(board.entries):
        if sum(map(_width, [*columns, *shown, column])) - 2 <= width:
            shown.append(column)
    return [*columns[:2], *shown, *columns[2:]]


def _page_width(colour: bool) -> int:
    return shutil.get_terminal_size((_WIDTH, 24)).columns if colour else _WIDTH


def matrix(columns: Sequence[Column], most: int | None = None) -> list[RenderableType]:
    """As many tables as the columns need, each starting with the first."""
    first, *rest = columns
    groups: list[list[Column]] = [[]]
    for column in rest:
        if groups[-1] and sum(map(_width, [first, *groups[-1], column])) > _WIDTH:
            groups.append([])
        groups[-1].append(column)
    parts: list[RenderableType] = []
    for group in groups:
        parts += [table([first, *group], most), ""]
    return parts[:-1]


def _width(column: Column) -> int:
    return max(map(len, [column.title, *column.cells])) + 2


def render(parts: Iterable[RenderableType], colour: bool) -> str:
    buffer = io.StringIO()
    width = _page_width(colour)
    # In a notebook, rich would display each part itself and leave the buffer empty.
    console = Console(
        file=buffer, width=width, force_terminal=colour, force_jupyter=False, highlight=False
    )
    for part in parts:
        # A path must stay on one line, to be copied.
        console.print(part, soft_wrap=isinstance(part, Text) and part.no_wrap is True)
    return "".join(line.rstrip() + "\n" for line in buffer.getvalue().splitlines())


def _board(
    board: Board, most: int | None, width: int, causes_said: dict[str, str]
) -> Iterable[RenderableType]:
    yield text(wording.title(board), "bold")
    if board.groups:
        yield from _groups(board, most, width)
    columns, dropped = _fitted(wording.columns(board), width)
    columns = _with_tags(board, columns, width)
    yield table(columns, most) if board.entries else text("No model is ranked.")
    yield from _rest(len(board.entries), most, "more", board.store)
    notes = [*_no_room(dropped), *wording.legend(board), *study_notes.notes(board)]
    yield from (text(with_store(line, board.store), "dim") for line in notes)
    if stopped := len(board.stopped):
        yield from ("", text(f"Stopped: {count(stopped, 'model')}", "bold"))
        yield table(wording.stopped_columns(board), most and _MOST_STOPPED)
        yield from _rest(stopped, most and _MOST_STOPPED, "more", board.store)
        yield text(wording.STOPPED_LEGEND, "dim")
    if unranked := [row for row in board.unranked if not row.stopped]:
        yield ""
        yield text(f"Not ranked: {count(len(unranked), 'model')}", "bold yellow")
        groups = grouped(unranked, _cause)
        for rows in groups[:most]:
            here = board.suite.reference
            first_said = causes_said.setdefault(_cause(rows[0]), here) if rows[0].error else here
            yield from _unranked(rows, None if first_said == here else first_said, board.store)
        yield from _rest(len(groups), most, "more causes", board.store)


def _groups(board: Board, most: int | None, width: int) -> Iterable[RenderableType]:
    main, ratios = group_wording.columns(board), group_wording.ratio_columns(board)
    if not ratios or _fits([*main, *ratios], width):
        main, ratios = [*main, *ratios], []
    columns, dropped = _fitted(main, width)
    yield table(columns, most)
    if ratios:
        yield from ("", table([*main[1:3], *ratios], most))
    yield from _rest(len(board.groups), most, "more groups", board.store)
    yield from (text(line, "dim") for line in [*_no_room(dropped), *group_wording.legend(board)])
    yield from (text(line, "yellow") for line in group_wording.cautions(board))
    yield ""


def _no_room(titles: Sequence[str]) -> list[str]:
    return [f"No room for: {', '.join(titles)}. See the report, or `--emit md`."] if titles else []


def _cause(row: Unranked) -> str:
    return cause_of(row.error) if row.error else wording.reasons_text(row)


def _unranked(
    rows: Sequence[Unranked], said_for: str | None, store: Path | None
) -> Iterable[RenderableType]:
    """Models with one cause. `said_for` is the suite above that has given it in full."""
    first, labels = rows[0], names_text(row.label for row in rows)
    yield Text.assemble(text(labels, "bold"), "  ", text(wording.reasons_text(first)))
    if said_for:
        yield text(f"  cause and fix: as on {said_for}")
        return
    example = f" (of {first.label})" if len(rows) > 1 else ""
    if first.error:
        yield unwrapped(f"  cause: {first.error[:1000]}")
    if first.log:
        yield unwrapped(f"  log: {first.log}{example}")
    fix = with_store(f"fix: {fixes_for(first.reasons)}", store)
    yield unwrapped(f"  {fix}") if "`gridrank " in fix else Padding(text(fix), (0, 0, 0, 2))


def unwrapped(line: str) -> Text:
    whole = text(line)
    whole.no_wrap = True
    return whole
