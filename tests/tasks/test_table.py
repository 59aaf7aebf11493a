"""Ground-truth tables, however they were saved."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest

from family_cases import save_records, save_rows, scores
from gridrank.bundles.contract import rows_from_outputs
from gridrank.errors import InputError, PredictionSchemaError
from gridrank.tasks.registry import open_task

ROWS = [
    {"scene_id": 7, "azimuth_deg": 1.5, "label": 2, "beam": 3, "vector": [0.5, -1.0],
     "answer": ["it's \"4\"", "four"], "site": "Orléans", "file_name": "b.npy"},
    {"scene_id": 10, "azimuth_deg": -0.25, "label": 0, "beam": 1, "vector": [2.0, 1e-3],
     "answer": ["[1, 2]"], "site": "roof", "file_name": "a.npy"},
]  # fmt: skip
TRUTH = {
    "angular": {"azimuth_deg": [-0.25, 1.5]},
    "classification": {"label": ["0", "2"], "position": [0, 1]},
    "beam": {"beam": [1, 3]},
    "vector": {"vector": [[2.0, 1e-3], [0.5, -1.0]]},
    "qa": {"answer": [["[1, 2]"], ['it\'s "4"', "four"]]},
}


def csv(frame, **settings):
    return frame.to_csv(**{"index": False, **settings}).encode()


SAVED = {
    "a.csv": csv,
    "index.csv": lambda f: csv(f, index=True),
    "reversed.csv": lambda f: csv(f[::-1][f.columns[::-1]]),
    "european.csv": lambda f: b"Ground truth;\r\n\r\n" + csv(f, sep=";", decimal=","),
    "floats.csv": lambda f: csv(f.astype({"scene_id": float, "label": float, "beam": float})),
    "numpy.csv": lambda f: csv(f.assign(vector=f["vector"].map(np.array))),
    "headers.csv": lambda f: csv(f.rename(columns=lambda n: f" {n.replace('_', ' ').title()}")),
    "utf16.tsv": lambda f: csv(f, sep="\t").decode().encode("utf-16"),
    "a.csv.gz": lambda f: gzip.compress(csv(f)),
    "a.jsonl": lambda f: f.to_json(orient="records", lines=True).encode(),
    "texts.jsonl": lambda f: f.astype(str).to_json(orient="records", lines=True).encode(),
    "mixed.json": lambda _: json.dumps(
        [ROWS[0] | {"scene_id": "7", "beam": "3"}, ROWS[1]]
    ).encode(),
    "wrapped.json": lambda _: json.dumps({"version": 1, "rows": ROWS}).encode(),
    "a.parquet": lambda f: f.to_parquet(),
    "typed.parquet": lambda f: f.astype({"site": "category", "scene_id": float}).to_parquet(
        index=True
    ),
    "[é] indexed.parquet": lambda f: f.set_index("scene_id").to_parquet(),
}


@pytest.mark.parametrize("file", SAVED)
def test_every_way_of_saving_gives_the_same_ground_truth(tmp_path, file):
    (tmp_path / file).write_bytes(SAVED[file](pd.DataFrame(ROWS)))
    clean = save_records(tmp_path / "clean.jsonl", ROWS)
    for name, truth in TRUTH.items():
        task = open_task(name, tmp_path / file)
        assert (task.ids, task.file_names) == (["10", "7"], ["a.npy", "b.npy"])
        assert task.truth.to_pydict() == truth
        fields = {key.lower(): column for key, column in task.fields.to_pydict().items()}
        assert fields["site"] == ["roof", "Orléans"]
        assert len(fields) == len(ROWS[0]) - 2  # neither the id nor the target reaches a predictor
        assert task.labels_digest(None) == open_task(name, clean).labels_digest(None)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("angular", {"azimuth_deg": 1.5000001}),
        ("angular", {"scene_id": 8}),
        ("classification", {"label": 0}),
        ("vector", {"vector": [-1.0, 0.5]}),
        ("qa", {"answer": ["four"]}),
    ],
)
def test_the_digest_changes_with_the_labels_alone(tmp_path, name, change):
    def digest(change):
        truth = save_records(tmp_path / "t.jsonl", [ROWS[0] | change, ROWS[1]])
        return open_task(name, truth).labels_digest(None)

    assert digest(change) != digest({}) == digest({"site": "elsewhere"})


@pytest.mark.parametrize(
    ("name", "file", "content", "message"),
    [
        ("angular", "t.csv", "name,azimuth_deg\n1,2", "no header row with 'scene_id'"),
        ("angular", "t.csv", "scene_id,azimuth\n1,2", "Did you mean 'azimuth'"),
        ("angular", "t.csv", "scene_id,azimuth_deg\n", "no rows"),
        ("angular", "t.csv", "scene_id,azimuth_deg\n1,2\nTotal,2", "line 3: 'Total' looks like"),
        ("angular", "t.csv", "scene_id,azimuth_deg\n1,2\n\n1,3", "line 4: .*also in line 2"),
        ("angular", "t.csv", "scene_id,azimuth_deg\n1,2\n,3", "line 3: scene_id is empty"),
        ("angular", "t.csv", "scene_id,azimuth_deg\n1,2\n2,", "line 3: azimuth_deg is empty"),
        ("angular", "t.csv", "scene_id,azimuth_deg\n1,nan", "line 2: azimuth_deg is 'nan'"),
        ("angular", "t.csv", "scene_id,azimuth_deg\n1,north", "line 2: azimuth_deg is 'north'"),
        ("angular", "t.csv", "scene_id;azimuth_deg\n1;1,234", "decimals or thousands"),
        ("angular", "t.csv", "scene_id,azimuth_deg,Azimuth Deg\n1,2,3", "mean the same"),
        ("angular", "t.jsonl", '{"scene_id":1,"azimuth_deg":true}', "record 1: azimuth_deg is"),
        ("angular", "t.jsonl", '{"scene_id":1.5,"azimuth_deg":1}', "record 1: scene_id is 1.5"),
        ("angular", "t.jsonl", '{"scene_id":1,"azimuth_deg":1}\n{"scene_id":2}', "record 2"),
        ("angular", "t.jsonl", '{"scene_id":1,"azimuth_deg":1}\n[]', "record 2: found"),
        ("angular", "t.xlsx", "PK", r"Give a \.parquet, \.csv or \.jsonl"),
        ("angular", "t.parquet", "scene_id\n1", "cannot be read as Parquet"),
        ("beam", "t.csv", "scene_id,beam\n1,2.5", "line 2: beam is '2.5'. Give a whole"),
        ("vector", "t.csv", "scene_id;vector\n1;1 2\n2;0,5 0,5", "line 3: vector is '5 0'"),
        ("vector", "t.csv", "scene_id,vector\n1,[1 ... 2]", r"line 2: vector is '\.\.\.'"),
        ("vector", "t.jsonl", '{"scene_id":1,"vector":[1,null]}', "record 1: vector is"),
        ("qa", "t.jsonl", '{"scene_id":1,"answer":[]}', "Give a text, or a list of texts"),
        ("qa", "t.jsonl", '{"scene_id":1,"answer":[{"a":1}]}', "Give a text, or a list of texts"),
    ],
)
def test_a_wrong_table_is_named_with_its_line(tmp_path, name, file, content, message):
    (tmp_path / file).write_text(content)
    with pytest.raises(InputError, match=f"{file}.*{message}"):
        open_task(name, tmp_path / file)


def test_ids_that_only_look_like_numbers_are_kept(tmp_path):
    ids = ["007", "1.0", "1.10", "7"]
    truth = save_rows(tmp_path / "t.parquet", {"scene_id": ids, "beam": [0] * 4})
    assert open_task("beam", truth).ids == ids


def test_accents_are_composed_everywhere_but_in_file_names(tmp_path):
    apart = "cafe\N{COMBINING ACUTE ACCENT}"
    row = dict.fromkeys(["scene_id", "label", "answer", "file_name"], apart)
    truth = save_records(tmp_path / "t.jsonl", [row])
    assert list(open_task("classification", truth).classes) == ["café"]
    task = open_task("qa", truth)
    assert (task.ids, task.file_names) == (["café"], [apart])
    for text in ("café", apart):
        bundle = save_rows(tmp_path / "b.parquet", {"scene_id": [text], "text": [text]})
        assert scores(task, bundle)["exact_match"] == 1


def test_a_predictors_keys_are_the_bundles_columns(tmp_path):
    task = open_task("angular", save_records(tmp_path / "t.jsonl", ROWS))

    def rows(*outputs):
        return rows_from_outputs(task, np.arange(2), outputs, "the predictor").to_pydict()

    mixed = {"azimuth_deg": np.array([1.5]), "debug": object()}, {"azimuth_deg": np.float16(2)}
    assert rows(*mixed) == {"azimuth_deg": [1.5, 2]}
    with pytest.raises(PredictionSchemaError, match=r"'7': .*no 'azimuth_deg'; its keys are 'az'"):
        rows({"azimuth_deg": 1}, {"az": 1})
    with pytest.raises(PredictionSchemaError, match=r"'10': .*no 'elevation_deg'"):
        rows({"azimuth_deg": 1}, {"azimuth_deg": 1, "elevation_deg": 1})
    with pytest.raises(PredictionSchemaError, match="azimuth_deg must be float"):
        rows({"azimuth_deg": 1}, {"azimuth_deg": np.ones(2)})
