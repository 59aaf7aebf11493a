import csv
import io
import json
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from family_cases import png
from gridrank.errors import InputError
from gridrank.readers.label_maps import LabelMapError, decode_png
from gridrank.readers.tables import read_table
from gridrank.tasks.registry import open_task

CELLS = st.text("ab1é,;|\t\"' \n", max_size=6).map(lambda text: f"<{text}>")
FAMILIES = ("classification", "angular", "beam", "vector", "qa")
TARGETS = ("label", "azimuth_deg", "beam", "vector", "answer")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("tables") / "t.csv"


def table(path, text):
    path.write_bytes(text.encode())
    return read_table(path, ["key"])


@given(
    st.lists(st.tuples(CELLS, CELLS), max_size=5),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
    st.sampled_from(["", "\n\n", "Weather, by key\n", "sep=;\n"]),
    st.booleans(),
)
def test_what_a_csv_writer_saves_is_read_back(path, rows, separator, quoting, title, indexed):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=quoting)
    writer.writerow([""] * indexed + [" Key", "value"])
    writer.writerows([number] * indexed + list(row) for number, row in enumerate(rows))
    read = table(path, title + text.getvalue())
    assert list(read.columns) == ["Key", "value"]
    assert list(zip(read.texts("key"), read.texts("value"), strict=True)) == rows


@given(st.lists(st.floats(allow_nan=False), max_size=5), st.sampled_from(".,"))
def test_numbers_keep_every_bit_with_either_decimal_mark(path, numbers, mark):
    cells = [repr(number).replace(".", mark) for number in [0.5, *numbers]]
    text = "key;value\n" + "".join(f"k;{cell}\n" for cell in cells)
    assert table(path, text).numbers("value") == [0.5, *numbers]


def test_numbers_as_people_write_them(path):
    read = table(path, "key;a;n\nk;41%;5,000\nk;\N{MINUS SIGN}2;5 000\nk;n/a;7.0\nk;1E-3;\n")
    assert read.numbers("a") == [0.41, -2, None, 0.001]
    assert read.counts("n") == [5000, 5000, 7, None]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "The file is empty"),
        ("id,a\n1,2", "no header row with 'key'. The widest row is 'id', 'a'"),
        ("key,a\n1,2\n3", "line 3: 1 cells under a header of 2"),
        ("key,a\n1,2,5", "line 2: 3 cells under a header of 2"),
        ("key,a,a\n1,2,3", "repeats 'a'"),
        ("key,,a\n1,x,3", "column 2 has values but no name"),
        ("key,a\n1,x", "line 2: a is 'x'"),
        ("key;a\n1;1,234", "decimals or thousands"),
        ('key,a\n1,"2\n3,4\n', "closing quote"),
        ("key,b\n1,2", "no column 'a'"),
    ],
)
def test_a_wrong_table_is_named_with_its_cause(path, text, message):
    with pytest.raises(InputError, match=message):
        table(path, text).numbers("a")


@pytest.mark.parametrize("cell", ["1,234.125", "1.234,125", "1\xa0234,125", "1'234.125"])
def test_thousands_beside_decimals_are_unambiguous(path, cell):
    assert table(path, f"key;a\nk;{cell}").numbers("a") == [1234.125]


def test_a_long_cell_is_read(path):
    assert table(path, f'key,a\n1,"{"0.5, " * 50_000}0"').texts("a") == ["0.5, " * 50_000 + "0"]


def opens(name, path):
    try:
        task = open_task(name, path)
    except InputError as error:
        return False if str(error).startswith(str(path)) else str(error)
    return len(task.labels_digest(None)) == 64


@pytest.mark.long
def test_any_text_is_ground_truth_or_is_refused_by_name(path):
    draw = random.Random(0)
    pieces = [*"\"'[],;\n\r \t%-.\\", "1", "2", "0", "e9", "nan", "x", "²", "٣", "1,", "\n2,", "['"]
    results = set()
    for _ in range(200):
        for name, target in zip(FAMILIES, TARGETS, strict=True):
            body = "".join(draw.choices(pieces, k=draw.randint(1, 6)))
            path.write_bytes(f"scene_id,{target}\n1,{body}".encode())
            results.add(opens(name, path))
    assert results == {True, False}


@pytest.mark.long
def test_any_records_are_ground_truth_or_are_refused_by_name(tmp_path):
    draw, path = random.Random(0), tmp_path / "t.jsonl"
    values = [
        None,
        True,
        1,
        2,
        2.5,
        2**70,
        1e308,
        float("nan"),
        "",
        "1",
        "x",
        "\ud800",
        {},
        {"a": 1},
    ]
    values += [
        [],
        [[]],
        [1, 2],
        [1, "x"],
        [True],
        [None],
        [[1], 2],
        [[1], [2]],
        ["x"],
        [{}],
        '["\\ud800"]',
    ]
    results = set()
    for _ in range(150):
        for name, target in zip(FAMILIES, TARGETS, strict=True):
            ids = draw.choices(values, k=2) if draw.random() < 0.3 else [1, 2]
            rows = [
                {"scene_id": i, target: draw.choice(values), "x": draw.choice(values)} for i in ids
            ]
            path.write_text("\n".join(map(json.dumps, rows[: draw.randint(1, 2)])))
            results.add(opens(name, path))
    assert results == {True, False}


def test_a_damaged_png_is_refused_or_keeps_its_size():
    rng = np.random.default_rng(0)
    data, refused = png(rng.integers(0, 9, (6, 7), np.uint8)), 0
    for _ in range(1500):
        damaged = np.frombuffer(data, np.uint8).copy()
        damaged[rng.integers(len(data))] = rng.integers(256)
        try:
            assert decode_png(damaged[: rng.choice([len(data), 60])].tobytes()).shape == (6, 7)
        except LabelMapError:
            refused += 1
    assert refused > 1000
