"""CSV, Parquet, Markdown, LaTeX and the terminal."""

import csv
import io
import itertools
import json
import shutil
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from markdown_it import MarkdownIt

from gridrank.report.leaderboard import Leaderboard
from report_support import HOSTILE, boards_of, large_board
from support import ROOT, gridrank

AWKWARD = [
    *("-1", "+1", "@SUM(A1)", " =1", "[red]x[/red]", "\x1b[2Jx", "two\nlines", 'a,"b"'),
    *("*a* _b_ `c` ~~d~~", "![e](f) &amp; $g$", "a\\|b\\", "\\input{x} 50% #1 ^ a--b"),
]


def rendered(boards, format):
    return Leaderboard(boards).render(format).decode()


def named(labels):
    board = large_board(len(labels), classes=1)
    for entry, label in zip(board.entries, labels, strict=True):
        entry.label = label
    return [board]


def csv_rows(boards):
    return list(csv.DictReader(io.StringIO(rendered(boards, "csv"))))


def markdown_rows(boards):
    """As a Markdown parser sees them. Anything but plain text fails."""
    found = []
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    tokens = parser.parse(rendered(boards, "md"))
    for before, token in itertools.pairwise(tokens):
        if token.type == "tr_open":
            found.append([])
        elif before.type in ("th_open", "td_open"):
            assert {child.type for child in token.children} <= {"text"}
            found[-1].append("".join(child.content for child in token.children))
    return found


@pytest.mark.long
@pytest.mark.parametrize(
    ("aggregation", "said"),
    [
        ("equal-mean-of-conditions", "mean of 1 of 2 conditions (undefined in night)"),
        ("pooled", "pooled over 2 conditions"),
    ],
)
def test_the_header_counts_only_the_conditions_that_are_in_the_mean(tmp_path, aggregation, said):
    """The only large objects are in the day's image, and one of those two is found."""
    boxes = [(1, [0, 0, 100, 100]), (1, [150, 150, 100, 100]), (2, [0, 0, 10, 10])]
    objects = [
        {"id": n, "image_id": image, "category_id": 1, "bbox": box, "area": box[2] * box[3]}
        for n, (image, box) in enumerate(boxes, 1)
    ]
    images = [{"id": n, "file_name": f"{n}.png", "width": 300, "height": 300} for n in (1, 2)]
    truth = {"images": images, "annotations": objects, "categories": [{"id": 1, "name": "car"}]}
    found = [{"image_id": 1, "category_id": 1, "bbox": boxes[0][1], "score": 0.9}]
    suite = {"task": "bbox", "ground_truth": "truth.json", "predictions": "found.json"}
    suite |= {"manifest": "m.csv", "condition_axis": "time", "aggregation": aggregation}
    grid = {"store": "store", "settle_seconds": 0, "suites": {"roads": suite}}
    for name, content in {"truth.json": truth, "found.json": found, "grid.yaml": grid}.items():
        (tmp_path / name).write_text(json.dumps(content))
    (tmp_path / "m.csv").write_text("key,time\n1,day\n2,night\n")
    gridrank("run", tmp_path / "grid.yaml")
    [board] = boards_of(tmp_path / "store", metric="ap_large")
    # The precision is 1 at the 51 of COCO's 101 recalls that are at most a half.
    assert board.entries[0].value == pytest.approx(51 / 101)
    assert rendered([board], "text").startswith(f"roads@1: ap_large, higher is better, {said}\n")


def test_the_header_says_when_models_have_means_over_different_conditions():
    board = large_board(2, conditions=3, classes=1)
    board.entries[1].conditions["condition_2"] = None
    said = "mean of 2 to 3 of 3 conditions (undefined for some models in condition_2)"
    assert said in rendered([board], "md")


def test_parquet_has_typed_columns_and_nulls(errors, tmp_path):
    gridrank("leaderboard", "--store", errors, "--emit", f"parquet={tmp_path / 'board.parquet'}")
    table = pq.read_table(tmp_path / "board.parquet")
    expected = {
        "model": ["steady", "brittle", "partial"],
        "rank": [1, 2, None],
        "direction": ["min"] * 3,
        "overall": [2.5, 4.75, None],
        "weakest_condition": ["snow", "fog", None],
        "gap": [0.5, 3.25, None],
        "behind_peers_delta": [1.5, 6.0, None],
        "rpc": [2.5, 9.5, None],
        "state": ["eligible", "eligible", "incomplete"],
        "reasons": [None, None, "missing-condition(snow)"],
        "condition:hail": [9.0, None, None],
    }
    assert table.select(expected).to_pydict() == expected
    types = [table.schema.field(name).type for name in ("rank", "low", "tied_with_best")]
    assert types == [pa.int64(), pa.float64(), pa.bool_()]


