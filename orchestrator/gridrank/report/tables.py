"""Leaderboards as CSV, Parquet, Markdown and LaTeX. Users' text stays text in each."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from gridrank.errors import printable
from gridrank.rank.board import Board, Entry, Unranked
from gridrank.rank.fixes import fixes_for
from gridrank.rank.overview import overview
from gridrank.report import wording
from gridrank.report.wording import Column

_RANKED: dict[str, tuple[type, Callable[[Entry], Any]]] = {
    "overall": (float, lambda e: e.value),
    "weakest_condition": (str, lambda e: e.worst[0]),
    "weakest_value": (float, lambda e: e.worst[1]),
    "gap": (float, lambda e: e.gap),
    "low": (float, lambda e: e.interval and e.interval[0]),
    "high": (float, lambda e: e.interval and e.interval[1]),
    "best_rank": (int, lambda e: e.rank_range and e.rank_range.best),
    "worst_rank": (int, lambda e: e.rank_range and e.rank_range.worst),
    "tied_with_best": (bool, lambda e: e.rank_range and e.rank_range.tied_with_best),
    "hardest_condition": (str, lambda e: e.hardest and e.hardest.condition),
    "hardest_p": (float, lambda e: e.hardest and e.hardest.p),
    "behind_peers_condition": (str, lambda e: e.behind_peers and e.behind_peers[0]),
    "behind_peers_delta": (float, lambda e: e.behind_peers and e.behind_peers[1]),
    "baseline": (float, lambda e: e.baseline),
    "rpc": (float, lambda e: e.rpc),
    "state": (str, lambda e: "eligible"),
    "reasons": (str, lambda e: None),
    "outdated": (bool, lambda e: bool(e.outdated)),
    "evidence": (str, lambda e: e.evaluation.verdict.evidence),
}
"""The middle columns of CSV and Parquet: each one's type, and its value for a ranked model."""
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
    "`": r"\textasciigrave{}",
}
_LATEX_PAGE_ROWS = 40


def as_csv(boards: Sequence[Board]) -> str:
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, list(_fields(boards)), lineterminator="\n")
    writer.writerow({name: printable(name) for name in writer.fieldnames})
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
    blocks = [_latex_table(*section) for section in sections(boards, _latex_text)]
    long = any(block.startswith(r"\begin{longtable}") for block in blocks)
    packages = "booktabs,longtable" if long else "booktabs"
    return "\n\n".join([rf"% Needs \usepackage{{{packages}}}", *blocks]) + "\n"


def _latex_table(heading: str, columns: Sequence[Column], notes: Sequence[str]) -> str:
    head, *body = (" & ".join(row) + r" \\" for row in rows(columns, _latex_text))
    caption = rf"\caption{{{' '.join([heading + '.', *notes])}}}"
    alignment = "".join(
        r"p{0.33\linewidth}" if column.title in ("reason", "fix") else "lr"[column.numeric]
        for column in columns
    )
    top = [r"\toprule", head, r"\midrule"]
    if len(body) > _LATEX_PAGE_ROWS:
        lines = [rf"\begin{{longtable}}{{{alignment}}}", caption + r" \\", *top, r"\endfirsthead"]
        return "\n".join([*lines, *top, r"\endhead", *body, r"\bottomrule", r"\end{longtable}"])
    lines = [r"\begin{table}", r"\centering\small", caption, rf"\begin{{tabular}}{{{alignment}}}"]
    return "\n".join([*lines, *top, *body, r"\bottomrule", r"\end{tabular}", r"\end{table}"])


def _fields(boards: Sequence[Board]) -> dict[str, type]:
    fields: dict[str, type] = {
        "suite": str,
        "rank": int,
        "model": str,
        "metric": str,
        "direction": str,
    }
    fields |= {name: kind for name, (kind, _) in _RANKED.items()}
    fields |= {"model_key": str, "checkpoint_key": str}
    return fields | {f"condition:{name}": float for board in boards for name in board.roles}


def _records(boards: Sequence[Board]) -> Iterator[dict[str, Any]]:
    for board in boards:
        key, direction = board.metric.key, board.metric.direction
        shared = {"suite": board.suite.reference, "metric": key, "direction": direction}
        for entry in board.entries:
            ranked = {name: value(entry) for name, (_, value) in _RANKED.items()}
            scores = {f"condition:{name}": value for name, value in entry.conditions.items()}
            yield shared | _identity(entry) | {"rank": entry.rank} | ranked | scores
        for row in board.unranked:
            reasons = "; ".join(map(str, row.reasons))
            yield shared | _identity(row) | {"state": row.state, "reasons": reasons}


def _identity(row: Entry | Unranked) -> dict[str, Any]:
    model = row.model
    return {"model": row.label, "model_key": model.key, "checkpoint_key": model.checkpoint_key}


def sections(
    boards: Sequence[Board], escape: Callable[[str], str]
) -> Iterator[tuple[str, list[Column], list[str]]]:
    """Each table, with its escaped heading and notes."""
    for board in boards:
        if board.entries:
            notes = [escape(line) for line in wording.legend(board)]
            yield escape(wording.title(board)), wording.columns(board), notes
        if unranked := board.unranked:
            columns = [
                Column("model", [row.label for row in unranked], False),
                Column("reason", [wording.reasons_text(row) for row in unranked], False),
                Column("fix", [fixes_for(row.reasons) for row in unranked], False),
            ]
            yield escape(f"{board.suite.reference}: not ranked"), columns, []
    if len(boards) > 1:
        yield "Rank on each suite", wording.overview_columns(overview(boards)), []


def rows(columns: Sequence[Column], escape: Callable[[str], str]) -> Iterator[list[str]]:
    for row in zip(*([column.title, *column.cells] for column in columns), strict=True):
        yield [escape(cell) for cell in row]


def _not_a_formula(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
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
    escaped = "".join(_LATEX.get(character, character) for character in _one_line(text))
    return re.sub(r"([-,'])(?=\1)", r"\1{}", escaped)  # TeX would join `--` into a dash
