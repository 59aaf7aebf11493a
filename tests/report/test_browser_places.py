"""The report's address, filter, charts and files, in headless Chromium."""

import csv
import re
import xml.etree.ElementTree as ElementTree

import pytest

from gridrank.api.record import record_scores
from gridrank.report.escaping import latex_with_signs, markdown_text, not_a_formula
from gridrank.report.html import data
from gridrank.store.schema import Select
from report.pages import back, column, download, follow, names, sort_by, switch
from report_support import HOSTILE, boards_of, large_board, record, suite_document

pytestmark = pytest.mark.long

SVG = "{http://www.w3.org/2000/svg}"
ODD = ["size=[640,480], b", "-1 -- ''x''", "@a_ _é_b *", '\\"q" ~^$%#{}± `c`']


@pytest.fixture(scope="module")
def two_suites(tmp_path_factory):
    """On `roads`, epochs 3 and 12 lack a score. `alone` has one condition, and other models."""
    folder = tmp_path_factory.mktemp("two")
    scores = {f"run_a/epoch_{n}": {"day": n / 20, "night": n / 40} for n in range(1, 13)}
    for failed in (3, 12):
        del scores[f"run_a/epoch_{failed}"]["night"]
    record(folder, suite_document("roads", ["day", "night"]), scores)
    odd = {name: {"all": -n - 1} for n, name in enumerate([*ODD, *HOSTILE])}
    return boards_of(record(folder, suite_document("alone", ["all"]), odd))


def view(page):
    return page.locator("[role=tab][aria-selected=true]").all_text_contents()


def test_a_link_without_a_suite_opens_the_view_that_it_names(open_report, two_suites):
    page = open_report(two_suites, "view=conditions&filter=run_a")
    assert (page.locator("h1").inner_text(), view(page)) == ("roads@1", ["Conditions"])
    for address, heading in [
        ({"view": "board", "filter": "run_a"}, "roads@1"),
        ({"suite": "alone"}, "alone@1"),
        ({"filter": "run_a"}, "Overview"),
    ]:
        follow(page, address)
        assert page.locator("h1").inner_text() == heading
    page.goto(page.url.partition("#")[0] + "#suite=roads%401&view=provenance&filter=_2%2C+H_4")
    page.reload()  # the first release wrote its addresses like that
    assert (view(page), names(page)) == (["Provenance"], ["run_a/epoch_4", "run_a/epoch_2"])
    follow(page, {"suite": "roads@1", "model": "gone"})
    assert "the model gone, which roads@1 does not have" in page.get_by_role("dialog").inner_text()


def test_the_address_keeps_the_whole_view_and_back_goes_back(open_report, weather):
    page = open_report(boards_of(weather))

    def state():
        chosen = page.locator("option:checked").all_text_contents()
        return view(page), chosen, names(page), page.locator("dialog h2").all_text_contents()

    steps = [
        lambda: switch(page, "Conditions"),
        lambda: page.get_by_label("Show").select_option("Relative to peers"),
        lambda: sort_by(page, "night"),
        lambda: sort_by(page, "night"),
        lambda: page.get_by_label("Filter models").press_sequentially("b/ep"),
        lambda: page.get_by_role("button", name="b/epoch_2").click(),
    ]
    earlier = []
    for step in steps:
        earlier.append(state())
        step()
    page.reload()
    filtered = ["b/epoch_2", "b/epoch_10"]
    assert state() == (["Conditions"], ["Relative to peers"], filtered, ["b/epoch_2"])
    for expected in reversed(earlier):
        back(page)
        assert state() == expected


def test_the_filter_picks_an_exact_model(open_report, two_suites):
    page = open_report(two_suites, "suite=roads@1&filter=run_a/epoch_1")
    assert names(page) == ["run_a/epoch_1"]
    page.get_by_role("button", name="2 more contain it").click()
    assert names(page) == [f"run_a/epoch_{n}" for n in (11, 10, 1, 12)]
    assert page.get_by_role("status").inner_text() == "3 of 10, and 1 without a rank"
    for query, found in {
        ODD[0]: ODD[:1],
        f"{ODD[0]},=1+1": [ODD[0], "=1+1"],
        "40,48": ODD[:1],
    }.items():
        follow(page, {"suite": "alone@1", "filter": query})
        assert names(page) == found


