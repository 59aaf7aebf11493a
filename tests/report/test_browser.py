"""The report in headless Chromium."""

import pytest

from gridrank.rank.board import Missing, Unranked
from gridrank.report import wording
from gridrank.suites.verdict import Reason
from report.pages import column, each_view, lightness, names, sort_by, switch
from report_support import HOSTILE, boards_of, large_board, record, suite_document

pytestmark = pytest.mark.long

RANKED = ["a/epoch_10", "b/epoch_10", "a/epoch_2", "b/epoch_2"]


def test_the_board_agrees_with_the_terminal(open_report, weather):
    [board] = boards_of(weather)
    page, printed = open_report([board]), {c.title: c.cells for c in wording.columns(board)}
    assert names(page) == RANKED
    assert printed["accuracy"] == ["0.933", "0.900", "0.667", "0.500"]
    scores = zip(printed["accuracy"], printed["95% interval"], strict=True)
    assert column(page, "accuracy") == [" ".join(pair) for pair in scores]
    assert column(page, "Rank") == ["~1", "~2", "3", "4"]
    assert [cell.replace("\N{EN DASH}", "-") for cell in column(page, "Range")] == printed["ranks"]
    assert column(page, "Weakest")[1:3] == ["0.800day may be noise", "0.100night"]
    card = page.locator(".card").first.text_content()
    assert card.startswith("First, but tieda/epoch_10accuracy 0.933. It is weakest in night (0.850")
    assert card.endswith("These samples cannot tell it from b/epoch_10.")
    lefts = [dot.bounding_box()["x"] for dot in page.locator(".dot").all()]
    assert lefts == sorted(set(lefts), reverse=True)
    assert page.locator(".range").count() == 4


def test_columns_sort_both_ways(open_report, weather):
    page = open_report(boards_of(weather))
    sort_by(page, "Model")
    assert names(page) == ["a/epoch_2", "a/epoch_10", "b/epoch_2", "b/epoch_10"]
    sort_by(page, "Weakest")
    by_weakest = ["a/epoch_10", "b/epoch_10", "b/epoch_2", "a/epoch_2"]
    assert names(page) == by_weakest
    sort_by(page, "Weakest")
    assert names(page) == by_weakest[::-1]
    assert page.locator("[aria-sort=ascending]").inner_text() == "Weakest"


def test_the_filter_and_the_view_survive_a_reload(open_report, weather):
    page = open_report(boards_of(weather))
    page.get_by_label("Filter models").fill("B/, a/epoch_2")
    switch(page, "Conditions")
    page.reload()
    assert names(page) == RANKED[1:]
    assert column(page, "night") == ["0.950", "0.100", "0.550"]
    assert page.get_by_role("status").inner_text() == "3 of 4"
    page.get_by_label("Filter models").fill("none of them")
    for _ in each_view(page):
        assert "Nothing matches" in page.locator("#panel").inner_text()


def test_the_relative_map_agrees_with_behind_peers(open_report, weather):
    [board] = boards_of(weather)
    page = open_report([board], "view=conditions")
    assert page.locator("td.marked").all_inner_texts() == ["0.850", "0.800", "0.100", "0.450"]
    page.get_by_label("Show").select_option("Relative to peers")
    # At night the models score 0.85, 0.95, 0.10 and 0.55, and by day 1, 0.8, 1 and 0.5.
    assert column(page, "night") == ["+0.300", "+0.400", "-0.750", "-0.300"]
    assert page.locator("td.marked").all_inner_texts() == [
        f"\N{MINUS SIGN}{amount}" for amount in ("0.200", "0.750", "0.500")
    ]
    assert [e.behind_peers and e.behind_peers[1] for e in board.entries] == [
        None,
        -0.2,
        -0.75,
        -0.5,
    ]
    page.get_by_label("Show").select_option("Strong and weak spots")
    assert column(page, "night")[2] == "-0.700"  # its gaps are +0.2, -0.05 and -0.75
    switch(page, "Leaderboard")
    assert column(page, "Behind peers")[:3] == ["nowhere", "by 0.200in day", "by 0.750in night"]


