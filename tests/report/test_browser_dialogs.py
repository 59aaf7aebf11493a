"""The report's comparisons and explanations, in headless Chromium."""

import base64
import io
import itertools
import shlex

import pytest
from PIL import Image

import gridrank
from gridrank.report.html import comparing, explanations
from gridrank.report.writeup import FigureTable, Gallery, Panel, Picture, Writeup
from report.pages import back, column, follow, switch
from report_support import HOSTILE, boards_of, record, suite_document
from support import gridrank as command

pytestmark = pytest.mark.long

_LINES = """(dialog) => [...dialog.querySelectorAll(".sides p, tr, .glossary p, h3")].map((part) =>
  part.cells ? [...part.cells].map((cell) => cell.textContent).join(" ") : part.textContent)"""


def compared(page):
    """The lines of the open comparison, and the arguments of the command that it gives."""
    dialog = page.get_by_role("dialog")
    *lines, last = dialog.evaluate(_LINES)
    assert last == "In a terminal"
    signs = {ord("\N{MINUS SIGN}"): "-", ord("\N{EN DASH}"): "-"}
    words = shlex.split(dialog.locator(".command code").text_content())
    return sorted(" ".join(line.translate(signs).split()) for line in lines), words[1:]


def printed(text):
    """Without the title and the rules. The page has the legend higher up, so they are sorted."""
    lines = (" ".join(line.split()) for line in text.splitlines()[1:])
    return sorted(line for line in lines if line.strip("─"))


def test_two_ticks_give_what_the_command_prints(open_report, recipes):
    page = open_report(boards_of(recipes))
    page.get_by_label("Tick wide").check()
    page.get_by_label("Tick narrow").check()
    lines, arguments = compared(page)
    assert arguments == ["compare", "wide", "narrow", "--suite", "roads@1"]
    assert lines == printed(command(*arguments, "--store", recipes).stdout)
    page.set_viewport_size({"width": 360, "height": 700})
    cells = page.locator("[aria-label=Comparison] tbody tr").first.locator("td")
    boxes = [cell.bounding_box() for cell in cells.all()]
    assert len(boxes) == 6
    assert all(0 < box["x"] < box["x"] + box["width"] < 360 for box in boxes)
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Clear").click()
    switch(page, "Leaderboard")
    page.get_by_label("Tick solo-0").check()
    page.get_by_label("Tick wide-1").press("Space")
    page.get_by_role("button", name="Swap A and B").click()
    page.reload()
    lines, arguments = compared(page)
    assert arguments == ["compare", "wide-1", "solo-0", "--suite", "roads@1"]
    assert lines == printed(command(*arguments, "--store", recipes).stdout)


def agreed_findings(open_report, store, suite, sides):
    """Check every pair against the command, and return the findings that they had."""
    page, findings = open_report(boards_of(store)), set()
    for a, b in itertools.combinations(sides, 2):
        follow(page, {"a": a, "b": b, "compare": "1"})
        assert compared(page)[0] == printed(repr(gridrank.compare(a, b, store=store, suite=suite)))
        findings.update(page.locator("td.finding").all_text_contents())
    return findings


def test_every_kind_of_pair_agrees_with_the_command(open_report, recipes):
    sides = ["wide-0", "narrow", "plain", "wide", "solo"]
    assert agreed_findings(open_report, recipes, "roads", sides) >= {"better", "worse", "unclear"}


def test_pairs_without_draws_agree_with_the_command(open_report, tmp_path):
    scores = {
        "tiny": {"fog": 0.00012, "snow": 0.0625, "hail": 12.125},
        "vast": {"fog": 0.00015, "snow": 2e6},
        "same": {"fog": 0.00012, "snow": 0.125, "hail": 1},
    }
    suite = suite_document("odd", ["fog", "snow"], "err", "min", heldOut=["hail"])
    found = agreed_findings(open_report, record(tmp_path, suite, scores), "odd", scores)
    assert found == {"better", "worse", "same", "undefined"}


