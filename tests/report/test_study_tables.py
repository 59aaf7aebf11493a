"""Groups, choices and tags in the terminal, in the paper's table and in a notebook."""

import copy
import csv
import io
import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import msgspec
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from markdown_it import MarkdownIt

import gridrank
from gridrank.api.record import record_scores
from gridrank.api.study import asked_study
from gridrank.cli.leaderboard import leaderboard
from gridrank.errors import InputError
from gridrank.rank.board import Missing
from gridrank.rank.groups import grouped, rank_groups
from gridrank.rank.members import members_of
from gridrank.report.leaderboard import Leaderboard
from gridrank.store.schema import Study
from report_support import HOSTILE, boards_of, large_board, record, suite_document
from support import ROOT, need

# For each recipe and seed, the scores of step 1 on clean, fog and snow. Step 0 has a little less.
TEST = {
    "wide": [(0.80, 0.58, 0.40), (0.80, 0.60, 0.50), (0.80, 0.62, 0.60)],
    "narrow": [(0.60, 0.19, 0.39), (0.60, 0.20, 0.50), (0.60, 0.21, 0.61)],
    "frail": [(0.50, 0.10, 0.01), (0.50, 0.12, 0.03), (0.50, 0.90, None)],
    "lone": [(0.40, 0.05, 0.15)],
    "dead": [(0.90, 0.90, None)],
}
STUDY = {"select": "val", "replicates": "seed", "reference": "narrow"}
FLAGS = ["--select", "val", "--replicates", "seed", "--reference", "narrow"]