def test_a_diverged_model_does_not_put_the_leader_behind(open_report, tmp_path):
    errors = {"leader": (1, 2), "second": (1.5, 2.25), "third": (3, 2.5), "diverged": (900, 9)}
    scores = {name: {"fog": fog, "snow": snow} for name, (fog, snow) in errors.items()}
    store = record(tmp_path, suite_document("toy", ["fog", "snow"], "err", "min"), scores)
    # The median of the others is 1.5 in fog for both of the last two.
    assert column(open_report(boards_of(store)), "Behind peers") == [
        "nowhere",
        "nowhere",
        "by 1.500in fog",
        "by 898.500in fog",
    ]


def test_training_curves_have_a_line_for_each_run(open_report, weather):
    page = open_report(boards_of(weather), "view=training")
    assert page.locator(".legend li").all_inner_texts() == ["a/epoch_*", "b/epoch_*"]
    assert page.locator(".s0 .point title").all_text_contents() == [
        "a/epoch_2: 0.667",
        "a/epoch_10: 0.933",
    ]
    early, late = (point.bounding_box() for point in page.locator(".s0 .point").all())
    assert late["x"] > early["x"]
    assert late["y"] < early["y"]
    page.get_by_label("Score", exact=True).select_option("night")
    assert column(page, "Best") == ["0.850", "0.950"]


def test_classes_and_slices(open_report, weather):
    page = open_report(boards_of(weather), "view=classes")
    page.get_by_label("Compare").select_option("Conditions of a/epoch_10")
    assert names(page) == ["cat", "dog"]
    assert column(page, "night") == ["0.800", "0.900"]  # samples 40 and 42 are cats, 41 a dog
    page.get_by_label("Filter classes").fill("do")
    assert names(page) == ["dog"]
    switch(page, "Slices")
    page.get_by_label("Axis").select_option("site")
    assert column(page, "east")[0] == "0.900"  # samples 20, 40 and 41, of 30


def test_the_keyboard_reaches_views_sorting_and_a_model(open_report, weather):
    [board] = boards_of(weather)
    page = open_report([board])
    for key in ("Tab", "Tab", "ArrowRight", "End", "Home"):
        page.keyboard.press(key)
        if key == "End":
            assert page.locator(":focus").inner_text() == "Provenance"
    page.keyboard.press("/")
    page.keyboard.type("b/")
    # Past the cards' three links and the table's frame, to the heading of the ranks.
    for key in ["Tab"] * 5 + ["Enter"] * 2:
        page.keyboard.press(key)
    assert names(page) == ["b/epoch_2", "b/epoch_10"]
    page.get_by_role("button", name="b/epoch_2").press("Enter")
    assert column(page, "accuracy", "dialog") == ["0.500", "0.450", "0.550"]
    evaluation, details = board.entries[3].evaluation, page.get_by_role("dialog").inner_text()
    assert evaluation.provenance["run"] in details
    assert evaluation.bundles["clean"].sha256[:16] in details
    assert "lookup.Lookup" in details
    page.keyboard.press("Escape")
    assert page.locator(":focus").text_content() == "b/epoch_2"


def test_lower_is_better_the_right_way_round(open_report, errors):
    page = open_report(boards_of(errors))
    assert names(page) == ["steady", "brittle"]
    assert column(page, "mPC") == ["2.500", "4.750"]
    assert column(page, "Weakest") == ["3.000snow", "8.000fog"]
    assert (column(page, "clean"), column(page, "rPC")) == (["1.000", "0.500"], ["2.500", "9.500"])
    assert page.locator(".card strong").all_text_contents()[:2] == ["steady", "steady"]
    switch(page, "Conditions")
    sort_by(page, "snow")
    assert column(page, "snow") == ["1.500", "3.000"]
    better, worse = lightness(page, "tbody td:nth-child(5)")
    assert better < worse  # more colour
    switch(page, "Severity")
    assert page.locator("figcaption").all_inner_texts() == ["fog", "snow"]
    points = page.locator("figure").first.locator(".s1 .point title").all_text_contents()
    assert [point.rpartition(" ")[2] for point in points] == ["0.500", "6.000", "10.000"]


def test_an_undefined_score_is_a_dash_and_sorts_last(open_report, errors):
    page = open_report(boards_of(errors), "view=conditions")
    for _ in range(2):
        sort_by(page, "hail")
        assert column(page, "hail") == ["9.000", "\N{EN DASH}"]