@pytest.mark.parametrize("suite", ["test", "val"])
def test_chosen_groups_agree_with_the_command_that_the_page_gives(open_report, seeded, suite):
    page = open_report(seeded, f"suite={suite}@1&a=narrow&b=wide&compare=1")
    lines, arguments = compared(page)
    assert lines == printed(command(*arguments, "--store", seeded[0].store).stdout)


def test_without_room_the_page_gives_only_the_command(open_report, weather, monkeypatch):
    monkeypatch.setattr(comparing, "SCORE_ROOM", 3000)  # two models
    monkeypatch.setattr(comparing, "CLASS_ROOM", 0)
    page = open_report(boards_of(weather), "a=a/epoch_10&b=b/epoch_2&compare=1")
    assert "lacks what it takes to compare b/epoch_2." in page.get_by_role("dialog").text_content()
    assert compared(page) == ([], ["compare", "a/epoch_10", "b/epoch_2", "--suite", "weather@1"])
    follow(page, {"a": "a/epoch_10", "b": "b/epoch_10", "compare": "1"})
    assert column(page, "B - A", "dialog") == ["-0.033", "-0.200", "0.000", "+0.100"]
    assert "The command lists the classes" in page.get_by_role("dialog").text_content()


def sentences(page):
    return page.locator(".sentences p").all_text_contents()


def test_any_model_has_a_short_explanation(open_report, weather):
    page = open_report(boards_of(weather))
    page.locator("tbody tr").nth(2).get_by_role("button", name="night").first.press("Enter")
    assert page.url.endswith("#model=a/epoch_2&explain=night")
    scores, weakest, peers = sentences(page)
    assert scores.startswith("In night, accuracy is 0.100 (95% interval 0.0")
    assert "That is worse than in day, its strongest other condition, where it is 1.000" in scores
    assert "by more than chance explains" in weakest
    assert peers == "There it is 0.750 worse than the median of the other models."
    assert column(page, "night", "dialog") == ["0.100", "0.100"]
    assert "--explain N" in page.get_by_role("dialog").text_content()
    page.get_by_role("button", name="Copy the command").click()
    page.get_by_text("Copied").wait_for()
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied == "gridrank explain a/epoch_2 weather@1 --condition night"
    page.keyboard.press("Escape")
    assert page.locator(":focus").text_content() == "night"

    switch(page, "Conditions")
    page.locator("td.heat button").first.focus()
    for key in ("ArrowDown", "ArrowRight", "ArrowLeft", "Enter"):
        page.keyboard.press(key)
    assert page.locator("dialog h2").text_content() == "b/epoch_10 in day"
    assert "chance alone could make one look this weak" in sentences(page)[1]
    page.goto(page.url.partition("#")[0] + "#model=a/epoch_2&explain=day")
    page.get_by_role("dialog").get_by_text("has not been tested here").wait_for()


def test_a_slice_opens_an_explanation_whose_command_works(open_report, weather):
    page = open_report(boards_of(weather), "view=slices&axis=site")
    page.locator("td.heat button").first.click()
    page.reload()
    # Its mistakes are samples 20, 40 and 41 in the east, and 42 in the west, of 30 each.
    assert sentences(page)[0] == (
        "In east, accuracy is 0.900. "
        "That is worse than in west, its strongest other site, where it is 0.967."
    )
    words = shlex.split(page.locator(".command code").text_content())
    said = command(*words[1:], "--store", weather).stdout
    assert "In east, accuracy is 0.900, against 0.967 in west." in said


def test_a_run_explains_its_leader_in_the_page_that_it_writes(tab, weather):
    tab.goto((weather / "leaderboards" / "report.html").as_uri())
    tab.locator("tbody tr").first.get_by_role("button", name="night").click()
    assert sentences(tab)[0] == gridrank.explain("a/epoch_10", store=weather).sentences[0]
    assert "The full explanation" not in tab.get_by_role("dialog").text_content()