def record_tagged(folder, suite, rows):
    """Rows of (model, recipe, seed, step, {condition: score})."""
    suite["protocol"]["metrics"][0]["range"] = {"min": 0, "max": 1}
    (folder / "suite.json").write_text(json.dumps(suite))
    with (folder / "scores.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["model", "recipe", "seed", "step", "condition", "sample_count", "ap"])
        for *model, scores in rows:
            writer.writerows([*model, c, 10, v] for c, v in scores.items() if v is not None)
    tags = ["recipe", "seed", "step"]
    record_scores(folder / "scores.csv", str(folder / "suite.json"), folder / "store", tags=tags)
    return folder / "store"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """On val, step 1 wins every run. On test, step 0 is the better one of lone's run."""
    folder, val, test = tmp_path_factory.mktemp("study"), [], []
    for recipe, seeds in TEST.items():
        for seed, scores in enumerate(seeds):
            for step in 0, 1:
                model = f"{recipe}/{'abc'[seed]}/e{step}", recipe, seed, step
                failed = (recipe, seed, step) == ("narrow", 0, 0)
                score = (0.7 if recipe == "wide" else 0.3) + step / 10 + seed / 100
                val.append((*model, {"day": score, "dusk": None if failed else score}))
                shift = 0 if step else 0.1 if recipe == "lone" else -0.005
                shifted = [value and value + shift for value in scores]
                test.append((*model, dict(zip(["clean", "fog", "snow"], shifted, strict=True))))
    record_tagged(folder, suite_document("val", ["day", "dusk"]), val)
    return record_tagged(folder, suite_document("test", ["fog", "snow"], baseline="clean"), test)


def command(*arguments):
    """`gridrank leaderboard`, in this process."""
    return CliRunner().invoke(leaderboard, list(map(str, arguments)), catch_exceptions=False)


def ranked(store, suite="test", **options):
    return gridrank.leaderboard(store, suite, **STUDY | options)


def text_of(board, format="text", **options):
    """On one line, with single spaces."""
    return " ".join(board.render(format, **options).decode().split())


def first_table(board, **options):
    """{label: {title: cell}}, as a Markdown parser sees it. A bold cell starts with `!`."""
    tokens = MarkdownIt("commonmark").enable("table").parse(board.render("md", **options).decode())
    types, rows = [token.type for token in tokens], []
    for token in tokens[types.index("table_open") : types.index("table_close")]:
        if token.type == "tr_open":
            rows.append([])
        elif token.type == "inline":
            assert {child.type for child in token.children} <= {
                "text",
                "strong_open",
                "strong_close",
            }
            rows[-1].append(
                "".join("!" if c.type == "strong_open" else c.content for c in token.children)
            )
    return {row[0]: dict(zip(rows[0][1:], row[1:], strict=True)) for row in rows[1:]}


def csv_of(board, **options):
    return list(csv.DictReader(io.StringIO(board.render("csv", **options).decode())))


def with_groups(board, tags):
    """Tag a board's entries in order, and group them by seed."""
    board = copy.deepcopy(board)
    for entry, given in zip(board.entries, tags, strict=True):
        model = msgspec.structs.replace(entry.model, tags=given)
        entry.listing = msgspec.structs.replace(entry.listing, model=model)
    board.study = Study(replicates=["seed"])
    board.groups = grouped(members_of(board.rows, board.study), board.study)
    rank_groups(board)
    return board


def test_the_terminal_leads_with_the_groups(study):
    said = text_of(ranked(study))
    # wide's seeds score 0.49, 0.55 and 0.61, and Student's t for 2 degrees is 4.303.
    assert re.search(r"1 wide 0\.550 ± 0\.060 3 0\.401 to 0\.699 \S+ snow 0\.500 yes", said)
    assert "frail † 0.065 ± 0.014 2 of 3" in said
    assert said.index("seeds agree") < said.index("wide/c/e1 *")
    assert "The interval covers only the seeds, and not the samples." in said
    assert "One seed gives no interval: lone." in said


def test_the_terminal_says_what_was_chosen_and_how_it_fares(study):
    said = text_of(ranked(study, where={"recipe": "lone"}))
    assert "* chosen: the best step of each run on val@1, by its overall score." in said
    assert "The chosen lone/a/e1 ranks 2nd of the 2 here; --all shows the others." in said
    assert "flatters" not in said
    said = text_of(ranked(study, where={"recipe": "lone"}, show_all=True))
    assert "ranks 2nd of the 2 here." in said
    assert "lone/a/e0 *" not in said
    said = text_of(ranked(study, "val"))
    assert "val@1 made the choice, so it flatters the best of many." in said
    assert "fewer than all candidates: narrow seed=0 (without narrow/a/e0)." in said


def test_the_terminal_shows_only_the_tags_that_labels_lack(study):
    said = text_of(ranked(study, reference=None, where={"seed": [0, 2]}))
    assert "rank model seed mPC" in said
    assert "wide/c/e1 * 2 0.610" in said


def test_mce_stands_beside_rpc_and_names_its_reference(study):
    said = text_of(ranked(study))
    # Errors of 0.38 and 0.4 against 0.8 and 0.5. Beyond clean, 0.18 and 0.2 against 0.4 and 0.1.
    assert re.search(r"clean rPC mCE rel\. mCE .* 0\.800 0\.76\d 63\.[78] 122\.5", said)
    assert "in percent of those of narrow" in said


@pytest.mark.parametrize("paper", [False, True])
@pytest.mark.parametrize("format", ["text", "md", "latex"])
def test_no_seed_leaves_a_mean_unmarked(study, format, paper):
    [board] = boards_of(study, suite="test", study=asked_study(**STUDY))
    wide, narrow = board.groups[:2]
    wide.missing.append(Missing("twin", {"seed": "7"}, "same-bytes"))
    wide.missing.append(Missing("old", {"seed": "0"}, "displaced"))
    narrow.members[0].outdated = "its code has changed"
    said = text_of(Leaderboard([board]), format, paper=paper).replace(r"$^\dagger$", "†")
    for words in (
        "frail †",
        "2 of 3",
        "† frail has a mean without seed=2 (frail/c/e1: missing-condition).",
        "dead †",
        "† dead has no mean, for want of seed=0 (dead/a/e1: missing-condition).",
        "wide †",
        "3 of 4",
        "seed=7 (twin: same bytes as another seed, so it counts once)",
        "seed=0 (old: later models have taken its place)",
        "narrow (outdated)",
        "narrow is outdated: a run would now score narrow/a/e1 anew.",
    ):
        assert words in said


def test_the_paper_has_means_and_bolds_the_best_and_its_ties(study):
    table = first_table(ranked(study), paper=True, percent=True)
    assert list(table) == ["wide", "narrow", "lone", "frail †", "dead †"]
    assert list(table["wide"]) == ["n", "clean", "fog", "snow", "mPC", "rPC", "mCE", "rel. mCE"]
    assert [row["fog"] for row in table.values()] == [
        *("!60.0 ± 2.0", "20.0 ± 1.0", "5.0", "11.0 ± 1.4", "-")
    ]
    # Nothing is known of lone's noise, which does not make it a tie.
    assert [row["snow"] for row in table.values()] == [
        *("!50.0 ± 10.0", "!50.0 ± 11.0", "15.0", "2.0 ± 1.4", "-")
    ]
    # wide's seeds have an mCE of 86.25, 75 and 63.75, and narrow's of 111.625, 100 and 88.375.
    assert [table[name]["mCE"].lstrip("!")[:-1] for name in ("wide", "narrow")] == [
        *("75.0 ± 11.", "100.0 ± 11.")
    ]
    assert (table["wide"]["mCE"][0], table["frail †"]["mCE"][0]) == ("!", "1")


@pytest.mark.long
def test_models_tie_by_their_paired_samples_or_else_only_if_equal(weather, errors):
    board = gridrank.leaderboard(weather)
    table = first_table(board, paper=True)
    assert [row["accuracy"] for row in table.values()] == ["!0.933", "!0.900", "0.667", "0.500"]
    assert (table["a/epoch_2"]["day"], table["a/epoch_2"]["night"]) == ("!1.000", "0.100")
    assert "Ties allow for the samples." in text_of(board, paper=True)
    board = gridrank.leaderboard(errors)
    table = first_table(board, paper=True)
    assert [row["fog"] for row in table.values()] == ["!2.000", "8.000", "-"]
    assert [row["snow"] for row in table.values()] == ["3.000", "!1.500", "-"]
    assert table["steady"]["hail (held out)"] == "!9.000"
    assert "only equal scores tie" in text_of(board, paper=True)
    assert "Not ranked: partial (missing-condition)." in text_of(board, paper=True)


def test_percent_leaves_an_error_that_is_no_fraction_alone(errors):
    assert (
        first_table(gridrank.leaderboard(errors), paper=True, percent=True)["steady"]["mPC"]
        == "!2.500"
    )


def test_groups_with_samples_say_so(weather):
    tags = [{"recipe": recipe, "seed": seed} for recipe in "ab" for seed in "01"]
    board = Leaderboard([with_groups(boards_of(weather)[0], tags)])
    assert "Ties allow for seeds and samples." in text_of(board, paper=True)
    assert "covers only" not in text_of(board)
    # 0.933 and 0.9 against 0.667 and 0.5: two seeds each cannot show that much.
    assert [row["accuracy"] for row in first_table(board, paper=True).values()] == [
        *("!0.917 ± 0.024", "!0.583 ± 0.118")
    ]
    assert re.search(r"~1 a .* ~2 b ", text_of(board))


def test_suites_stand_side_by_side_in_the_order_named(study):
    shape = ["--paper", "--overall-only", "--percent", "--emit", "md"]
    said = command("val", "test", "--store", study, *FLAGS[:4], *shape).stdout
    assert "| group | val: n | val: ap | test: n | test: clean | test: mPC | test: rPC |" in said
    assert "| frail † | 3 | 41.0 ± 1.0 | 2 of 3 | 50.0 ± 0.0 | 6.5 ± 1.4 |" in said
    assert "† frail on test@1 has a mean without" in said


def test_side_by_side_models_leave_out_the_steps_that_lost(study):
    options = {"replicates": None, "reference": None, "where": {"recipe": "lone"}}
    table = first_table(ranked(study, ["val", "test"], **options), paper=True)
    assert {name: (row["val: ap"], row["test: mPC"]) for name, row in table.items()} == {
        "lone/a/e1": ("!0.400", "!0.100")
    }
    alone = first_table(ranked(study, "val", **options), paper=True)
    assert list(alone) == ["lone/a/e1 (chosen)", "lone/a/e0"]


def test_groups_do_not_stand_beside_models(study):
    boards = boards_of(study, suite="test", study=asked_study(**STUDY)) + boards_of(
        study, suite="val"
    )
    with pytest.raises(InputError, match=r"val@1 would stand beside them.*--replicates"):
        Leaderboard(boards).render("md", paper=True)


@pytest.mark.parametrize("format", ["text", "md", "latex", "csv"])
def test_the_paper_warns_of_optimism_and_of_a_trial(study, format):
    [board] = boards_of(study, suite="val", study=asked_study(**STUDY))
    board.selection.choices[1].optimism, board.selection.choices[2].optimism = 0.01, 0.02
    said = text_of(Leaderboard([replace(board, trial=True)]), format, paper=True, percent=True)
    assert "flatters the best of many: the estimated optimism is 1.5 in ap" in said
    assert "a trial on a few samples" in said


def test_the_paper_as_csv_has_numbers_apart(study):
    rows = {row["group"]: row for row in csv_of(ranked(study), paper=True)}
    wide, frail = rows["wide"], rows["frail"]
    assert [float(wide[f"condition:fog:{part}"]) for part in ("mean", "std")] == pytest.approx(
        [0.6, 0.02]
    )
    assert (wide["condition:fog:bold"], frail["condition:fog:bold"]) == ("True", "False")
    assert (frail["n"], frail["missing"]) == ("2", "seed=2 (frail/c/e1: missing-condition)")
    assert (rows["dead"]["n"], rows["dead"]["overall:mean"], rows["lone"]["overall:std"]) == (
        "0",
        "",
        "",
    )
    docs = (ROOT / "docs/reference/paper.md").read_text(encoding="utf-8")
    assert [name for name in wide if ":" not in name and f"`{name}`" not in docs] == []


def test_markdown_and_latex_lead_with_the_means_and_show_tags(study):
    board = ranked(study)
    assert first_table(board)["wide"]["fog"] == "!0.600 ± 0.020"
    assert "| wide/c/e1 \\* | wide | 2 | 1 | 0.610 |" in text_of(board, "md")
    said = text_of(board, "latex")
    assert said.index(r"\textbf{0.600 $\pm$ 0.020}") < said.index("& wide & 2 & 1 & 0.610 &")


def test_csv_and_parquet_have_tags_choices_mce_and_paths(study):
    [board] = boards_of(study, suite="test", study=asked_study(**STUDY), show_all=True)
    best = board.entries[0]
    model = msgspec.structs.replace(best.model, path="runs/wide.pt")
    best.listing = msgspec.structs.replace(best.listing, model=model)
    data = Leaderboard([board]).render("parquet", paths=True)
    rows = {row["model"]: row for row in pq.read_table(io.BytesIO(data)).to_pylist()}
    names = ["tag:recipe", "tag:seed", "chosen", "group", "path", "mce", "mce_reference"]
    assert [rows["wide/c/e1"][name] for name in names] == [
        *("wide", "2", True, "wide", "runs/wide.pt", pytest.approx(63.75), "narrow")
    ]
    assert [rows["wide/c/e0"][name] for name in names[2:4]] == [False, None]
    assert [rows["frail/c/e1"][name] for name in ("group", "overall")] == ["frail", None]
    assert "path" not in csv_of(Leaderboard([board]))[0]
    docs = (ROOT / "docs/reference/reports.md").read_text(encoding="utf-8")
    columns = csv_of(Leaderboard([board]), paths=True)[0]
    assert [name for name in columns if ":" not in name and f"`{name}`" not in docs] == []


@pytest.fixture(scope="module")
def hostile_study(tmp_path_factory):
    names = [*HOSTILE, "**b** $x$"]
    rows = [
        (f"{name}{seed}", name, seed, name, dict.fromkeys(names, n / 10 + seed / 100))
        for n, name in enumerate(names)
        for seed in (0, 1)
    ]
    store = record_tagged(tmp_path_factory.mktemp("names"), suite_document("odd", names), rows)
    return gridrank.leaderboard(store, replicates="seed")


def test_names_stay_text_in_the_paper_and_in_a_notebook(hostile_study):
    table = first_table(hostile_study, paper=True)
    assert list(table) == ["**b** $x$", *reversed(HOSTILE)]
    assert list(table["=1+1"])[1:6] == HOSTILE
    cells = [cell for row in csv_of(hostile_study, paper=True) for cell in (*row, *row.values())]
    assert "'=1+1" in cells
    assert not any(cell.startswith("=") for cell in cells)
    page = hostile_study._repr_html_()
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert "<!--" not in page


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_wide_and_long_tables_compile_and_fit(study, hostile_study, tmp_path):
    def seeded(groups):
        tags = [{"recipe": f"recipe_{n // 2}", "seed": str(n % 2)} for n in range(2 * groups)]
        return Leaderboard([with_groups(large_board(2 * groups, conditions=15, classes=1), tags)])

    boards = [ranked(study, ["test", "val"]), hostile_study, seeded(4), seeded(35)]
    pieces = [boards[0].render("latex", paper=True), *(board.render("latex") for board in boards)]
    needs = {name for p in pieces for name in re.search(rb"{(.*)}", p)[1].decode().split(",")}
    preamble = rf"\documentclass{{article}}\usepackage{{{','.join(needs)}}}\begin{{document}}"
    body = "\\clearpage\n".join(piece.decode() for piece in pieces)
    (tmp_path / "t.tex").write_text(rf"{preamble}{body}\end{{document}}", encoding="utf-8")
    run = ["pdflatex", "-halt-on-error", "-draftmode", "-interaction=nonstopmode", "t.tex"]
    done = subprocess.run(run, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    assert "Float too large" not in done.stdout
    assert r"Overfull \vbox" not in done.stdout
    assert "too wide" not in done.stdout
    # Fifteen conditions go on below, where one row of them would shrink past reading.
    assert seeded(4).render("latex", paper=True).count(b"recipe\\_0 &") > 1


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        (["--percent"], "Add --paper"),
        (["--paper", "--emit", "json"], "--paper has no effect here"),
        (["--paths", "--paper", "--emit", "csv"], "It needs --emit parquet"),
        (["--figure", "heat"], "It needs --emit svg|pdf|png"),
        (["test", "grid.yaml"], "Write --store grid.yaml"),
        (["--emit", "tex"], "Choose from text, json, csv, md, html, latex,"),
        (["test", "vall"], "Did you mean 'val@1'?"),
    ],
)
def test_a_flag_that_would_do_nothing_is_refused(study, flags, advice):
    with pytest.raises(InputError, match=re.escape(advice)):
        command("--store", study, *flags)