def test_the_unranked_say_why_even_when_nothing_ranks(open_report, errors, tmp_path):
    [board] = boards_of(errors)
    failed = [Reason("evaluation-failed")]
    model, log = board.entries[0].model, tmp_path / "cell.log"
    board.unranked.append(Unranked("crashed", model, "incomplete", failed, HOSTILE[0], log))
    page = open_report([board])
    page.get_by_role("button", name="See why").click()
    partial, crashed = column(page, "Reason")
    assert partial == "incomplete: missing-condition(snow)"
    assert crashed == f"incomplete: evaluation-failed Cause {HOSTILE[0]} Log {log}"
    assert column(page, "What to do")[0].startswith("Give predictions or scores")
    board.entries.clear()
    page = open_report([board])
    assert names(page) == ["partial", "crashed"]
    assert list(each_view(page))[-1] == "Provenance"


def test_several_suites_open_on_an_overview(open_report, tmp_path):
    record(tmp_path, suite_document("one", ["all"]), {"x": {"all": 0.0625}, "y": {"all": 0.5}})
    store = record(tmp_path, suite_document("two", ["all"]), {"x": {"all": 0.00012}})
    page = open_report(boards_of(store))
    assert names(page) == ["x", "y"]
    assert (column(page, "one@1"), column(page, "two@1")) == (["2", "1"], ["1", "\N{EN DASH}"])
    for suite, scores in (("one@1", ["0.500", f"{0.0625:.3f}"]), ("two@1", ["0.00012"])):
        page.get_by_role("navigation").get_by_role("button", name=suite).click()
        assert column(page, "ap") == scores


def test_hostile_names_stay_text(open_report, hostile):
    page = open_report(boards_of(hostile))
    assert names(page) == HOSTILE
    for view in each_view(page):
        assert all(name in page.locator("#panel").text_content() for name in HOSTILE), view
        if view == "Slices":
            page.get_by_label("Axis").select_option("site")
        if view in ("Conditions", "Slices"):
            assert set(HOSTILE) < set(page.locator("thead button").all_text_contents())
        if view == "Classes":
            assert names(page) == HOSTILE
    page.locator("tbody button").first.click()
    assert page.locator("dialog h2").text_content() == HOSTILE[0]
    assert HOSTILE[0] in page.locator("dialog dd").all_text_contents()
    assert page.evaluate("[window.hit, document.scripts.length]") == [None, 2]


def test_the_board_reads_without_javascript(browser, hostile):
    page = browser.new_page(java_script_enabled=False)
    page.goto((hostile / "leaderboards" / "report.html").as_uri())
    assert page.locator("td:nth-child(2)").all_inner_texts() == ["model", *HOSTILE]
    assert page.locator("td:nth-child(3)").all_inner_texts()[:2] == ["accuracy", "0.950"]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_theme_follows_the_system_and_can_be_switched(open_report, errors, scheme):
    page = open_report(boards_of(errors), scheme=scheme)
    assert (lightness(page, "body")[0] < 50) == (scheme == "dark")
    page.get_by_role("button", name="Light / dark").click()
    assert (lightness(page, "body")[0] < 50) == (scheme == "light")


def test_a_narrow_window_never_scrolls_sideways(open_report, weather, errors):
    for store in (weather, errors):
        page = open_report(boards_of(store), width=360)
        for view in each_view(page):
            assert page.evaluate("document.documentElement.scrollWidth") <= 360, view


def test_500_models(open_report):
    board = large_board(500, conditions=20, classes=1203)
    page, labels = open_report([board]), [entry.label for entry in board.entries]
    assert names(page) == labels[:100]
    sort_by(page, "Rank")
    sort_by(page, "Rank")
    assert names(page)[0] == labels[-1]
    page.locator(".more button").click()
    assert names(page) == labels[::-1]
    assert list(each_view(page)) == [
        "Leaderboard",
        "Conditions",
        "Training",
        "Classes",
        "Provenance",
    ]
    switch(page, "Classes")
    assert page.locator("th.heat button").all_text_contents() == labels[:12]
    page.get_by_label("Filter models").fill(labels[-1])
    assert "this page lacks the class scores of 1 of" in page.locator("#panel").text_content()
    page.get_by_label("Filter models").clear()
    switch(page, "Training")
    assert page.locator(".legend li").last.inner_text() == "the next 34, of 50 runs"