def test_the_unranked_are_seen_on_the_overview_under_a_filter_and_on_a_phone(
    open_report, two_suites
):
    page = open_report(two_suites, width=360)
    assert "2 models not ranked" in page.locator(".card").last.inner_text()
    assert column(page, "roads@1").count("not ranked") == 2
    for address in ({}, {"suite": "roads@1"}, {"suite": "roads@1", "view": "unranked"}):
        follow(page, address | {"filter": "epoch_3"})
        assert "Nothing matches" not in page.locator("#panel").inner_text()
        fix = page.get_by_text("Give predictions or scores").bounding_box()
        assert 0 < fix["x"] < fix["x"] + fix["width"] < 360


def test_the_overview_has_tags_the_chosen_and_the_stopped(open_report, seeded, raced):
    page = open_report([*seeded, *boards_of(raced.store)])
    within = "[aria-label='Rank on each suite']"
    rows = dict(zip(column(page, "Model", within), column(page, "val@1", within), strict=True))
    assert rows["w2-3 recipe=wide seed=2 step=3"] == "1 ★"
    assert page.get_by_role("button", name="stopped", exact=True).count() == 2
    page.get_by_role("button", name="2 models stopped").click()
    assert names(page) == ["fair", "weak"]


def test_training_breaks_at_a_failed_epoch_and_knows_the_last(open_report, two_suites):
    page = open_report(two_suites, "suite=roads@1&view=training")
    line = page.locator(".chart .line").get_attribute("d")
    assert [part.count(",") for part in line.split("M")[1:]] == [2, 8]
    failed = page.locator(".point:has(.cross) title").all_text_contents()
    assert failed == [f"run_a/epoch_{n}: incomplete: missing-condition(night)" for n in (3, 12)]
    assert column(page, "Last") == ["not ranked epoch 12"]
    drawing = ElementTree.fromstring(download(page, page.locator("figure .export"), "SVG"))
    assert "run_a/epoch_*" in [text.text for text in drawing.iter(f"{SVG}text")]
    [path] = (path for path in drawing.iter(f"{SVG}path") if path.get("d") == line)
    assert (path.get("stroke"), path.get("fill"), path.get("class")) == ("#0072b2", "none", None)


def test_training_keeps_an_epoch_with_the_bytes_of_another(open_report):
    board = large_board(2, classes=1)
    first, second = sorted(board.entries, key=lambda entry: entry.label)
    first.value, second.value = 0.5, 0.75
    second.model.origins.extend(["run_0/epoch_1.pt", "run_0/epoch_2.pt"])
    page = open_report([board], "view=training")
    assert page.locator(".point title").all_text_contents() == [
        "run_0/epoch_0: 0.500",
        "run_0/epoch_1: 0.750",
        "epoch 2, with the bytes of run_0/epoch_1: 0.750",
    ]
    assert column(page, "Last") == ["0.750 epoch 2"]


def test_models_in_a_condition_are_the_best_there(open_report, weather, monkeypatch):
    page = open_report(boards_of(weather), "view=classes&classes=in+night")
    best = ["b/epoch_10", "a/epoch_10", "b/epoch_2", "a/epoch_2"]
    assert page.locator("th.heat button").all_text_contents() == best
    monkeypatch.setattr(data, "CLASS_SCORES", 100)  # two models for each condition
    board = large_board(40, classes=8)
    board.entries[-1].conditions["condition_3"] = 0.99
    page = open_report([board], "view=classes&classes=in+condition_3")
    assert page.locator("th.heat button").first.text_content() == board.entries[-1].label
    assert "this page lacks the class scores of" in page.locator("#panel").inner_text()


def test_the_bars_show_the_score_that_ranks(open_report, weather, seeded_store):
    def bars(page):
        titles = page.locator(".bar").evaluate_all("(bars) => bars.map((bar) => bar.title)")
        return [title.split()[0] for title in titles]

    page = open_report(boards_of(weather, rank_by="worst"))
    assert bars(page) == ["0.850", "0.800", "0.450", "0.100"]
    study = {"replicates": ["seed"], "select": Select("val", ["step"])}
    boards = boards_of(seeded_store, suite="test", rank_by="worst", study=study)
    assert bars(open_report(boards)) == ["0.600", "0.400"]  # overall, they have 0.7 and 0.4


