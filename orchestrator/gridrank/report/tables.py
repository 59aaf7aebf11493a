"""Leaderboards as Markdown and LaTeX."""

from collections.abc import Callable, Iterator, Sequence

from gridrank.rank.board import Board
from gridrank.rank.fixes import fixes_for
from gridrank.rank.overview import overview
from gridrank.report import group_wording, latex, study_notes, tag_columns, wording
from gridrank.report.escaping import latex_text, latex_with_signs, markdown_text
from gridrank.report.wording import Column

Escape = Callable[[str], str]
Section = tuple[str, list[Column], list[str]]
"""A table, with its escaped heading and notes."""
_PAGE_ROWS, _WRAPPED_ROWS = 40, 8


def as_markdown(boards: Sequence[Board], lead: Sequence[str] = ()) -> str:
    """`lead` has finished blocks that go first."""
    blocks = list(lead)
    for heading, columns, notes in sections(boards, markdown_text):
        blocks += [f"### {heading}", markdown_table(columns, markdown_text), *notes]
    return "\n\n".join(blocks) + "\n"


def markdown_table(columns: Sequence[Column], escape: Escape) -> str:
    rule = "|" + "|".join("--:" if column.numeric else ":--" for column in columns) + "|"
    head, *body = (f"| {' | '.join(row)} |" for row in rows(columns, escape))
    return "\n".join([head, rule, *body])


def as_latex(boards: Sequence[Board], lead: Sequence[str] = ()) -> str:
    # Other boards keep the bytes, and the need for packages, with which they were released.
    study = any(map(_has_study, boards))
    escape = latex_with_signs if study else latex_text
    blocks = [_latex_table(section, escape, study) for section in sections(boards, escape)]
    return latex.with_packages([*lead, *blocks])


def _has_study(board: Board) -> bool:
    return bool(board.groups or board.mce_reference or any(row.model.tags for row in board.rows))


def _latex_table(section: Section, escape: Escape, shrink: bool) -> str:
    heading, columns, notes = section
    head, *body = map(latex.line, rows(columns, escape))
    caption = " ".join([heading + ".", *notes])
    alignment = "".join(
        r"p{0.33\linewidth}" if column.title in ("reason", "fix") else "lr"[column.numeric]
        for column in columns
    )
    if shrink:
        most = _WRAPPED_ROWS if "p" in alignment else latex.ROWS_IN_A_BOX
        return latex.fitted(
            caption, latex.tabulars(alignment, [head], body, most), len(body) <= most
        )
    if len(body) > _PAGE_ROWS:
        return latex.longtable(caption, alignment, [head], body)
    return latex.floating(caption, latex.tabular(alignment, [head], body))


def sections(boards: Sequence[Board], escape: Escape) -> Iterator[Section]:
    for board in boards:
        for heading, columns, notes in _sections(board):
            yield escape(heading), columns, list(map(escape, notes))
    if len(boards) > 1:
        yield "Rank on each suite", wording.overview_columns(overview(boards)), []


def _sections(board: Board) -> Iterator[Section]:
    if board.groups:
        columns = group_wording.columns(board) + group_wording.ratio_columns(board)
        notes = [*group_wording.legend(board), *group_wording.cautions(board)]
        notes += filter(None, [study_notes.flattery(board), *study_notes.mce_notes(board)])
        yield f"{wording.title(board)}, by group", columns, notes
    if board.entries:
        columns = wording.columns(board)
        columns[2:2] = tag_columns.every(board.entries)
        yield wording.title(board), columns, wording.legend(board) + study_notes.notes(board)
    if board.stopped:
        columns = wording.stopped_columns(board)
        columns[1:1] = tag_columns.every([row for row, _ in board.stopped])
        yield f"{board.suite.reference}: stopped", columns, [wording.STOPPED_LEGEND]
    if unranked := [row for row in board.unranked if not row.stopped]:
        columns = [
            Column("model", [row.label for row in unranked], False),
            *tag_columns.every(unranked),
            Column("reason", [wording.reasons_text(row) for row in unranked], False),
            Column("fix", [fixes_for(row.reasons) for row in unranked], False),
        ]
        yield f"{board.suite.reference}: not ranked", columns, []


def rows(columns: Sequence[Column], escape: Escape) -> Iterator[list[str]]:
    for row in zip(*([column.title, *column.cells] for column in columns), strict=True):
        yield [escape(cell) for cell in row]