def test_groups_show_their_seeds_and_who_is_missing(open_report, seeded):
    test, groups = seeded[0], "[aria-label=Groups] >"
    test.groups[1].missing.append(Missing(HOSTILE[0], {HOSTILE[4]: HOSTILE[1]}, "same-bytes"))
    page = open_report([test])
    assert column(page, "Group", groups) == ["wide", "narrow"]
    # narrow's seeds score 0.3, 0.4 and 0.5, so its interval is 0.4 ± 4.303 x 0.1 / √3.
    assert column(page, "mPC", groups)[1] == "0.400 ± 0.100 0.152 to 0.648"
    assert column(page, "n", groups) == ["2 1 missing", "3 1 missing"]
    assert column(page, "Weakest", groups) == [
        "0.600snow all seeds agree",
        "0.400fog in 2 of 3 seeds",
    ]
    # narrow's mean errors are 0.6 in fog and snow, and 0.2 in clean. wide's are 0.3 and 0.5 in one
    # seed, 0.1 and 0.3 in the other, and 0.1 in clean.
    assert column(page, "mCE", groups)[0] == "50.0 ± 23.6"
    assert column(page, "Relative mCE", groups)[0] == "50.0 ± 35.4"
    missing = "[aria-label='Missing seeds']"
    assert column(page, "Reason", missing) == ["missing-condition", "same-bytes"]
    assert column(page, "Model", missing)[1] == f"{HOSTILE[0]} {HOSTILE[4]}={HOSTILE[1]}"
    assert "counted once" in column(page, "Meaning", missing)[1]
    assert column(page, "fog", "[aria-label='Groups by condition']")[0] == "0.800 ± 0.141"
    page.get_by_role("button", name="wide").first.click()
    assert column(page, "mPC", "[aria-label=Seeds]") == ["0.600", "0.800"]
    page.keyboard.press("Escape")
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    switch(page, "Leaderboard")
    assert column(page, "mCE")[:2] == ["33.3", "66.7"]
    assert column(page, "Relative mCE")[:2] == ["25.0", "75.0"]
    said = page.locator("#panel").inner_text()
    assert "Chosen: the best step of each run on val@1, by its overall score." in said
    assert "flatters" not in said


def test_tags_filter_and_the_chosen_are_marked(open_report, seeded):
    page = open_report(seeded, "suite=val@1&view=board")
    assert "it flatters the best of many" in page.locator(".notice").inner_text()
    box = page.get_by_label("Filter models")
    box.fill("recipe=wide seed=01")
    assert column(page, "Model") == [
        "w1-2★ chosen recipe=wide seed=1 step=2",
        "w1-3 recipe=wide seed=1 step=3",
        "w1-1 recipe=wide seed=1 step=1",
    ]
    for query, matched in {"recipe=wid": 0, "n0 step=2, w2": 4, "Step=3": 6}.items():
        box.fill(query)
        assert page.get_by_role("status").inner_text() == f"{matched} of 18", query
    box.fill("recipe=narrow")
    switch(page, "Groups")
    assert names(page) == ["narrow"]
    switch(page, "Training")
    assert page.locator(".legend li").all_inner_texts() == ["narrow"]
    assert page.locator(".chart .s0").count() == 3
    ringed = page.locator(".point:has(.ring) title").all_text_contents()
    assert sorted(ringed) == ["n0-2: 0.300", "n1-3: 0.400", "n2-2: 0.400"]
    page.get_by_role("button", name="Overview").click()
    assert page.get_by_role("status").inner_text() == "9 of 18"
    box.fill("recipe=wide")
    assert column(page, "test@1", "[aria-label='Groups on each suite']") == [
        "0.700 ± 0.141 1 missing"
    ]


def test_a_score_just_over_a_half_is_rounded_as_in_the_terminal(open_report, tmp_path):
    store = record(tmp_path, suite_document("toy", ["all"]), {"m": {"all": 0.06250001}})
    assert column(open_report(boards_of(store)), "ap") == ["0.063"]


def test_stopped_models_have_a_view_of_their_own(open_report, raced):
    [board] = boards_of(raced.store)
    page, printed = open_report([board]), {c.title: c.cells for c in wording.stopped_columns(board)}
    assert "A race stopped 2 models" in page.locator("#panel").inner_text()
    assert page.get_by_role("tab", name="Not ranked").count() == 0
    page.get_by_role("button", name="See which").click()
    assert names(page) == ["fair", "weak"]
    for title in ("Samples", "accuracy there", "Trails"):
        assert column(page, title) == printed[title.lower()]
