"""Figures, read back from their SVG."""

import re
import subprocess
import sys
import xml.etree.ElementTree as ElementTree

import pytest

from gridrank.errors import InputError
from gridrank.rank.board import Missing
from gridrank.rank.groups import rank_groups
from gridrank.report.comparison import standing
from gridrank.report.figures import as_figure
from gridrank.report.html.data import page_data
from gridrank.report.leaderboard import Leaderboard
from report_support import boards_of, large_board, record, suite_document
from support import need

SVG = "{http://www.w3.org/2000/svg}"
BLUE, RED = "#0072b2", "#d55e00"


@pytest.fixture(autouse=True)
def _matplotlib():
    need("matplotlib")


def drawn(boards, figure="all"):
    return ElementTree.fromstring(as_figure(boards, "svg", figure))


def texts(svg):
    return [element.text for element in svg.iter(f"{SVG}text")]


def plotted(svg, colour):
    """The lines and the sets of markers in a colour, as points in the units of the axes."""
    axes = svg.find(f".//{SVG}g[@id='axes_1']")

    def scale(axis):
        ticks = [g for g in axes.iter(f"{SVG}g") if g.get("id", "").startswith(f"{axis}tick_")]
        ends = [(float(t.find(f".//{SVG}use").get(axis)), float(texts(t)[0])) for t in ticks]
        (a, low), (b, high) = ends[:2] or [(0, 0), (1, 0)]
        return lambda place: round(low + (float(place) - a) * (high - low) / (b - a), 3)

    x, y, lines, markers = scale("x"), scale("y"), [], []
    for line in axes.findall(f"{SVG}g"):
        for path in line.findall(f"{SVG}path"):
            if colour in path.get("style") and (ends := re.findall(r"(\S+) (\S+) ", _bare(path))):
                lines.append([(x(a), y(b)) for a, b in ends])
        if uses := [use for use in line.iter(f"{SVG}use") if colour in use.get("style")]:
            markers.append([(x(use.get("x")), y(use.get("y"))) for use in uses])
    return lines, markers


def _bare(path):
    return " ".join(word for word in path.get("d").split() if word not in "ML") + " "


def test_the_board_of_groups_has_means_intervals_and_seeds(seeded):
    svg = drawn(seeded[:1], "board")
    words = texts(svg)
    assert words.index("wide †") < words.index("narrow")
    # narrow's seeds score 0.3, 0.4 and 0.5, and wide's 0.6 and 0.8.
    assert {"0.400 ± 0.100", "0.700 ± 0.141", "2 of 3", "snow 0.600"} < set(words)
    assert "† Not in the mean: wide seed=2 (missing-condition)." in " ".join(words)
    assert "The means are of the best step of each run on val@1," in " ".join(words)
    assert "1 model is not ranked." in " ".join(words)
    assert "flatters" not in " ".join(words)
    [interval], markers = plotted(svg, BLUE)
    assert [x for x, _ in interval] == [0.152, 0.648]  # 0.4 ± 4.303 x 0.1 / √3
    assert [sorted(x for x, _ in points) for points in markers] == [[0.3, 0.4, 0.5], [0.4]]


def test_curves_have_each_seed_their_mean_and_the_chosen_steps(seeded):
    svg = drawn(seeded, "curves")
    words = texts(svg)
    assert [word for word in words if " by step" in word] == ["val@1 by step"]
    assert "val@1 made the choice, so it flatters the best of many." in " ".join(words)
    lines, markers = plotted(svg, RED)
    assert {x for line in lines for x, _ in line} == {1, 2, 3}
    assert sorted([y for _, y in line] for line in lines) == [
        [0.2, 0.4, 0.6],
        [0.3, 0.5, 0.7],  # the mean
        [0.3, 0.7, 0.6],
        [0.4, 0.4, 0.9],
    ]
    assert sorted(stars[0] for stars in markers if len(stars) == 1) == [
        (2, 0.7),
        (3, 0.6),
        (3, 0.9),
    ]


