"""Partition manifests: their rules, and the slices that they give."""

import json

import pytest

from gridrank.errors import InputError
from gridrank.readers.manifests import all_slices, read_manifest

IDS = ["1", "2", "3", "7"]
CLEAN = {"site": ["dock", "dock", None, "yard"], "light": ["dim", "sun", None, "dim"]}


def rows(*records, **fields):
    return {"manifest_version": "1", "key_kind": "image_id", "rows": records} | fields


@pytest.fixture
def axes(tmp_path):
    def read(content, name=None, ids=IDS, files=None):
        path = tmp_path / (name or ("m.json" if isinstance(content, dict) else "m.csv"))
        text = json.dumps(content) if isinstance(content, dict) else content
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return read_manifest(path, "image_id").assign(ids, files)

    return read


def cut(axes, *crosses):
    return [(piece.axis, piece.value, piece.samples) for piece in all_slices(axes, crosses)]


CSV = "key,site,light\n1,dock,dim\n2,dock,sun\n7,yard,dim\n"


@pytest.mark.parametrize(
    "content",
    [
        CSV,
        CSV.replace("\n", "\r\n").encode("utf-8-sig"),
        CSV.replace(",", "\t").encode("utf-16"),
        CSV.replace(",", ";"),
        CSV.replace(",", " , ").replace("dock", '"dock"'),
        "Weather by image\n\n" + CSV.replace("\n7", "\n\n,,\n007"),
        CSV + "7,yard,dim\n",
        ",site, KEY ,light\n0,dock,1.0,dim\n1,dock,2.0,sun\n2,yard,+7,dim\n",
        rows(
            {"key": 1, "site": "dock", "light": "dim"},
            {"light": "sun", "Key": "2", "site": "dock"},
            {"key": 7.0, "site": "yard", "light": "dim"},
            note="unknown fields are fine",
        ),
    ],
)
def test_every_form_gives_the_same_axes(axes, content):
    assert axes(content) == CLEAN


def test_the_extension_chooses_the_parser(axes):
    assert axes(CSV, "M.CSV") == CLEAN
    assert axes(rows({"key": 1, "a": "b"}), "manifest")["a"][0] == "b"
    with pytest.raises(InputError, match=r"ends in \.csv or \.json"):
        axes(CSV, "m.xlsx")


def test_cells_stay_text(axes):
    assert axes('key,a\n1,01\n2,"x, ""y"""\n3,p::q\n')["a"] == ["01", 'x, "y"', "p::q", None]


def test_keys_may_be_string_ids_or_file_names(axes):
    assert axes("key,a\nb_2,x\n", ids=["a_1", "b_2"]) == {"a": [None, "x"]}
    files = [f"val/frame{i}.jpg" for i in IDS]
    assert axes("key,a\nframe2.jpg,x\n", files=files) == {"a": [None, "x", None, None]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (rows(manifest_version=1), "manifest_version is 1"),
        (rows(key_kind="result"), "key_kind is 'result'"),
        ({"manifest_version": "1"}, "expected an object"),
        (rows({"a": "x"}), r'rows\[0\]: expected an object with one "key"'),
        (rows({"key": True, "a": "x"}), "the key is True"),
        (rows({"key": 7.5, "a": "x"}), "the key is 7.5"),
        (rows({"key": 1}), "no axis"),
        (rows({"key": 1, "a": 3}), "a is 3"),
        (rows({"key": 1, "a": None}), "a is None"),
        (rows({"key": 1, "a::b": "x"}), "holds '::'"),
        (rows({"key": 1, "a": "x"}, {"key": 2, "b": "x"}), r"rows\[1\]: the manifest is ragged"),
        (rows({"key": 1, "a": "x"}, {"key": 2, "a": "x", "b": "x"}), "ragged"),
        ("", "empty"),
        ("frame,a\n1,x\n", "no header row with 'key'"),
        ("key\n1\n", "no axis"),
        ("key,a,a\n1,x,y\n", "repeats 'a'"),
        ("key,,a\n1,x,y\n", "no name"),
        ("key,a,b\n1,x\n", "line 2: 2 cells under a header of 3"),
        ("key,a\n1,x,y\n", "line 2: 3 cells"),
        ("key,a,b\n1,,y\n", "line 2: 'a' is empty"),
        ("key,a\n,x\n", "'key' is empty"),
        ("key,a\nseven,x\n", "'seven' cannot be an id"),
        ("key,a\n7.5,x\n", "'7.5' cannot be an id"),
        ("key,a\n1,x\n1,y\n", "line 3: the key '1' is repeated"),
        ("key,a\n1,x\n01,y\n", "repeated"),
        ("key,a\n1,__unassigned__\n", "reserved"),
    ],
)
def test_a_broken_rule_is_named(axes, content, message):
    with pytest.raises(InputError, match=rf"m\.(csv|json).*{message}"):
        axes(content)


