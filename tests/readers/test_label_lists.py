"""Files of label names, as people save them."""

import gzip

import pytest

from gridrank.errors import InputError
from gridrank.readers.label_lists import read_labels, read_names

NAMES = ["cat", "hot dog, frank", "café"]


def saved(folder, name, content):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "cat\nhot dog, frank\ncafé"),
        ("coco.names", "\ufeffcat \r\n hot dog, frank\r\r\ncafé\r\n\r\n"),
        ("a.txt", "cat\rhot dog, frank\rcafé\r".encode("utf-16")),
        ("a.txt.gz", gzip.compress("cat\nhot dog, frank\ncafé\n".encode(), mtime=0)),
        ("a.txt", "0 cat\n2 café\n1 hot dog, frank\n"),
        ("a.txt", "0: cat\n1: hot dog, frank\n2:café\n"),
        ("a.txt", "{0: 'cat',\n 1: 'hot dog, frank',\n 2: 'café'}"),
        ("a.txt", "['cat', 'hot dog, frank', 'café']"),
        ("a.json", '["cat", "hot dog, frank", "caf\\u00e9"]'),
        ("a.json", '{"café": 2, "cat": 0, "hot dog, frank": 1}'),
        ("config.json", '{"n": 3, "id2label": {"2": "café", "0": "cat", "1": "hot dog, frank"}}'),
        ("data.yaml", "nc: 3\nnames:\n  0: cat\n  1: hot dog, frank\n  2: café\n"),
        ("a.yml", "- cat\n- hot dog, frank\n- café\n"),
        ("a.csv", 'Label\ncat\n"hot dog, frank"\ncafé\n'),
        ("a.csv", '0,cat\n1,"hot dog, frank"\n2,café\n'),
        ("a.csv", ',name\n2,café\n0,cat\n1,"hot dog, frank"\n'),
        ("a.csv", "Pets;;\n\nClass ID;Class Name;\n0;cat;\n\n1,0;hot dog, frank;\n2;café;\n"),
        ("a.tsv", "name\tnote\ncat\t\nhot dog, frank\tfood\ncafé\t\n"),
    ],
)
def test_names_are_read_in_the_models_order(tmp_path, name, content):
    assert read_labels(saved(tmp_path, name, content)) == NAMES


@pytest.mark.parametrize(
    ("name", "content", "names"),
    [
        ("a.txt", "N/A\nno\nN/A\n#\n007\n7\n", ["N/A", "no", "N/A", "#", "007", 7]),
        ("a.txt", "[PAD]\n3 wheeler\n[UNK]\n", ["[PAD]", "3 wheeler", "[UNK]"]),
        ("a.txt", "n01440764 tench, Tinca tinca\nb", ["tench, Tinca tinca, n01440764", "b"]),
        ("a.json", '{"0": ["n01440764", "tench"]}', {0: "tench, n01440764"}),
        ("a.json", '{"categories": [{"id": 3, "name": "car"}]}', {3: "car"}),
        ("a.json", '{"1": 0, "10": 1, "2": 2}', {0: "1", 1: "10", 2: "2"}),
        ("a.csv", "name\nsalt; pepper\nb\n", ["salt; pepper", "b"]),
        ("a.csv", "0,name\n1,label\n", {0: "name", 1: "label"}),
    ],
)
def test_odd_names_keep_their_places(tmp_path, name, content, names):
    assert read_names(saved(tmp_path, name, content)) == names


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.txt", " \n", "lists no name"),
        ("a.txt", "cat\n\ndog\n", "line 2: there is no name"),
        ("a.txt", "\ncat\ndog\n", "line 1: there is no name"),
        ("a.txt", "Class names\ncat\ndog\n", "line 1: 'Class names' may be a heading"),
        ("a.txt", "cat\n# pets\ndog\n", "line 2: '# pets' may be a comment"),
        ("a.txt", "cat,dog\n", "one name on each line"),
        ("a.txt", "1. cat\n2. dog\n", "run from 1 to 2, without 0"),
        ("a.txt", "0 cat\n1 dog\nbird\n", "line 3: 'bird' has no number"),
        ("a.txt", "0 cat\n0 dog\n", "the number 0 is given twice"),
        ("a.csv", "animal\ncat\nlabel\ndog\n", "line 1: 'animal' may be a header or a label"),
        ("a.csv", "name\ncat\n\ndog\n", "line 3: there is no name"),
        ("a.csv", "name\ncat\nhot dog, frank\n", "line 3: 2 cells"),
        ("a.csv", "id,train_id,name\n0,1,cat\n1,0,dog\n", "not clear which"),
        ("a.csv", "name,count\ncat,1\ndog,0\n", "not clear which"),
        ("a.csv", "class_id,name\n1,cat\n,dog\n", "not clear which"),
        ("a.yaml", "[cat, no]", "label 1: found False"),
        ("a.yaml", "{truck: car}", "has the keys 'truck'"),
        ("a.json", '{"names": ["a"], "classes": ["b"]}', "Keep one"),
        ("a.json", '{"0": 2, "1": 0, "2": 1}', "either its keys or its values"),
        ("a.pkl", b"\x80\x04\x95\0\0", "binary data"),
    ],
)
def test_what_could_shift_the_labels_is_refused(tmp_path, name, content, said):
    with pytest.raises(InputError, match=said) as raised:
        read_labels(saved(tmp_path, name, content))
    assert str(raised.value).startswith(str(tmp_path / name))
