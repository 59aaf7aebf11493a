import gzip
import json
import math
import random
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from gridrank.errors import InputError
from gridrank.readers.documents import parse_yaml, read_document, read_json
from gridrank.readers.text import read_text, stem, suffix

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=8,
)
YAML_PIECES = [
    *"[]{},?|>'\"#\n\t",
    *("a", "1", ": ", "- ", "  ", "&x ", "*x", "<<: ", "2024-13-01", "0x_", "---\n", "%YAML "),
    *("!!bool ", "!!int ", "!!float ", "!!timestamp ", "!!binary ", "!!set ", "\\U99999999"),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("documents")


@given(VALUES, st.sampled_from(ENCODINGS), st.booleans())
def test_json_is_read_in_any_encoding_packed_or_not(folder, value, encoding, packed):
    data = json.dumps([value], ensure_ascii=False).encode(encoding)
    (folder / "a.json").write_bytes(gzip.compress(data) if packed else data)
    assert read_json(folder / "a.json") == [value]


@given(st.lists(VALUES, min_size=2, max_size=4), st.sampled_from(["\n", "\r\n", "\n\n"]))
def test_json_lines_are_a_list(folder, values, ending):
    (folder / "a.jsonl").write_text("".join(json.dumps(value) + ending for value in values))
    assert read_json(folder / "a.jsonl") == values


@given(VALUES)
def test_yaml_is_read_as_it_was_dumped(value):
    assert parse_yaml(yaml.safe_dump(value), "a.yaml") == value


def outcome(read, *arguments):
    try:
        read(*arguments)
    except InputError as error:
        return str(error)
    return None


@given(st.binary(max_size=30) | st.text('[]{}",:\\u0d8-e.N ').map(str.encode), st.booleans())
def test_any_bytes_are_read_or_refused_by_name(folder, data, as_gzip):
    (path := folder / "a.json").write_bytes(b"\x1f\x8b\x08" * as_gzip + data)
    assert (outcome(read_document, path) or str(path)).startswith(str(path))


def test_any_yaml_is_read_or_refused_by_name():
    draw = random.Random(0)
    texts = ["".join(draw.choices(YAML_PIECES, k=draw.randint(1, 7))) for _ in range(4000)]
    messages = [outcome(parse_yaml, text, "a.yaml") for text in texts]
    assert all(message.startswith("a.yaml: ") for message in filter(None, messages))
    assert None in messages


def test_yaml_never_builds_objects():
    with pytest.raises(InputError, match="not valid YAML"):
        parse_yaml("!!python/name:len", "a.yaml")


def test_yaml_aliases_and_merges_work():
    assert parse_yaml("a: &x {b: 1}\nc: {<<: *x, d: 2}", "") == {
        "a": {"b": 1},
        "c": {"b": 1, "d": 2},
    }


def test_nan_is_let_through_to_be_named_later(tmp_path):
    (tmp_path / "a.json").write_text('{"score": NaN}')
    assert math.isnan(read_json(tmp_path / "a.json")["score"])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b'{"a": 1,\n "b": }', "line 2, column 7"),
        (b" \n", "the file is empty"),
        (gzip.compress(b"[1, 2, 3]")[:-9], "damaged gzip"),
        (b"PK\x03\x04\0\0\xff", "binary data"),
        (b"1" * 5000, "not valid JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_is_named_with_its_cause(tmp_path, data, message):
    (tmp_path / "a.json").write_bytes(data)
    with pytest.raises(InputError, match=message):
        read_json(tmp_path / "a.json")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"a\.txt: No such file"):
        read_text(tmp_path / "a.txt")


def test_excels_encoding_is_read_with_a_warning(tmp_path, caplog):
    (tmp_path / "a.csv").write_bytes("café €".encode("cp1252"))
    assert read_text(tmp_path / "a.csv") == "café €"
    assert "Windows-1252" in caplog.text


def test_names_look_through_gzip():
    assert (stem(Path("v1.2.JSON.gz")), suffix(Path("v1.2.JSON.gz"))) == ("v1.2", ".json")
