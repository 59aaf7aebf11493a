import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridrank.readers.ids import IdIndex, id_text


@pytest.mark.parametrize("value", [None, True, 7.5, math.nan, math.inf, 2.0**60, " ", [7], b"7"])
def test_some_values_cannot_be_ids(value):
    assert id_text(value) is None


@given(st.integers(-(2**53), 2**53), st.sampled_from(["{}", " {} ", "{}.0", "{},00", "{:020}"]))
def test_a_whole_number_joins_however_it_is_spelt(number, spelling):
    assert id_text(float(number)) == id_text(number) == str(number)
    assert IdIndex(["x", str(number)]).find(spelling.format(number)) == 1
    assert IdIndex([spelling.format(number)]).find(str(number)) == 0
    assert IdIndex([str(number + 1)]).find(spelling.format(number)) is None


@pytest.mark.long
@given(st.lists(st.text("07./\\ ae\N{COMBINING ACUTE ACCENT}"), unique=True), st.text())
def test_every_id_finds_itself_and_any_text_can_be_looked_up(ids, text):
    index = IdIndex(ids)
    assert [index.find_id_or_file(sample_id) for sample_id in ids] == list(range(len(ids)))
    assert index.find_id_or_file(text) in (None, *range(len(ids)))


def test_an_ambiguous_spelling_joins_nothing():
    assert [IdIndex(["07", "007"]).find(text) for text in ("7", "07", "007")] == [None, 0, 1]


def test_accents_and_backslashes_join():
    assert IdIndex(["café/a"]).find("cafe\N{COMBINING ACUTE ACCENT}\\a") == 0


@pytest.mark.parametrize(
    ("text", "position"),
    [
        ("day/a.jpg", 0),
        ("/data/night/a.jpg", 1),
        ("night/a.png", 1),
        ("night\\a", 1),
        ("0009.jpg", 2),
        ("9", 2),
        ("a.jpg", None),
        ("b.jpg", None),
    ],
)
def test_a_sample_may_go_by_its_file(text, position):
    index = IdIndex(["1", "2", "3"], ["day/a.jpg", "night/a.jpg", "day/0009.jpg"])
    assert index.find_id_or_file(text) == position


def test_a_dot_in_an_id_is_no_extension():
    index = IdIndex(["day/frame.1", "day/other"])
    assert index.find_id_or_file("frame.1.png") == 0
    assert index.find_id_or_file("frame.2") is None
    assert index.find_id_or_file("frame.2.png") is None
