"""A small file that stands for a huge one is refused quickly, under a cap on memory."""

import gzip
import json
import os
import random
import subprocess
import sys
import time
import tracemalloc
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gridrank
from gridrank.errors import InputError
from gridrank.readers import limits
from gridrank.readers.documents import read_document
from gridrank.readers.ids import IdIndex
from gridrank.readers.row_counts import has_more_records, has_more_rows
from gridrank.readers.tables import read_table
from gridrank.readers.text import read_bytes

PROGRAM = """
import resource, sys
from pathlib import Path
from gridrank.errors import InputError
from gridrank.readers.documents import read_document
from gridrank.readers.typed_tables import read_typed_table

resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
for path in map(Path, sys.argv[1:]):
    try:
        if path.stem == "document":
            read_document(path)
        else:
            read_typed_table(path, "scene_id").require("x")
    except InputError as error:
        print(error)
peak = [line for line in open("/proc/self/status") if line.startswith("VmHWM")]
print(int(peak[0].split()[1]) >> 10)
"""


def doubling(line):
    return "a0: &a0 {x: 1}\n" + "".join(line.format(n + 1, n) for n in range(40))


def parquet(**columns):
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table(columns), sink, store_schema=False, write_statistics=False)
    return sink.getvalue().to_pybytes()


def bombs():
    repeated = pa.DictionaryArray.from_arrays(np.zeros(10_000, np.int32), ["x" * 1_000_000])
    nested = pa.ListArray.from_arrays([0, 10_000], repeated)
    keys = "".join(f'{{"scene_id": 1, "k{n}": 1}}\n' for n in range(30_000))
    return [
        ("t.csv.gz", gzip.compress(b"1,2\n" * (1 << 22)) * 256, "unpacks to over"),
        ("document.json", gzip.compress(b" " * (1 << 24)) * 256, "unpacks to over"),
        ("document.json", b"[" * 200_000, "levels deep"),
        ("document.json", b"[" * 100 + b"]" * 100, "levels deep"),
        ("document.yaml", b"[" * 200_000, "levels deep"),
        ("document.yaml", b"&a [*a]", "levels deep"),
        ("document.yaml", doubling("a{0}: &a{0} [*a{1}, *a{1}]\n").encode(), "holds over"),
        ("document.yaml", doubling("a{0}: &a{0} {{<<: [*a{1}, *a{1}]}}\n").encode(), "holds over"),
        ("t.jsonl", b'{"scene_id": 1, "a": ' + b"[" * 500 + b"]" * 500 + b"}", "levels deep"),
        ("t.jsonl", keys.encode(), "different keys"),
        ("t.csv", b"scene_id" + b"," * 60_000 + b"\n" + b"1\n" * 30_000, "no column 'x'"),
        ("t.parquet", parquet(scene_id=pa.nulls(limits.TABLE_ROWS + 1)), "rows is over"),
        ("t.parquet", parquet(scene_id=repeated), "unpacks to over"),
        ("t.parquet", parquet(scene_id=["1"], answer=nested), "unpacks to over"),
    ]


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="reads its memory use from /proc")
def test_bombs_are_refused_under_a_cap_on_memory_and_time(tmp_path):
    expected = {}
    for number, (name, data, message) in enumerate(bombs()):
        assert len(data) < 5 * limits.MIB
        (path := tmp_path / str(number) / name).parent.mkdir()
        path.write_bytes(data)
        expected[path] = message
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, *expected], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    *messages, peak_mib = done.stdout.splitlines()
    for (path, message), found in zip(expected.items(), messages, strict=True):
        assert found.startswith(str(path))
        assert message in found
    assert int(peak_mib) < 1000


def test_files_and_tables_have_a_limit(tmp_path, monkeypatch):
    (path := tmp_path / "t.csv").write_text("key\n1\n2\n3\n")
    assert len(read_bytes(path, 10)) == 10
    with pytest.raises(InputError, match="10 bytes is over the limit of 9"):
        read_bytes(path, 9)
    monkeypatch.setattr(limits, "TABLE_ROWS", 2)
    with pytest.raises(InputError, match="over 2 rows"):
        read_table(path, ["key"])


def test_a_pipe_is_not_cut_short_in_silence():
    for limit in (10, 9):
        reading, writing = os.pipe()
        os.write(writing, b"0123456789")
        os.close(writing)
        with nullcontext() if limit == 10 else pytest.raises(InputError, match="pipe gives over 9"):
            assert read_bytes(Path(f"/dev/fd/{reading}"), limit) == b"0123456789"
        os.close(reading)


def test_long_cells_and_ids_take_linear_time(tmp_path):
    started, long = time.process_time(), "0" * 300_000 + "x"
    assert IdIndex(["1"]).find_id_or_file(long) is None
    assert IdIndex(["1"]).find_id_or_file("a/" * 300_000 + "1") == 0
    (tmp_path / "t.csv").write_text(f"key\n{long}")
    with pytest.raises(InputError, match="Give a plain number") as error:
        read_table(tmp_path / "t.csv", ["key"]).numbers("key")
    assert len(str(error.value)) < 500
    assert time.process_time() - started < 10


