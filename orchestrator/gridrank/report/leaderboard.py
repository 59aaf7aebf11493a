"""The leaderboards of a store, in any format."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gridrank.errors import InputError, import_extra, suggest
from gridrank.rank.board import Board
from gridrank.report import latex, notebook, spreadsheet, tables
from gridrank.report.document import document, json_text
from gridrank.report.explanation.leaders import explained
from gridrank.report.formats import FIGURE_FORMATS, FIGURES, FORMATS, formats_taking
from gridrank.report.html import as_html
from gridrank.report.paper import typeset, writers
from gridrank.report.paper.table import Table, paper_table
from gridrank.report.terminal import terminal

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa


class Leaderboard:
    """One board for each suite. Printing it gives the terminal table."""

    def __init__(self, boards: Sequence[Board], *, grid: Path | None = None) -> None:
        self._boards, self._grid = boards, grid

    def to_dict(self, *, classes: bool = False) -> dict[str, Any]:
        """The document that `--emit json` writes, with `--classes` if that is asked for."""
        return document(self._boards, classes)

    def to_arrow(self, *, groups: bool = False) -> "pa.Table":
        """A row for each score of each model, or for each mean of each group."""
        from gridrank.report import tidy

        return (tidy.group_scores if groups else tidy.model_scores)(self._boards)

    def to_pandas(self, *, groups: bool = False) -> "pd.DataFrame":
        """The rows of `to_arrow`."""
        pandas = import_extra("pandas", "pandas")
        # One unranked model would turn every rank into a float.
        whole = dict.fromkeys(("rank", "class_index"), pandas.Int64Dtype())
        return self.to_arrow(groups=groups).to_pandas().astype(whole)

    def render(
        self,
        format: str = "text",
        *,
        colour: bool = False,
        paper: bool = False,
        overall_only: bool = False,
        percent: bool = False,
        paths: bool = False,
        figure: str = "all",
        classes: bool = False,
        explain: int | None = None,
        pictures: bool = False,
    ) -> bytes:
        """The bytes that `--emit FORMAT` writes, with the flags of these names."""
        if format not in FORMATS:
            raise InputError(f"There is no format {format!r}. Choose from {', '.join(FORMATS)}.")
        if figure not in FIGURES:
            raise InputError(f"There is no figure {figure!r}. {suggest(figure, FIGURES)}")
        if (overall_only or percent) and not paper:
            raise InputError("`overall_only` and `percent` shape a paper's table. Add paper=True.")
        options = {"paper": paper, "paths": paths, "figure": figure != "all", "classes": classes}
        options |= {"explain": explain is not None, "pictures": pictures}
        for name, given in options.items():
            if given and format not in (formats := formats_taking(name, paper)):
                raise InputError(f"`{name}` has no effect here. It is for {', '.join(formats)}.")
        boards = self._boards
        if format in FIGURE_FORMATS:
            from gridrank.report.figures import as_figure

            return as_figure(boards, format, figure)
        if classes and format != "json":
            from gridrank.report.classes import class_table

            return class_table(boards, format, paths)
        if format == "parquet":
            return spreadsheet.as_parquet(boards, paths)
        if paper:
            return _for_a_paper(paper_table(boards, overall_only, percent), format, colour).encode()
        means = (paper_table([board]) for board in boards if board.groups)
        texts: dict[str, Callable[[], str]] = {
            "text": lambda: terminal(boards, colour=colour),
            "json": lambda: json_text(document(boards, classes)),
            "csv": lambda: spreadsheet.as_csv(boards, paths),
            "md": lambda: tables.as_markdown(boards, list(map(writers.as_markdown, means))),
            "latex": lambda: tables.as_latex(boards, list(map(typeset.as_latex, means))),
            "html": lambda: as_html(boards, explained(boards, explain, pictures, self._grid)),
        }
        return texts[format]().encode()

    def __str__(self) -> str:
        return self.render().decode()

    def __repr__(self) -> str:
        return notebook.brief_text(self._boards)

    def _repr_html_(self) -> str:
        return notebook.brief_html(self._boards)


def _for_a_paper(table: Table, format: str, colour: bool) -> str:
    if format == "latex":
        return latex.with_packages([typeset.as_latex(table)])
    if format == "md":
        return writers.as_markdown(table) + "\n"
    return writers.as_csv(table) if format == "csv" else writers.as_text(table, colour)