def test_a_displaced_model_is_not_counted_as_a_further_seed(seeded):
    val = seeded[1]
    val.groups[0].missing.append(Missing("old", {"seed": "0"}, "displaced"))
    words = texts(drawn([val]))
    assert "wide (3 seeds)" in words
    assert "3 of 4" not in words
    assert standing(val.groups[0]) == "wide, n = 3"


def test_a_tie_with_a_single_seed_is_marked_in_the_figure_and_on_the_page(seeded):
    """One seed has no interval, so it cannot be shown to beat anything."""
    test = seeded[0]
    del test.groups[0].members[1:]
    rank_groups(test)
    assert {"1", "~2"} < set(texts(drawn([test], "board")))
    [suite] = page_data([test], {})["suites"]
    assert [group["tied"] for group in suite["groups"]] == [False, True]


def test_a_mean_is_drawn_only_where_every_seed_has_the_step(seeded):
    val = seeded[1]
    val.entries = [entry for entry in val.entries if entry.label != "w2-1"]
    lines, _ = plotted(drawn([val], "curves"), RED)
    assert [line for line in lines if (2, 0.5) in line] == [[(2, 0.5), (3, 0.7)]]
    val.entries = [entry for entry in val.entries if entry.label != "w2-2"]
    words = texts(drawn([val], "curves"))
    assert {"wide (2 of 3 seeds)", "narrow (3 seeds)"} < set(words)


def test_where_lower_is_better_the_lowest_is_darkest(errors):
    svg = drawn(boards_of(errors), "heat")
    numbers = [word for word in texts(svg) if re.fullmatch(r"[\d.]+|-", word)]
    # Overall, clean, fog, snow and hail.
    assert " ".join(numbers) == "2.500 1.000 2.000 3.000 9.000 4.750 0.500 8.000 1.500 -"
    cells = svg.find(f".//{SVG}g[@id='PatchCollection_1']")
    reds = [int(re.search("fill: #(..)", cell.get("style"))[1], 16) for cell in cells][:-1]
    by_darkness = [number for _, number in sorted(zip(reds, numbers, strict=False))]
    assert by_darkness == sorted(numbers[:-1], key=float)


def test_a_trial_and_outdated_or_chosen_rows_are_marked(seeded):
    val = seeded[1]
    val.trial, val.entries[0].outdated = True, "its code has changed"
    words = texts(drawn([val], "board"))
    assert "wide ‡" in words
    assert "‡ Outdated: a run would no longer give these scores." in " ".join(words)
    assert "ap, higher is better, a trial on a few samples" in words
    val.groups = []
    starred = [word for word in texts(drawn([val], "board")) if re.match(r"\w\d-\d ★", word)]
    assert sorted(starred) == ["n0-2 ★", "n1-3 ★", "n2-2 ★", "w0-3 ★", "w1-2 ★", "w2-3 ★‡"]


def test_a_panel_with_nothing_to_draw_is_left_out_or_refused(seeded):
    test, val = seeded
    titles = [word for word in texts(drawn(seeded)) if re.fullmatch(r"\w+@1[\w ]*", word)]
    assert titles == ["test@1", "val@1", "test@1 by condition", "val@1 by step"]
    with pytest.raises(InputError, match=r"nothing to draw for test@1: .* the suite that chose"):
        as_figure([test], "svg", "curves")
    with pytest.raises(InputError, match="two conditions"):
        as_figure([val], "svg", "heat")
    with pytest.raises(InputError, match="Did you mean 'curves'"):
        Leaderboard([val]).render("svg", figure="curve")
    test.entries, test.groups = [], []
    with pytest.raises(InputError, match="no model is ranked"):
        as_figure([test], "svg")


def test_names_stay_text(tmp_path, caplog):
    odd = [r"_$\frac{a$<b>&", "雾\x1b", "start" + "-" * 500 + "end"]
    scores = {f"{run}/ep{n}": dict.fromkeys(odd[:2], n / 4) for run in odd for n in (1, 2)}
    boards = boards_of(record(tmp_path, suite_document("toy", odd[:2]), scores))
    svg = drawn(boards)
    words = texts(svg)
    assert {odd[0], f"{odd[0]}/ep1", f"{odd[0]}/ep*", r"雾\x1b/ep2"} < set(words)
    assert any(re.fullmatch("start-+…-+end/ep2", word) for word in words)
    assert float(svg.get("width").removesuffix("pt")) < 7 * 72
    assert caplog.text == ""
    as_figure(boards, "pdf", "board")
    assert "font lacks '雾'" in caplog.text