@pytest.mark.parametrize("name", ["a.json", "a.yaml"])
def test_nesting_up_to_the_limit_is_read(tmp_path, name):
    (tmp_path / name).write_text("[" * limits.NESTING + "1" + "]" * limits.NESTING)
    assert str(read_document(tmp_path / name)) == (tmp_path / name).read_text()


CELLS = ["7", "a b", '5" disk', '"a\nb"', ' "a\r\nb,c"', '"say ""x""\n1,2"', '"a"b"', '" "', "é"]
FILLERS = ["", ",", " , ", '"",""', "key,x", '"key", x', '"\n",', "\N{NO-BREAK SPACE},"]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("separator", [",", "\t", "|"])
def test_rows_are_counted_as_they_are_read_without_being_built(tmp_path, end, separator):
    rng = random.Random(0)
    for _ in range(60):
        rows = [f"{n},{rng.choice(CELLS)}" for n in range(rng.randint(1, 9))]
        lines = rng.sample([*rows, *FILLERS], len(rows) + len(FILLERS))
        text = end.join(["Title", "", "key,x", *lines]).replace(",", separator)
        (path := tmp_path / "t.csv").write_bytes(text.encode())
        assert len(read_table(path, ["key"]).lines) == len(rows)
        assert has_more_rows(text, separator, ["key", "x"], 3, len(rows) - 1)
        assert not has_more_rows(text, separator, ["key", "x"], 3, len(rows))


@pytest.mark.parametrize(
    ("rows", "cells", "message"),
    [(2500, 10**6, "over 2,500 rows. Split"), (10**6, 5001, "2,500 rows of 2 columns is over")],
)
def test_a_table_at_the_limit_is_read_and_one_past_it_is_not_built(
    tmp_path, monkeypatch, rows, cells, message
):
    monkeypatch.setattr(limits, "TABLE_ROWS", rows)
    monkeypatch.setattr(limits, "TABLE_CELLS", cells)
    text = "key,x\n" + '1,"two\nlines"\n' * 2500
    (path := tmp_path / "t.csv").write_text(text)
    assert len(read_table(path, ["key"]).lines) == 2500
    path.write_text(text.replace("1,", "1,ragged,", 1) + "1,2")  # building would stop at line 2
    with pytest.raises(InputError, match=message):
        read_table(path, ["key"])


@pytest.mark.parametrize("form", ["{}", "{}\r\n", "[{}]"])
def test_json_records_are_counted_without_those_inside_them(form):
    record = json.dumps({"scene_id": "}\n{", "parts": [{}, {"a": "},{"}]}, indent=0)
    text = form.format({"{}": "\n", "[{}]": ","}.get(form, "\r\n").join([record] * 3))
    assert has_more_records(text, 2)
    assert not has_more_records(text, 3)


def test_long_yaml_is_measured_before_it_is_built(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "CONFIG_NODES", 100)
    (path := tmp_path / "a.yaml").write_text("- x\n" * 100)
    assert read_document(path) == ["x"] * 100
    path.write_text("- x\n" * 101 + "- ]")  # building would stop at the last line
    with pytest.raises(InputError, match="holds over 100 values"):
        read_document(path)


def test_gzip_that_is_too_large_is_not_held_in_memory(tmp_path):
    (path := tmp_path / "t.csv.gz").write_bytes(gzip.compress(bytes(9 * limits.MIB), 1))
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="unpacks to over"):
            read_bytes(path, 8 * limits.MIB)
        assert tracemalloc.get_traced_memory()[1] < limits.MIB
    finally:
        tracemalloc.stop()
    assert len(read_bytes(path, 9 * limits.MIB)) == 9 * limits.MIB


@pytest.mark.long
@pytest.mark.parametrize(
    ("suite", "message"),
    [
        ({"task": "qa", "ground_truth": "huge.csv"}, "huge.csv: .* bytes is over the limit"),
        ({"ground_truth": "huge.json"}, "huge.json: .* bytes is over the limit"),
        ({"predictions": "huge.json"}, "huge.json: .* bytes is over the limit"),
        ({"splits": {f"c{n}": "absent.txt" for n in range(257)}}, "gives 257 conditions"),
    ],
)
def test_a_grid_past_a_limit_is_refused_before_its_files_are_read(
    tmp_path, monkeypatch, suite, message
):
    def digest_file(path):
        digested.append(path.stem)
        return "0" * 64

    digested = []
    monkeypatch.setattr("gridrank.store.digest_cache.digest_file", digest_file)
    monkeypatch.chdir(tmp_path)
    truth = {"images": [{"id": 1}], "categories": [{"id": 1}], "annotations": []}
    Path("truth.json").write_text(json.dumps(truth))
    Path("none.json").write_text("[]")
    for name in ("huge.csv", "huge.json"):
        Path(name).touch()
        os.truncate(name, limits.FILE_BYTES + 1)  # a hole, which takes no space
    usual = {"task": "bbox", "ground_truth": "truth.json", "predictions": "none.json"}
    with pytest.raises(InputError, match=message):
        gridrank.run({"suites": {"s": usual | suite}})
    assert "huge" not in digested