def test_a_suite_of_one_condition_leads_to_its_explanation(open_report, tmp_path):
    [board] = boards_of(record(tmp_path, suite_document("toy", ["all"]), {"m": {"all": 0.5}}))
    writeups = {board.entries[0].listing.evaluation_key: {"all": writeup("Why")}}
    page = open_report([board], writeups=writeups)
    page.get_by_role("button", name="See the explanation").click()
    assert sentences(page)[0] == "Why"


def test_a_group_leads_on_to_its_seeds(open_report, seeded):
    page = open_report(seeded[:1])
    page.get_by_role("region", name="Groups", exact=True).get_by_role("button", name="fog").click()
    assert "That is worse than in clean, the baseline, where it is 0.800." in sentences(page)[0]
    assert sentences(page)[2] == "It is the weakest condition of 2 of 3 seeds."
    assert column(page, "fog", "dialog") == ["0.200", "0.300", "0.700"]
    page.get_by_role("button", name="Why?").first.click()
    assert "no error bars, so the gap has not been tested" in sentences(page)[1]
    assert page.locator(".command").count() == 0  # recorded scores have no predictions
    back(page)
    assert page.locator("dialog h2").text_content() == "narrow in fog"


def writeup(text):
    Image.new("RGB", (32, 16), "teal").save(file := io.BytesIO(), "PNG")
    image = f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
    picture = Picture(text, [Panel("clean", image, 32, 16), Panel(text, image, 32, 16)])
    table = FigureTable(text, ["class", "loss"], [[text, "-0.25"]], "Not tested.")
    return Writeup(text, [text, "It may be noise."], [table], [Gallery(text, [picture])])


def test_a_full_explanation_is_drawn_and_its_words_stay_text(open_report, hostile):
    [board] = boards_of(hostile)
    first, script = board.entries[0], HOSTILE[0]
    writeups = {first.listing.evaluation_key: {first.worst[0]: writeup(script)}}
    page = open_report([board], writeups=writeups)
    page.locator(".card").first.get_by_role("button", name=first.worst[0]).first.click()
    assert sentences(page) == [script, "It may be noise."]
    assert column(page, "loss", "dialog") == ["-0.25"]
    for width in (1200, 360):
        page.set_viewport_size({"width": width, "height": 700})
        left, right = (image.bounding_box() for image in page.locator("dialog img").all())
        assert left["y"] == right["y"]
        assert left["x"] + left["width"] < right["x"] < width - right["width"]
        assert left["width"] == pytest.approx(2 * left["height"], abs=1)
        assert left["width"] > 100
    look = "(image) => [image.naturalWidth, getComputedStyle(image).imageRendering]"
    assert page.locator("dialog img").first.evaluate(look) == [32, "pixelated"]
    words = shlex.split(page.locator(".command code").text_content())
    assert words == ["gridrank", "explain", script, "weather@1", "--condition", first.worst[0]]
    assert page.evaluate("[window.hit, document.scripts.length]") == [None, 2]


def test_explanations_beyond_the_cap_are_left_out_and_that_is_said(
    open_report, weather, monkeypatch
):
    monkeypatch.setattr(explanations, "TEXT_ROOM", 450)  # two
    monkeypatch.setattr(explanations, "PICTURE_ROOM", 600)  # one
    [board] = boards_of(weather)
    writeups = {e.listing.evaluation_key: {"fog": writeup("Why")} for e in reversed(board.entries)}
    page = open_report([board], writeups=writeups)
    said = "leaves out 2 full explanations and the pictures of 1 explanation."
    assert said in page.locator(".glossary").text_content()
    for entry, pictures, words in zip(
        board.entries, (2, 0, 0), ("Why", "the pictures.", said), strict=False
    ):
        follow(page, {"model": entry.label, "explain": "fog"})
        assert page.locator("dialog img").count() == pictures
        assert words in page.get_by_role("dialog").text_content()
