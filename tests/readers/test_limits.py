"""A small file that stands for a huge one is refused quickly, under a cap on memory."""

import gzip
import os
import subprocess
import sys
import time
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gridrank.errors import InputError
from gridrank.readers import limits
from gridrank.readers.documents import read_document
from gridrank.readers.ids import IdIndex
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