def test_long_names_are_not_cut_to_the_same():
    board = large_board(2, conditions=1, classes=1)
    for entry, rate in zip(board.entries, ("lr_0.1", "lr_0.2"), strict=True):
        entry.label = f"{'resnet_' * 4}{rate}{'_augmented' * 3}"
    assert len({word for word in texts(drawn([board], "board")) if "resnet" in word}) == 2


def test_too_many_models_and_curves_are_cut_with_a_note():
    board = large_board(500, conditions=2, classes=1)
    words = texts(drawn([board], "board"))
    assert [word for word in words if "epoch_" in word] == [e.label for e in board.entries[:40]]
    assert "The best 40 of 500 models." in " ".join(words)
    assert "The best 40 of 50 curves." in " ".join(texts(drawn([board], "curves")))


def test_of_too_many_conditions_the_weakest_are_kept(tmp_path):
    scores = {f"c{n}": 1 - n / 100 for n in range(22)}
    boards = boards_of(record(tmp_path, suite_document("toy", list(scores)), {"m": scores}))
    words = texts(drawn(boards, "heat"))
    assert [word for word in words if word in scores] == list(scores)[2:]
    assert "Of 22 conditions, the weakest are shown." in " ".join(words)


@pytest.mark.long
def test_another_process_with_other_settings_draws_the_same_bytes(errors, tmp_path, monkeypatch):
    source = """
import pathlib, sys, matplotlib
from gridrank.rank.ranking import rank_store
from gridrank.report.figures import as_figure
from gridrank.store.folder import Store

matplotlib.rcParams.update({"font.family": "serif", "text.usetex": True, "svg.hashsalt": "theirs"})
before = dict(matplotlib.rcParams.copy())
boards = rank_store(Store.existing(pathlib.Path(sys.argv[1])))
for format in ("svg", "pdf", "png"):
    pathlib.Path(format).write_bytes(as_figure(boards, format))
assert dict(matplotlib.rcParams.copy()) == before
assert "matplotlib.pyplot" not in sys.modules
"""
    with monkeypatch.context() as patch:
        patch.setenv("SOURCE_DATE_EPOCH", "86400")
        subprocess.run([sys.executable, "-c", source, errors], cwd=tmp_path, check=True)
    for format, start in (("svg", b"<?xml"), ("pdf", b"%PDF"), ("png", b"\x89PNG")):
        ours = as_figure(boards_of(errors), format)
        assert ours.startswith(start)
        assert ours == (tmp_path / format).read_bytes()
    pdf = (tmp_path / "pdf").read_bytes()
    assert b"/FontFile2" in pdf
    assert b"/Type3" not in pdf


def test_without_matplotlib_the_extra_is_named(errors, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(InputError, match=r"\[figures\]"):
        as_figure(boards_of(errors), "png")


def test_a_board_ranked_by_the_weakest_has_its_dots_there(seeded_store):
    boards = boards_of(seeded_store, suite="test", rank_by="worst", study={"replicates": []})
    _, markers = plotted(drawn(boards, "board"), BLUE)
    assert [x for [(x, _)] in markers] == [0.7, 0.5, 0.3, 0.3, 0.2]


def test_a_curve_breaks_at_a_checkpoint_that_failed(tmp_path):
    scores = {f"epoch_{n}": {"day": n / 10, "night": n / 10} for n in range(1, 6)}
    del scores["epoch_3"]["night"]
    svg = drawn(
        boards_of(record(tmp_path, suite_document("toy", ["day", "night"]), scores)), "curves"
    )
    assert "A line breaks at a checkpoint that is not ranked." in " ".join(texts(svg))
    axes = svg.find(f".//{SVG}g[@id='axes_1']")
    [line] = (p.get("d") for p in axes.findall(f"{SVG}g/{SVG}path") if BLUE in p.get("style"))
    assert re.findall("[ML]", line) == ["M", "L", "M", "L"]