@pytest.mark.long
def test_each_format_takes_its_own_flags_and_none_is_written_if_one_fails(study, tmp_path):
    need("matplotlib")
    table, figure = tmp_path / "t.md", tmp_path / "f.svg"
    emits = ["--paper", "--emit", f"md={table}", "--emit", f"svg={figure}"]
    untagged = record(tmp_path, suite_document("plain", ["day"]), {"only": {"day": 0.5}})
    with pytest.raises(InputError, match="nothing to draw"):
        command("--store", untagged, *emits, "--figure", "curves")
    assert not table.exists()
    command("test", "--store", study, *FLAGS, *emits, "--figure", "board")
    assert table.read_text(encoding="utf-8").count("###") == 1
    assert b"<svg" in figure.read_bytes()


def scores(table, **wanted):
    return [row for row in table.to_pylist() if wanted.items() <= row.items()]


def test_the_tidy_table_has_every_score(weather, errors):
    table = gridrank.leaderboard(weather).to_arrow()
    model = {"model": "a/epoch_2"}
    [night] = scores(table, **model, level="condition", condition="night", metric="accuracy")
    assert night["low"] < night["value"] == pytest.approx(2 / 20)
    [other] = scores(table, **model, level="condition", condition="day", metric="macro_f1")
    assert (other["value"], other["low"]) == (1, None)
    # It is wrong on the first two samples of fog: one of ten cats, and one of ten dogs.
    classes = scores(table, **model, level="class", condition="fog")
    assert {row["class_name"]: row["value"] for row in classes} == {"cat": 0.9, "dog": 0.9}
    # Of its 20 mistakes, 12 are among the 30 samples in the east.
    [east] = scores(table, **model, axis="site", slice="east", metric="accuracy")
    assert east["value"] == pytest.approx(18 / 30)
    table = gridrank.leaderboard(errors).to_arrow()
    severities = scores(table, model="brittle", level="severity", condition="fog")
    assert {row["severity"]: row["value"] for row in severities} == {"1": 6, "2": 10}
    assert scores(table, model="brittle", metric="rpc")[0]["value"] == 9.5
    [partial] = scores(table, model="partial")
    assert (partial["value"], partial["reasons"]) == (None, "missing-condition(snow)")