def test_csv_holds_what_parquet_and_json_do_for_several_suites(weather, errors):
    boards = boards_of(weather) + boards_of(errors)
    table = pq.read_table(io.BytesIO(Leaderboard(boards).render("parquet"))).to_pylist()
    assert csv_rows(boards) == [
        {name: "" if value is None else str(value) for name, value in row.items()} for row in table
    ]
    row, entry = table[0], Leaderboard(boards[:1]).to_dict()["entries"][0]
    assert [row["low"], row["high"]] == entry["summary"]["headline"]["interval"]
    assert [row["best_rank"], row["worst_rank"]] == entry["rankRange"]
    assert (row["tied_with_best"], row["model_key"]) == (True, entry["modelKey"])


def test_the_docs_name_every_column(errors):
    docs = (ROOT / "docs/reference/reports.md").read_text(encoding="utf-8")
    columns = [name for name in csv_rows(boards_of(errors))[0] if ":" not in name]
    assert [name for name in columns if f"`{name}`" not in docs] == []


def test_csv_starts_no_formula(hostile):
    rows = csv_rows(boards_of(hostile))
    assert [row["model"] for row in rows] == [n.replace("=1+1", "'=1+1") for n in HOSTILE]
    assert {f"condition:{name}" for name in HOSTILE} < set(rows[0])
    models = [row["model"] for row in csv_rows(named(AWKWARD))]
    assert models[:4] == ["'-1", "'+1", "'@SUM(A1)", "' =1"]
    assert models[5:8] == ["\\x1b[2Jx", "two\nlines", 'a,"b"']


def test_parquet_keeps_names_exactly():
    table = pq.read_table(io.BytesIO(Leaderboard(named(HOSTILE + AWKWARD)).render("parquet")))
    assert table["model"].to_pylist() == HOSTILE + AWKWARD


def test_markdown_keeps_names_as_text(hostile):
    head, *rows = markdown_rows(boards_of(hostile))
    assert [row[head.index("model")] for row in rows] == HOSTILE
    assert rows[0][head.index("weakest")].removesuffix(" 0.950") in HOSTILE
    expected = [" ".join(name.replace("\x1b", "\\x1b").split()) for name in AWKWARD]
    assert [row[1] for row in markdown_rows(named(AWKWARD))[1:]] == expected


def test_markdown_lists_the_unranked(errors):
    assert markdown_rows(boards_of(errors))[-1][:2] == [
        "partial",
        "incomplete: missing-condition(snow)",
    ]


def test_latex_escapes_names(hostile):
    lines = rendered(boards_of(hostile), "latex").splitlines()
    assert [line.split(" & ")[1] for line in lines if line.endswith(r" \\")][1:] == [
        r"\textless{}script\textgreater{}window.hit=1\textless{}/script\textgreater{}",
        r"\textless{}/script\textgreater{}\textless{}!-{}-",
        "=1+1",
        r"a\_b \& c\textbar{}d",
        r"\_\_proto\_\_",
    ]
    escaped = r"\textbackslash{}input\{x\} 50\% \#1 \textasciicircum{} a-{}-b"
    assert escaped in rendered(named(AWKWARD), "latex")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_with_the_packages_that_it_names(hostile, errors, tmp_path):
    boards = [
        *boards_of(hostile),
        *boards_of(errors),
        *named(AWKWARD),
        large_board(120, slug="long"),
    ]
    needs, tables = rendered(boards, "latex").split("\n", 1)
    preamble = rf"\documentclass{{article}}{needs.removeprefix('% Needs ')}"
    (tmp_path / "t.tex").write_text(rf"{preamble}\begin{{document}}{tables}\end{{document}}")
    command = ["pdflatex", "-halt-on-error", "-draftmode", "-interaction=nonstopmode", "t.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    assert "Float too large" not in done.stdout


def test_the_terminal_shows_names_as_text(hostile):
    printed = gridrank("leaderboard", "--store", hostile).stdout
    assert all(name in printed for name in HOSTILE[1:])
    printed = rendered(named([HOSTILE[0], *AWKWARD]), "text")
    assert all(text in printed for text in (HOSTILE[0], "[red]x[/red]", "\\x1b[2Jx", "two lines"))
    assert "\x1b" not in printed
