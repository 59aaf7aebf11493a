"""The order of two stores' patterns, joined. A word is a grid, and each letter a pattern."""

import pytest

from gridrank.store.patterns import joined


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        ("a", "a b", "a b"),
        ("b", "a b", "a b"),
        ("a b", "b a", "a b"),
        ("x", "a b", "a b x"),
        ("a b", "a c", "a c b"),
        ("ab", "ac", "abc"),
        ("ax", "a bx", "ax b"),
        ("", "a b", "a b"),
    ],
)
def test_our_order_stands_and_theirs_fills_in_the_rest(ours, theirs, expected):
    orders = ([list(grid) for grid in text.split()] for text in (ours, theirs))
    assert " ".join(map("".join, joined(*orders))) == expected