def test_pandas_gets_tags_and_groups(study):
    need("pandas")
    frame = ranked(study).to_pandas()
    fog = frame[frame.condition == "fog"].groupby("tag:recipe").value.mean()
    assert fog.to_dict() == pytest.approx({"wide": 0.6, "narrow": 0.2, "frail": 0.11, "lone": 0.05})
    assert str(frame["rank"].dtype) == "Int64"
    groups = ranked(study).to_pandas(groups=True).set_index("group")
    wide = groups.loc["wide"].query("condition == 'overall' and metric == 'ap'").iloc[0]
    assert list(wide[["n", "mean", "std", "low"]]) == pytest.approx(
        [3, 0.55, 0.06, 0.401], abs=1e-3
    )
    assert groups.loc["dead", "missing"] == "seed=0 (dead/a/e1: missing-condition)"


def test_what_is_missing_for_a_frame_is_said(errors, monkeypatch):
    with pytest.raises(InputError, match="no groups"):
        gridrank.leaderboard(errors).to_arrow(groups=True)
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(InputError, match=r"pip install 'gridrank\[pandas\]'"):
        gridrank.leaderboard(errors).to_pandas()


def test_a_notebook_shows_only_the_top_of_a_large_board():
    board = Leaderboard([large_board(200, classes=1, slug=f"s{n}") for n in range(6)])
    for shown in repr(board), board._repr_html_():
        assert "s0@1: ap, higher is better" in shown
        assert "and 190 more" in shown
        assert "and 2 more suites" in shown
        assert len(shown) < 30_000