def test_severities_stand_at_their_numbers(open_report, tmp_path):
    record(
        tmp_path, suite_document("toy", ["fog"], baseline="clean"), {"m": {"clean": 1, "fog": 1}}
    )
    rows = [f"m,{view},10,0.5" for view in ("clean,1", "fog,5", "fog,1", "fog,2")]
    (scores := tmp_path / "s.csv").write_text(
        "\n".join(["model,condition,severity,sample_count,ap", *rows])
    )
    record_scores(scores, str(tmp_path / "suite.json"), tmp_path / "other")
    page = open_report(boards_of(tmp_path / "other"), "view=severity")
    xs = page.locator(".point circle").evaluate_all("(all) => all.map((c) => c.cx.baseVal.value)")
    assert [(x - xs[0]) / (xs[1] - xs[0]) for x in xs] == pytest.approx([0, 1, 2, 5], abs=0.02)


def test_a_table_leaves_the_page_with_its_names_as_text(open_report, two_suites):
    page = open_report(two_suites, "suite=alone@1")
    menu, labels = page.locator("details.export"), [*ODD, *HOSTILE]
    rows = [[str(n), label, f"-{n}.000"] for n, label in enumerate(labels, 1)]
    guarded = [[rank, not_a_formula(label), score] for rank, label, score in rows]
    assert list(csv.reader(download(page, menu, "CSV").splitlines())) == [
        ["Rank", "Model", "ap"],
        *guarded,
    ]
    lines = download(page, menu, "LaTeX").splitlines()
    assert lines[1:5] == [
        r"\begin{tabular}{rlr}",
        r"\toprule",
        r"Rank & Model & ap \\",
        r"\midrule",
    ]
    assert lines[5:-2] == [rf"{a} & {latex_with_signs(b)} & {c} \\" for a, b, c in rows]
    sort_by(page, "Rank")
    sort_by(page, "Rank")
    page.get_by_role("button", name="Copy Markdown").click()
    page.get_by_text("Copied").wait_for()
    lines = page.evaluate("navigator.clipboard.readText()").splitlines()
    assert lines[:2] == ["| Rank | Model | ap |", "|--:|:--|--:|"]
    assert lines[2:] == [f"| {a} | {markdown_text(b)} | {c} |" for a, b, c in reversed(rows)]
    drawing = ElementTree.fromstring(download(page, menu, "SVG"))
    assert set(labels) < {text.text for text in drawing.iter(f"{SVG}text")}


def test_a_table_copied_by_hand_has_a_line_for_each_row(open_report, weather):
    page = open_report(boards_of(weather))
    page.locator("#panel").evaluate("(panel) => getSelection().selectAllChildren(panel)")
    page.keyboard.press("Control+c")
    lines = page.evaluate("navigator.clipboard.readText()").splitlines()
    rows = list(csv.DictReader((line for line in lines if "\t" in line), delimiter="\t"))
    assert [(row["Model"], row["accuracy"], row["Weakest condition"]) for row in rows][2:] == [
        ("a/epoch_2", "0.667", "night"),
        ("b/epoch_2", "0.500", "fog"),
    ]
    assert lines[0] == "First, but tied"
    assert lines[-1].startswith("Behind peers: ")
    page.get_by_role("button", name="b/epoch_2").first.click()
    page.keyboard.press("Control+a")
    page.keyboard.press("Control+c")
    lines = page.evaluate("navigator.clipboard.readText()").splitlines()
    assert [line.split("\t")[0] for line in lines if "\t" in line] == [
        "Condition",
        *("day", "fog", "night"),
    ]


def test_a_wide_heat_map_is_whole_in_a_file_and_on_paper(open_report):
    board = large_board(101, conditions=24, classes=1)
    page = open_report([board], "view=conditions", width=700)
    menu = page.locator("details.export")
    assert len(download(page, menu, "CSV").splitlines()) == 102
    drawing = ElementTree.fromstring(download(page, menu, "SVG"))
    fills = [rect.get("fill") for rect in drawing.iter(f"{SVG}rect")][1:]
    assert len(fills) == 101 * 24
    assert all(re.fullmatch("#[0-9a-f]{6}", fill) for fill in fills)
    assert {"#ffffff", "#5ba3ec"} < set(fills)  # the worst score and the best
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    ends = page.locator("th.heat:visible").evaluate_all(
        "(cells) => cells.map((cell) => [cell.textContent, cell.getBoundingClientRect().right])"
    )
    assert [name for name, _ in ends] == list(board.roles)
    assert max(right for _, right in ends) <= 700
    assert page.locator(".printed tbody").first.locator("tr").count() == 101