def test_unknown_keys_are_skipped_and_give_no_slice(axes, caplog):
    assert cut(axes("key,a\n1,x\n99,y\n")) == [("a", "x", [0]), ("a", "__unassigned__", [1, 2, 3])]
    assert "skipped 1 row whose key is not in the ground truth: '99'" in caplog.text
    assert cut(axes("key,a\n99,y\n")) == cut(axes("key,a\n")) == cut(axes(rows())) == []


@pytest.mark.parametrize(
    "other", ["Fog é", "fog é.", " fog é", "fog_é", "fog e\u0301", "\uff46og é"]
)
def test_values_that_look_alike_stay_apart_with_a_warning(axes, other, caplog):
    axes(rows({"key": 1, "a": "fog é"}, {"key": 2, "a": "-1"}, {"key": 3, "a": "1"}))
    assert caplog.text == ""
    found = axes(rows({"key": 1, "a": "fog é"}, {"key": 2, "a": other}))
    assert found["a"][:2] == ["fog é", other]
    assert "look alike" in caplog.text


def test_the_order_of_slices(axes):
    assert cut(axes(CSV), ["site", "light"], ["light", "site"])[:11] == [
        ("light", "dim", [0, 3]),
        ("light", "sun", [1]),
        ("light", "__unassigned__", [2]),
        ("site", "dock", [0, 1]),
        ("site", "yard", [3]),
        ("site", "__unassigned__", [2]),
        ("light::site", "dim::dock", [0]),
        ("light::site", "dim::yard", [3]),
        ("light::site", "sun::dock", [1]),
        ("light::site", "sun::yard", []),
        ("light::site", "__unassigned__", [2]),
    ]
    values = [value for _, value, _ in cut(axes("key,a\n1,clear\n2,é\n3,Rain\n7,__x\n"))]
    assert values == ["Rain", "__x", "clear", "é", "__unassigned__"]


def test_a_cross_given_twice_is_written_twice(axes):
    twice = cut(axes(CSV), ["site", "light"], ["site", "light"])
    assert twice[6:11] == twice[11:] != []


@pytest.mark.parametrize(
    ("cross", "message"),
    [(["site"], "two axes or more"), (["site", "lihgt"], "mean 'light'"), (["site"] * 2, "itself")],
)
def test_a_wrong_cross_is_named(axes, cross, message):
    with pytest.raises(InputError, match=message):
        cut(axes(CSV), cross)


def test_the_cap_counts_every_slice():
    assert len(cut({"a": [str(n) for n in range(255)]})) == 256
    with pytest.raises(InputError, match="257 slices"):
        cut({"a": [str(n) for n in range(256)]})
    many = [str(n) for n in range(100)]
    with pytest.raises(InputError, match="100,000,000 slices"):
        cut(dict.fromkeys("abcd", many), list("abcd"))


def test_a_result_key_is_a_string(tmp_path):
    path = tmp_path / "m.json"
    path.write_text(json.dumps(rows({"key": 7, "a": "x"}, key_kind="result")))
    with pytest.raises(InputError, match="a run's label"):
        read_manifest(path, "result")


@pytest.mark.parametrize(
    ("text", "axes"),
    [
        ("weather,Filename\nfog,b.png\nsun,a.png\n", {"weather": ["sun", "fog"]}),
        ("file_name,image_id,weather\nx,2,fog\ny,1,sun\n", {"weather": ["sun", "fog"]}),
        ("key,image\n1,rgb\n2,thermal\n", {"image": ["rgb", "thermal"]}),
    ],
)
def test_a_column_that_plainly_names_images_stands_in_for_the_key(tmp_path, text, axes):
    (path := tmp_path / "m.csv").write_text(text)
    assert read_manifest(path, "image_id").assign(["1", "2"], ["a.png", "b.png"]) == axes
