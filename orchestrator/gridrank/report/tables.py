"""Leaderboards as CSV, Parquet, Markdown and LaTeX. Users' text stays text in each."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from gridrank.errors import printable
from gridrank.ranking.board import Board, Entry
from gridrank.ranking.fixes import fixes_for
from gridrank.ranking.overview import overview
from gridrank.report import wording
from gridrank.report.wording import Column

_FIELDS: dict[str, type] = {
    "suite": str,
    "rank": int,
    "model": str,
    "metric": str,
    "overall": float,
    "weakest_condition": str,
    "weakest_value": float,
    "gap": float,
    "low": float,
    "high": float,
    "best_rank": int,
    "worst_rank": int,
    "tied_with_best": bool,
    "hardest_condition": str,
    "hardest_p": float,
    "baseline": float,
    "rpc": float,
    "state": str,
    "reasons": str,
    "evidence": str,
    "model_key": str,
    "checkpoint_key": str,
}
_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}


def as_csv(boards: Sequence[Board]) -> str:
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, list(_fields(boards)), lineterminator="\n")
    writer.writeheader()
    for record in _records(boards):
        writer.writerow({name: _not_a_formula(value) for name, value in record.items()})
    return buffer.getvalue()


def as_parquet(boards: Sequence[Board]) -> bytes:
    import pyarrow as pa
    import pyarrow.parquet as pq

    types = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
    schema = pa.schema([(name, types[kind]) for name, kind in _fields(boards).items()])
    buffer = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(list(_records(boards)), schema), buffer)
    return buffer.getvalue()


def as_markdown(boards: Sequence[Board]) -> str:
    blocks = []
    for heading, columns, notes in sections(boards, _markdown_text):
        rule = "|" + "|".join("--:" if column.numeric else ":--" for column in columns) + "|"
        head, *body = (f"| {' | '.join(row)} |" for row in rows(columns, _markdown_text))
        blocks += [f"### {heading}", "\n".join([head, rule, *body]), *notes]
    return "\n\n".join(blocks) + "\n"


def as_latex(boards: Sequence[Board]) -> str:
    blocks = ["% Needs \\usepackage{booktabs}"]
    for heading, columns, notes in sections(boards, _latex_text):
        head, *body = (" & ".join(row) + r" \\" for row in rows(columns, _latex_text))
        alignment = "".join("r" if column.numeric else "l" for column in columns)
        lines = [
            *(r"\begin{table}", r"\centering", rf"\caption{{{' '.join([heading + '.', *notes])}}}"),
            *(rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", head, r"\midrule", *body),
            *(r"\bottomrule", r"\end{tabular}", r"\end{table}"),
        ]
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks) + "\n"


def _fields(boards: Sequence[Board]) -> dict[str, type]:
    return _FIELDS | {f"condition:{name}": float for board in boards for name in board.roles}


def _records(boards: Sequence[Board]) -> Iterator[dict[str, Any]]:
    for board in boards:
        rows = [(entry.label, entry.model, _ranked(entry)) for entry in board.entries]
        rows += [
            (
                row.label,
                row.model,
                {"state": row.state, "reasons": "; ".join(map(str, row.reasons))},
            )
            for row in board.unranked
        ]
        for label, model, own in rows:
            keys = {"model_key": model.key, "checkpoint_key": model.checkpoint_key}
            yield (
                {"suite": board.suite.reference, "model": label, "metric": board.metric.key}
                | keys
                | own
            )


def _ranked(entry: Entry) -> dict[str, Any]:
    ranks, hardest = entry.rank_range, entry.hardest
    low, high = entry.interval or (None, None)
    return {
        "rank": entry.rank,
        "overall": entry.value,
        "weakest_condition": entry.worst[0],
        "weakest_value": entry.worst[1],
        "gap": entry.gap,
        "low": low,
        "high": high,
        "best_rank": ranks and ranks.best,
        "worst_rank": ranks and ranks.worst,
        "tied_with_best": ranks and ranks.tied_with_best,
        "hardest_condition": hardest and hardest.condition,
        "hardest_p": hardest and hardest.p,
        "baseline": entry.baseline,
        "rpc": entry.rpc,
        "state": "eligible",
        "evidence": entry.evaluation.verdict.evidence,
    } | {f"condition:{name}": value for name, value in entry.conditions.items()}


def sections(
    boards: Sequence[Board], escape: Callable[[str], str]
) -> Iterator[tuple[str, list[Column], list[str]]]:
    """Each table, with its escaped heading and notes."""
    for board in boards:
        if board.entries:
            notes = [escape(line) for line in wording.legend(board)]
            yield escape(wording.title(board)), wording.columns(board), notes
        if rows := board.unranked:
            columns = [
                Column("model", [row.label for row in rows], False),
                Column(
                    "reason",
                    [f"{row.state}: {', '.join(map(str, row.reasons))}" for row in rows],
                    False,
                ),
                Column("fix", [fixes_for(row.reasons) for row in rows], False),
            ]
            yield escape(f"{board.suite.reference}: not ranked"), columns, []
    if len(boards) > 1:
        yield "Rank on each suite", wording.overview_columns(overview(boards)), []


def rows(columns: Sequence[Column], escape: Callable[[str], str]) -> Iterator[list[str]]:
    for row in zip(*([column.title, *column.cells] for column in columns), strict=True):
        yield [escape(cell) for cell in row]


def _not_a_formula(value: Any) -> Any:
    """A spreadsheet shows a cell that starts with an apostrophe as text."""
    if isinstance(value, str):
        return f"'{printable(value)}" if re.match(r"\s*[=+\-@]|[\t\r]", value) else printable(value)
    return value


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())


def _markdown_text(text: str) -> str:
    text = _one_line(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    # An underscore inside a word is never emphasis, and names are full of them.
    return re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def _latex_text(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in _one_line(text))
